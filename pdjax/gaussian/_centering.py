"""Design centring: the traced steps that fit a Gaussian into a region known by a pass/fail test."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import sequential_vmap

from pdjax.core.linear import matmul
from pdjax.core.struct import PyTree, Struct, static
from pdjax.gaussian import _classic, _hits
from pdjax.gaussian._function import Function, flatten
from pdjax.gaussian._noise import Noise, Stream, rows_of
from pdjax.gaussian._update import BEST_HIT_RATE, RUNAWAY_WIDTH, width_of

# A batch that all passes or all fails, at odds below these, means that the scale is far off. The
# width then doubles or halves.
_IMPLAUSIBLE = 1e-3

# While the centre for given tolerances is sought, they are magnified up to this much until some
# samples fail. Magnifying further would seek the centre for other tolerances.
_MOST_MAGNIFICATION, _MAGNIFIED_YIELD = 4.0, 0.95

# While it settles, a Gaussian at rest stays this near its hit rate, and no axis stretches by more
# than this in the log. Rounding error must also be below this share of its thinnest axis.
_MOST_EXCESS, _MOST_STRETCH, _MOST_ROUNDING = 0.08, 1.3, 0.03


class Centering(Struct):
    """A Gaussian that is adapting to a region.

    Attributes:
        mean: its centre, as a flat vector.
        factor: W, so that samples are mean + W g.
        hits: the share of the last batch that passed.
        batches: the number of steps taken.
    """

    mean: Array
    factor: Array
    hits: Array
    batches: Array
    hit_rate: Array
    start: PyTree
    scale: Array
    noise: Noise
    population: int = static()
    method: str = static()

    def draws(self, stream: Stream, batch: Array) -> Array:
        """The standard normal rows g of one batch."""
        rows = rows_of(batch, self.population)
        return self.noise.normal(stream, rows, len(self.mean), self.mean.dtype)

    def trial(self, test: Function, draws: Array) -> tuple[Array, Array]:
        """The step W g for each draw, and whether mean + W g passes."""
        steps = matmul(draws, self.factor.T)
        return steps, test.passes(self.mean[None] + steps, self.start)


def begin(
    key: Array, start: PyTree, scale: Array, hit_rate: Array, population: int, method: str
) -> Centering:
    return Centering(
        mean=flatten(start),
        factor=jnp.diag(scale),
        hits=jnp.zeros_like(hit_rate),
        batches=jnp.int32(0),
        hit_rate=hit_rate,
        start=start,
        scale=scale,
        noise=Noise.from_key(key),
        population=population,
        method=method,
    )


def adapt(state: Centering, test: Function, age: Array) -> Centering:
    """One batch towards the Gaussian of greatest entropy that keeps the hit rate."""
    draws = state.draws(Stream.STEP, state.batches)
    if state.method == "classic":
        return _adapt_one_by_one(state, test, draws, age)
    size, population = len(state.mean), state.population
    steps, passed = state.trial(test, draws)
    hits, weights = _advantages(passed, state.hit_rate)
    shape = _hits.shape_rate(size, population, age) * weights
    return state.replace(
        mean=state.mean + _hits.mean_rate(size, population, age) * matmul(weights, steps),
        factor=_hits.reshape(
            state.factor, draws, steps, shape, _growth(state, hits, age), state.scale
        ),
        hits=hits,
        batches=state.batches + 1,
    )


def fit(state: Centering, test: Function, batches: Array) -> tuple[Centering, Array]:
    """Adapts at full speed for half of the batches and settles for the rest. Also says whether
    the Gaussian had come to rest, as it never does in an unbounded region."""
    half, dtype = batches // 2, state.mean.dtype

    def advance(
        batch: Array, carry: tuple[Centering, Array, Array]
    ) -> tuple[Centering, Array, Array]:
        state, halfway, excess = carry
        age = jnp.maximum(batch - half, 0).astype(dtype)
        halfway = jnp.where(age == 0, state.factor, halfway)
        state = adapt(state, test, age)
        return state, halfway, excess + (state.hits - state.hit_rate - excess) / (age + 1)

    carry = state, state.factor, jnp.zeros((), dtype)
    state, halfway, excess = lax.fori_loop(jnp.int32(0), batches, advance, carry)
    chance = jnp.sqrt(
        state.hit_rate * (1 - state.hit_rate) / (half * state.population).astype(dtype)
    )
    width = width_of(state.factor.T, state.scale)
    in_range = (width < RUNAWAY_WIDTH) & (width > 1 / RUNAWAY_WIDTH)
    on_target = jnp.abs(excess) < _MOST_EXCESS + 2 * chance
    # One at a time, because batched LAPACK calls can deadlock on a CPU.
    return state, in_range & on_target & sequential_vmap(_shape_at_rest)(halfway, state.factor)


def maximise_yield(state: Centering, test: Function, batches: Array) -> Centering:
    """Moves a Gaussian of fixed shape to where most of it passes.

    A yield near 0 or 1 says little about the way there, so for the first third of the batches the
    tolerances shrink or swell until both passes and failures are common.
    """
    size, dtype = len(state.mean), state.mean.dtype
    warm_up = batches // 3

    def climb(batch: Array, carry: tuple[Centering, Array]) -> tuple[Centering, Array]:
        state, magnification = carry
        age = jnp.maximum(batch - warm_up, 0).astype(dtype)
        magnification = jnp.where(batch < warm_up, magnification, 1)
        steps, passed = state.trial(test, magnification * state.draws(Stream.STEP, batch))
        hit = passed.astype(dtype)
        # The yield so far, from a prior that keeps the first rare outcome from causing a leap.
        count, prior = age * state.population, 4 * math.sqrt(size)
        misses = ((1 - state.hits) * count + prior) / (count + 2 * prior)
        hits = (state.hits * count + prior) / (count + 2 * prior)
        curvature = hits * misses * jnp.maximum(1, -2 * jnp.log(misses))
        newton = matmul(hit - hit.mean(), steps) / (state.population * curvature)
        goal = jnp.where(magnification > 1, _MAGNIFIED_YIELD, state.hit_rate)
        magnification *= jnp.exp(_growth(state.replace(hit_rate=goal), hit.mean(), age))
        state = state.replace(
            mean=state.mean + _hits.mean_rate(size, state.population, age) * newton,
            hits=state.hits + (hit.mean() - state.hits) / (age + 1),
        )
        return state, jnp.clip(magnification, np.finfo(dtype).eps, _MOST_MAGNIFICATION)

    state, _ = lax.fori_loop(jnp.int32(0), batches, climb, (state, jnp.ones((), dtype)))
    return state


def count_passes(state: Centering, test: Function, batches: Array) -> Array:
    """How many pass in fresh batches from a frozen Gaussian."""

    def add(batch: Array, total: Array) -> Array:
        _, passed = state.trial(test, state.draws(Stream.YIELD, batch))
        return total + jnp.sum(passed, dtype=jnp.int32)

    total: Array = lax.fori_loop(jnp.int32(0), batches, add, jnp.int32(0))
    return total


def _shape_at_rest(before: Array, after: Array) -> Array:
    """Whether no axis is still stretching, or has been stopped by rounding error alone."""
    row_norms = jnp.max(jnp.abs(after), axis=1, keepdims=True)
    before, after = before / row_norms, after / row_norms
    stretches = jnp.log(jnp.linalg.svdvals(jnp.linalg.solve(before, after)))
    resolved = jnp.linalg.cond(after) * np.finfo(after.dtype).eps < _MOST_ROUNDING
    at_rest: Array = (stretches[0] - stretches.mean() < _MOST_STRETCH) & resolved
    return at_rest


def _advantages(passed: Array, rate: Array) -> tuple[Array, Array]:
    """The share that passed, and weights that sum to 0 and have much the same norm at any rate."""
    hit = passed.astype(rate.dtype)
    spread = jnp.sqrt(rate * (1 - rate) * BEST_HIT_RATE / (1 - BEST_HIT_RATE))
    return hit.mean(), (hit - hit.mean()) / (len(hit) * spread)


def _growth(state: Centering, hits: Array, age: Array) -> Array:
    excess = hits - state.hit_rate
    odds = jnp.where(hits == 1, state.hit_rate, 1 - state.hit_rate) ** state.population
    far_off = ((hits == 0) | (hits == 1)) & (odds < _IMPLAUSIBLE) & (age == 0)
    gentle = _hits.width_rate(len(state.mean), state.population, age) * excess
    return jnp.where(far_off, math.log(2) * jnp.sign(excess), gentle)


def _adapt_one_by_one(state: Centering, test: Function, draws: Array, age: Array) -> Centering:
    size, population = len(state.mean), state.population
    pace = _hits.shape_rate(size, population, age) / _hits.shape_rate(size, population, 0 * age)

    def one_sample(state: Centering, draw: Array) -> tuple[Centering, Array]:
        (step,), (passed,) = state.trial(test, draw[None])
        mean = state.mean + jnp.where(passed, pace * _classic.mean_rate(size) * step, 0)
        factor = _classic.adapt_factor(
            state.factor, draw, passed, state.scale, pace, state.hit_rate
        )
        return state.replace(mean=mean, factor=factor), passed

    state, passed = lax.scan(one_sample, state, draws)
    return state.replace(hits=passed.astype(age.dtype).mean(), batches=state.batches + 1)
