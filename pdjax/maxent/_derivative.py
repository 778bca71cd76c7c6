"""The solution as a differentiable function of the problem.

With p ∝ M exp(λ·z) and E z = t, implicit differentiation gives

    dλ = Cov(z)⁻¹ (dt - E dz - Cov(z, d ln M + λ·dz))

over the binding constraints and the weights below their caps. The rule is written out, where
other solvers linearise a residual, so that it can reuse the solver's weights and need not read
the features again to rebuild them. It is made of differentiable parts, so higher orders follow.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero, zero_from_primal

from pdjax.core.linear import matmul
from pdjax.core.status import Status
from pdjax.core.struct import Struct
from pdjax.maxent import _moments, _newton
from pdjax.maxent._newton import Iterate, Limits
from pdjax.maxent._problem import Problem
from pdjax.runtime.lanes import in_chunks

# A chunk of this many numbers stays in cache, and XLA does not split its operations among threads.
_CHUNK_NUMBERS = 20_000


class Solution(Struct):
    """The differentiable parts of the last iterate, which are finite even after a failure."""

    multipliers: Array
    logits: Array
    probs: Array
    mean: Array


def read_off(problem: Problem, iterate: Iterate) -> Solution:
    ok, scores = iterate.status == int(Status.CONVERGED), iterate.scores
    logits = scores if problem.log_cap is None else jnp.minimum(scores, problem.log_cap)
    logits = jnp.where(ok, logits, 0)
    weights = jnp.exp(logits)
    return Solution(
        multipliers=jnp.where(ok, iterate.multipliers, 0),
        logits=logits,
        probs=weights * (1 / jnp.sum(weights)),
        mean=jnp.where(ok, iterate.mean, 0),
    )


@jax.custom_jvp
def solution(problem: Problem, limits: Limits) -> tuple[Solution, Iterate]:
    run = in_chunks(lambda pair: _newton.run(*pair), _CHUNK_NUMBERS // problem.columns.size)
    iterate = run(lax.stop_gradient((problem, limits)))
    return read_off(problem, iterate), iterate


def _solution_jvp(primals: tuple[Problem, Limits], tangents: Any) -> tuple[Any, Any]:
    (problem, limits), (moved, _) = primals, tangents
    found, iterate = solution(problem, limits)
    columns, multipliers = problem.columns, found.multipliers
    failed = iterate.status != int(Status.CONVERGED)

    def dense(tangent: Any) -> Any:
        is_zero = isinstance(tangent, SymbolicZero)
        return jnp.zeros(tangent.shape, tangent.dtype) if is_zero else tangent

    def varies(tangent: Any) -> bool:
        return tangent is not None and not isinstance(tangent, SymbolicZero)

    weights, centre, total = found.probs, found.mean, jnp.ones_like(limits.tolerance)
    if problem.log_cap is not None:
        capped = ~failed & (iterate.scores > problem.log_cap)
        weights = jnp.where(capped, 0, found.probs)
        total = jnp.maximum(jnp.sum(weights), problem.eps)
        centre = matmul(columns, weights) / total

    def normalised(change: Array, cap_change: Array | None = None) -> Array:
        """The change in the logits when the scores and the caps change so."""
        if problem.log_cap is None:
            return change - matmul(weights, change)
        change = jnp.where(capped, 0 if cap_change is None else cap_change, change)
        return change - jnp.where(capped, 0, matmul(found.probs, change) / total)

    # First with the multipliers held still.
    direct = [moved.log_measure] if varies(moved.log_measure) else []
    drift = jnp.zeros_like(multipliers)
    if varies(moved.columns):
        direct.append(matmul(multipliers, moved.columns))
        drift += matmul(moved.columns, found.probs)
    logit_change = jnp.zeros_like(found.probs)
    if direct or varies(moved.log_cap):
        cap_change = moved.log_cap if varies(moved.log_cap) else None
        logit_change = normalised(sum(direct, logit_change), cap_change)
        drift += matmul(columns, found.probs * logit_change)

    # Then the multipliers bring the means back to their bounds.
    covariance = _moments.second_moments(columns, weights, centre)
    hessian = covariance
    wanted = jnp.where(multipliers > 0, dense(moved.lower), dense(moved.upper))
    if problem.variance is not None:
        hessian += jnp.diag(problem.variance)
        wanted -= dense(moved.variance) * multipliers
    side = lax.stop_gradient(multipliers)
    free = _moments.independent_columns(
        lax.stop_gradient(hessian), problem.binding(side), lax.stop_gradient(problem.rounding(side))
    )
    multiplier_change = _moments.solve_among(free, hessian, wanted - drift)
    response = matmul(multiplier_change, columns) - matmul(multiplier_change, centre)
    logit_change += response if problem.log_cap is None else jnp.where(capped, 0, response)

    change = Solution(
        multipliers=multiplier_change,
        logits=jnp.where(found.logits > -jnp.inf, logit_change, 0),
        probs=found.probs * logit_change,
        mean=drift + matmul(covariance, multiplier_change),
    )
    return (found, iterate), (change, zero_from_primal(iterate, symbolic_zeros=True))


solution.defjvp(_solution_jvp, symbolic_zeros=True)
