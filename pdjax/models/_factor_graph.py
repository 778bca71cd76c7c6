"""A product of non-negative tables, with evidence."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from pdjax.core.checks import AnyArray, float_dtype, is_traced, require, require_non_negative
from pdjax.core.model import team_fields
from pdjax.core.struct import static
from pdjax.models._builders import as_sizes, as_terms, incidence
from pdjax.models._discrete import Discrete
from pdjax.models._packing import to_device
from pdjax.models._structure import Structure
from pdjax.models._terms import TermGroup, Terms


class FactorGraph(Discrete):
    """p(x) ∝ exp(-H(x)), where H = -Σ ln table[x[scope]] is infinite on an impossible state.

    Zeros are kept apart from the finite energies, so `replace(energies=...)` can scale or learn
    those without meeting an infinity. Every leaf is a float, so `jax.grad` takes the whole model.

    Attributes:
        energies: -ln of every entry, table after table, and 0 where the entry is zero.
        zeros: 1 where the entry is zero, and 0 elsewhere.
        penalty: the energy of a zero entry in `expected_energy` and the fields, which must be
            finite. `energy` and `infer` take zeros as impossible.
        structure: the sizes, scopes and evidence.
    """

    energies: Array
    zeros: Array
    penalty: Array
    structure: Structure = static()

    @property
    def size(self) -> int:
        return len(self.structure.sizes)

    @property
    def choices(self) -> int:
        return max(self.structure.sizes)

    def given(self, evidence: Mapping[int, int] | None) -> Self:
        """The same factors with other evidence, a mapping from variables to observed states."""
        sizes, scopes = self.structure.sizes, self.structure.scopes
        return self.replace(structure=Structure(sizes, scopes, _as_evidence(evidence, sizes)))

    def split(self, entries: AnyArray) -> list[AnyArray]:
        """Cuts a vector in the order of `energies` into one table for each factor."""
        starts, scopes = self.structure.starts, self.structure.scopes
        return [
            entries[start:end].reshape(self.structure.shape(scope))
            for start, end, scope in zip(starts[:-1], starts[1:], scopes, strict=True)
        ]

    def terms(self, entries: Array) -> Terms:
        """The sum of tables that has these entries, in the order of `energies`."""
        groups = tuple(
            TermGroup(scopes, jnp.asarray(entries)[places], incidence(scopes, self.size))
            for scopes, places in self.structure.groups
        )
        unary = jnp.zeros(self.structure.allowed.shape, entries.dtype)
        return Terms(unary, np.array(self.structure.sizes), groups)

    def uniform(self) -> Array:
        nothing = jnp.zeros((), self.energies.dtype)
        return jax.nn.log_softmax(jnp.where(self.structure.allowed, nothing, -jnp.inf))

    def energy(self, state: ArrayLike) -> Array:
        return jnp.where(self.violations(state) > 0, jnp.inf, super().energy(state))

    def column_energies(self, states: Array) -> Array:
        return jax.vmap(self.terms(self.energies).energy, 1)(states)

    def column_violations(self, states: Array) -> Array:
        allowed = jnp.take_along_axis(jnp.asarray(self.structure.allowed), states, axis=1)
        met = jax.vmap(self.terms(self.zeros).energy, 1)(states).astype(jnp.int32)
        return met + jnp.sum(~allowed, axis=0, dtype=jnp.int32)

    def expected_energy(self, probs: Array) -> Array:
        return self.terms(self.penalised()).expected_energy(probs)

    def fields(self, log_probs: Array) -> Array:
        fields: Array = team_fields(self, log_probs)
        return fields

    def local_field(self, probs: Array, leaf: int, index: Array) -> Array:
        return self.terms(self.penalised()).local_field(probs, leaf, index)

    def penalised(self) -> Array:
        """`energies`, with `penalty` for each zero entry."""
        return jnp.where(self.zeros > 0, self.penalty, self.energies)


def factor_graph(
    sizes: Sequence[int],
    factors: Iterable[tuple[Sequence[int], ArrayLike]],
    evidence: Mapping[int, int] | None = None,
    *,
    log: bool = False,
) -> FactorGraph:
    """The distribution p(x) ∝ Π table[x[scope]], among the states that agree with the evidence.

    Args:
        sizes: each variable's number of states.
        factors: pairs of a scope (distinct variables) and a table with an axis for each of them.
            Entries are not negative, and may be zero or traced.
        evidence: the observed state of some variables.
        log: whether the tables hold logarithms, with -inf for zero.

    Returns:
        A model. `.given(evidence)` swaps its evidence, `.split(entries)` cuts a vector like its
        `.energies` into tables, and `.penalty` is what a zero entry costs in `mean_field`.

    Examples:
        >>> rain, wet = ((0,), [0.8, 0.2]), ((0, 1), [[0.9, 0.1], [0.0, 1.0]])
        >>> model = factor_graph([2, 2], [rain, wet], {1: 1})
        >>> round(float(jnp.exp(-model.energy([0, 1]))), 6), float(model.energy([1, 0]))
        (0.08, inf)
    """
    counts = as_sizes(sizes)
    below_infinity = partial(require, test=lambda x: x < np.inf, demand="finite or -inf")
    check = below_infinity if log else require_non_negative
    scopes, tables = as_terms("factor", counts, factors, check)
    dtype = float_dtype(*tables)
    # The host takes logarithms before narrowing, so that float32 keeps an entry of 1e-60.
    xp, wide = (jnp, dtype) if is_traced(tables) else (np, np.dtype(np.float64))
    entries = xp.concatenate([np.zeros(0, wide), *(xp.asarray(t, wide).ravel() for t in tables)])
    structure = Structure(tuple(counts.tolist()), tuple(scopes))
    return from_entries(structure, entries, dtype, log=log).given(evidence)


def from_entries(
    structure: Structure, entries: AnyArray, dtype: np.dtype[Any], *, log: bool
) -> FactorGraph:
    """A factor graph from checked tables that lie end to end."""
    xp = np if isinstance(entries, np.ndarray) else jnp
    zeros = entries == (-np.inf if log else 0)
    energies = -xp.where(zeros, 0, entries) if log else -xp.log(xp.where(zeros, 1, entries))
    penalty = _penalty(structure, energies if xp is np else jax.lax.stop_gradient(energies))
    arrays: Any = [xp.asarray(x, dtype) for x in (energies, zeros, penalty)]
    return to_device(FactorGraph(arrays[0], arrays[1], arrays[2], structure))


def _penalty(structure: Structure, energies: AnyArray) -> AnyArray:
    """More than any entry, by more than one table can vary."""
    xp = np if isinstance(energies, np.ndarray) else jnp
    highest, lowest = xp.max(energies, initial=0), xp.min(energies, initial=0)
    # The last term keeps a zero unlikely among as many places as could hold one.
    penalty: AnyArray = 2 * highest - lowest + 4 + float(np.log1p(len(structure.scopes)))
    return penalty


def _as_evidence(
    evidence: Mapping[int, int] | None, sizes: tuple[int, ...]
) -> tuple[tuple[int, int], ...]:
    if evidence is None:
        return ()
    if not isinstance(evidence, Mapping):
        raise ValueError("evidence must map variables to their observed states, as in {3: 1}")
    for variable, state in evidence.items():
        if is_traced(state) or np.ndim(state) or np.asarray(state).dtype.kind not in "iub":
            raise ValueError(f"evidence must give variable {variable} a concrete integer state")
        if not isinstance(variable, int | np.integer) or not 0 <= variable < len(sizes):
            raise ValueError(
                f"evidence names variable {variable!r}, which is out of range; "
                f"the variables are 0 to {len(sizes) - 1}"
            )
        if not 0 <= int(state) < sizes[variable]:
            raise ValueError(
                f"evidence gives variable {variable} the state {state}, which is out of range; "
                f"its states are 0 to {sizes[variable] - 1}"
            )
    return tuple(sorted((int(variable), int(state)) for variable, state in evidence.items()))
