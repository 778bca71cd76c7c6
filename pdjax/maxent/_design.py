"""Targets by column name, turned into a matrix of features with a bound on each side."""

import dataclasses
import math
import numbers
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdjax.maxent._columns import Table, fold, is_table, listing

# Margins whose totals agree this well differ by the rounding of their digits, and are rescaled.
_AGREEMENT = 1e-6
# The features are a dense matrix. A column with more categories than this is an identifier.
_MOST_CATEGORIES = 2000


class Total(NamedTuple):
    """A target for a column's weighted sum, or a category's count, and not its mean or share.

    Attributes:
        value: the sum or the count.
    """

    value: float


@dataclasses.dataclass(frozen=True)
class Constraint:
    """Bounds on the mean of a column, or on the share of one of its categories."""

    column: Hashable
    category: str | None
    values: NDArray[Any]
    lower: float
    upper: float

    @property
    def name(self) -> str:
        return str(self.column) if self.category is None else f"{self.column}[{self.category}]"


@dataclasses.dataclass(frozen=True)
class Design:
    """A table's constraints, and the population's size if it is known."""

    table: Table
    constraints: list[Constraint]
    population: float | None

    @property
    def features(self) -> NDArray[np.float64]:
        columns = [constraint.values for constraint in self.constraints]
        return np.array(columns, np.float64).reshape(len(columns), self.table.size).T

    @property
    def lower(self) -> NDArray[np.float64]:
        return np.array([constraint.lower for constraint in self.constraints])

    @property
    def upper(self) -> NDArray[np.float64]:
        return np.array([constraint.upper for constraint in self.constraints])

    @property
    def names(self) -> list[str]:
        return [constraint.name for constraint in self.constraints]

    def per_constraint(self, argument: str, setting: Any) -> Any:
        """Spreads a mapping by column name over the constraints, with 0 for the other columns."""
        if not isinstance(setting, Mapping):
            return setting
        chosen = {self.table.find(name): value for name, value in setting.items()}
        if idle := chosen.keys() - {constraint.column for constraint in self.constraints}:
            raise ValueError(f"{argument} names columns that have no target: {listing(idle)}")
        return [chosen.get(constraint.column, 0.0) for constraint in self.constraints]


def encode(
    table: Table,
    targets: Any,
    lower: Any,
    upper: Any,
    population: float | None = None,
    design_total: float | None = None,
) -> Design:
    """The constraints that named targets and bounds put on a table.

    The population's size is the one stated, or else the margins', or else `design_total`.
    """
    resembling = is_table(targets) and not isinstance(targets, Mapping)
    exact = _by_column(table, "targets", targets_like(table, targets) if resembling else targets)
    least, most = _by_column(table, "lower", lower), _by_column(table, "upper", upper)
    margins = {
        column: _Margin(table, column, wanted)
        for column, wanted in exact.items()
        if isinstance(wanted, dict)
    }
    population = _agreed_population(margins, population)
    whole = population or design_total

    def bounds(column: Hashable, wanted: Any) -> Iterator[tuple[str | None, NDArray[Any], float]]:
        if isinstance(wanted, dict):
            yield from _Margin(table, column, wanted).shares(whole)
        else:
            yield None, table.numbers(column), _mean(column, wanted, whole)

    constraints = []
    for column, wanted in exact.items():
        parts = (
            margins[column].exact_shares(population)
            if column in margins
            else bounds(column, wanted)
        )
        constraints += [Constraint(column, label, values, x, x) for label, values, x in parts]
    ranges: dict[tuple[Hashable, str | None], Constraint] = {}
    for side, limits in (("lower", least), ("upper", most)):
        for column, wanted in limits.items():
            for label, values, limit in bounds(column, wanted):
                unbounded = Constraint(column, label, values, -math.inf, math.inf)
                known = ranges.get((column, label), unbounded)
                ranges[column, label] = dataclasses.replace(known, **{side: limit})  # type: ignore[arg-type]
    for constraint in ranges.values():
        if constraint.lower > constraint.upper:
            raise ValueError(f"the lower bound on {constraint.name} is above its upper bound")
    return Design(table, [*constraints, *ranges.values()], whole)


def targets_like(table: Any, other: Any) -> dict[Hashable, Any]:
    """The means and shares that make `table` resemble `other` in each of the latter's columns.

    Examples:
        >>> from pdjax import maxent
        >>> maxent.targets_like({"sex": ["f", "m"]}, {"sex": ["f", "f", "f", "m"]})
        {'sex': {'f': 0.75, 'm': 0.25}}
    """
    table, other = Table(table), Table(other, "the table to resemble")
    targets: dict[Hashable, Any] = {}
    for name in other.names:
        if table.is_numeric(name) and not other.is_categorical(name):
            targets[name] = float(other.numbers(name).mean())
        else:
            labels, codes = other.categories(name)
            shares = dict(zip(labels, (np.bincount(codes) / other.size).tolist(), strict=True))
            present = set(map(fold, labels))
            absent = [own for own in table.categories(name)[0] if fold(own) not in present]
            targets[name] = shares | dict.fromkeys(absent, 0.0)
    return targets


