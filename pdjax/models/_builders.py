"""Ways to state an energy whose expectation is right by construction."""

import contextlib
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import NDArray

from pdjax.core.callables import as_args, as_partial, one_number, tracing
from pdjax.core.checks import AnyArray, as_real, float_dtype, is_traced, require, require_finite
from pdjax.core.struct import PyTree
from pdjax.models._packing import to_device
from pdjax.models._structure import Scope
from pdjax.models._terms import TermGroup, Terms

# `enumerated` refuses to call its function more often than this.
_MOST_ENTRIES = 2**26
# An incidence table may be this many times larger than the scopes that it indexes.
_MOST_PADDING = 16


def tables(sizes: Sequence[int], terms: Iterable[tuple[Sequence[int], ArrayLike]]) -> Terms:
    """The energy H(x) = Σ table[x[scope]].

    Args:
        sizes: each variable's number of states. Logits have shape (variables, most states).
        terms: pairs of a scope (distinct variables) and a table with an axis for each of them.

    Examples:
        >>> model = tables([2, 3], [((0, 1), jnp.arange(6.0).reshape(2, 3))])
        >>> float(model.energy(jnp.array([1, 2])))
        5.0
    """
    counts = as_sizes(sizes)
    by_shape: dict[tuple[int, ...], list[tuple[Sequence[int], AnyArray]]] = defaultdict(list)
    for scope, table in zip(*as_terms("term", counts, terms, require_finite), strict=True):
        by_shape[table.shape].append((scope, table))
    groups = []
    for members in by_shape.values():
        scopes, parts = zip(*members, strict=True)
        groups.append((np.array(scopes, int), (jnp if is_traced(parts) else np).stack(parts)))
    return _assemble(None, counts, groups)


def pairwise(unary: ArrayLike, edges: ArrayLike, couplings: ArrayLike) -> Terms:
    """The energy H(x) = Σᵢ unary[i, xᵢ] + Σₑ couplings[e, xᵢ, xⱼ], over edges e = (i, j).

    Args:
        unary: (variables, states).
        edges: (edges, 2) concrete indices of two distinct variables.
        couplings: (edges, states, states), or one (states, states) table for all edges.

    Examples:
        >>> model = pairwise(jnp.zeros((3, 2)), [(0, 1), (1, 2)], -jnp.eye(2))
        >>> float(model.energy(jnp.array([1, 1, 0])))
        -1.0
    """
    single, pair = as_real("unary", unary), as_real("couplings", couplings)
    if single.ndim != 2 or single.shape[1] == 0:
        raise ValueError(f"unary must have shape (variables, states), but has {single.shape}")
    count, states = single.shape
    scopes = as_edges(edges, count)
    if pair.shape not in (shapes := ((states, states), (len(scopes), states, states))):
        raise ValueError(f"couplings must have shape {shapes[0]} or {shapes[1]}, not {pair.shape}")
    require_finite("unary", single)
    require_finite("couplings", pair)
    groups = [(scopes, pair.reshape(-1, states, states))] if len(scopes) else []
    return _assemble(single, np.full(count, states), groups)


def enumerated(
    fn: Callable[..., Array],
    sizes: Sequence[int],
    scopes: Iterable[Sequence[int]] | None = None,
    *,
    args: tuple[PyTree, ...] = (),
) -> Terms:
    """The energy H(x) = Σ fn(x[scope], *args), tabulated over each scope's joint states.

    Args:
        fn: a JAX function from a vector of state indices to a scalar.
        sizes: each variable's number of states.
        scopes: small sets of variables; by default, one that holds them all.
        args: further arguments of `fn`.

    Examples:
        >>> model = enumerated(lambda x: (x.sum() - 2) ** 2, [2, 2, 2])
        >>> float(model.expected_energy(jnp.full((3, 2), 0.5)))
        1.0
    """
    counts = as_sizes(sizes)
    listed = [range(len(counts))] if scopes is None else scopes
    listed = listed.tolist() if isinstance(listed, Array) else listed
    scopes, lengths = [as_scope("scope", scope, len(counts)) for scope in listed], counts.tolist()
    shapes = [tuple([lengths[variable] for variable in scope]) for scope in scopes]
    if (entries := sum(map(math.prod, shapes))) > _MOST_ENTRIES:
        raise ValueError(f"scopes have {entries:,} joint states; the limit is {_MOST_ENTRIES:,}")

    function, args = as_partial("fn", fn), as_args(args)
    by_shape = {shape: _tabulate(function, args, shape) for shape in set(shapes)}
    by_shape = by_shape if is_traced(by_shape) else jax.device_get(by_shape)
    return tables(sizes, zip(scopes, map(by_shape.__getitem__, shapes), strict=True))


