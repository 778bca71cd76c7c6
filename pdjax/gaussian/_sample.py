"""Sampling by adaptive Metropolis: the proposal adapts during a warm-up, and is then frozen.

A proposal that went on adapting would depend on where its chain has just been, and bias the draws.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from pdjax.core.checks import LARGEST_COUNT, as_count, as_number, as_size
from pdjax.core.status import Result, Status, answer, first_status, raise_failures, void_failures
from pdjax.core.struct import PyTree
from pdjax.gaussian import _arguments, _chains
from pdjax.gaussian._chains import Chains
from pdjax.gaussian._function import Function, as_function, refuse_derivatives, unflatten
from pdjax.gaussian._update import RUNAWAY_WIDTH, width_of

# The default warm-up: steps for a chain to reach the bulk, and proposals, from all chains together,
# to learn the shape.
_TRAVEL, _TRAVEL_PER_VARIABLE, _PROPOSALS_PER_ENTRY = 2000, 200, 150

# Outside these acceptance rates the warm-up has not found the density's scale.
_ACCEPTANCE_RANGE = 0.02, 0.9

_ADVICE = {
    Status.INVALID_INPUT: "x0, scale, warmup or thin is out of range",
    Status.NOT_FINITE: "log_density must be finite at x0; start inside the support",
    Status.UNRELIABLE: (
        "the warm-up did not find the density's scale; raise warmup, give a scale near the "
        "standard deviations, and check that the density has a finite integral"
    ),
}


class Draws(Result):
    """Correlated draws from a density.

    Attributes:
        samples: the structure of `x0`, after an axis of draws. An axis of chains comes first if
            `chains` was given, or under `vmap`, which is the layout that ArviZ reads.
        log_density: the log density of each draw.
        acceptance_rate: the share of proposals accepted after the warm-up, for each chain.
        factor: the proposal's W, over the flattened coordinates.
        state: from which `sample_step` goes on.
    """

    samples: PyTree = answer()
    log_density: Array = answer()
    acceptance_rate: Array
    factor: Array
    state: Chains


def sample(
    key: Array,
    log_density: Callable[..., Any],
    x0: PyTree,
    *,
    samples: int,
    chains: int | None = None,
    warmup: ArrayLike | None = None,
    thin: ArrayLike = 1,
    scale: PyTree = 1.0,
    args: tuple[PyTree, ...] = (),
) -> Draws:
    """Draws from a density without derivatives, by Metropolis steps of a learned shape.

    Args:
        key: a random key.
        log_density: `log_density(x, *args)` gives the log density up to a constant. A point at
            which it is NaN or infinite lies outside the support.
        x0: where every chain starts, as an array or a pytree of arrays.
        samples: the draws to keep from each chain.
        chains: the number of chains, which learn one proposal together. By default there is one,
            and the result has no axis for it.
        warmup: the steps that each chain takes first; by default 2,000 + 200 n + 150 n² / chains.
        thin: the steps from one draw to the next.
        scale: a guess at the standard deviations: one number, or shaped like `x0`.
        args: further arguments of `log_density`. They are traced.

    Returns:
        The draws, with their log densities and the acceptance rate.

    Raises:
        ValueError: if the density is not finite at `x0`.
        SolveError: if the warm-up finds no scale, as for a density that cannot be normalised.

    Examples:
        >>> import jax
        >>> from pdjax import gaussian
        >>> def log_density(x):
        ...     return -((x - 3) ** 2) / 2
        >>> draws = gaussian.sample(jax.random.key(0), log_density, 0.0, samples=20_000, chains=4)
        >>> draws.samples.shape, round(float(draws.samples.mean()), 1)
        ((4, 20000), 3.0)
    """
    density = as_function("log_density", log_density, args)
    start, count = _arguments.as_point(x0), _chain_count(chains)
    size = _arguments.size_of(start)
    if warmup is None:
        steps = _TRAVEL + _TRAVEL_PER_VARIABLE * size + _PROPOSALS_PER_ENTRY * size**2 // count
        warmup = min(steps, LARGEST_COUNT)
    drawn: Draws = _sample(
        key,
        density,
        start,
        _arguments.as_scale("scale", scale, start),
        as_count("warmup", warmup, 0),
        as_count("thin", thin, 1),
        as_size("samples", samples, 1),
        None if chains is None else count,
    )

    def blame_start() -> None:
        if np.any(np.asarray(drawn.status) == Status.NOT_FINITE):
            raise ValueError(_ADVICE[Status.NOT_FINITE])

    return raise_failures(drawn, "gaussian.sample", _ADVICE, blame_start)


def sample_init(
    key: Array,
    log_density: Callable[..., Any],
    x0: PyTree,
    *,
    chains: int = 1,
    scale: PyTree = 1.0,
    args: tuple[PyTree, ...] = (),
) -> Chains:
    """The state in which `sample` begins, for `sample_step`. It takes the same arguments."""
    density, start = as_function("log_density", log_density, args), _arguments.as_point(x0)
    widths = _arguments.as_scale("scale", scale, start)
    state: Chains = _chains.begin(key, density, start, widths, _chain_count(chains))
    return state


def sample_step(
    state: Chains,
    log_density: Callable[..., Any],
    *,
    age: ArrayLike | None = None,
    args: tuple[PyTree, ...] = (),
) -> Chains:
    """One Metropolis step of every chain.

    Args:
        state: from `sample_init`, an earlier step, or a result's `.state`.
        log_density: as for `sample`.
        age: None keeps the proposal frozen, as valid draws need. For a warm-up, 0 adapts it at full
            speed, and counting 1, 2, 3, ... from then on lets it settle.
        args: further arguments of `log_density`.
    """
    settling = None if age is None else as_number("age", age).astype(state.points.dtype)
    density = as_function("log_density", log_density, args)
    stepped: Chains = _chains.step(state, density, settling)[0]
    return stepped


def _chain_count(chains: int | None) -> int:
    return 1 if chains is None else as_size("chains", chains, 1)


@partial(jax.jit, static_argnames=("samples", "chains"))
def _sample(
    key: Array,
    density: Function,
    start: PyTree,
    scale: Array,
    warmup: Array,
    thin: Array,
    samples: int,
    chains: int | None,
) -> Draws:
    start, scale = refuse_derivatives((start, scale))
    state = _chains.begin(key, density, start, scale, chains or 1)
    valid = (
        jnp.all(jnp.isfinite(state.points[0] + scale) & (scale > 0)) & (warmup >= 0) & (thin > 0)
    )
    supported = jnp.isfinite(state.log_densities[0])

    def warm(step: Array, state: Chains) -> Chains:
        warmed: Chains = _chains.step(
            state, density, jnp.maximum(step - warmup // 2, 0).astype(scale.dtype)
        )[0]
        return warmed

    def walk(_: Array, carry: tuple[Chains, Array]) -> tuple[Chains, Array]:
        state, moved = _chains.step(carry[0], density, None)
        return state, carry[1] + moved.astype(jnp.uint32)

    def draw(carry: tuple[Chains, Array], _: None) -> tuple[tuple[Chains, Array], PyTree]:
        state, moves = lax.fori_loop(jnp.int32(0), thin, walk, carry)
        return (state, moves), (state.points, state.log_densities)

    state = lax.fori_loop(jnp.int32(0), jnp.where(valid & supported, warmup, 0), warm, state)
    no_moves = jnp.zeros(len(state.points), jnp.uint32)
    (state, moves), history = lax.scan(draw, (state, no_moves), length=samples)
    acceptance_rate = moves.astype(scale.dtype) / samples / thin.astype(scale.dtype)
    points, log_densities = (jnp.swapaxes(part, 0, 1) for part in history)
    if chains is None:
        points, log_densities, acceptance_rate = points[0], log_densities[0], acceptance_rate[0]

    tuned = (state.acceptance > _ACCEPTANCE_RANGE[0]) & (state.acceptance < _ACCEPTANCE_RANGE[1])
    tuned &= width_of(state.factor.T, scale) < RUNAWAY_WIDTH
    rules = {Status.INVALID_INPUT: ~valid, Status.NOT_FINITE: ~supported, Status.UNRELIABLE: ~tuned}
    return void_failures(
        Draws(
            status=first_status(rules, Status.BUDGET_SPENT),
            samples=unflatten(points, start),
            log_density=log_densities,
            acceptance_rate=acceptance_rate,
            factor=state.factor,
            state=state,
        )
    )
