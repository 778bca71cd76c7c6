"""The centre, shape, yield and volume of a region that is known only by a pass/fail test."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from pdjax.core.checks import (
    LARGEST_COUNT,
    AnyArray,
    as_count,
    as_number,
    as_size,
    as_type,
    require,
    require_choice,
    require_non_negative,
)
from pdjax.core.status import Result, Status, answer, first_status, raise_failures, void_failures
from pdjax.core.struct import PyTree
from pdjax.gaussian import _arguments, _centering
from pdjax.gaussian._centering import Centering
from pdjax.gaussian._function import Function, as_function, refuse_derivatives, unflatten
from pdjax.gaussian._update import BEST_HIT_RATE
from pdjax.gaussian._volume import estimate_volume

_POPULATION, _SMALLEST_POPULATION = 32, 16  # The volume's error comes from as many chains.
_FEWEST_BATCHES = 25

# The shares of the budget that measure the yield, and that fit the Gaussian if a volume is wanted.
# The fit takes what it needs between these limits, which is about this many samples an entry of M.
_YIELD_SHARE, _YIELD_SHARE_ALONE = 0.05, 0.15
_FIT_SHARES, _FIT_NEED = (0.2, 0.6), 250

_ADVICE = {
    Status.INVALID_INPUT: "x0, scale, deviation, hit_rate or max_evaluations is out of range",
    Status.INFEASIBLE: "x0 fails the test; start from a point that passes",
    Status.STALLED: (
        "the Gaussian has not settled: raise max_evaluations, give a scale near the region's size, "
        "and check that the region is bounded and has an interior"
    ),
    Status.UNRELIABLE: (
        "too few samples support the volume or the yield; raise max_evaluations, or do without the "
        "volume by volume=False"
    ),
}


class Center(Result):
    """A Gaussian fitted into a region.

    Attributes:
        mean: the centre, with the structure of `x0`.
        factor: W over the flattened coordinates. Samples are mean + W g, of covariance W Wᵀ.
        hit_rate: the yield, which is the share of fresh samples that passed.
        hit_rate_stderr: its standard error.
        log_volume: the natural log of the region's volume, or None if it was not asked for.
        log_volume_stderr: its standard error, which is about the volume's relative error.
        evaluations: the number of points tested.
    """

    mean: PyTree = answer()
    factor: Array = answer()
    hit_rate: Array = answer()
    hit_rate_stderr: Array = answer()
    log_volume: Array | None = answer()
    log_volume_stderr: Array | None = answer()
    evaluations: Array


def center(
    key: Array,
    feasible: Callable[..., Any],
    x0: PyTree,
    *,
    max_evaluations: ArrayLike,
    scale: PyTree = 1.0,
    hit_rate: ArrayLike = BEST_HIT_RATE,
    deviation: PyTree = None,
    volume: bool = True,
    args: tuple[PyTree, ...] = (),
    population: int = _POPULATION,
    method: str = "batch",
) -> Center:
    """Finds the centre, shape and volume of the region in which a test passes.

    It seeks the Gaussian of greatest entropy whose samples pass at `hit_rate`. Given `deviation`,
    it keeps the Gaussian's shape and seeks the centre of greatest yield.

    Args:
        key: a random key.
        feasible: `feasible(x, *args)` gives True where a point passes.
        x0: a point that passes, as an array or a pytree of arrays.
        max_evaluations: never test more points.
        scale: a guess at the region's half-width: one number, or shaped like `x0`.
        hit_rate: the yield to hold. The default, 1/e, learns the region fastest.
        deviation: the standard deviation of each coordinate in production: one number, or shaped
            like `x0`. There is then no volume, and `scale` and `hit_rate` play no part.
        volume: False spends the whole budget on the centre and shape.
        args: further arguments of `feasible`. They are traced.
        population: the number of points in a batch.
        method: "batch", or "classic" for Kjellström's rule, a point at a time.

    Returns:
        The Gaussian, its yield and the region's log volume, the last two with standard errors.

    Raises:
        ValueError: if `x0` fails the test.
        SolveError: if the region seems unbounded, or the budget cannot support the estimates.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from pdjax import gaussian
        >>> def in_disc(x):
        ...     return jnp.sum((x - 2) ** 2) < 1
        >>> disc = gaussian.center(jax.random.key(0), in_disc, [2.5, 1.5], max_evaluations=200_000)
        >>> [round(float(value), 1) for value in (*disc.mean, jnp.exp(disc.log_volume) / jnp.pi)]
        [2.0, 2.0, 1.0]
    """
    test = as_function("feasible", feasible, args)
    start, population = _arguments.as_point(x0), _batch_size(population, method)
    budget = as_count("max_evaluations", max_evaluations, _FEWEST_BATCHES * population)
    if deviation is None:
        widths, goal = _arguments.as_scale("scale", scale, start), "volume" if volume else "shape"
    elif method == "classic":
        raise ValueError('method="classic" adapts the shape, so it cannot take a deviation')
    else:
        widths, goal = _arguments.per_coordinate("deviation", deviation, start), "yield"
        require_non_negative("deviation", widths)
        widths, hit_rate = as_type(widths, _arguments.dtype_of(start)), BEST_HIT_RATE
    rate = _as_hit_rate(hit_rate, start)
    found: Center = _center(key, test, start, widths, rate, budget, population, method, goal)

    def blame_start() -> None:
        if np.any(np.asarray(found.status) == Status.INFEASIBLE):
            raise ValueError(_ADVICE[Status.INFEASIBLE])

    return raise_failures(found, "gaussian.center", _ADVICE, blame_start)


def center_init(
    key: Array,
    x0: PyTree,
    *,
    scale: PyTree = 1.0,
    hit_rate: ArrayLike = BEST_HIT_RATE,
    population: int = _POPULATION,
    method: str = "batch",
) -> Centering:
    """The state in which `center` begins, for `center_step`. It takes the same arguments."""
    start = _arguments.as_point(x0)
    widths, rate = _arguments.as_scale("scale", scale, start), _as_hit_rate(hit_rate, start)
    state: Centering = _begin(key, start, widths, rate, _batch_size(population, method), method)
    return state


def center_step(
    state: Centering,
    feasible: Callable[..., Any],
    *,
    age: ArrayLike = 0,
    args: tuple[PyTree, ...] = (),
) -> Centering:
    """Adapts the Gaussian to one more batch.

    Args:
        state: from `center_init` or an earlier step.
        feasible: the test, as for `center`.
        age: 0 adapts at full speed. To let the Gaussian settle, count 1, 2, 3, ... from then on.
        args: further arguments of `feasible`.
    """
    test = as_function("feasible", feasible, args)
    stepped: Centering = _adapt(state, test, as_number("age", age).astype(state.mean.dtype))
    return stepped


_begin = jax.jit(_centering.begin, static_argnames=("population", "method"))
_adapt = jax.jit(_centering.adapt)


def _batch_size(population: int, method: str) -> int:
    require_choice("method", method, ("batch", "classic"))
    return as_size("population", population, _SMALLEST_POPULATION, _arguments.LARGEST_POPULATION)


def _as_hit_rate(hit_rate: ArrayLike, start: PyTree) -> AnyArray:
    rate = as_number("hit_rate", hit_rate).astype(_arguments.dtype_of(start))
    require("hit_rate", rate, lambda x: (x > 0) & (x < 1), "between 0 and 1")
    return rate


@partial(jax.jit, static_argnames=("population", "method", "goal"))
def _center(
    key: Array,
    test: Function,
    start: PyTree,
    widths: Array,
    hit_rate: Array,
    budget: Array,
    population: int,
    method: str,
    goal: str,
) -> Center:
    start, widths, hit_rate, test = refuse_derivatives((start, widths, hit_rate, test))
    state = _centering.begin(key, start, widths, hit_rate, population, method)
    dtype, size = state.mean.dtype, len(state.mean)
    allowed = widths >= 0 if goal == "yield" else widths > 0  # A part may be exact.
    valid = jnp.all(allowed & jnp.isfinite(state.mean + widths))
    valid &= (hit_rate > 0) & (hit_rate < 1) & (budget >= _FEWEST_BATCHES * population)
    passes = test.passes(state.mean[None], start)[0]
    batches = jnp.where(valid & passes, (budget - 1) // population, 0)

    def share(fraction: float) -> Array:
        return jnp.ceil(fraction * batches.astype(jnp.float32)).astype(jnp.int32)

    measuring = share(_YIELD_SHARE if goal == "volume" else _YIELD_SHARE_ALONE)
    fitting = batches - measuring
    if goal == "volume":
        need = min(_FIT_NEED * (size + 2) ** 2 // population, LARGEST_COUNT)
        fitting = jnp.clip(need, *map(share, _FIT_SHARES))
    if goal == "yield":
        state, steady = _centering.maximise_yield(state, test, fitting), jnp.bool(True)
    else:
        state, steady = _centering.fit(state, test, fitting)

    count = (measuring * population).astype(dtype)
    hits = _centering.count_passes(state, test, measuring).astype(dtype)
    # Half a pass and half a failure keep the error honest when every sample passes.
    smoothed = (hits + 0.5) / (count + 1)
    stderr = jnp.sqrt(smoothed * (1 - smoothed) / count)
    volume, supported = None, hits > 0
    if goal == "volume":
        volume = estimate_volume(state, test, batches - fitting - measuring, hits / count, stderr)
        supported &= volume.supported
    rules = {
        Status.INVALID_INPUT: ~valid,
        Status.INFEASIBLE: ~passes,
        Status.STALLED: ~steady,
        Status.UNRELIABLE: ~supported,
    }
    return void_failures(
        Center(
            status=first_status(rules, Status.BUDGET_SPENT),
            mean=unflatten(state.mean, start),
            factor=state.factor,
            hit_rate=hits / count,
            hit_rate_stderr=stderr,
            log_volume=None if volume is None else volume.log_volume,
            log_volume_stderr=None if volume is None else volume.stderr,
            evaluations=1 + batches * population,
        )
    )
