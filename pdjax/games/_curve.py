"""A whole branch, point by point, with its folds and bifurcations."""

import dataclasses
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from pdjax.core import continuation
from pdjax.core.checks import as_number, as_size, require, require_positive
from pdjax.core.continuation import Anchor, Path, PathState
from pdjax.core.status import Result, Status, raise_failures
from pdjax.core.struct import PyTree, Struct
from pdjax.games import _network
from pdjax.games._arguments import GameLike, diagnose, pose
from pdjax.games._problem import Prepared, Problem
from pdjax.games._qre import ADVICE
from pdjax.models._game import Game, Labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Steps this much shorter than a solver's draw a smooth line.
_BOLDNESS = 0.1
# How far from a bifurcation, in the metric of the path, its other branch is picked up.
_SIDESTEP = 0.02


@dataclasses.dataclass(frozen=True)
class Curve:
    """A branch of equilibria, in the order in which it was followed.

    Attributes:
        betas: one for each point. They fall where the branch has folded back.
        probs: indexed by player, and then by point.
        folds: the betas at which it turns.
        bifurcations: the betas at which another branch crosses it.
        status: `CONVERGED` if it reached the beta asked for, else `BUDGET_SPENT`.
    """

    betas: NDArray[np.floating]
    probs: PyTree
    folds: NDArray[np.floating]
    bifurcations: NDArray[np.floating]
    status: Status
    labels: Labels

    def plot(
        self, axes: "Axes | None" = None, *, observed: PyTree = None, beta: float | None = None
    ) -> "Axes":
        """Draws each move's probability against beta, and any `observed` counts at a `beta`."""
        from pdjax.games._plot import draw

        return draw(self, axes, observed, beta)


class _Record(Result):
    anchors: Anchor
    count: Array


class _Fork(Struct):
    point: Array
    tangent: Array
    side: Array


def curve(
    game: GameLike,
    beta: float,
    *,
    prior: PyTree = None,
    mask: PyTree = None,
    fork: int | None = None,
    side: int = 1,
    max_points: int = 4096,
) -> Curve:
    """Follows a branch until it first reaches `beta`. The result's length is not known in
    advance, so this runs on the host and has no derivative; `branch` has both.

    Args:
        game, prior, mask: as for `qre`, without batch axes.
        beta: where to stop.
        fork: leave the principal branch at this one of its bifurcations, counted from 0, and
            follow the branch that crosses it.
        side: 1 or -1, for the two ways along that branch. Pass the logarithms of its last
            probabilities to `qre` as `start` to differentiate on it.
        max_points: the most points to return, which also ends a closed loop.

    Examples:
        >>> agree = jnp.eye(2)
        >>> curve((agree, agree), 5.0).bifurcations.round(3).tolist()
        [2.0]
        >>> round(float(curve((agree, agree), 5.0, fork=0).probs[0][-1, 0]), 4)
        0.9928
    """
    require_positive("beta", as_number("beta", beta))
    max_points = as_size("max_points", max_points, 1)
    require("side", side, lambda x: abs(x) == 1, "1 or -1")
    problem = pose(game, float(beta), prior, mask)
    _network.require_small(problem.game, "curve")
    if problem.game.batch_shape:
        raise ValueError(f"curve takes one game, not a batch of shape {problem.game.batch_shape}")
    prepared, anchors, status = _trace(problem, None, max_points)
    if fork is not None:
        crossings = np.flatnonzero(np.diff(anchors.bifurcations))
        if not 0 <= fork < len(crossings):
            raise ValueError(
                f"fork is {fork}, but there are {len(crossings)} bifurcations by {beta}"
            )
        here = crossings[fork]
        start = _Fork(anchors.point[here], anchors.tangent[here], jnp.asarray(side))
        prepared, anchors, status = _trace(problem, start, max_points)

    unit = beta / float(prepared.homotopy.end)
    betas = unit * anchors.point[:, -1]
    crossings = np.flatnonzero(np.diff(anchors.bifurcations))
    labels = (game if isinstance(game, Game) else problem.game).names()
    probs = jax.device_get(
        _probs(prepared, np.resize(anchors.point, (max_points, anchors.point.shape[1])))
    )
    return Curve(
        betas,
        jax.tree.map(lambda x: x[: len(betas)], probs),
        unit * _turning_points(anchors),
        (betas[crossings] + betas[crossings + 1]) / 2,
        status,
        labels,
    )


