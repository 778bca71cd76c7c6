"""Tables of delimited text as people save them, read as text."""

import collections
import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from pdjax.formats.text import BYTE_ORDER_MARK, CUT_SHORT, FormatError, first, read_text
from pdjax.models._packing import ranges

_SEPARATORS = ",;\t|"
# The separator and the header are looked for in this many lines that are not comments.
_OPENING_LINES, _OPENING_CHARACTERS = 60, 2**15
_TOTAL_LABELS = {"total", "totals", "grand total", "sum"}

Indices = NDArray[np.intp]


class Records(NamedTuple):
    """Every record of a file. A quoted line break makes one take several lines.

    Attributes:
        lines: the file's lines, with their ends.
        cells: of all records, end to end.
        line_bounds, cell_bounds: where in those each record begins, and where the last ends.
    """

    lines: list[str]
    cells: NDArray[np.object_]
    line_bounds: Indices
    cell_bounds: Indices

    def cells_of(self, record: int) -> list[str]:
        return list(self.cells[self.cell_bounds[record] : self.cell_bounds[record + 1]])

    def widths(self) -> Indices:
        """Each record's number of cells, less any empty ones at its end."""
        starts, widths = self.cell_bounds[:-1], np.diff(self.cell_bounds)
        used = np.flatnonzero(widths)
        # Most records end with a filled cell, and the rest of their cells need no look.
        ragged = used[~_filled(self.cells[starts[used] + widths[used] - 1])]
        places = ranges(starts[ragged], widths[ragged])
        owners, filled = np.repeat(ragged, widths[ragged]), _filled(self.cells[places])
        widths[ragged] = 0
        np.maximum.at(widths, owners[filled], (places - starts[owners] + 1)[filled])
        return widths


@dataclasses.dataclass(frozen=True)
class TextTable:
    """A table's cells as text, with what it takes to write them back.

    Attributes:
        header, rows: indices among the `records`.
        left_out: the number of titles and comments.
    """

    path: Path
    records: Records
    header: int
    names: list[str]
    rows: Indices
    left_out: int
    separator: str
    byte_order_mark: str

    @property
    def header_line(self) -> int:
        return int(self.records.line_bounds[self.header]) + 1

    @property
    def lines(self) -> Indices:
        """The line on which each row begins."""
        return self.records.line_bounds[self.rows] + 1

    def column(self, index: int) -> list[str]:
        cells: list[str] = self.records.cells[self.records.cell_bounds[self.rows] + index].tolist()
        return cells

    def subset(self, chosen: NDArray[np.bool_]) -> Self:
        return dataclasses.replace(self, rows=self.rows[chosen])

    def fail(self, row: int, cause: str) -> NoReturn:
        raise FormatError(self.path, int(self.lines[row]), cause)


def read_table(
    path: Path, *, separator: str | None = None, is_name: Callable[[str], bool] = lambda _: False
) -> TextTable:
    """Reads a table whose header may lie under a title. Empty rows and comments are passed over.

    Args:
        path: a UTF-8 file, which may be compressed with gzip.
        separator: what stands between cells; found from the text by default.
        is_name: tells a column's name that the caller expects, by which the header is known.
    """
    text = read_text(path, verbatim=True)
    mark = BYTE_ORDER_MARK if text.startswith(BYTE_ORDER_MARK) else ""
    lines = io.StringIO(text.removeprefix(mark).removesuffix("\x1a"), newline="").readlines()
    separator = separator or _find_separator(lines)
    records = _split(path, lines, separator, quoted='"' in text)
    widths, marked = records.widths(), np.zeros(len(records.line_bounds) - 1, bool)
    if "#" in text:
        marked = np.fromiter(map(_is_marked, lines), bool)[records.line_bounds[:-1]]
    if not len(filled := np.flatnonzero(widths)):
        raise FormatError(path, None, "the file is empty")

    top = _find_header(records, filled, widths, marked, is_name)
    header, rows = int(filled[top]), filled[top + 1 :]
    names = [name.strip() for name in records.cells_of(header)[: widths[header]]]
    table = TextTable(path, records, header, names, rows, top, separator, mark)
    sizes = np.diff(records.cell_bounds)
    table = _without_comments(table, sizes[rows], widths[rows], marked[rows])
    _check_rows(table, sizes[table.rows], widths[table.rows])
    return table


def _filled(cells: NDArray[np.object_]) -> NDArray[np.bool_]:
    return np.fromiter(map(bool, map(str.strip, cells)), bool, len(cells))


def _is_marked(line: str) -> bool:
    return line.lstrip().startswith("#")


