"""The maximum-entropy distribution as the caller sees it."""

import jax.numpy as jnp
from jax import Array

from pdjax.core.linear import matmul
from pdjax.core.logits import uniform_logits, uniform_probs
from pdjax.core.status import Result, Status, answer, void_failures
from pdjax.maxent._derivative import Solution
from pdjax.maxent._newton import Iterate
from pdjax.maxent._problem import Problem


class MaxEnt(Result):
    """A maximum-entropy distribution.

    Attributes:
        probs: P, exactly 0 on outcomes that the constraints rule out.
        logits: ln P, which stays finite on the support where P underflows.
        multipliers: λ, with P ∝ M exp(λ·φ) on the support, below any caps. It is positive for a
            lower bound that binds, negative for an upper one, and 0 for a slack one. Redundant
            features leave it open, and it is then one of many.
        entropy: -Σ P ln(P / M).
        means: E φ.
        on_boundary: whether the constraints rule out an outcome that the measure allows.
        residual: the worst miss of a target, in standard deviations of its feature under P.
        certificate: for an infeasible problem, a d with E d·(φ - t) < 0 under every distribution.
            Otherwise 0.
        steps: the number of Newton steps.
    """

    probs: Array = answer(uniform_probs)
    logits: Array = answer(uniform_logits)
    multipliers: Array = answer()
    entropy: Array = answer()
    means: Array = answer()
    on_boundary: Array = answer()
    residual: Array
    certificate: Array
    steps: Array

    @property
    def support(self) -> Array:
        """Whether each outcome is possible."""
        return self.logits > -jnp.inf

    @property
    def effective_size(self) -> Array:
        """Kish's effective sample size, 1 / Σ P²."""
        return 1 / jnp.sum(self.probs**2, axis=-1)


def report(problem: Problem, solution: Solution, iterate: Iterate, width: int) -> MaxEnt:
    """The result in the caller's units, for the first `width` features."""
    units, possible = problem.units, solution.logits > -jnp.inf
    allowed = problem.log_prior > -jnp.inf
    gain = jnp.where(possible & allowed, solution.logits - problem.log_prior, 0)
    if problem.log_cap is not None:
        allowed &= problem.log_cap > -jnp.inf
    infeasible = iterate.status == int(Status.INFEASIBLE)
    result = MaxEnt(
        status=iterate.status,
        probs=solution.probs,
        logits=solution.logits,
        multipliers=(solution.multipliers / units.scale)[:width],
        entropy=problem.log_unit - matmul(solution.probs, gain),
        means=(units.origin + units.scale * solution.mean)[:width],
        on_boundary=jnp.any(allowed & ~possible),
        residual=iterate.residual,
        certificate=jnp.where(infeasible, iterate.direction / units.scale, 0)[:width],
        steps=iterate.steps,
    )
    return void_failures(result)
