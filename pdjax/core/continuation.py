"""Arclength continuation: follows a curve of equilibria through its folds.

Predictor and corrector share one flat loop, in which every pass is one linear solve. All lengths
are in the homotopy's metric. A path first runs with bold steps. If it stalls, or seems to meet a
bifurcation, it starts again with careful ones, and only those may declare either.
"""

import jax.numpy as jnp
from jax import Array, lax

from pdjax.core.homotopy import Homotopy, NewtonStep
from pdjax.core.status import Status
from pdjax.core.struct import Struct, select

# Limits on a bold step. Looser ones began to jump to other branches on random games.
_FIRST_LENGTH = 0.5
_LONGEST = 3.0
_LARGEST_CORRECTION = 0.3
_LARGEST_TURN = 0.5
_SLOWEST_CONTRACTION = 0.5
# A point is accepted once its correction is this share of the step.
_ACCEPTED_CORRECTION = 0.1
# The next step aims at these shares of the limits, which makes about one in ten fail.
_AIMED_CORRECTION, _AIMED_TURN = 0.25, 0.6
# A careful step's limits are a bold one's times this.
_CAREFUL = 0.25
# A determinant whose sign changes over a step this short marks a bifurcation, not a jump.
_BIFURCATION_LENGTH = {4: 3e-3, 8: 1e-4}


class Path(Struct):
    """A curve to follow from `start`, with a first step along `direction`, until t = `target`."""

    homotopy: Homotopy
    start: Array
    direction: Array
    target: Array
    max_steps: Array

    @classmethod
    def upwards(cls, homotopy: Homotopy, start: Array, max_steps: Array) -> "Path":
        """From a point on the curve at t = 0 to the first with t = `homotopy.end`."""
        return cls(homotopy, start, _along_t(start), homotopy.end, max_steps)


class Anchor(Struct):
    """The last point accepted, with what the way there has shown."""

    point: Array
    tangent: Array
    bend: Array  # Half the tangent's rate of change.
    weights: Array
    positive: Array
    oriented: Array  # False at the start, where the tangent is a guess and the sign unknown.
    folds: Array
    bifurcations: Array


class Trial(Struct):
    """The point that is being corrected."""

    point: Array
    length: Array
    uncut_length: Array  # What the length would have been with no target in the way.
    landing: Array  # Whether it is held at t = target.
    first_correction: Array
    last_correction: Array


class PathState(Struct):
    anchor: Anchor
    trial: Trial
    boldness: Array
    steps: Array
    status: Array

    @property
    def running(self) -> Array:
        return self.status == int(Status.RUNNING)


def init(path: Path) -> PathState:
    anchor = _first_anchor(path)
    trial = _predict(anchor, jnp.zeros_like(path.target), path.target)
    none = jnp.zeros_like(path.target, jnp.int32)
    return PathState(anchor, trial, jnp.ones_like(path.target), none, none + int(Status.RUNNING))


def resume(path: Path, state: PathState) -> PathState:
    """Sends a state that has landed on towards the path's new, further target."""
    trial = _predict(state.anchor, state.trial.uncut_length, path.target)
    landed = state.status == int(Status.CONVERGED)
    return state.replace(trial=trial, status=jnp.where(landed, int(Status.RUNNING), state.status))


def finish(path: Path, state: PathState) -> PathState:
    """Steps until the path lands or fails."""
    final: PathState = lax.while_loop(lambda s: s.running, lambda s: step(path, s), state)
    return final


