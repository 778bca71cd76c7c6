"""A picture of a branch."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from pdjax.core.struct import PyTree
from pdjax.runtime.names import printable

if TYPE_CHECKING:
    from pdjax.games._curve import Curve

_PLAYER_STYLES = ("-", "--", "-.", ":")
_LONGEST_LEGEND = 16
# In characters. Longer names would leave no room for the picture.
_LONGEST_NAME, _TITLE_WIDTH = 24, 60


def draw(curve: "Curve", axes: Axes | None, observed: PyTree, beta: float | None) -> Axes:
    if (observed is None) != (beta is None):
        raise ValueError("observed counts need the beta at which to draw them")
    if axes is None:
        from matplotlib import pyplot  # It is slow to load, and may open a window system.

        axes = pyplot.subplots(figsize=(8, 4.5), layout="constrained")[1]
    labels, handles = curve.labels, []
    for player, place, values in labels.sets_of(curve.probs):
        style = _PLAYER_STYLES[player % len(_PLAYER_STYLES)]
        for move, name in enumerate(labels.moves[player][place]):
            choice = f"move {name}" if name.isdigit() else name
            caption = f"{_shortened(labels.describe(player, place))}: {_shortened(choice)}"
            handles += axes.plot(curve.betas, values[:, move], style, label=caption)
    if observed is not None:
        shares = np.concatenate([np.divide(x, np.sum(x)) for _, _, x in labels.sets_of(observed)])
        colours = [line.get_color() for line in handles]
        axes.scatter(np.full(len(shares), beta), shares, color=colours, zorder=3)
        handles += axes.plot([], [], "o", color="grey", label="observed")
    for name, betas, style in (
        ("fold", curve.folds, ":"),
        ("bifurcation", curve.bifurcations, "-"),
    ):
        marks = [
            axes.axvline(x, color="grey", linestyle=style, linewidth=0.8, label=name) for x in betas
        ]
        handles += marks[:1]
    axes.set(xlabel="beta", ylabel="probability", ylim=(-0.02, 1.02))
    # Matplotlib's own wrapping reads dollars as mathematics, whatever it is told.
    title = textwrap.fill(printable(" ".join(labels.title.split())), _TITLE_WIDTH, max_lines=3)
    axes.set_title(title, parse_math=False, usetex=False)
    if len(handles) <= _LONGEST_LEGEND:
        # Matplotlib would read a name's dollars as mathematics, and hide one with a leading _.
        legend = axes.legend(handles, [" "] * len(handles), loc="upper left", bbox_to_anchor=(1, 1))
        for text, handle in zip(legend.get_texts(), handles, strict=True):
            text.set(text=handle.get_label(), parse_math=False, usetex=False)
    return axes


def _shortened(name: str) -> str:
    """Cut in the middle, since names that are alike mostly differ at an end."""
    name, half = printable(name), _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"
