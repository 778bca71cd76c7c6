"""The Metropolis step, and the two lessons by which its proposal adapts.

Rejections show at once where the proposal is too wide, but hardly where it is too narrow. The
chains' spread shows that, and is read as often as it has had time to change.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from pdjax.core.linear import matmul, solve
from pdjax.core.struct import PyTree, Struct, select
from pdjax.gaussian import _hits
from pdjax.gaussian._function import Function, flatten
from pdjax.gaussian._noise import Noise, Stream, rows_of
from pdjax.gaussian._update import BEST_HIT_RATE, multiply

_MEMORY = 100  # The steps over which the running acceptance rate is taken.

# Each reading of a chain replaces this share of M, over n, and all chains together at most the
# second. Much more and M would be made of fewer independent points than it has dimensions.
_SPREAD, _MOST_SPREAD = 0.2, 1.0


class Chains(Struct):
    """Markov chains that share one Gaussian proposal.

    Attributes:
        points: where they stand, a flat row each.
        log_densities: the log density at each.
        factor: W, so that a proposal is point + W g.
        mean: a running mean of the points.
        acceptance: a running mean of the chance of moving.
        steps: the number of steps taken.
    """

    points: Array
    log_densities: Array
    factor: Array
    mean: Array
    acceptance: Array
    steps: Array
    start: PyTree
    scale: Array
    noise: Noise


@partial(jax.jit, static_argnames="chains")
def begin(key: Array, density: Function, start: PyTree, scale: Array, chains: int) -> Chains:
    point = flatten(start)
    log_density = density.on_rows(point[None], start).astype(point.dtype)
    return Chains(
        points=jnp.tile(point, (chains, 1)),
        log_densities=jnp.repeat(log_density, chains),
        factor=jnp.diag(scale),
        mean=point,
        acceptance=jnp.asarray(_best_acceptance(len(scale)), scale.dtype),
        steps=jnp.uint32(0),
        start=start,
        scale=scale,
        noise=Noise.from_key(key),
    )


@jax.jit
def step(state: Chains, density: Function, age: Array | None) -> tuple[Chains, Array]:
    """The next state, and which chains moved. The proposal adapts unless `age` is None."""
    (chains, size), dtype = state.points.shape, state.points.dtype
    rows = rows_of(state.steps, chains)
    draws = state.noise.normal(Stream.STEP, rows, size, dtype)
    steps = matmul(draws, state.factor.T)
    proposals = state.points + steps
    log_densities = density.on_rows(proposals, state.start).astype(dtype)
    ratio = jnp.exp(jnp.minimum(log_densities - state.log_densities, 0))
    chance = jnp.where(jnp.isfinite(log_densities), ratio, 0)
    moved = state.noise.uniform(Stream.ACCEPTANCE, rows, 1, dtype)[:, 0] < 2 * chance - 1
    stepped = state.replace(
        points=select(moved, proposals, state.points),
        log_densities=jnp.where(moved, log_densities, state.log_densities),
        acceptance=state.acceptance + (chance.mean() - state.acceptance) / _MEMORY,
        steps=state.steps + 1,
    )
    if age is None:
        return stepped, moved

    rate = _hits.shape_rate(size, chains, age) / (chains * BEST_HIT_RATE)
    growth = _hits.width_rate(size, chains, age) * (chance.mean() - _best_acceptance(size))
    weights = rate * (chance - state.acceptance)
    factor = _hits.reshape(state.factor, draws, steps, weights, growth, state.scale)
    due = stepped.steps % size == 0
    stepped = lax.cond(due, _read_spread, lambda same, _: same, stepped.replace(factor=factor), age)
    return stepped, moved


def _read_spread(state: Chains, age: Array) -> Chains:
    """Stretches W along each chain's offset from the mean. Only the offsets' directions count,
    as in Tyler's estimator, so neither heavy tails nor a distant start can overwhelm it."""
    chains, size = state.points.shape
    rate = _hits.settled(min(_SPREAD * chains, _MOST_SPREAD) / size, size, age / size)
    draws = solve(state.factor, (state.points - state.mean[None]).T).T
    draws /= jnp.max(jnp.abs(draws), axis=1, keepdims=True)
    draws = jnp.nan_to_num(draws * lax.rsqrt(jnp.mean(draws**2, axis=1, keepdims=True)))
    steps, weights = matmul(draws, state.factor.T), jnp.full(chains, rate / chains)
    stretched = multiply(state.factor, draws, steps, weights / 2, 1 / (1 + rate / 2))
    return state.replace(
        factor=stretched, mean=state.mean + rate * (state.points.mean(axis=0) - state.mean)
    )


def _best_acceptance(size: int) -> float:
    """Runs from 0.44 on a line to 0.234 in many dimensions, the optima for a Gaussian."""
    return 0.234 + 0.206 / size
