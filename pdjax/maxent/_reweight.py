"""Raking and entropy balancing: weights for the rows of a table, in a survey's own terms."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from pdjax.core import checks
from pdjax.maxent import _arguments, _audit, _bounds
from pdjax.maxent._arguments import Call
from pdjax.maxent._columns import Table, is_table
from pdjax.maxent._design import encode
from pdjax.maxent._programme import Floats
from pdjax.maxent._report import Audit
from pdjax.maxent._result import MaxEnt
from pdjax.maxent._solve import solve_call

_NAME = "maxent.reweight"


class Balance(NamedTuple):
    """A column's mean, or a category's share.

    Attributes:
        name: the column, followed by any category in brackets.
        lower: its least value, which is the target if it equals `upper`.
        upper: its greatest.
        before: its value under the design weights.
        after: its value under the new ones.
    """

    name: str
    lower: float
    upper: float
    before: float
    after: float


@dataclasses.dataclass(frozen=True)
class Reweighting:
    """New weights for a table's rows.

    Attributes:
        weights: one a row, in the table's order.
        balance: one entry a target. `pandas.DataFrame(balance)` makes a table of it.
        effective_size: Kish's (Σ w)² / Σ w².
        effective_size_before: the same for the design weights.
        solution: the solver's own result.
    """

    weights: Floats
    balance: list[Balance]
    effective_size: float
    effective_size_before: float
    solution: MaxEnt = dataclasses.field(repr=False)
    _table: Table = dataclasses.field(repr=False)
    _call: Call = dataclasses.field(repr=False)

    def audit(
        self,
        outcome: Any,
        *,
        given: Any = None,
        measures: Literal["all", "range"] | Sequence[Any] = "all",
    ) -> Audit:
        """Audits the weighted mean of an outcome column, as `maxent.audit` does.

        A cap restrains the weights and says nothing of the population, so the bounds ignore it.
        """
        inputs, solution = self._call.inputs, self.solution
        if inputs.softness is not None:
            raise ValueError("soft targets allow any value, so audit bounds in their place")
        call = dataclasses.replace(self._call, inputs=inputs.replace(cap=None))
        question = _bounds.ask("audit", call, self._table, outcome, given)
        uncapped = solution if inputs.cap is None else solve_call(call, _NAME)
        return _audit.examine(call, question, measures, uncapped, solution)


def reweight(
    table: Any,
    targets: Any = None,
    *,
    lower: Any = None,
    upper: Any = None,
    weights: Any = None,
    total: float | None = None,
    cap: Any = None,
    softness: Any = None,
) -> Reweighting:
    """The weights nearest to the design weights, in entropy, that give a table its targets.

    Names and categories match whatever their case and spacing. No row is dropped: a missing
    cell is an error, which names it.

    Args:
        table: a DataFrame, or a mapping from names to columns.
        targets: by column name, a mean, a `Total`, or a mapping from categories to shares or
            counts. Or another DataFrame, whose means and shares are to be matched.
        lower: least values, in the same form as a mapping of targets.
        upper: greatest values.
        weights: design weights, or the name of their column.
        total: what the weights add up to. By default it is what the counts add up to, or else
            the design weights, or else the number of rows.
        cap: the largest weight, for all rows or for each.
        softness: by column name, as for `solve`.

    Examples:
        >>> from pdjax import maxent
        >>> people = {"sex": ["f", "m", "m", "m"], "age": [30, 30, 40, 50]}
        >>> maxent.reweight(people, {"sex": {"f": 60, "m": 60}, "age": 35}).weights.round().tolist()
        [60.0, 20.0, 20.0, 20.0]
    """
    if not is_table(table):
        raise ValueError("table must be a DataFrame, or a mapping from names to columns")
    _bounds.require_concrete(_NAME, weights, total, cap)
    table = Table(table)
    weights = table.weights(weights) if isinstance(weights, str) else weights
    weights = _arguments.check_measure(weights, table.size, "weights")
    before = np.ones(table.size) if weights is None else np.asarray(weights, np.float64)
    if total is not None:
        checks.require_positive("total", total)
    design = encode(table, targets, lower, upper, total, None if weights is None else before.sum())
    total = design.population or float(table.size)
    if cap is not None:
        cap = _arguments.vector("cap", cap, table.size, "row", scalar_allowed=True)
        checks.require("cap", cap, lambda x: x >= 0, "a weight, not negative")
        cap = np.asarray(cap) / total

    call = _arguments.gather_design(design, weights, cap, softness)
    solution = solve_call(call, _NAME)
    probs, before = np.asarray(solution.probs, np.float64), before / before.sum()
    means = (shares @ call.inputs.features for shares in (before, probs))
    figures = np.column_stack([design.lower, design.upper, *means]).tolist()
    return Reweighting(
        weights=probs * total,
        balance=[Balance(name, *row) for name, row in zip(design.names, figures, strict=True)],
        effective_size=float(1 / (probs @ probs)),
        effective_size_before=float(1 / (before @ before)),
        solution=solution,
        _table=table,
        _call=call,
    )
