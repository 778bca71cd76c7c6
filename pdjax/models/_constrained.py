"""A binary model under one-hot groups, linear equalities and linear inequalities."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from scipy import sparse

from pdjax.core.checks import as_real, is_traced
from pdjax.models._arrays import lookup, sum_by
from pdjax.models._clauses import Clauses
from pdjax.models._coordinates import Coordinates, group_coordinates
from pdjax.models._discrete import Discrete
from pdjax.models._matrices import MatrixLike, as_coefficients, as_matrix, narrow, widen
from pdjax.models._packing import Integers, to_device
from pdjax.models._quadratic import Quadratic

# A sum of rounded coefficients may miss its bound by this many roundings of the whole row.
_ROUNDINGS = 2


class Constrained(Discrete):
    """Minimise `model` over the bits x = state for which each row of A x - b is 0, or at most 0.

    Attributes:
        model: the objective. `replace` swaps it for one with other coefficients.
        rows, columns, values: the entries of A.
        bounds: b.
        equalities: which rows are equalities.
        coordinates: the one-hot groups and single bits that move as one.
    """

    model: Quadratic | Clauses
    rows: Array
    columns: Array
    values: Array
    bounds: Array
    equalities: Array
    coordinates: Coordinates

    @property
    def size(self) -> int:
        return self.model.size

    def column_energies(self, states: Array) -> Array:
        """The objective, whether or not a state is feasible."""
        return self.model.column_energies(states)

    def column_violations(self, states: Array) -> Array:
        return jnp.sum(self.broken(self.residuals(states), self.slack()), axis=0, dtype=jnp.int32)

    def residuals(self, columns: Array) -> Array:
        """A x - b, for the one-hot groups, `equal`, `at_most` and the hard clauses in turn."""
        terms = self.values[:, None] * lookup(columns, self.columns).astype(self.values.dtype)
        return self.row_sums(terms) - self.bounds[:, None]

    def slack(self) -> Array:
        """The rounding error to forgive in each row. Rows of whole numbers must hold exactly."""
        sizes = self.row_sums(jnp.abs(self.values)) + jnp.abs(self.bounds)
        whole = self.row_sums(jnp.abs(self.values - jnp.round(self.values))) == 0
        return jnp.where(whole, 0, _ROUNDINGS * float(np.finfo(sizes.dtype).eps) * sizes)

    def broken(self, residuals: Array, slack: Array) -> Array:
        excess = jnp.where(self.equalities[:, None], jnp.abs(residuals), residuals)
        return ~(excess <= slack[:, None])

    def row_sums(self, entries: Array) -> Array:
        return sum_by(self.rows, entries, len(self.bounds))


class _Rows(NamedTuple):
    rows: Integers
    columns: Integers
    values: Any
    bounds: Any


def constrained(
    model: Quadratic | Clauses,
    *,
    one_hot: Iterable[Sequence[int]] = (),
    equal: tuple[MatrixLike, ArrayLike] | None = None,
    at_most: tuple[MatrixLike, ArrayLike] | None = None,
) -> Constrained:
    """Restricts a binary model, for `anneal`. There is no penalty weight to choose.

    The constraints are on the bits x = state, for a model of spins too.

    Args:
        model: from `qubo`, `ising`, `maxcut` or `maxsat`.
        one_hot: groups of variables, of which exactly one is 1 in each. Groups may overlap.
        equal: (A, b) such that A x = b. A is dense or SciPy sparse, or a single row.
        at_most: (A, b) such that A x ≤ b.

    Examples:
        >>> from pdjax.models import qubo
        >>> knapsack = constrained(qubo(-np.diag([3, 4, 5])), at_most=([2, 3, 4], 5))
        >>> int(knapsack.violations([1, 1, 0])), int(knapsack.violations([0, 1, 1]))
        (0, 1)
    """
    if not isinstance(model, Quadratic | Clauses):
        raise ValueError(
            f"model must come from qubo, ising, maxcut or maxsat, not be a {type(model).__name__}; "
            "give all constraints in one call"
        )
    dtype = (model.linear if isinstance(model, Quadratic) else model.weights).dtype
    exact = [_one_hot_rows(one_hot, model.size), _linear_rows("equal", equal, model.size, dtype)]
    parts = [*exact, _linear_rows("at_most", at_most, model.size, dtype)]
    if isinstance(model, Quadratic):
        model = model.sparse()
    elif model.hard is not None:
        parts.append(_clause_rows(model))
        model = model.replace(hard=None)

    starts = np.cumsum([0, *(len(part.bounds) for part in parts)])
    rows = np.concatenate([part.rows + start for part, start in zip(parts, starts, strict=False)])
    columns = np.concatenate([part.columns for part in parts])
    join = jnp.concatenate if is_traced(parts) else np.concatenate
    values, bounds = (
        join([array.astype(dtype) for array in arrays])
        for arrays in zip(*((part.values, part.bounds) for part in parts), strict=True)
    )
    choices = np.flatnonzero(np.concatenate([_is_one_hot(part) for part in exact]))
    coordinates = group_coordinates(model, rows, columns, choices)
    equalities = np.arange(starts[-1]) < starts[len(exact)]
    arrays: Any = rows.astype(np.int32), columns.astype(np.int32), values, bounds, equalities
    return to_device(Constrained(model, *arrays, coordinates))  # type: ignore[call-arg]


def _one_hot_rows(groups: Iterable[Sequence[int]], size: int) -> _Rows:
    members = []
    for number, given in enumerate(groups):
        group = np.asarray(list(given) if isinstance(given, set | frozenset) else given)
        if group.ndim != 1 or not len(group) or group.dtype.kind not in "iu":
            raise ValueError(f"one_hot[{number}] must list the indices of one or more variables")
        for bad in group[(group < 0) | (group >= size)][:1]:
            raise ValueError(f"one_hot[{number}] has the index {bad}, out of range for {size} bits")
        if len(np.unique(group)) < len(group):
            raise ValueError(f"one_hot[{number}] lists a variable twice")
        members.append(group.astype(np.int64))
    rows = np.repeat(np.arange(len(members)), [len(group) for group in members])
    columns = np.concatenate([np.zeros(0, np.int64), *members])
    return _Rows(rows, columns, np.ones(len(rows)), np.ones(len(members)))


def _linear_rows(name: str, pair: Any, size: int, dtype: np.dtype[Any]) -> _Rows:
    if pair is None:
        return _one_hot_rows((), size)
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError(f"{name} must be a pair (A, b)")
    matrix, bounds = pair
    if not sparse.issparse(matrix):
        matrix = as_real(f"A in {name}", matrix)
    matrix = as_matrix(f"A in {name}", matrix.reshape(1, -1) if matrix.ndim == 1 else matrix)
    if matrix.shape[1] != size:
        raise ValueError(f"A in {name} must have {size} columns, but has shape {matrix.shape}")
    bounds = as_real(f"b in {name}", bounds)
    bounds = bounds.repeat(matrix.shape[0]) if bounds.ndim == 0 else bounds
    matrix, bounds = widen(matrix, dtype), as_coefficients(f"b in {name}", bounds, matrix.shape[:1])
    if is_traced(matrix):
        rows, columns = np.indices(matrix.shape).reshape(2, -1)
        return _Rows(rows, columns, matrix.ravel(), bounds)
    matrix = sparse.csr_array(matrix).tocoo()
    narrow(name, dtype, matrix.data, bounds)
    # Sums of whole numbers are held to be exact, which they are only up to here.
    whole = np.bincount(matrix.row, matrix.data % 1, matrix.shape[0]) == 0
    if (abs(matrix).sum(axis=1)[whole] > 2 / np.finfo(dtype).eps).any():
        raise ValueError(
            f"a row of A in {name} is too large for {dtype} to add up exactly; rescale it, or use "
            'float64 input with jax.config.update("jax_enable_x64", True)'
        )
    return _Rows(matrix.row, matrix.col, matrix.data, bounds)


def _clause_rows(model: Clauses) -> _Rows:
    """A clause holds if Σ x over its negative literals - Σ x over the rest ≤ their count - 1."""
    hard, first = np.asarray(model.hard)[np.asarray(model.order)], 0
    lengths, literals = [], []
    for table in map(np.asarray, model.tables):
        clauses = table[hard[first : first + len(table)]]
        lengths.append(np.sum(clauses < 2 * model.size, axis=1))
        literals.append(clauses[clauses < 2 * model.size])
        first += len(table)
    rows = np.repeat(np.arange(hard.sum()), np.concatenate(lengths))
    columns, negative = np.divmod(np.concatenate(literals), 2)
    return _Rows(rows, columns, 2.0 * negative - 1, np.bincount(rows, negative, hard.sum()) - 1.0)


def _is_one_hot(equalities: _Rows) -> Integers:
    """Which rows say that exactly one of their variables is 1, however they were given."""
    rows, _, values, bounds = equalities
    if is_traced(equalities):
        return np.zeros(len(bounds), bool)
    others = np.bincount(rows, values != np.asarray(bounds)[rows], len(bounds))
    return np.asarray((others == 0) & (np.asarray(bounds) != 0))
