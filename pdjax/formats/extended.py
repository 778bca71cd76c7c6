"""Writes a table back as it was typed, with one more column."""

import csv
import io
import re
from collections.abc import Sequence

import numpy as np

from pdjax.formats.numerals import parse_number
from pdjax.formats.table import TextTable

# A sign or an @ alone, as in "-ve" or a telephone number, gives a spreadsheet nothing to run.
_FORMULA = re.compile(r"\s*+(?:=.|[-+@].*?[-+*/^&=(|!])", re.DOTALL)


def with_column(
    table: TextTable, name: str, cells: Sequence[str], *, verbatim: bool = False
) -> tuple[str, int]:
    """The text of the header and the rows, and how many of its cells were kept from being formulas.

    Args:
        table: as it was read.
        name, cells: the new column. Its cells are numbers.
        verbatim: put no apostrophe before a cell that a spreadsheet would run.
    """
    records, separator = table.records, table.separator
    chosen = np.r_[table.header, table.rows]
    starts, ends = records.line_bounds[chosen].tolist(), records.line_bounds[chosen + 1].tolist()
    texts = ["".join(records.lines[a:b]).rstrip("\r\n") for a, b in zip(starts, ends, strict=True)]
    guarded = 0
    if not verbatim:
        formulas = set(filter(_is_formula, filter(_FORMULA.match, [name, *records.cells])))
        places = [k for k, cell in enumerate(records.cells) if cell in formulas] if formulas else []
        owners = records.cell_bounds.searchsorted(places, "right") - 1
        guarded = int(np.isin(owners, chosen).sum()) + (name in formulas)
        for row in np.flatnonzero(np.isin(chosen, owners)):
            own = records.cells_of(chosen[row])
            texts[row] = _joined(["'" * (cell in formulas) + cell for cell in own], separator)
        name = "'" * (name in formulas) + name

    header = records.lines[ends[0] - 1]
    line_end = header.removeprefix(header.rstrip("\r\n"))
    sizes = np.diff(records.cell_bounds)[chosen]
    gaps = (separator * gap for gap in (sizes.max() - sizes + 1).tolist())
    added = [_joined([name], separator), *(f'"{x}"' if separator in x else x for x in cells)]
    rows = map("".join, zip(texts, gaps, added, strict=True))
    return table.byte_order_mark + line_end.join(rows) + line_end, guarded


def _is_formula(cell: str) -> bool:
    return all(parse_number(cell, mark) is None for mark in ".,")


def _joined(cells: Sequence[str], separator: str) -> str:
    text = io.StringIO(newline="")
    csv.writer(text, delimiter=separator).writerow(cells)
    return text.getvalue().removesuffix("\r\n")
