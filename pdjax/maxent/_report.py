"""An audit's findings, and their wording for a reader who does not know the theory."""

import dataclasses
import math
import textwrap
from typing import Any, Literal, TypeAlias

import numpy as np

Level: TypeAlias = Literal["correct", "calibrated", "well-defined", "ill-defined"]

_MEANINGS: dict[Level, str] = {
    "correct": "The constraints alone fix this value. Every distribution that meets them agrees.",
    "calibrated": "The guess can be wrong for one group, but it is right on average over the "
    "groups that get the same guess, for every distribution that meets the constraints.",
    "well-defined": "The constraints do not fix this value, but the guess is the same for "
    "{family}. It is a definite answer, though the truth can lie anywhere in the allowed range.",
    "ill-defined": "The constraints do not fix this value, and the guess changes across {family}. "
    "It reflects the choice of starting weights as well as what is known.",
}
_UNDER_MEASURE: dict[Level, str] = {
    "correct": "correct",
    "calibrated": "calibrated: right on average over the groups that get the same guess",
    "well-defined": "well-defined: it is one definite number, but the truth can lie anywhere in "
    "the allowed range",
}
_WIDTH = 88


@dataclasses.dataclass(frozen=True)
class Audit:
    """How far to trust a maximum-entropy guess. Printing it gives a report in plain words.

    The numbers are floats, or arrays in the order of `cells`, with NaN for an impossible cell.

    Attributes:
        guess: E[Y] or E[Y | Z] under the maximum-entropy distribution for `measure`.
        lowest: the least value that the constraints allow.
        highest: the greatest.
        level: the first that holds over `measures`, of "correct" (true whatever distribution
            meets the constraints), "calibrated" (true on average over cells with equal guesses),
            "well-defined" (the same for all the measures) and "ill-defined".
        level_under_measure: the level if `measure` is the only one in question.
        common_guess: the guess on which all of `measures` agree, or None if they do not.
        cells: the values of Z, or None for a single mean.
        family: `measures` in words.
    """

    guess: Any
    lowest: Any
    highest: Any
    level: Level
    level_under_measure: Level
    common_guess: Any
    cells: list[Any] | None
    family: str

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> list[str]:
        """The report, a line at a time."""
        return [*self._figures(), "", *self._verdicts()]

    def _figures(self) -> list[str]:
        labels = ["The mean: "] if self.cells is None else [f"{cell}: " for cell in self.cells]
        rows = zip(
            labels, *map(np.atleast_1d, (self.guess, self.lowest, self.highest)), strict=True
        )
        return [
            f"{label}cannot occur under the constraints"
            if math.isnan(guess)
            else f"{label}maximum entropy guesses {guess:.7g}; the constraints allow "
            + (f"only {low:.7g}" if f"{low:.7g}" == f"{high:.7g}" else f"{low:.7g} to {high:.7g}")
            for label, guess, low, high in rows
        ]

    def _verdicts(self) -> list[str]:
        meaning = _MEANINGS[self.level].format(family=self.family)
        paragraphs = [f"Verdict: {self.level}. {meaning}"]
        if self.common_guess is not None and self.level != "correct":
            common = np.atleast_1d(self.common_guess)
            gap = np.abs(common - self.guess) > 1e-4 * (np.asarray(self.highest) - self.lowest)
            if gap.any():
                paragraphs.append(
                    f"Those weights all give {', '.join(f'{x:.7g}' for x in common)}. The guess "
                    "above differs, because its starting weights are not among them."
                )
        if self.level_under_measure != self.level:
            paragraphs.append(
                "If the starting weights that were used are taken as right, the guess is "
                f"{_UNDER_MEASURE[self.level_under_measure]}."
            )
        return [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, _WIDTH)]
