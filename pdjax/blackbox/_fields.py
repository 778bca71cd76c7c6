"""Monte Carlo estimates of each coordinate's field, as a model that the core's steps accept."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from pdjax.blackbox._estimators import Estimator
from pdjax.blackbox._moments import Moments
from pdjax.blackbox._problem import Problem
from pdjax.blackbox._space import Space, draw
from pdjax.core.checks import as_size, require, require_key
from pdjax.core.logits import as_logits, uniform_logits
from pdjax.core.status import Result, Status, answer, first_status, raise_failures, void_failures
from pdjax.core.struct import PyTree, Struct, select

_ADVICE = {
    Status.INVALID_INPUT: "logits or forgetting is NaN or out of range",
    Status.NOT_FINITE: "fn was NaN or infinite at every sample",
}


class SampledModel(Struct):
    """A model whose fields are estimates. They hold near the logits that they were drawn from."""

    estimates: PyTree

    def uniform(self) -> PyTree:
        return jax.tree.map(uniform_logits, self.estimates)

    def fields(self, log_probs: PyTree) -> PyTree:
        return self.estimates


class Estimate(Result):
    """Fields from samples.

    Attributes:
        fields: E[H | xᵢ = a] in the layout of the logits, less each coordinate's mean over its
            allowed states.
        learnability: for each coordinate, the norm of its fields over the RMS error of an estimate
            from one sample; about 1/learnability² samples make the two equal. It is NaN until
            every allowed state has been sampled more than once.
        counts: the aged number of samples behind each field.
        states: this call's samples, along a first axis.
        values: the objective at each of them.
        evaluations: what this call cost, counterfactuals included.
        memory: to pass to the next call.
    """

    fields: PyTree = answer()
    learnability: PyTree = answer()
    counts: PyTree
    states: PyTree
    values: Array
    evaluations: Array
    memory: Moments

    @property
    def model(self) -> SampledModel:
        """For `pdjax.parallel_step`, `greedy_step`, `descend` and `gaps`."""
        return SampledModel(self.fields)


def estimate_fields(
    key: Array,
    fn: Callable[..., Any],
    logits: PyTree,
    *,
    estimator: str | None = None,
    samples: int = 100,
    memory: Moments | None = None,
    forgetting: ArrayLike = 0.9,
    clamp: PyTree = None,
    private: Callable[..., Any] | None = None,
    noisy: bool = False,
    args: tuple[PyTree, ...] = (),
) -> Estimate:
    """Estimates the fields uᵢ(a) = E[H | xᵢ = a] of a function that can only be evaluated.

    Each is the mean of a difference Hamiltonian over the samples in which xᵢ = a, and the
    difference between two sampled states is unbiased. Values that are not finite count as worse
    than all the others in the batch.

    Args:
        key: a random key.
        fn: `fn(state, *args)` gives H; or an objective from `local_terms` or `with_delta`.
        logits: the product distribution to sample.
        estimator: what to subtract from H. "world": nothing. "wonderful_life": H with xᵢ clamped.
            "aristocrat", "uniform_aristocrat" and "optimal": the mean of H over xᵢ, weighted by
            qᵢ, evenly, or by 1/count. "local" averages every counterfactual directly. The default
            is "world" for a plain function, and otherwise "local".
        samples: how many joint states to draw.
        memory: from an earlier estimate by the same estimator, or `empty_memory(logits)`.
        forgetting: the factor by which this call shrinks the weight of the samples in `memory`.
        clamp: for "wonderful_life", one state for all or one for each coordinate. Where it is not
            given or is forbidden, the first allowed state is used.
        private: `private(state, *args)` gives each coordinate an energy of its own in place of H,
            shaped like the state.
        noisy: call the functions with a key before the state.
        args: further arguments of the functions.

    Returns:
        The fields, their signal-to-noise ratios, and a `model` for the core's steps.

    Examples:
        >>> import pdjax
        >>> def cost(state):
        ...     return jnp.sum(state * jnp.array([1, -1]))
        >>> logits = jnp.zeros((2, 2))
        >>> estimate = estimate_fields(jax.random.key(0), cost, logits, estimator="local")
        >>> estimate.fields.tolist()
        [[-0.5, 0.5], [0.5, -0.5]]
        >>> pdjax.parallel_step(estimate.model, logits, 5.0).argmax(-1).tolist()
        [0, 1]
    """
    require_key(key)
    logits = as_logits("logits", logits)
    space, problem = Space.from_logits(logits), Problem.of(fn, args, noisy, private)
    chosen = Estimator.choose(estimator, clamp, space, problem.objective, private is not None)
    require("forgetting", forgetting, lambda x: (x >= 0) & (x <= 1), "from 0 to 1")
    shape = (space.count, space.width)
    if memory is not None and not (isinstance(memory, Moments) and memory.count.shape == shape):
        raise ValueError("memory must be the .memory of an estimate for logits of this layout")
    samples = as_size("samples", samples, 1)
    estimate: Estimate = _estimate(key, problem, space, chosen, logits, memory, forgetting, samples)
    return raise_failures(estimate, "estimate_fields", _ADVICE)


def empty_memory(logits: PyTree) -> Moments:
    """A memory of no samples, to begin the carry of a `lax.scan` over `estimate_fields`."""
    memory: Moments = _empty_memory(as_logits("logits", logits))
    return memory


@jax.jit
def _empty_memory(logits: PyTree) -> Moments:
    space = Space.from_logits(logits)
    return Moments.empty((space.count, space.width), jax.tree.leaves(logits)[0].dtype)


@partial(jax.jit, static_argnames="samples")
def _estimate(
    key: Array,
    problem: Problem,
    space: Space,
    estimator: Estimator,
    logits: PyTree,
    memory: Moments | None,
    forgetting: Array,
    samples: int,
) -> Estimate:
    log_probs = jax.nn.log_softmax(space.pack(lax.stop_gradient(logits)))
    allowed, (draw_key, noise_key) = log_probs > -jnp.inf, jax.random.split(key)
    states = draw(draw_key, jnp.exp(log_probs), samples)
    outcome = problem.measure(noise_key, space, estimator, allowed, states).astype(log_probs.dtype)
    energies = outcome.values if outcome.private is None else outcome.private
    past = Moments.empty(allowed.shape, log_probs.dtype) if memory is None else memory
    past = past.aged(forgetting)
    present = estimator.observe(past, log_probs, states, energies, outcome.changes)
    # A batch with no finite value has nothing to rank its failures against.
    informative = jnp.isfinite(energies).any(axis=0) | (outcome.changes is not None)
    present = select(informative, present, past)
    invalid = jnp.isnan(log_probs).any() | ~((forgetting >= 0) & (forgetting <= 1))
    blind = ~jnp.isfinite(energies).any() & ~(past.count > 0).any()
    rules = {Status.INVALID_INPUT: invalid, Status.NOT_FINITE: blind}
    return void_failures(
        Estimate(
            status=first_status(rules, Status.BUDGET_SPENT),
            fields=space.unpack(estimator.fields(present, allowed)),
            learnability=space.unflatten(estimator.learnability(present, allowed)),
            counts=space.unpack(present.count),
            states=space.unflatten(states),
            values=outcome.values,
            evaluations=jnp.int32(estimator.batch_cost(samples, space, problem.objective)),
            memory=present,
        )
    )
