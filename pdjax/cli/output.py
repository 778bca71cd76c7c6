"""Tables and JSON. Names from a user's file are printed as text, never read as markup."""

import dataclasses
import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pdjax.runtime.names import printable

if TYPE_CHECKING:
    from pdjax.core.status import Result

_GAP = "   "


def print_line(text: str = "") -> None:
    print(printable(text))


def print_remark(text: str) -> None:
    """One line on standard error."""
    print(f"pdjax: {printable(text)}", file=sys.stderr)


def print_table(
    labels: Sequence[str], numbers: Sequence[str], rows: Iterable[Sequence[str]]
) -> None:
    """Prints rows under left-aligned `labels` columns and then right-aligned `numbers` columns.

    A row is one line however narrow the terminal, so no number is ever folded or cut.
    """
    from rich.cells import cell_len

    table = [list(map(printable, row)) for row in ([*labels, *numbers], *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]

    def padded(index: int, cell: str) -> str:
        padding = " " * (widths[index] - cell_len(cell))
        return cell + padding if index < len(labels) else padding + cell

    header, *lines = (_GAP.join(map(padded, range(len(row)), row)).rstrip() for row in table)
    print("\n".join([header, "-" * (sum(widths) + len(_GAP) * (len(widths) - 1)), *lines]))


def print_json(result: "Result", *, omit: Sequence[str] = (), **extra: object) -> None:
    """Prints a result's fields, less those to `omit`, and any `extra` ones, as one JSON object."""
    from pdjax.core.status import Status

    verdict = {"ok": bool(result.ok), "status": Status(int(result.status)).name.lower()}
    fields = {name: x for name, x in _fields(result).items() if name not in (*omit, *verdict)}
    print(json.dumps(_plain(verdict | fields | extra), allow_nan=False))


def _fields(record: Any) -> dict[str, Any]:
    names = (field.name for field in dataclasses.fields(record))
    return {name: getattr(record, name) for name in names if not name.startswith("_")}


def _plain(value: Any) -> Any:
    """Python's own types, with null for the numbers that JSON lacks."""
    if hasattr(value, "dtype") and value.dtype.kind in "iub":
        return value.tolist()
    if hasattr(value, "tolist"):
        value = value.tolist()
    elif dataclasses.is_dataclass(value):
        value = _fields(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
