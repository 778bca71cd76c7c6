"""What the constraints alone allow for a mean, with no appeal to entropy."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdjax.core import checks
from pdjax.maxent import _arguments
from pdjax.maxent._arguments import Call
from pdjax.maxent._columns import Table, is_table
from pdjax.maxent._programme import FeasibleSet, Floats
from pdjax.maxent._result import MaxEnt
from pdjax.maxent._solve import solve_call

# Each cell costs two linear programmes, and a variable with more values than this is continuous.
_MOST_CELLS = 1000


class Bounds(NamedTuple):
    """The range of a mean: two numbers, or two arrays with an entry for each cell.

    Attributes:
        lowest: the least that the constraints allow.
        highest: the greatest.
    """

    lowest: Any
    highest: Any


@dataclasses.dataclass(frozen=True)
class Question:
    """The mean of `values` in some of the cells that a variable divides the outcomes into.

    Attributes:
        codes: each outcome's cell, as an index into `labels`.
        asked: the cells in question: all of a variable's, or the one where an event holds.
        single: whether the answer is one number.
    """

    values: Floats
    codes: NDArray[np.intp]
    labels: NDArray[Any]
    asked: NDArray[np.intp]
    single: bool

    def shaped(self, answers: Floats) -> Any:
        """One answer for each cell in question, as the caller expects them."""
        return float(answers[0]) if self.single else answers


def bounds(
    features: Any,
    targets: Any,
    values: Any,
    *,
    given: Any = None,
    lower: Any = None,
    upper: Any = None,
    measure: Any = None,
) -> Bounds:
    """The range of E[Y], or of E[Y | Z], over all distributions that meet the constraints.

    It is computed exactly, on the host, so it cannot be traced.

    Args:
        features: as for `solve`.
        targets: the features' means, or None with `lower` and `upper`.
        values: Y, a number for each outcome, or the name of a table's column.
        given: booleans, to condition on the event that they mark. Or labels Z, or a column's
            name, for bounds in each cell in sorted order; an impossible cell gets NaN.
        lower: least means.
        upper: greatest means.
        measure: only its zeros matter, which forbid outcomes.

    Examples:
        >>> from pdjax import maxent
        >>> lowest, highest = maxent.bounds([1, 2, 3, 4, 5, 6], 4.5, [0, 0, 0, 0, 0, 1])
        >>> round(lowest, 6), round(highest, 6)
        (0.0, 0.7)
    """
    call = _arguments.gather(features, targets, lower, upper, measure)
    question = ask("maxent.bounds", call, features, values, given)
    feasible = feasible_set(call, solve_call(call, "maxent.bounds"))
    return Bounds(*map(question.shaped, extents(feasible, question)))


def feasible_set(call: Call, solution: MaxEnt) -> FeasibleSet:
    inputs = _arguments.on_host(_arguments.with_a_feature(call.inputs))
    return FeasibleSet(inputs, np.asarray(solution.logits))


def extents(feasible: FeasibleSet, question: Question) -> tuple[Floats, Floats]:
    """The bounds in each cell in question."""
    ranges = [feasible.extent(question.values, question.codes == cell) for cell in question.asked]
    lowest, highest = np.array(ranges).T
    if np.isnan(lowest).all():
        raise ValueError("given marks an event that has probability 0 under the constraints")
    return lowest, highest


def require_concrete(function: str, *arguments: object) -> None:
    if checks.is_traced(arguments):
        raise ValueError(f"{function} works on the host, so call it outside jit, vmap and grad")


def ask(function: str, call: Call, features: Any, values: Any, given: Any) -> Question:
    require_concrete(function, call.inputs, values, given)
    size = len(call.inputs.features)
    if isinstance(values, str) and is_table(features):
        values = Table(features).numbers(values)
    if isinstance(given, str) and is_table(features):
        given = _column_labels(Table(features), given)
    values = np.asarray(_arguments.vector("values", values, size, "row"), np.float64)
    checks.require_finite("values", values)
    if given is None:
        return Question(values, np.zeros(size, np.intp), np.array([None]), np.array([0]), True)
    if np.shape(given) != (size,):
        raise ValueError(f"given must have one entry a row, shape ({size},), not {np.shape(given)}")
    cells = np.asarray(given)
    if cells.dtype == bool:
        return Question(values, cells.astype(np.intp), np.array([False, True]), np.array([1]), True)
    labels, codes = np.unique(
        Table({"given": given}, "the call").cells("given"), return_inverse=True
    )
    if len(labels) > _MOST_CELLS:
        raise ValueError(
            f"given has {len(labels)} different values, past the limit of {_MOST_CELLS}; group them"
        )
    return Question(values, codes, labels, np.arange(len(labels)), False)


def _column_labels(table: Table, name: str) -> NDArray[Any]:
    cells = table.cells(name)
    if cells.dtype.kind in "fiu":
        return cells
    labels, codes = table.categories(name)
    return np.array(labels)[codes]
