"""Numbers in a table's cells, written with a decimal point or a decimal comma."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from pdjax.formats.table import TextTable
from pdjax.formats.text import excerpt

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "."}
# Digits may be grouped in threes, by the other mark, a space or an apostrophe.
_NUMBERS = {
    mark: re.compile(
        rf"(?P<digits>[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{other} '’]\d{{3}})+)([{mark}]\d*)?"
        r"(e[+-]?\d+)?) ?(?P<percent>%)?"
    )
    for mark, other in (".,", ",.")
}
_ROWS_FOR_EVIDENCE = 1000


def parse_number(text: str, mark: str = ".") -> float | None:
    """The number that `text` spells with this decimal mark, NaN if it is missing, or else None."""
    text = unicodedata.normalize("NFKC", text).strip().replace("−", "-").casefold()
    if text in _MISSING:
        return math.nan
    if text in ("true", "false"):
        return float(text == "true")
    if not (match := _NUMBERS[mark].fullmatch(text)):
        return None
    digits = re.sub(rf"[^\de+{mark}-]", "", match["digits"]).replace(",", ".")
    return float(digits) / (100 if match["percent"] else 1)


def decimal_mark(table: TextTable) -> str | None:
    """The one mark that the table's numbers show, where some can be read in only one way."""
    rows = map(table.records.cells_of, table.rows[:_ROWS_FOR_EVIDENCE])
    return _only(_evidence(cell for cells in rows for cell in cells))


def is_mostly_numbers(cells: Sequence[str]) -> bool:
    """Whether a column is one of numbers, in which any other text is a mistake."""
    readings = [(parse_number(x, "."), parse_number(x, ",")) for x in cells[:_ROWS_FOR_EVIDENCE]]
    texts = readings.count((None, None))
    return sum(any(x is not None and x == x for x in pair) for pair in readings) > texts


def read_numbers(table: TextTable, index: int, mark: str | None = None) -> NDArray[np.float64]:
    """A column's numbers, with NaN for missing ones.

    Args:
        table: the table.
        index: the column.
        mark: the decimal mark. By default the column shows it, or else the rest of the table does.
    """
    cells = table.column(index)
    likely = mark or (
        "." if table.separator == "," else _only(_evidence(cells[:_ROWS_FOR_EVIDENCE]))
    )
    if (plain := _plain_numbers(cells, likely)) is not None:
        return plain

    def fail(cell: str, cause: str) -> NoReturn:
        column = excerpt(table.names[index])
        table.fail(cells.index(cell), f"{excerpt(cell)} in column {column} {cause}")

    spellings = dict.fromkeys(cells)
    mark = mark or _only(_evidence(spellings)) or decimal_mark(table)
    if mark is None and table.separator != ";" and not any("," in cell for cell in spellings):
        mark = "."
    numbers = {}
    for cell in spellings:
        readings = {parse_number(cell, each) for each in mark or ".,"} - {None}
        if not readings:
            fail(cell, "is not a number")
        if len(readings) > 1 or (mark is None and _evidence([cell])):
            fail(cell, "leaves the decimal mark in doubt; name it with --decimal")
        numbers[cell] = readings.pop()
    return np.array([numbers[cell] for cell in cells], np.float64)


def _plain_numbers(cells: list[str], mark: str | None) -> NDArray[np.float64] | None:
    """The column at once, if it holds only numbers with no other mark, which is the usual case."""
    joined = "\0".join(cells)
    if any(other in joined for other in {"_", ".", ","} - {mark or ""}):
        return None
    try:
        return np.array(joined.replace(",", ".").split("\0") if mark == "," else cells, np.float64)
    except ValueError:
        return None


def _only(marks: set[str]) -> str | None:
    return marks.pop() if len(marks) == 1 else None


def _evidence(cells: Iterable[str]) -> set[str]:
    marked = {cell for cell in cells if "." in cell or "," in cell}
    options = ([mark for mark in ".," if parse_number(cell, mark) is not None] for cell in marked)
    return {marks[0] for marks in options if len(marks) == 1}
