"""The library's other discrete models, as factor graphs."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from pdjax.core.checks import float_dtype, is_traced
from pdjax.models._arrays import namespace, where
from pdjax.models._clauses import Clauses
from pdjax.models._factor_graph import FactorGraph, from_entries
from pdjax.models._graph import SparseGraph
from pdjax.models._potts import Potts
from pdjax.models._quadratic import Quadratic
from pdjax.models._structure import Structure
from pdjax.models._terms import Terms

# A clause becomes a table with an entry for each joint state of its variables.
_LONGEST_CLAUSE = 20


def as_factor_graph(model: object) -> FactorGraph:
    """The factor graph of exp(-H). The coefficients may be traced, but not the structure."""
    if isinstance(model, FactorGraph):
        return model
    if not is_traced(model):
        model = jax.device_get(model)  # On the host, nothing needs compiling.
    if isinstance(model, Terms):
        return _from_terms(model)
    if isinstance(model, Quadratic | Potts):
        return _from_pairs(model)
    if isinstance(model, Clauses):
        return _from_clauses(model)
    raise ValueError(
        "model must come from factor_graph, tables, pairwise, enumerated, ising, qubo, maxcut, "
        f"potts, coloring or maxsat in pdjax.models, but is a {type(model).__name__}"
    )


def _from_terms(model: Terms) -> FactorGraph:
    sizes = _concrete(model.sizes)
    parts = [
        (np.flatnonzero(sizes == size)[:, None], model.unary[sizes == size, :size])
        for size in np.unique(sizes).tolist()
    ]
    for group in model.groups:
        shape = len(group.scopes), *group.tables.shape[1:]
        tables = namespace(group.tables).broadcast_to(group.tables, shape)
        parts.append((_concrete(group.scopes), tables))
    return _assemble(sizes.tolist(), parts)


def _from_pairs(model: Quadratic | Potts) -> FactorGraph:
    couplings, offset = model.couplings, model.offset
    if isinstance(model.graph, SparseGraph):
        pairs = np.stack([_concrete(model.graph.first), _concrete(model.graph.second)], axis=1)
    else:
        # A zero that is being differentiated is still an edge.
        present = np.ones(couplings.shape) if is_traced(couplings) else np.abs(couplings)
        pairs = np.argwhere(np.triu(present + present.T, 1))
        couplings = model.graph.symmetric(couplings)[*pairs.T]
    if isinstance(model, Potts):
        unary, pattern = model.linear, np.eye(model.choices)
    else:
        values = np.array([model.low, 1], couplings.dtype)
        unary = model.own_terms()[:, None] * values[None]
        pattern = model.gain * np.outer(values, values) + model.shift
        diagonal = model.graph.self_couplings(model.couplings)
        offset = offset + (model.shift - model.gain * model.low) * diagonal.sum()
    loops = pairs[:, 0] == pairs[:, 1]
    parts = [
        (np.zeros((1, 0), int), offset[None]),
        (np.arange(model.size)[:, None], unary),
        (pairs[~loops], couplings[~loops, None, None] * pattern[None].astype(couplings.dtype)),
    ]
    return _assemble([model.choices] * model.size, parts)


def _from_clauses(model: Clauses) -> FactorGraph:
    costs = model.weights if model.hard is None else where(model.hard, np.inf, model.weights)
    rows = [row[row < 2 * model.size] for table in model.tables for row in _concrete(table)]
    if (longest := max(map(len, rows), default=0)) > _LONGEST_CLAUSE:
        raise ValueError(f"a clause has {longest} literals; the limit is {_LONGEST_CLAUSE}")
    parts = []
    for length in sorted(set(map(len, rows))):
        members = np.array([number for number, row in enumerate(rows) if len(row) == length])
        scopes, falsifying = np.divmod(np.array([rows[number] for number in members]), 2)
        false = (falsifying @ 2 ** np.arange(length)[::-1])[:, None] == np.arange(2**length)
        parts.append((scopes, where(false, costs[model.order[members], None], 0)))
    return _assemble([2] * model.size, parts or [(np.zeros((0, 0), int), costs[:0])])


def _assemble(sizes: Sequence[int], parts: Sequence[tuple[Any, Any]]) -> FactorGraph:
    scopes = tuple(tuple(scope) for scopes, _ in parts for scope in scopes.tolist())
    entries = [tables.ravel() for _, tables in parts]
    energies = namespace(*entries).concatenate(entries)
    return from_entries(Structure(tuple(sizes), scopes), -energies, float_dtype(energies), log=True)


def _concrete(indices: Any) -> Any:
    if isinstance(indices, jax.core.Tracer):
        raise ValueError(
            "inference reads the model's structure, which is traced here. Build the model outside "
            "jit and swap coefficients with .replace, or pass inference.as_factor_graph(model)"
        )
    return np.asarray(indices)
