"""Damped Newton steps on the dual, ln Σ M exp(λ·z) - Σ min(λ lower, λ upper) + Σ variance λ² / 2.

The Hessian is the features' covariance. On long data it is estimated from a sample of the rows
and kept up by BFGS, since it costs several times more than the rest of a step. The gradient is
always exact, so that changes the number of steps and never the answer.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pdjax.core.linear import matmul
from pdjax.core.status import Status, first_status
from pdjax.core.struct import Struct
from pdjax.maxent import _certificates, _moments
from pdjax.maxent._direction import distance_to_kink, newton_direction
from pdjax.maxent._problem import Problem
from pdjax.maxent._search import Line, search, weights

_RUNNING, _CONVERGED = int(Status.RUNNING), int(Status.CONVERGED)
# A first trial raises no log-weight by more than this, and a step is at most so many Newton steps.
_LARGEST_FIRST_RISE, _LONGEST_STEP = 12.0, 64.0
# A step that leaves more than this share of the residual calls for a new Hessian.
_SLOW_PROGRESS = 0.5
# So many sampled Hessians are tried before exact ones. A short step suggests that the sample
# missed rows that matter, and uses up a quarter of them.
_SAMPLES, _SHORT_STEP = 16, 0.1
# With nearly collinear features a small residual can hide a large error in the weights. So the
# next step must also move the log-weights by no more than this many tolerances, and gets
# `_POLISHING_STEPS` to do so.
_MOVE_PER_TOLERANCE, _POLISHING_STEPS = 100.0, 8
# Steps without a new lowest residual, close to the solution, after which rounding is to blame.
_PATIENCE = 30


class Limits(Struct):
    tolerance: Array
    max_steps: Array


class Iterate(Struct):
    """A point of the dual, and the step to take from it.

    Attributes:
        scores: the normalised log-weights before caps, -inf off the support.
        damping: what was added to the Hessian's diagonal to find `direction`.
        residual: the worst miss, relative to the feature's rms distance from its target.
        fresh: whether the weights have changed in a way that no step accounts for.
    """

    multipliers: Array
    scores: Array
    mean: Array
    covariance: Array
    direction: Array
    damping: Array
    residual: Array
    lowest_residual: Array
    samples_left: Array
    fresh: Array
    steps: Array
    idle_steps: Array
    polishing_steps: Array
    status: Array


def start(problem: Problem) -> Iterate:
    """The iterate whose first step, of length zero, normalises the measure."""
    width, dtype = len(problem.columns), problem.columns.dtype
    scores, status = problem.log_prior, problem.status
    if problem.log_cap is not None:
        scores = jnp.where(problem.log_cap > -jnp.inf, scores, -jnp.inf)
        room = jnp.sum(jnp.where(scores > -jnp.inf, jnp.exp(problem.log_cap), 0))
        cramped = (status == _RUNNING) & (room < 1 - 16 * problem.eps)
        status = jnp.where(cramped, int(Status.INFEASIBLE), status)
    zeros, count, far = jnp.zeros(width, dtype), jnp.int32(0), jnp.asarray(jnp.inf, dtype)
    return Iterate(
        multipliers=zeros,
        scores=scores - jnp.max(scores),
        mean=zeros,
        covariance=jnp.zeros((width, width), dtype),
        direction=zeros,
        damping=zeros,
        residual=far,
        lowest_residual=far,
        samples_left=jnp.int32(_SAMPLES),
        fresh=jnp.bool(True),
        steps=count,
        idle_steps=count,
        polishing_steps=count,
        status=status,
    )


def run(problem: Problem, limits: Limits) -> Iterate:
    def running(iterate: Iterate) -> Array:
        return iterate.status == _RUNNING

    def solve_on_support(iterate: Iterate) -> Iterate:
        iterate = lax.while_loop(running, lambda it: advance(problem, limits, it), iterate)
        return restrict(problem, limits, iterate)

    return lax.while_loop(running, solve_on_support, start(problem))


def restrict(problem: Problem, limits: Limits, iterate: Iterate) -> Iterate:
    """Drops the rows that a converged iterate shows to be impossible, and if any, goes on."""
    converged = iterate.status == _CONVERGED
    face = _certificates.find_face(
        problem, iterate.multipliers, iterate.scores, limits.tolerance, converged
    )
    found = jnp.any(face.excluded)
    return iterate.replace(
        multipliers=iterate.multipliers - face.normal,
        scores=jnp.where(face.excluded, -jnp.inf, iterate.scores),
        direction=jnp.where(found, 0, iterate.direction),
        fresh=found | iterate.fresh,
        status=jnp.where(found, _RUNNING, iterate.status),
    )


def advance(problem: Problem, limits: Limits, old: Iterate) -> Iterate:
    """Takes the step that `old` holds, and finds the next one."""
    change = lax.cond(
        old.fresh,
        lambda: jnp.zeros_like(old.scores),
        lambda: matmul(old.direction, problem.columns),
    )
    reachable = jnp.where(old.scores > -jnp.inf, change, -jnp.inf)
    highest = jnp.max(reachable)
    shortfall = _certificates.shortfall(problem, old.direction, reachable, highest)
    excused = matmul(jnp.abs(old.direction), _allowance(problem, limits.tolerance / 4, old))
    infeasible = shortfall > excused

    new = _move(problem, old, change, highest)
    new = _orient(problem, limits, _update_covariance(problem, limits, old, new))
    # The direction that proved infeasibility is kept, to say which constraints conflict.
    return new.replace(
        direction=jnp.where(infeasible, old.direction, new.direction),
        status=jnp.where(infeasible, int(Status.INFEASIBLE), new.status),
    )


def _soft_mean(problem: Problem, iterate: Iterate) -> Array:
    if problem.variance is None:
        return iterate.mean
    return iterate.mean + problem.variance * iterate.multipliers


def _gradient(problem: Problem, iterate: Iterate, side: Array) -> Array:
    miss = problem.miss(side, _soft_mean(problem, iterate))
    # No weights can mend a constant feature that misses its target by rounding alone.
    beyond_help = miss**2 + _variances(problem, iterate) <= problem.rounding(side) ** 2
    return jnp.where(beyond_help, 0, miss)


def _variances(problem: Problem, iterate: Iterate) -> Array:
    variances = jnp.maximum(jnp.diagonal(iterate.covariance), 0)
    return variances if problem.variance is None else variances + problem.variance


def _sizes(iterate: Iterate) -> Array:
    return jnp.sqrt(jnp.maximum(jnp.diagonal(iterate.covariance), 0))


def _allowance(problem: Problem, tolerance: Array, iterate: Iterate) -> Array:
    """The miss of each target that counts as meeting it."""
    noise = 4 * problem.eps * jnp.abs(iterate.mean)
    return tolerance * _sizes(iterate) + noise + problem.rounding(iterate.multipliers)


def _move(problem: Problem, old: Iterate, change: Array, highest: Array) -> Iterate:
    direction = old.direction
    side = jnp.where(old.multipliers == 0, direction, old.multipliers)
    stiffness = old.damping if problem.variance is None else old.damping + problem.variance
    line = Line(
        scores=old.scores,
        mean=old.mean,
        direction=direction,
        change=change,
        slope=matmul(direction, _gradient(problem, old, side)),
        stiffness=matmul(direction**2, stiffness),
        noise=problem.eps * matmul(jnp.abs(direction), _sizes(old) + jnp.abs(old.mean)),
    )
    kinks = distance_to_kink(problem, old.multipliers, direction)
    rise = highest - matmul(direction, old.mean)
    first = _LARGEST_FIRST_RISE / jnp.maximum(rise, _LARGEST_FIRST_RISE)
    trial = search(problem, line, first, jnp.clip(jnp.min(kinks), 1, _LONGEST_STEP))
    penalty = jnp.where(trial.length < _SHORT_STEP, _SAMPLES // 4, 0).astype(jnp.int32)
    return old.replace(
        multipliers=jnp.where(kinks <= trial.length, 0, old.multipliers + trial.length * direction),
        scores=line.scores_at(trial.length) - trial.shift,
        mean=trial.mean,
        samples_left=old.samples_left - penalty,
        steps=old.steps + (~old.fresh).astype(jnp.int32),
    )


def _residual(problem: Problem, iterate: Iterate) -> tuple[Array, Array]:
    """The relative residual, and each feature's mean square distance from its target."""
    gradient = _gradient(problem, iterate, iterate.multipliers)
    square = _variances(problem, iterate) + gradient**2 + problem.rounding(iterate.multipliers) ** 2
    square = jnp.maximum(square, np.finfo(square.dtype).tiny ** 0.5)
    return jnp.max(jnp.abs(gradient) * lax.rsqrt(square)), square