def step(path: Path, state: PathState) -> PathState:
    """Corrects the trial point once, and then accepts it, rejects it or keeps it for more."""
    anchor, trial, boldness = state.anchor, state.trial, state.boldness
    eps = float(jnp.finfo(boldness.dtype).eps)
    shortest, tiny = 30 * eps, _BIFURCATION_LENGTH[boldness.dtype.itemsize]

    normal = jnp.where(trial.landing, _along_t(trial.point), anchor.weights**2 * anchor.tangent)
    newton = path.homotopy.newton(trial.point, normal)
    rough = jnp.maximum(_ACCEPTED_CORRECTION * boldness**2 * jnp.minimum(trial.length, 1), shortest)
    tolerance = jnp.where(trial.landing, eps**0.5, rough)
    point, correction = _correct(newton, anchor.weights, tolerance, eps)
    first_correction = jnp.maximum(trial.first_correction, correction)
    size = jnp.linalg.norm(anchor.weights * newton.tangent)
    tangent = jnp.where(jnp.isfinite(size), newton.tangent / size, anchor.tangent)
    turn = jnp.linalg.norm(anchor.weights * (tangent - anchor.tangent))

    converged = correction <= tolerance
    slow = correction > _SLOWEST_CONTRACTION * trial.last_correction
    lost = ~(correction <= _LARGEST_CORRECTION * boldness) | (slow & ~converged) | (point[-1] < 0)
    flipped = anchor.oriented & (newton.positive != anchor.positive)
    swerved = anchor.oriented & (turn > _LARGEST_TURN * boldness)
    overshot = ~trial.landing & (point[-1] > path.target)
    rejected = lost | (converged & (overshot | ((flipped | swerved) & (trial.length >= tiny))))
    accepted = converged & ~rejected
    # Rounding in the equations grows with t, and a path would crawl on steps shorter than it.
    crawling = trial.length < jnp.clip(eps * anchor.point[-1], shortest, tiny / 4)
    stalled = crawling & (rejected | (accepted & anchor.oriented & ~trial.landing))
    restart = (boldness == 1) & (stalled | (accepted & flipped))

    # The tangent means nothing at a bifurcation, so the path goes straight on.
    tangent = jnp.where(flipped, anchor.tangent, tangent)
    growth = jnp.minimum(
        jnp.sqrt(_AIMED_CORRECTION * _LARGEST_CORRECTION * boldness / (first_correction + eps)),
        _AIMED_TURN * _LARGEST_TURN * boldness / (turn + eps),
    )
    length = jnp.minimum(trial.length * jnp.clip(growth, 0.5, 2), _LONGEST * boldness)
    length = jnp.where(trial.landing, jnp.maximum(length, trial.uncut_length), length)
    length = jnp.where(flipped, 10 * tiny, length)
    length = jnp.where(anchor.oriented, length, _FIRST_LENGTH * boldness)
    length = jnp.where(restart, 0, jnp.where(accepted, length, trial.length / 2))
    moved = _advance(anchor, newton, point, tangent, trial.length, flipped)
    anchor = select(restart, _first_anchor(path), select(accepted, moved, anchor))
    kept = trial.replace(point=point, first_correction=first_correction, last_correction=correction)

    status = state.status
    status = jnp.where(state.steps + 1 >= path.max_steps, int(Status.STEP_LIMIT), status)
    status = jnp.where(stalled & ~restart, int(Status.STALLED), status)
    status = jnp.where(accepted & trial.landing & ~restart, int(Status.CONVERGED), status)
    return PathState(
        anchor,
        select(accepted | rejected, _predict(anchor, length, path.target), kept),
        jnp.where(restart, _CAREFUL, boldness),
        state.steps + 1,
        status,
    )


def _along_t(like: Array) -> Array:
    return (jnp.arange(len(like)) == len(like) - 1).astype(like.dtype)


def _first_anchor(path: Path) -> Anchor:
    no, none = jnp.zeros_like(path.target, bool), jnp.zeros_like(path.target, jnp.int32)
    straight, weights = jnp.zeros_like(path.start), path.homotopy.weights(path.start)
    return Anchor(path.start, path.direction, straight, weights, no, no, none, none)


def _predict(anchor: Anchor, uncut: Array, target: Array) -> Trial:
    t, rate = anchor.point[-1], anchor.tangent[-1]
    landing = t + uncut * rate >= target
    length = jnp.where(landing, (target - t) / rate, uncut)
    point = anchor.point + length * (anchor.tangent + length * anchor.bend)
    point = jnp.where(landing & (_along_t(point) > 0), target, point)
    return Trial(point, length, uncut, landing, jnp.zeros_like(t), jnp.full_like(t, jnp.inf))


def _correct(
    newton: NewtonStep, weights: Array, tolerance: Array, eps: float
) -> tuple[Array, Array]:
    """The corrected point and the length of the correction."""
    length = jnp.linalg.norm(weights * newton.correction)
    # Near a singular Jacobian, Newton's method would only magnify a residual that is all rounding.
    rounding = jnp.minimum(4 * eps * (1 + newton.point[-1]), eps**0.5)
    settled = (newton.residual <= rounding) & ~(length <= tolerance)
    return newton.point + jnp.where(settled, 0, newton.correction), jnp.where(settled, 0, length)


def _advance(
    anchor: Anchor, newton: NewtonStep, point: Array, tangent: Array, length: Array, flipped: Array
) -> Anchor:
    size = jnp.linalg.norm(newton.weights * tangent)
    known = anchor.oriented & (length > 0)
    bend = jnp.where(known, (tangent - anchor.tangent) / (2 * length * size**2), 0)
    folded = anchor.oriented & (tangent[-1] * anchor.tangent[-1] < 0)
    return Anchor(
        point,
        tangent / size,
        bend,
        newton.weights,
        newton.positive,
        jnp.ones_like(anchor.oriented),
        anchor.folds + folded.astype(jnp.int32),
        anchor.bifurcations + flipped.astype(jnp.int32),
    )
