"""Checks the options of a search, on the host."""

from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from pdjax.blackbox._estimators import Estimator
from pdjax.blackbox._objectives import Objective
from pdjax.blackbox._setting import FEWEST_NOISY_BATCHES, Setting
from pdjax.blackbox._space import Space
from pdjax.core.checks import as_count, as_number, as_size, is_traced, require
from pdjax.core.logits import as_logits
from pdjax.core.struct import PyTree

# Ranks of 20 values tell enough, and leave many batches. Counterfactuals tell much more, so there
# it is the number of updates that limits a search.
_POPULATION, _COUNTERFACTUAL_POPULATION = 20, 4
_LARGEST_POPULATION = 4096  # Ranking compares every pair of samples.


def check_setting(
    space: Space,
    objective: Objective | None,
    *,
    max_evaluations: ArrayLike,
    target: ArrayLike | None,
    population: int | None,
    estimator: str | None,
    clamp: PyTree,
    noisy: bool,
    private: bool,
) -> Setting:
    """The setting, which `begin` completes with the allowed states and the working precision."""
    chosen = Estimator.choose(estimator, clamp, space, objective, private)
    if noisy and target is not None:
        raise ValueError("target cannot go with noisy=True, as one lucky draw would reach it")
    goal: Any = as_number("target", -np.inf if target is None else target)
    goal = goal if is_traced(goal) else np.asarray(goal, np.float64)  # One type compiles once.
    require("target", goal, lambda x: x < np.inf, "a number below inf")
    fewest = FEWEST_NOISY_BATCHES if noisy else 1
    budget: Any = as_count("max_evaluations", max_evaluations, 1)

    def cost(samples: int) -> int:
        return chosen.batch_cost(samples, space, objective)

    if population is None:
        population = _POPULATION if chosen.name == "world" else _COUNTERFACTUAL_POPULATION
        while population > 1 and not is_traced(budget) and fewest * cost(population) > budget:
            population -= 1
    population = as_size("population", population, 1, _LARGEST_POPULATION)
    least = fewest * cost(population)
    demand = f"at least {least}, for {fewest} × {population} samples and their counterfactuals"
    require("max_evaluations", budget, lambda x: x >= least, demand)
    allowed: Any = None
    return Setting(
        space, chosen, allowed, budget, goal, population, cost(population), bool(noisy), private
    )


def check_start(start: PyTree, space: Space) -> PyTree:
    if start is None:
        return None
    logits = as_logits("start", start)
    found = jax.tree.map(lambda leaf: leaf.shape, logits)
    if found != (expected := space.structure.unflatten(space.shapes)):
        raise ValueError(f"start must have the layout {expected}, but has {found}")
    return logits