def _trace(problem: Problem, fork: _Fork | None, max_points: int) -> tuple[Prepared, Any, Status]:
    prepared, record = _record(problem, fork, max_points)
    raise_failures(record, "curve", ADVICE, lambda: diagnose(problem))
    anchors = jax.tree.map(lambda x: np.asarray(x)[: int(record.count)], record.anchors)
    return prepared, anchors, Status(int(record.status))


def _turning_points(anchors: Any) -> NDArray[np.floating]:
    """The extreme t between each two points whose tangents disagree, by a parabola."""
    before = np.flatnonzero(np.diff(anchors.folds))
    chords = anchors.weights[before] * (anchors.point[before + 1] - anchors.point[before])
    first, second = anchors.tangent[before, -1], anchors.tangent[before + 1, -1]
    rise = np.linalg.norm(chords, axis=1) * first**2 / (2 * (first - second))
    turns: NDArray[np.floating] = anchors.point[before, -1] + rise
    return turns


@jax.jit
def _probs(prepared: Prepared, points: Array) -> PyTree:
    return jax.tree.map(jnp.exp, jax.vmap(prepared.homotopy.log_probs)(points))


@jax.jit(static_argnames="max_points")
def _record(problem: Problem, fork: _Fork | None, max_points: int) -> tuple[Prepared, _Record]:
    prepared = problem.prepare()
    path = prepared.principal_path().replace(max_steps=jnp.int32(20 * max_points))
    path = path if fork is None else _sidestep(path, fork)

    def advance(carry: tuple[PathState, Anchor, Array]) -> tuple[PathState, Anchor, Array]:
        state, anchors, count = carry
        new = continuation.step(path, state)
        moved = (new.anchor.oriented & ~state.anchor.oriented) | jnp.any(
            new.anchor.point != state.anchor.point
        )
        anchors = jax.tree.map(lambda rows, row: rows.at[count].set(row), anchors, new.anchor)
        return new, anchors, count + moved.astype(count.dtype)

    state = continuation.init(path)
    state = state.replace(boldness=_BOLDNESS * state.boldness)
    blank = jax.tree.map(lambda x: lax.broadcast(x, (max_points,)), state.anchor)
    state, anchors, count = lax.while_loop(
        lambda carry: carry[0].running & (carry[2] < max_points),
        advance,
        (state, blank, jnp.int32(0)),
    )
    status = jnp.where(state.running, int(Status.BUDGET_SPENT), state.status)
    return prepared, _Record(prepared.verdict(status), anchors, count)


def _sidestep(path: Path, fork: _Fork) -> Path:
    """The path that leaves a bifurcation along the Jacobian's null vector."""
    homotopy = path.homotopy
    jacobian = homotopy.jacobian(fork.point, fork.point[-1] * homotopy.rates)
    null = jnp.linalg.svd(jacobian)[2][-1]
    # Its sign is arbitrary, so side 1 is made the one that favours the first move to change.
    null *= jnp.sign(null[jnp.argmax(jnp.abs(null) > 1e-2 * jnp.abs(null).max())])
    direction, weights = jnp.pad(null, (0, 1)), homotopy.weights(fork.point)
    direction -= jnp.sum(weights**2 * direction * fork.tangent) * fork.tangent
    direction *= fork.side.astype(null.dtype) / jnp.linalg.norm(weights * direction)
    return path.replace(start=fork.point + _SIDESTEP * direction, direction=direction)
