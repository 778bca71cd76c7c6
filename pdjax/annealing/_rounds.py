"""How a budget is cut into rounds. A round is one whole anneal of new replicas.

The first round is a race that ranks the presets, and each round's ranking shares out the next one's
replicas. Lengths are in sweeps or in seconds, and may be traced.
"""

from typing import Any

import jax
import numpy as np

from pdjax.core import model as protocol
from pdjax.models._arrays import namespace
from pdjax.models._clauses import Clauses
from pdjax.models._discrete import Discrete
from pdjax.models._graph import DenseGraph
from pdjax.models._potts import Potts
from pdjax.models._quadratic import Quadratic

# The race takes this share of the budget, unless that is too few sweeps to tell presets apart.
RACE_SHARE, SHORTEST_RACE = 8, 32
# With a target in sight, rounds start short and grow by this factor.
_GROWTH = 3
# Beyond this many sweeps a variable, several anneals do better than one.
_SWEEPS_A_VARIABLE, _SHORTEST_CAP = 20, 2000
# The default budget is this many reads of a term by each replica, an eighth of a second on a core,
# within limits. A target with no other limit gets a multiple of it.
_DEFAULT_WORK, _FEWEST_SWEEPS, _MOST_SWEEPS, _TARGET_FACTOR = 4e7, 100, 2000, 30
# Moving a variable costs as much as reading this many terms, and a term in a matrix product costs
# this share of one in a list.
_MOVE_COST, _DENSE_COST = 8, 0.25


def first_round(sweeps: Any, longest: int, has_target: bool) -> Any:
    xp = namespace(sweeps)
    if has_target:
        return next_round(SHORTEST_RACE, sweeps, longest, 1)
    race = xp.minimum(sweeps // RACE_SHARE, longest)
    return xp.where(race < SHORTEST_RACE, sweeps, race)


def next_round(previous: Any, left: Any, longest: float, growth: int) -> Any:
    """`growth` times the previous round, or all that is left if two such rounds do not fit."""
    xp = namespace(previous, left)
    wanted = xp.minimum(xp.minimum(previous, left) * growth, longest)
    return xp.where(left < 2 * wanted, left, wanted)


def growth(has_target: bool) -> int:
    return _GROWTH if has_target else RACE_SHARE


def longest_round(model: Any) -> int:
    return min(max(_SWEEPS_A_VARIABLE * _variables(model), _SHORTEST_CAP), 2**26)


def sweep_cost(model: Any) -> float:
    """Roughly how many terms one replica reads in a sweep."""
    if not isinstance(model, Discrete):
        return _variables(model) * _MOVE_COST * sum(np.size(x) for x in jax.tree.leaves(model))
    if isinstance(model, Quadratic) and isinstance(model.graph, DenseGraph):
        return model.size * (_MOVE_COST + _DENSE_COST * model.size)
    terms: int = max(leaf.size for leaf in jax.tree.leaves(model))
    return (terms + _MOVE_COST * model.size) * (model.choices - 1)


def default_sweeps(model: Any, has_target: bool) -> int:
    sweeps = np.clip(_DEFAULT_WORK / max(sweep_cost(model), 1), _FEWEST_SWEEPS, _MOST_SWEEPS)
    return int(sweeps) * (_TARGET_FACTOR if has_target else 1)


def known_floor(model: Any) -> Any:
    """An energy that no state is below, where reaching it is common: all clauses or edges met."""
    if isinstance(model, Clauses):
        return namespace(model.weights).where((model.weights >= 0).all(), 0.0, -np.inf)
    if isinstance(model, Potts):
        costs_only = (model.couplings >= 0).all() & (model.linear >= 0).all()
        return namespace(model.offset).where(costs_only, model.offset, -np.inf)
    return -np.inf


def layout_of(model: Any) -> Any:
    """The shapes of a model's logits."""
    if isinstance(model, Discrete):
        return jax.ShapeDtypeStruct((model.size, model.choices), np.float32)
    return protocol.layout_of(model)


def _variables(model: Any) -> int:
    return sum(int(np.prod(leaf.shape[:-1])) for leaf in jax.tree.leaves(layout_of(model)))