def _tabulate(fn: Callable[..., Array], args: tuple[PyTree, ...], shape: tuple[int, ...]) -> Array:
    """It is not jitted, since `jit` would keep the first values that `fn` read from outside."""
    states = jnp.indices(shape).reshape(len(shape), -1).T
    with tracing("fn", "give its values to pdjax.models.tables"):
        values = jax.vmap(lambda state: jnp.asarray(one_number("fn", fn(state, *args))))(states)
    return values.reshape(shape)


def as_edges(edges: ArrayLike, count: int) -> NDArray[np.int32]:
    """Checks pairs of distinct indices below `count`."""
    pairs = np.asarray(edges)
    if pairs.size == 0:
        return np.zeros((0, 2), np.int32)
    if pairs.shape[1:] != (2,):
        raise ValueError(f"edges must have shape (edges, 2), but has {pairs.shape}")
    if pairs.dtype.kind not in "iu":
        raise ValueError(f"edges must hold the indices of variables, not {pairs.dtype}")
    require("edges", pairs, lambda x: (x >= 0) & (x < count), f"from 0 to {count - 1}")
    for loop in pairs[pairs[:, 0] == pairs[:, 1]][:1]:
        raise ValueError(f"edges must not repeat an index, as {loop.tolist()} does")
    return pairs.astype(np.int32)


def as_terms(
    kind: str,
    sizes: NDArray[Any],
    terms: Iterable[tuple[Sequence[int], ArrayLike]],
    check: Callable[[str, AnyArray], None],
) -> tuple[list[Scope], list[AnyArray]]:
    """The scopes, and tables that fit them and whose entries pass `check`."""
    counts, scopes, parts = sizes.tolist(), [], []
    for number, term in enumerate(terms):
        if not isinstance(term, Sequence) or len(term) != 2:
            raise ValueError(f"{kind} {number} must be a pair of a scope and a table")
        scope = as_scope(f"the scope of {kind} {number}", term[0], len(counts))
        name = f"the table of {kind} {number}"
        table, shape = as_real(name, term[1]), tuple([counts[variable] for variable in scope])
        if table.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, but has {table.shape}")
        scopes.append(scope)
        parts.append(table)
    # Checking them all at once is ten times as fast, but cannot say which is at fault.
    with contextlib.suppress(ValueError):
        concrete = [table for table in parts if not isinstance(table, jax.core.Tracer)]
        check(kind, np.concatenate([np.zeros(0), *concrete], axis=None))
        return scopes, parts
    for number, table in enumerate(parts):
        check(f"the table of {kind} {number}", table)
    return scopes, parts


def as_scope(name: str, scope: Sequence[int], count: int) -> Scope:
    """Checks distinct indices below `count`."""
    try:
        indices = tuple(map(operator.index, scope))
    except TypeError as error:
        raise ValueError(f"{name} must hold the indices of variables") from error
    for index in indices:
        if not 0 <= index < count:
            raise ValueError(f"{name} must be from 0 to {count - 1}, but is {index}")
    if len(set(indices)) < len(indices):
        raise ValueError(f"{name} must not repeat an index, as {list(indices)} does")
    return indices


def as_sizes(sizes: Sequence[int]) -> NDArray[np.int64]:
    counts = np.asarray(sizes)
    if counts.ndim != 1 or counts.dtype.kind not in "iu":
        raise ValueError("sizes must be a list of whole numbers, one for each variable")
    require("sizes", counts, lambda x: x >= 1, "at least 1")
    return counts


def _assemble(
    unary: AnyArray | None, sizes: NDArray[Any], groups: list[tuple[NDArray[Any], AnyArray]]
) -> Terms:
    dtype = float_dtype(*(table for _, table in groups), *([] if unary is None else [unary]))
    unary = np.zeros((len(sizes), sizes.max())) if unary is None else unary
    parts = [
        TermGroup(s.astype(np.int32), t.astype(dtype), incidence(s, len(sizes))) for s, t in groups
    ]
    return to_device(Terms(unary.astype(dtype), sizes.astype(np.int32), tuple(parts)))


def incidence(scopes: NDArray[Any], count: int) -> NDArray[np.int32] | None:
    """The `incidence` of a `TermGroup`."""
    variables = scopes.ravel()
    degrees = np.bincount(variables, minlength=count)
    if not scopes.size or degrees.max() * count > _MOST_PADDING * (len(variables) + count):
        return None
    places = np.full((count, degrees.max()), -1, np.int32)
    places[np.arange(degrees.max()) < degrees[:, None]] = np.argsort(variables, kind="stable")
    return places
