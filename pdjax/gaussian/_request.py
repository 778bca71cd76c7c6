"""Checks the arguments of a minimisation, and fills in its defaults."""

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from pdjax.core.checks import (
    LARGEST_COUNT,
    as_count,
    as_number,
    as_size,
    as_type,
    require,
    require_choice,
)
from pdjax.core.struct import PyTree
from pdjax.gaussian import _arguments
from pdjax.gaussian._rates import default_pairs
from pdjax.gaussian._search import METHODS, Request

# The default budget: room for restarts in few dimensions, for learning all of W a hundred times
# over in many, and for a large population to converge.
_BUDGET, _BUDGET_PER_ENTRY, _FEWEST_BATCHES = 100_000, 2_000, 1_000


def make_request(
    key: Array,
    x0: PyTree,
    scale: PyTree,
    target: ArrayLike | None,
    max_evaluations: ArrayLike | None,
    lower: PyTree,
    upper: PyTree,
    restarts: ArrayLike | None,
    population: int | None,
    method: str,
) -> Request:
    require_choice("method", method, METHODS)
    start, most = _arguments.as_point(x0), LARGEST_COUNT
    size = _arguments.size_of(start)
    population = _batch_size(population, method, size)
    if restarts is None:
        restarts = 1 if target is None and max_evaluations is None else most
    if max_evaluations is None:
        max_evaluations = min(
            max(_BUDGET + _BUDGET_PER_ENTRY * size**2, _FEWEST_BATCHES * population), most
        )
    goal = as_number("target", -np.inf if target is None else target)
    require("target", goal, lambda x: x < np.inf, "a finite number")
    return Request(
        key,
        start,
        _arguments.as_scale("scale", scale, start),
        _arguments.as_bounds(lower, upper, start),
        as_type(goal, _arguments.dtype_of(start)),
        as_count("max_evaluations", max_evaluations, population),
        as_count("restarts", restarts, 0),
        method,
        population,
    )


def _batch_size(population: int | None, method: str, size: int) -> int:
    if method == "classic":
        if population not in (None, 1):
            raise ValueError(f'population must be 1 for method="classic", not {population}')
        return 1
    if population is None:
        return 2 * default_pairs(size)
    population = as_size("population", population, 4, _arguments.LARGEST_POPULATION)
    if population % 2:
        raise ValueError(f"population must be even, as points come in pairs, but is {population}")
    return population
