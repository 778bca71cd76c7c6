"""The search for a local minimum of a team's free energy.

While plain Brouwer steps converge swiftly, a round is one leap of several of them. Otherwise it
goes on with a few damped steps, which cross rough ground, and one Newton step, which ends slow
convergence. At a fixed point the Newton step gives way to a probe for negative curvature, so that
the search leaves a saddle and stops only at a minimum.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from pdjax.core import krylov
from pdjax.core.curvature import Curvature
from pdjax.core.layout import Layout
from pdjax.core.logits import finite, normalise
from pdjax.core.status import Status
from pdjax.core.struct import PyTree, Struct, select
from pdjax.core.system import System

# These give the two kinds of step about equal shares of a hard problem's time.
_BROUWER_STEPS = 5
_NEWTON_ITERATIONS = 50
# Judging a step costs three times as much as taking it, so where none has needed damping this many
# go unjudged. If they cut the residual to this share, they are cheaper than a Newton step.
_LEAP, _SWIFT = 7, 0.4
# A probe that cuts a random vector this much, over the root of its length, has seen every
# direction in it. One that cannot in so many iterations has met only nearly flat ones.
_PROBE_TOLERANCE, _PROBE_ITERATIONS = 1e-2, 500
# Halvings of a Newton step before it is given up.
_BACKTRACKS = 12


class Point(Struct):
    """A distribution, with all that one pass over the model tells about it."""

    log_probs: PyTree
    response: PyTree
    free_energy: Array
    residual: Array  # The largest |q - r|.


class SearchState(Struct):
    point: Point
    share: Array  # How far the next Brouwer step goes towards the response.
    rounded: Array  # Whether rounding keeps the residual from falling further.
    steps: Array
    status: Array


def init(system: System, log_probs: PyTree) -> SearchState:
    # A coordinate without a beta has no weight in F, so no line search would move it.
    careless = jax.tree.map(lambda beta: beta == 0, system.beta)
    point = _evaluate(system, jax.tree.map(select, careless, system.response(log_probs), log_probs))
    sound = jnp.isfinite(point.free_energy) & jnp.isfinite(point.residual)
    status = jnp.where(sound, int(Status.RUNNING), int(Status.NOT_FINITE)).astype(jnp.int32)
    return SearchState(point, jnp.ones_like(point.residual), jnp.bool(False), jnp.int32(0), status)


def step(system: System, state: SearchState) -> SearchState:
    """One round."""
    eps = float(jnp.finfo(state.share.dtype).eps)

    def at_rest(point: Point) -> Array:
        return jnp.logical_or(state.rounded, point.residual <= eps**0.8)

    def brouwer(carry: tuple[Point, Array, Array, Array]) -> tuple[Point, Array, Array, Array]:
        point, share, count, _ = carry
        leap = (count == 0) & (share == 1)
        unchecked = _LEAP * leap.astype(count.dtype)
        moved = _towards_response(point, share)
        moved = lax.fori_loop(jnp.int32(0), unchecked, lambda _, x: system.response(x), moved)
        trial = _evaluate(system, moved)
        better = _is_lower(system, trial, point)
        lessened = jnp.where(leap, share, jnp.maximum(share / 2, eps))
        share = jnp.where(better, jnp.minimum(1.3 * share, 1), lessened)
        swift = leap & better & (trial.residual < _SWIFT * point.residual)
        return select(better, trial, point), share, count + unchecked + 1, swift

    point, share, count, swift = lax.while_loop(
        lambda carry: (carry[2] < _LEAP + _BROUWER_STEPS) & ~at_rest(carry[0]) & ~carry[3],
        brouwer,
        (state.point, state.share, jnp.int32(0), jnp.bool(False)),
    )
    resting = at_rest(point)
    moved, escaped = lax.cond(
        swift & ~resting,
        lambda: (point, jnp.bool(False)),
        lambda: _curved_step(system, point, resting),
    )
    fell = moved.free_energy < state.point.free_energy - _noise(moved)
    travelled = _distance(moved.log_probs, state.point.log_probs) > eps**0.5
    stuck = ~(fell | escaped | travelled | (moved.residual < 0.9 * state.point.residual))
    status = jnp.where(resting & ~escaped, int(Status.CONVERGED), state.status)
    rounded = stuck & (moved.residual <= eps**0.5)
    steps = state.steps + count + (~swift).astype(count.dtype)
    return SearchState(moved, share, rounded, steps, status)


def _evaluate(system: System, log_probs: PyTree) -> Point:
    response = system.response(log_probs)
    return Point(log_probs, response, system.free_energy(log_probs), _distance(log_probs, response))


def _towards_response(point: Point, share: Array) -> PyTree:
    """ln((1 - share) · q + share · r), with one exponential and one logarithm."""

    def mix(log_q: Array, log_r: Array) -> Array:
        kept, taken = log_q + jnp.log1p(-share), log_r + jnp.log(share)
        mixed = jnp.maximum(kept, taken) + jnp.log(1 + jnp.exp(-jnp.abs(kept - taken)))
        return jnp.where(jnp.isneginf(log_r), log_r, mixed)

    return jax.tree.map(mix, point.log_probs, point.response)


def _difference(log_p: PyTree, log_q: PyTree) -> Array:
    flatten = Layout.of(log_p).flatten
    return jnp.exp(flatten(log_p)) - jnp.exp(flatten(log_q))


def _distance(log_p: PyTree, log_q: PyTree) -> Array:
    return jnp.max(jnp.abs(_difference(log_p, log_q)), initial=0)


def _noise(point: Point) -> Array:
    """A change in F that rounding could explain."""
    size = sum(leaf.size for leaf in jax.tree.leaves(point.log_probs))
    return 16 * float(jnp.finfo(point.residual.dtype).eps) * (jnp.abs(point.free_energy) + size)


def _slope(system: System, point: Point) -> Array:
    """∂F/∂q."""
    layout = Layout.of(point.log_probs)
    excess = finite(layout.flatten(point.log_probs)) - finite(layout.flatten(point.response))
    return layout.repeat(system.entropy_weights()) * excess


def _is_lower(system: System, new: Point, old: Point) -> Array:
    """Compares F, and where rounding hides the change, the mean slope between the points."""
    move = _difference(new.log_probs, old.log_probs)
    slope = jnp.sum(move * (_slope(system, new) + _slope(system, old)))
    change = new.free_energy - old.free_energy
    # F adds terms that may cancel, so its rounding can exceed any estimate from its value.
    slight = jnp.max(jnp.abs(move), initial=0) < float(jnp.finfo(move.dtype).eps) ** 0.25
    return jnp.where(slight | (jnp.abs(change) <= _noise(old)), slope < 0, change < 0)


def _curved_step(system: System, point: Point, resting: Array) -> tuple[Point, Array]:
    """A Newton step, or at rest a probe. Also tells whether it went down a negative curvature."""
    curvature = Curvature.at(system, point.log_probs)
    layout, amplitudes = curvature.layout, curvature.amplitudes
    mean_beta = system.mean_beta()
    descent = -curvature.whiten(_slope(system, point)) / jnp.where(mean_beta > 0, mean_beta, 1)
    noise = jax.random.normal(jax.random.key(0), descent.shape, descent.dtype)
    probe = jnp.where(curvature.root_betas > 0, curvature.project(noise), 0)
    found = krylov.conjugate_gradients(
        curvature.apply,
        jnp.where(resting, probe, descent),
        jnp.where(
            resting,
            _PROBE_TOLERANCE / max(len(probe), 1) ** 0.5,
            jnp.minimum(0.1, jnp.sqrt(point.residual)),
        ),
        jnp.where(resting, _PROBE_ITERATIONS, _NEWTON_ITERATIONS),
    )
    move = curvature.root_betas * jnp.where(found.downhill, found.direction, found.solution)
    reach = 2 * jnp.max(jnp.abs(move), initial=0)
    move = move / jnp.where(found.downhill, reach, jnp.maximum(reach, 1))
    move = move / jnp.where(amplitudes > 0, amplitudes, 1)
    logits = layout.flatten(point.log_probs)

    def attempt(carry: tuple[Point, Array, Array]) -> tuple[Point, Array, Array]:
        count = carry[2]
        # The quadratic model says nothing of a rare state's logit, so none may leap.
        shift = jnp.clip(move * jnp.exp2(-count.astype(move.dtype)), -1, 1)
        trial = _evaluate(system, normalise(layout.unflatten(logits + shift)))
        better = _is_lower(system, trial, point)
        return select(better, trial, point), better, count + 1

    moved, better, _ = lax.while_loop(
        lambda carry: ~carry[1] & (carry[2] < _BACKTRACKS) & (found.downhill | ~resting),
        attempt,
        (point, jnp.bool(False), jnp.int32(0)),
    )
    return moved, better & found.downhill
