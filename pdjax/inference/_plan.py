"""Picks the system for a model, within a memory budget. All of it runs on the host."""

from functools import lru_cache

import jax
import numpy as np

from pdjax.core.checks import as_number, as_size, is_traced, require_positive
from pdjax.core.struct import Struct, static
from pdjax.inference._contraction import Contraction, plan_contraction
from pdjax.inference._conversion import as_factor_graph
from pdjax.inference._network import Network, plan_network
from pdjax.inference._ordering import find_order
from pdjax.inference._parents import choose_parents, pair_strengths
from pdjax.inference._tables import neighbours_of
from pdjax.models._packing import to_device
from pdjax.models._structure import Structure

MEMORY = 2**31
# The buffer's places are int32.
_MOST_ENTRIES = 2**31 - 2**24
# A sampled system is limited by its particles, which could not fit more coordinates than these.
# The noise of the fit adds up over all coordinates, so a large model gets fewer for each variable.
_SAMPLED_PARENTS, _SAMPLED_COORDINATES, _SAMPLED_SETTINGS = 6, 2**15, (16, 128)


class Plan(Struct):
    """How `infer` will treat the models of one structure and evidence.

    Attributes:
        width: the most parents that the system gives a variable.
        memory: the budget in bytes.
    """

    work: Contraction | Network
    structure: Structure = static()
    width: int = static()
    memory: int = static()

    @property
    def exact(self) -> bool:
        """Whether the answers will be exact."""
        return isinstance(self.work, Contraction)


def plan(model: object, *, memory: float = MEMORY, max_parents: int | None = None) -> Plan:
    """Chooses the conditional system for `infer`, which is exact if that fits the limits.

    The parents of an approximate system follow the strongest couplings. `infer` cannot read those
    from a model that is traced, so plan on a concrete one and pass the plan along.

    Args:
        model: as for `infer`.
        memory: bytes for the system's tables, or for the particles of an approximate one.
        max_parents: the most earlier variables that one variable may depend on.

    Examples:
        >>> from pdjax.models import ising
        >>> complete = ising(np.triu(np.ones((8, 8)), 1))
        >>> plan(complete).width, plan(complete).exact, plan(complete, max_parents=3).exact
        (7, True, False)
    """
    require_positive("memory", as_number("memory", memory))
    graph = as_factor_graph(model)
    structure, memory = graph.structure, int(memory)
    most = len(structure.sizes) if max_parents is None else as_size("max_parents", max_parents, 0)
    # The sweep back holds a belief beside each entry.
    entries = min(memory // (2 * graph.energies.dtype.itemsize), _MOST_ENTRIES)
    if exact := plan_exactly(structure, entries, most):
        return Plan(exact[0], structure, exact[1], memory)
    numbers = graph.energies, graph.zeros, graph.penalty
    if is_traced(numbers):  # Under `grad` alone, this gives their values.
        numbers = jax.lax.stop_gradient(numbers)
    energies = None if is_traced(numbers) else np.where(numbers[1], numbers[2], numbers[0])
    known = energies if energies is not None and np.isfinite(energies).all() else None
    share = int(np.clip(_SAMPLED_COORDINATES // len(structure.sizes), *_SAMPLED_SETTINGS))
    settings = max(share, *structure.sizes)
    parents = choose_parents(
        pair_strengths(structure, known), structure.sizes, min(most, _SAMPLED_PARENTS), settings
    )
    if not parents:
        raise ValueError(f"memory of {memory} bytes cannot hold even the model's own tables")
    width = max(map(len, parents.values()))
    return Plan(_cached_network(structure, tuple(parents.items())), structure, width, memory)


@lru_cache(maxsize=8)
def plan_exactly(
    structure: Structure, most_entries: int, most_parents: int
) -> tuple[Contraction, int] | None:
    """An elimination and its width, if there is one within the limits."""
    order = find_order(neighbours_of(structure), structure.sizes, most_entries, most_parents)
    if order is None:
        return None
    contraction = plan_contraction(structure, order.variables, most_entries)
    return None if contraction is None else (to_device(contraction), order.width)


@lru_cache(maxsize=2)
def _cached_network(
    structure: Structure, parents: tuple[tuple[int, tuple[int, ...]], ...]
) -> Network:
    return to_device(plan_network(structure, dict(parents)))