def _find_separator(lines: Sequence[str]) -> str:
    plain = (line for line in lines if line.strip() and not _is_marked(line))
    opening = list(itertools.islice(plain, _OPENING_LINES)) or lines[:_OPENING_LINES]
    sample = "".join(line.rstrip() + "\n" for line in opening)[:_OPENING_CHARACTERS]
    if len(present := [mark for mark in _SEPARATORS if mark in sample]) < 2:
        return "".join(present) or ","
    import clevercsv  # It takes a fifth of a second to load.

    dialect = clevercsv.Detector().detect(sample, delimiters=present, method="consistency")
    return dialect.delimiter if dialect and dialect.delimiter else present[0]


def _split(path: Path, lines: list[str], separator: str, quoted: bool) -> Records:
    # One flat list spares the garbage collector a million small ones.
    cells: list[str] = []
    line_bounds, cell_bounds = [0], [0]
    reader = _reader(_tidied(lines, separator, line_bounds) if quoted else lines, separator)
    try:
        for record in reader:
            cells += record
            line_bounds.append(reader.line_num)
            cell_bounds.append(len(cells))
    except csv.Error as error:
        cause = f"the quotes in this row are broken ({error})"
        raise FormatError(path, line_bounds[-1] + 1, cause) from error
    return Records(lines, np.array(cells, object), np.array(line_bounds), np.array(cell_bounds))


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _tidied(lines: list[str], separator: str, line_bounds: list[int]) -> Iterable[str]:
    """The lines without what a strict reader balks at: spaces after quotes, quotes in comments.

    Args:
        lines, separator: the file's.
        line_bounds: where records begin, which the caller extends as it reads.
    """
    text, blanks = "".join(lines), " \t".replace(separator, "")
    padding = re.compile(rf'"[{blanks}]++(?=[{re.escape(separator)}\r\n]|\Z)')

    def tidy(index: int, line: str) -> str:
        line = padding.sub('"', line)
        if index == line_bounds[-1] and _is_marked(line):
            try:
                next(_reader([line], separator))
            except csv.Error:
                return line.replace('"', "'")
        return line

    untidy = any(mark in text for mark in ("#", *(f'"{blank}' for blank in blanks)))
    return map(tidy, itertools.count(), lines) if untidy else lines


def _find_header(
    records: Records,
    filled: Indices,
    widths: Indices,
    marked: NDArray[np.bool_],
    is_name: Callable[[str], bool],
) -> int:
    """The first record with the most expected names, among those as wide as most rows are."""
    opening = filled[np.cumsum(~marked[filled]) <= _OPENING_LINES][: 100 * _OPENING_LINES]
    plain = opening if marked[opening].all() else opening[~marked[opening]]
    usual = collections.Counter(widths[plain].tolist()).most_common(1)[0][0]
    merits = [
        (sum(map(is_name, records.cells_of(k))), widths[k] >= usual, not marked[k]) for k in opening
    ]
    return merits.index(max(merits))


def _without_comments(
    table: TextTable, sizes: Indices, widths: Indices, marked: NDArray[np.bool_]
) -> TextTable:
    """Drops the lines that begin with #, unless that is how the rows themselves begin."""
    width = len(table.names)
    like_rows = (sizes >= width) & (widths <= width) & (widths > min(width - 1, 1))
    if 2 * np.sum(marked & like_rows) > np.sum(like_rows):
        return table
    for row in first(marked & like_rows):
        table.fail(
            row, "this may be a comment or a row; remove it, or put its first cell in quotes"
        )
    return dataclasses.replace(table.subset(~marked), left_out=table.left_out + int(marked.sum()))


def _check_rows(table: TextTable, sizes: Indices, widths: Indices) -> None:
    if not len(table.rows):
        raise FormatError(table.path, table.header_line, "the header has no rows under it")
    width = len(table.names)
    for row in first((sizes < width) | (widths > width)):
        cut = 0 < row == len(sizes) - 1 and sizes[row] < width
        table.fail(
            row,
            f"the row has {sizes[row]} cells, but the header on line {table.header_line} has "
            f"{width}; {CUT_SHORT if cut else 'complete or remove it, or name the separator'}",
        )
    last = table.records.cells_of(table.rows[-1])[0]
    if len(sizes) > 1 and _is_total(last) and sum(map(_is_total, table.column(0))) == 1:
        table.fail(-1, "the last row holds totals, not data; remove it")


def _is_total(label: str) -> bool:
    return label.strip().rstrip(":").casefold() in _TOTAL_LABELS