def _meets_targets(problem: Problem, limits: Limits, iterate: Iterate) -> Array:
    miss = problem.miss(iterate.multipliers, _soft_mean(problem, iterate))
    return jnp.all(jnp.abs(miss) <= _allowance(problem, limits.tolerance, iterate))


def _covariance(problem: Problem, iterate: Iterate, sampled: bool = False) -> Array:
    columns, mean, probs = problem.columns, iterate.mean, weights(problem, iterate.scores)
    if problem.log_cap is not None:
        # Only the weights below their caps respond to the multipliers.
        probs = jnp.where(iterate.scores <= problem.log_cap, probs, 0)
        mean = matmul(columns, probs) / jnp.maximum(jnp.sum(probs), problem.eps)
    return (_moments.sampled_moments if sampled else _moments.second_moments)(columns, probs, mean)


def _update_covariance(problem: Problem, limits: Limits, old: Iterate, new: Iterate) -> Iterate:
    residual, _ = _residual(problem, new)
    slow = old.fresh | (residual > _SLOW_PROGRESS * old.residual)
    if _moments.group_size(problem.columns) == 1:
        renew = slow | ~_meets_targets(problem, limits, new)
        matrix = lax.cond(renew, lambda: _covariance(problem, new), lambda: old.covariance)
        return new.replace(covariance=matrix)

    ways = [
        lambda: _bfgs(old.covariance, new.multipliers - old.multipliers, new.mean - old.mean),
        lambda: _covariance(problem, new, sampled=True),
        lambda: _covariance(problem, new),
    ]
    matrix = lax.switch(jnp.where(slow, jnp.where(new.samples_left > 0, 1, 2), 0), ways)
    return new.replace(covariance=matrix, samples_left=new.samples_left - slow.astype(jnp.int32))


