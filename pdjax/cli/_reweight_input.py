"""From the files and options of `pdjax reweight` to a typed table and its targets."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdjax import maxent
from pdjax.cli.reweight import Sources
from pdjax.formats.numerals import is_mostly_numbers, read_numbers
from pdjax.formats.table import TextTable, read_table
from pdjax.formats.targets import Target, parse_target, read_targets
from pdjax.formats.text import FormatError, listing
from pdjax.maxent._columns import Table, fold

_ARGUMENTS = {"=": "targets", ">=": "lower", "<=": "upper"}


@dataclasses.dataclass(frozen=True)
class Job:
    """A problem, read and typed.

    Attributes:
        text: the whole input.
        reweighted: which of its rows get new weights. The others are the treated.
        table: those rows, in the columns that the job reads.
        reference: the rows to resemble, if any.
        demands: `targets`, `lower` and `upper`, as `maxent.reweight` takes them.
    """

    text: TextTable
    reweighted: NDArray[np.bool_]
    table: Table
    reference: Table | None
    demands: dict[str, dict[Any, Any]]


def load(sources: Sources) -> Job:
    listed = read_targets(sources.targets, decimal=sources.decimal) if sources.targets else []
    # A column's name may hold a colon, and only the header can settle that.
    guessed = [parse_target(option, kind) for kind, option in sources.options]
    numeric = [name for name in (sources.weights, sources.outcome) if name]
    expected = [*numeric, *sources.on, *(target.column for target in listed + guessed)]
    text = _read(sources.data, sources, expected)
    known = set(map(fold, text.names))
    listed += [
        parse_target(option, kind, lambda name: fold(name) in known)
        for kind, option in sources.options
    ]
    numeric += [target.column for target in listed if target.category is None]
    roles = [name for name in (sources.weights, sources.outcome, sources.given) if name]
    needed = roles + [target.column for target in listed]
    demands = _nest(text, listed)

    reweighted, other = np.ones(len(text.rows), bool), None
    if sources.like:
        other = _read(sources.like, sources, sources.on or text.names)
    if sources.treated:
        reweighted, column = _untreated(text, sources.treated)
        other, roles = text.subset(~reweighted), [*roles, column]
    own = text.subset(reweighted)
    if other is None:
        return Job(text, reweighted, _typed(own, needed, numeric, sources), None, demands)

    unused = set(map(fold, other.names)) - set(map(fold, [*roles, *needed, ""]))
    matched = sources.on or [name for name in text.names if fold(name) in unused]
    if not matched:
        raise ValueError(f"{text.path} and {other.path} share no column to match")
    coded = {_index(text, name) for name in sources.categorical}
    indices = {name: _index(text, name) for name in matched}
    numeric += [
        n for n, i in indices.items() if i not in coded and is_mostly_numbers(own.column(i))
    ]
    table = _typed(own, needed + matched, numeric, sources)
    resembled = maxent.targets_like(table, _typed(other, matched, numeric, sources))
    demands["targets"] = {table.find(name): x for name, x in resembled.items()} | demands["targets"]
    outcomes = [
        name for name in other.names if sources.outcome and fold(name) == fold(sources.outcome)
    ]
    reference = _typed(other, outcomes, outcomes, sources) if outcomes else None
    return Job(text, reweighted, table, reference, demands)


def _read(path: Path, sources: Sources, expected: Iterable[str]) -> TextTable:
    names = set(map(fold, expected)) - {""}
    return read_table(path, separator=sources.separator, is_name=lambda cell: fold(cell) in names)


def _index(text: TextTable, name: str) -> int:
    """The place of the column with this name, or failing that with this name in another case."""
    found = [i for i, known in enumerate(text.names) if known == name.strip()]
    found = found or [i for i, known in enumerate(text.names) if fold(known) == fold(name)]
    if len(found) != 1:
        cause = f"{'more than one' if found else 'no'} column is named {name!r}"
        raise FormatError(text.path, text.header_line, f"{cause} among {listing(text.names)}")
    return found[0]


def _typed(
    text: TextTable, names: Sequence[str], numeric: Sequence[str], sources: Sources
) -> Table:
    """The named columns, as numbers if they are among `numeric`, and otherwise as text."""
    numbers = {_index(text, name) for name in numeric if name in names}
    columns = {
        text.names[i]: read_numbers(text, i, sources.decimal) if i in numbers else text.column(i)
        for i in dict.fromkeys(_index(text, name) for name in names)
    }
    return Table(columns, str(text.path), text.lines)


def _untreated(text: TextTable, condition: str) -> tuple[NDArray[np.bool_], str]:
    column, equals, value = condition.partition("=")
    if not equals:
        raise ValueError(f"--treated {condition}: write it as COLUMN=VALUE")
    cells = {column: text.column(_index(text, column))}
    table = Table(cells, str(text.path), text.lines)
    labels, codes = table.categories(column)
    untreated: NDArray[np.bool_] = np.array([fold(label) != fold(value) for label in labels])[codes]
    if untreated.all() or not untreated.any():
        raise ValueError(
            f"--treated {condition} matches {'no' if untreated.all() else 'every'} row"
        )
    return untreated, column


def _nest(text: TextTable, targets: Sequence[Target]) -> dict[str, dict[Any, Any]]:
    """Sorts targets by relation, column and category."""
    demands: dict[str, dict[Any, Any]] = {argument: {} for argument in _ARGUMENTS.values()}
    kinds: dict[tuple[str, str], str] = {}
    for target in targets:
        column, category = text.names[_index(text, target.column)], target.category
        if target.kind == "share" and not 0 <= target.value <= 1:
            raise ValueError(f"{target.source}: a share lies between 0 and 1, or ends in %")
        if (
            category is not None
            and kinds.setdefault((column, target.relation), target.kind) != target.kind
        ):
            raise ValueError(f"{target.source}: column {column!r} has both shares and counts")
        wanted = demands[_ARGUMENTS[target.relation]]
        slot = wanted if category is None else wanted.setdefault(column, {})
        key = column if category is None else category.strip()
        if not isinstance(slot, dict) or key in slot:
            raise ValueError(f"{target.source}: column {column!r} already has such a target")
        slot[key] = maxent.Total(target.value) if target.kind == "total" else target.value
    return demands
