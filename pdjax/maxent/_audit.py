"""Grünwald's four levels of trust in a maximum-entropy guess.

A guess is true for every feasible distribution exactly when its bounds coincide. Testing that,
and not whether Y is affine in the features, also covers inequalities and conditional means.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from pdjax.maxent import _arguments, _bounds, _measures
from pdjax.maxent._arguments import Call
from pdjax.maxent._bounds import Question
from pdjax.maxent._programme import FeasibleSet, Floats
from pdjax.maxent._report import Audit, Level
from pdjax.maxent._result import MaxEnt
from pdjax.maxent._solve import choose_limits, solve_call

_NAME = "maxent.audit"
# Relative to the range of Y: bounds this close coincide. Guesses tie within some tolerances.
_PINNED, _TIE_PER_TOLERANCE = 1e-7, 30
_FAMILIES = {
    "all": "possible starting weights",
    "range": "all starting weights that give each combination of the features the same total",
}


def audit(
    features: Any,
    targets: Any,
    values: Any,
    *,
    given: Any = None,
    measures: Literal["all", "range"] | Sequence[Any] = "all",
    lower: Any = None,
    upper: Any = None,
    measure: Any = None,
) -> Audit:
    """Says how far to trust the maximum-entropy guess of E[Y], or of E[Y | Z].

    Args:
        features: as for `solve`.
        targets: the features' means, or None with `lower` and `upper`.
        values: Y, as for `bounds`.
        given: an event, or labels Z, as for `bounds`.
        measures: the measures that you cannot choose between: "all", a list of them, or "range"
            for all that are uniform over the range of the features.
        lower: least means.
        upper: greatest means.
        measure: the one under which to guess. Outcomes that it forbids stay forbidden throughout.

    Examples:
        >>> from pdjax import maxent
        >>> faces = [1, 2, 3, 4, 5, 6]
        >>> maxent.audit(faces, 4.5, [2 * x + 1 for x in faces]).level
        'correct'
        >>> maxent.audit(faces, 4.5, [x == 6 for x in faces]).level
        'ill-defined'
    """
    call = _arguments.gather(features, targets, lower, upper, measure)
    question = _bounds.ask(_NAME, call, features, values, given)
    return examine(call, question, measures, solve_call(call, _NAME))


def examine(
    call: Call, question: Question, measures: Any, solution: MaxEnt, guesser: MaxEnt | None = None
) -> Audit:
    """Audits the guess of `solution`, or of a `guesser` that has further constraints of its own."""
    family = _family(call, measures)
    judge = _Judge(call, question, _bounds.feasible_set(call, solution))
    guess = judge.guesses(guesser or solution)
    level: Level = "correct"
    common: Floats | None = guess
    if not judge.correct:
        common = judge.common_guess(family, by_fibre=isinstance(measures, str))
        level = "ill-defined" if common is None else judge.level(common)
    return Audit(
        guess=question.shaped(guess[question.asked]),
        lowest=question.shaped(judge.lowest),
        highest=question.shaped(judge.highest),
        level=level,
        level_under_measure=judge.level(guess),
        common_guess=None if common is None else question.shaped(common[question.asked]),
        cells=None if question.single else question.labels.tolist(),
        family=_FAMILIES[measures] if isinstance(measures, str) else "the starting weights listed",
    )


def _family(call: Call, measures: Any) -> list[Call]:
    """The problems to compare. "all" needs none, as only a correct guess holds under all."""
    inputs = _arguments.on_host(call.inputs)
    allowed = np.ones(len(inputs.features), bool) if inputs.measure is None else inputs.measure > 0
    if isinstance(measures, str):
        if measures not in _FAMILIES:
            raise ValueError(f"measures must be 'all', 'range' or a list, not {measures!r}")
        if measures == "all":
            return []
        uniform = np.zeros(len(allowed))
        uniform[allowed] = _measures.range_uniform(
            _arguments.with_a_feature(inputs).features[allowed]
        )
        return [call.with_measure(uniform)]
    if not hasattr(measures, "__len__") or not len(measures):
        raise ValueError("measures must be 'all', 'range' or a list of at least one measure")
    listed = [_arguments.vector("each of measures", m, len(allowed), "row") for m in measures]
    return [call.with_measure(np.asarray(masses) * allowed) for masses in listed]


class _Judge:
    def __init__(self, call: Call, question: Question, feasible: FeasibleSet) -> None:
        self.call, self.question, self.feasible = call, question, feasible
        self.lowest, self.highest = _bounds.extents(feasible, question)
        size = float(np.ptp(question.values[feasible.possible]))
        noise = 16 * float(np.spacing(np.abs(question.values).max()))
        self.pinned = _PINNED * size + noise
        self.tie = _TIE_PER_TOLERANCE * float(choose_limits(call).tolerance) * size + noise
        self.correct = not np.any(self.highest - self.lowest > self.pinned)
        self.possible = question.asked[~np.isnan(self.lowest)]

    def guesses(self, solution: MaxEnt) -> Floats:
        """E[Y | Z] in every cell, from the logits, since a cell's probability can underflow."""
        question, logits = self.question, np.asarray(solution.logits, np.float64)
        top = np.full(len(question.labels), np.finfo(np.float64).min)
        np.maximum.at(top, question.codes, logits)
        weights = np.exp(logits - top[question.codes])
        totals = np.bincount(question.codes, weights, len(top))
        sums = np.bincount(question.codes, weights * question.values, len(top))
        guesses: Floats = sums / np.where(totals > 0, totals, np.nan)
        guesses[np.setdiff1d(question.asked, self.possible)] = np.nan
        return guesses

    def level(self, guess: Floats) -> Level:
        """The level of a guess on which the measures in question agree."""
        if self.correct:
            return "correct"
        question = self.question
        widths = dict(zip(question.asked, self.highest - self.lowest, strict=True))
        order = np.argsort(guess)[: np.count_nonzero(~np.isnan(guess))]
        for tied in np.split(order, np.flatnonzero(np.diff(guess[order]) > self.tie) + 1):
            if not any(widths.get(cell, 0) > self.pinned for cell in tied):
                continue
            if len(tied) == 1:
                return "well-defined"
            lowest, highest = self.feasible.extent(question.values, np.isin(question.codes, tied))
            if highest - lowest > self.pinned:
                return "well-defined"
        return "calibrated"

    def common_guess(self, family: list[Call], by_fibre: bool) -> Floats | None:
        """The guess that the whole family gives, if there is one."""
        if not family:
            return None
        guesses = np.array([self.guesses(solve_call(member, _NAME)) for member in family])
        agreed = np.ptp(guesses, axis=0) <= self.tie
        if by_fibre:
            agreed = self._constant_on_fibres(guesses[0])
        return np.where(agreed, guesses[0], np.nan) if agreed[self.possible].all() else None

    def _constant_on_fibres(self, guess: Floats) -> Any:
        """For each cell z, whether 1{Z = z} (Y - guess) depends only on the features."""
        rows, question = self.feasible.possible, self.question
        features = np.asarray(_arguments.with_a_feature(self.call.inputs).features)
        fibres, codes = _measures.fibres(features[rows]), question.codes[rows]
        errors = question.values[rows] - guess[codes]
        first = np.unique(fibres, return_index=True)[1][fibres]
        unlike_first = (codes != codes[first]) | (np.abs(errors - errors[first]) > self.tie)
        mixed = np.bincount(fibres, unlike_first)[fibres] > 0
        return np.bincount(codes, mixed & (np.abs(errors) > self.tie), len(guess)) == 0