def _bfgs(matrix: Array, step: Array, response: Array) -> Array:
    predicted = matmul(matrix, step)
    seen, expected = matmul(step, response), matmul(step, predicted)
    noise = 100 * np.finfo(matrix.dtype).eps * matmul(step**2, jnp.diagonal(matrix))
    update = jnp.outer(response, response) / seen - jnp.outer(predicted, predicted) / expected
    return jnp.where(jnp.minimum(seen, expected) > noise, matrix + update, matrix)


def _orient(problem: Problem, limits: Limits, iterate: Iterate) -> Iterate:
    """Finds the next direction, and judges by it and by the residual whether to stop."""
    residual, square = _residual(problem, iterate)
    # Damping that fades with the residual keeps the quadratic rate and copes with a singular
    # covariance, which redundant features give.
    jitter = 8 * problem.eps * square
    damping = problem.eps**0.25 * residual * square + jitter
    added = damping if problem.variance is None else damping + problem.variance
    direction = newton_direction(
        problem,
        iterate.covariance + jnp.diag(added),
        iterate.multipliers,
        _soft_mean(problem, iterate),
        _gradient(problem, iterate, iterate.multipliers),
    )
    move = matmul(direction, matmul(iterate.covariance, direction) - jitter * direction)

    met = _meets_targets(problem, limits, iterate)
    polishing = jnp.where(iterate.fresh, 0, iterate.polishing_steps) + met.astype(jnp.int32)
    polished = polishing > _POLISHING_STEPS
    small = jnp.where(polished, limits.tolerance, (_MOVE_PER_TOLERANCE * limits.tolerance) ** 2)
    lowest = jnp.where(iterate.fresh, jnp.inf, iterate.lowest_residual)
    close = residual < problem.eps**0.25
    idle = jnp.where(close & (residual >= lowest), iterate.idle_steps + 1, 0)
    verdicts = {
        Status.INVALID_INPUT: iterate.fresh & ~jnp.all(jnp.isfinite(iterate.mean)),
        Status.STALLED: ~jnp.all(jnp.isfinite(direction)) | ~jnp.isfinite(residual),
        Status.CONVERGED: met & (move <= small),
        Status.IMPRECISE: (polishing > _PATIENCE) | (idle > _PATIENCE),
        Status.STEP_LIMIT: iterate.steps >= limits.max_steps,
    }
    return iterate.replace(
        direction=direction,
        damping=damping,
        residual=residual,
        lowest_residual=jnp.minimum(lowest, residual),
        fresh=jnp.bool(False),
        idle_steps=idle,
        polishing_steps=polishing,
        status=first_status(verdicts, Status.RUNNING),
    )
