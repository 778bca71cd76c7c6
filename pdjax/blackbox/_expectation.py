"""An estimate of E_q[f] that automatic differentiation turns into unbiased gradients."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from pdjax.blackbox._estimators import Estimator, by_state
from pdjax.blackbox._problem import Problem
from pdjax.blackbox._space import Space, draw, indicate
from pdjax.core.checks import as_size, float_dtype, is_traced, require_key
from pdjax.core.logits import as_logits, finite
from pdjax.core.status import SolveError
from pdjax.core.struct import PyTree


def expectation(
    key: Array,
    fn: Callable[..., Any],
    logits: PyTree,
    *,
    samples: int = 16,
    estimator: str | None = None,
    clamp: PyTree = None,
    noisy: bool = False,
    args: tuple[PyTree, ...] = (),
) -> Array:
    """Estimates E[fn(state)] under a product distribution, with unbiased derivatives.

    The value is the mean over the samples. Its derivatives of every order are unbiased in the
    logits, in `args`, and in whatever `fn` closes over. The estimator sets the variance of the
    gradient in the logits.

    Args:
        key: a random key.
        fn: `fn(state, *args)` gives one number; or an objective from `local_terms` or
            `with_delta`. It never sees a forbidden state.
        logits: any pytree of logits.
        samples: how many joint states to draw.
        estimator: as for `blackbox.estimate_fields`. Here "world" is REINFORCE with a
            leave-one-out baseline, and "optimal" has the weights qₐ‖eₐ - q‖², which are the best
            for gradients in logits. All others evaluate counterfactuals; for a few dozen
            coordinates, "local" with one sample is often the best use of the time.
        clamp: as for `blackbox.estimate_fields`.
        noisy: call `fn(key, state, *args)`, and average over its randomness too.
        args: further arguments of `fn`.

    Returns:
        A scalar.

    Raises:
        SolveError: if `fn` is not finite at a state that it was given, as there is then no
            expectation. A traced call gives NaN.

    Examples:
        >>> def heads(logits):
        ...     return expectation(jax.random.key(0), jnp.sum, logits, estimator="local")
        >>> jax.grad(heads)(jnp.zeros((1, 2))).tolist()
        [[-0.25, 0.25]]
    """
    require_key(key)
    logits = as_logits("logits", logits)
    space, problem = Space.from_logits(logits), Problem.of(fn, args, noisy)
    chosen = Estimator.choose(estimator, clamp, space, problem.objective)
    samples = as_size("samples", samples, 1)
    estimate: Array = _expectation(key, problem, space, chosen, logits, samples)
    if not is_traced(estimate) and not math.isfinite(estimate):
        raise SolveError(
            "expectation failed: fn is not finite at a state of positive probability; "
            "forbid that state with a logit of -inf"
        )
    return estimate


@partial(jax.jit, static_argnames="samples")
def _expectation(
    key: Array, problem: Problem, space: Space, estimator: Estimator, logits: PyTree, samples: int
) -> Array:
    log_probs = jax.nn.log_softmax(space.pack(logits))
    held, (draw_key, noise_key) = lax.stop_gradient(log_probs), jax.random.split(key)
    allowed, states = held > -jnp.inf, draw(draw_key, jnp.exp(held), samples)
    outcome = problem.measure(noise_key, space, estimator, allowed, states)
    dtype = float_dtype(outcome.values, log_probs)
    outcome, log_probs, held = outcome.astype(dtype), log_probs.astype(dtype), held.astype(dtype)
    values = lax.stop_gradient(outcome.values)
    baselined = (values - values.mean()) * samples / (samples - 1) if samples > 1 else values

    # These are all zero. Their derivatives are those of the likelihood ratios, less one, of each
    # state, of each sample's coordinates, and of each whole sample.
    shift = finite(log_probs) - finite(held)
    own = jnp.sum(jnp.where(indicate(states, space.width), shift[None], 0), axis=-1)
    joint = jnp.expm1(own.sum(axis=1))
    if outcome.changes is None:
        in_logits = joint * baselined
    else:
        if estimator.name == "local":
            fields = by_state(states, outcome.changes, allowed).mean(axis=0)
            separate = jnp.sum(jnp.exp(held) * jnp.expm1(shift) * fields)
        else:
            energies = estimator.differences(states, outcome.changes, held, _least_variance(held))
            separate = jnp.sum(jnp.expm1(own) * energies, axis=1)
        # Fields give no derivative across two coordinates. This does, and has no gradient.
        in_logits = separate + (joint - jnp.expm1(own).sum(axis=1)) * baselined
    return jnp.mean(outcome.values + joint * (outcome.values - values) + in_logits)


def _least_variance(log_probs: Array) -> Array:
    """qₐ‖eₐ - q‖², kept positive for a coordinate that is all but certain."""
    probs = jnp.exp(log_probs)
    others = jnp.maximum(jnp.sum(probs**2, axis=1, keepdims=True) - probs**2, 0)
    return probs * (jnp.square(1 - probs) + others + float(jnp.finfo(probs.dtype).eps) ** 2)