def _by_column(table: Table, argument: str, wanted: Any) -> dict[Hashable, Any]:
    if wanted is None:
        return {}
    if not hasattr(wanted, "items"):
        if np.shape(wanted) != (len(table.names),):
            raise ValueError(f"{argument} must map column names to numbers, or have one a column")
        wanted = dict(zip(table.names, np.asarray(wanted).tolist(), strict=True))
    found: dict[Hashable, Any] = {}
    for name, value in wanted.items():
        column = table.find(name)
        if column in found:
            raise ValueError(f"{argument} names the column {column!r} twice")
        found[column] = dict(value.items()) if hasattr(value, "items") else value
    return found


def _number(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) and getattr(value, "shape", None) != ():
        raise ValueError(f"the target for {name} must be a number, not {value!r}")
    if math.isnan(value):
        raise ValueError(f"the target for {name} is missing")
    return float(value)


def _mean(column: Hashable, wanted: Any, population: float | None) -> float:
    if not isinstance(wanted, Total):
        return _number(repr(column), wanted)
    if population is None:
        raise ValueError(
            f"a total for {column!r} needs the population's size; give the total weight"
        )
    return _number(repr(column), wanted.value) / population


class _Margin:
    """Targets for the categories of one column: counts if any is above 1, and otherwise shares."""

    def __init__(self, table: Table, column: Hashable, wanted: dict[Any, Any]) -> None:
        self.table, self.column = table, column
        # Targets that tell "a" from "A" show that case matters in this column.
        exact = len(set(map(fold, wanted))) < len(wanted)
        key = (lambda label: str(label).strip()) if exact else fold
        self.labels, self.codes = table.categories(column, exact)
        if len(wanted) > _MOST_CATEGORIES:
            raise ValueError(
                f"column {column!r} has {len(wanted)} categories, past the limit of "
                f"{_MOST_CATEGORIES}; leave it out or merge some"
            )
        known = {key(label): code for code, label in enumerate(self.labels)}
        self.amounts: dict[int, float] = {}
        for label, value in wanted.items():
            stated = value.value if isinstance(value, Total) else value
            amount = _number(f"category {label!r} of {column!r}", stated)
            if not 0 <= amount < math.inf:
                raise ValueError(
                    f"category {label!r} of {column!r} cannot have the target {amount}"
                )
            if key(label) in known:
                self.amounts[known[key(label)]] = amount
            elif amount > 0:
                raise ValueError(
                    f"category {label!r} of column {column!r} has a target of {amount:.10g} but no "
                    f"rows in {table.title}, which has {listing(self.labels)}; correct or merge it"
                )
        self.total = math.fsum(self.amounts.values())
        self.counts = any(isinstance(value, Total) or value > 1 for value in wanted.values())
        self.unlisted = [code for code in range(len(self.labels)) if code not in self.amounts]

    def shares(self, population: float | None) -> Iterator[tuple[str, NDArray[Any], float]]:
        if self.counts and population is None:
            raise ValueError(
                f"the counts for {self.column!r} need the population's size; give shares, or the "
                "total weight"
            )
        yield from self._divided(population if population and self.counts else 1.0)

    def exact_shares(self, population: float | None) -> Iterator[tuple[str, NDArray[Any], float]]:
        """The shares, once it is clear that they leave weight for exactly the unlisted rows."""
        whole = (population or self.total) if self.counts else 1.0
        left = 1 - self.total / whole
        if left < -_AGREEMENT or (left > _AGREEMENT and not self.unlisted):
            raise ValueError(
                f"the {'counts' if self.counts else 'shares'} for column {self.column!r} add up to "
                f"{self.total:.10g}, not {whole:.10g}"
            )
        if self.unlisted and left <= _AGREEMENT:
            row = int(np.argmax(self.codes == self.unlisted[0]))
            raise ValueError(
                f"{self.table.place(self.column, row)}: category {self.labels[self.unlisted[0]]!r} "
                "has no target; correct it, or give it one (0 leaves its rows without weight)"
            )
        yield from self._divided(whole if self.unlisted else self.total)

    def _divided(self, whole: float) -> Iterator[tuple[str, NDArray[Any], float]]:
        for code, amount in self.amounts.items():
            yield self.labels[code], self.codes == code, amount / whole


def _agreed_population(margins: Mapping[Hashable, _Margin], stated: float | None) -> float | None:
    totals = {} if stated is None else {"the total weight is": stated}
    for column, margin in margins.items():
        if margin.counts and not margin.unlisted:
            totals[f"column {column!r} adds up to"] = margin.total
    if totals and max(totals.values()) > min(totals.values()) * (1 + _AGREEMENT):
        found = ", ".join(f"{source} {total:.10g}" for source, total in totals.items())
        raise ValueError(f"the margins' totals disagree: {found}; correct one, or give shares")
    return next(iter(totals.values()), None)
