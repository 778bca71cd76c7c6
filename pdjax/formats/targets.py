"""Targets for reweighting, from a file or from options such as `sex:f=0.52`."""

import itertools
import json
import math
import re
import reprlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pdjax.formats.numerals import parse_number, read_numbers
from pdjax.formats.table import read_table
from pdjax.formats.text import FormatError, excerpt, extension, read_text

# The solver's matrix has a row and a column for each target, so it could take no more.
_MOST_TARGETS = 100_000
# A heading of a file of targets, and the kind and relation of the numbers under it.
_VALUE_HEADINGS = {
    "target": ("target", "="),
    "value": ("target", "="),
    "mean": ("mean", "="),
    "share": ("share", "="),
    "total": ("total", "="),
    "count": ("total", "="),
    "lower": ("target", ">="),
    "upper": ("target", "<="),
}
_NAME_HEADINGS = {
    "column": "column",
    "variable": "column",
    "category": "category",
    "level": "category",
}


class Target(NamedTuple):
    """One demand on a column, or on a category of it.

    Attributes:
        kind: "mean", "share" or "total", or "target" where the number's size must tell.
        relation: "=", ">=" or "<=".
        source: where it was written, for messages.
    """

    column: str
    category: str | None
    kind: str
    relation: str
    value: float
    source: str


def parse_target(text: str, kind: str, is_column: Callable[[str], bool] | None = None) -> Target:
    """Reads COLUMN=VALUE or COLUMN:CATEGORY=VALUE, where >= or <= may stand for =.

    Args:
        text: what the user typed.
        kind: the option that it was typed after.
        is_column: settles where the category starts when a column's name holds a colon.
    """
    source = f"--{kind} {text}"
    match = re.fullmatch(r"(.+?)(>=|<=|=)([^=<>]*)", text, re.DOTALL)
    if not match:
        form = "COLUMN:CATEGORY=VALUE" if kind == "share" else "COLUMN=VALUE"
        raise ValueError(f"{source}: write a target as {form}")
    name, relation, number = match.groups()
    readings = {parse_number(number, mark) for mark in (".," if "," in number else ".")} - {None}
    value = readings.pop() if len(readings) == 1 else None
    if value is None or not math.isfinite(value):
        raise ValueError(f"{source}: write the target as a plain number, such as 1234.5")
    ends = [colon.start() for colon in re.finditer(":", name)] + [len(name)]
    end = next((end for end in reversed(ends) if is_column and is_column(name[:end])), ends[0])
    category = name[end + 1 :] if end < len(name) else None
    return Target(name[:end], category, kind, relation, value, source)


def read_targets(path: Path, *, decimal: str | None = None) -> list[Target]:
    """Reads a table with one target a row, or a JSON object by column and then by category."""
    found = _from_json(path) if extension(path) == ".json" else _from_table(path, decimal)
    targets = list(itertools.islice(found, _MOST_TARGETS + 1))
    if len(targets) > _MOST_TARGETS:
        raise FormatError(path, None, f"it holds more than the limit of {_MOST_TARGETS:,} targets")
    if not targets:
        raise FormatError(path, None, "the file holds no targets")
    return targets


def _from_table(path: Path, decimal: str | None) -> Iterator[Target]:
    known = _NAME_HEADINGS.keys() | _VALUE_HEADINGS.keys()
    table = read_table(path, is_name=lambda cell: cell.strip().casefold() in known)
    headings = [name.casefold() for name in table.names]
    roles = [_NAME_HEADINGS[name] for name in headings if name in _NAME_HEADINGS]
    names = {_NAME_HEADINGS[name]: i for i, name in enumerate(headings) if name in _NAME_HEADINGS}
    values = [
        (*_VALUE_HEADINGS[name], read_numbers(table, i, decimal))
        for i, name in enumerate(headings)
        if name in _VALUE_HEADINGS
    ]
    if "column" not in names or len(roles) > len(names) or not values:
        raise FormatError(
            path,
            table.header_line,
            "the header must name one 'column', may name one 'category', and must name some of "
            + ", ".join(map(repr, _VALUE_HEADINGS)),
        )
    columns = table.column(names["column"])
    categories = table.column(names["category"]) if "category" in names else [""] * len(columns)
    for i, line in enumerate(table.lines.tolist()):
        column, category = columns[i].strip(), categories[i].strip()
        filled = [(kind, sign, float(x[i])) for kind, sign, x in values if not math.isnan(x[i])]
        if not column or not filled:
            table.fail(i, f"the {'target' if column else 'column'} is missing")
        for kind, relation, value in filled:
            if not math.isfinite(value):
                table.fail(i, "the target is not a finite number")
            yield Target(column, category or None, kind, relation, value, f"{path}, line {line}")


def _from_json(path: Path) -> Iterator[Target]:
    try:
        # Tuples of pairs keep a repeated key, which a dict would drop without a word.
        columns: Any = json.loads(read_text(path), object_pairs_hook=tuple, parse_int=float)
    except json.JSONDecodeError as error:
        raise FormatError(path, error.lineno, f"the JSON is broken ({error.msg})") from error
    except RecursionError as error:
        raise FormatError(path, None, "the JSON is nested too deeply") from error
    if not isinstance(columns, tuple):
        raise FormatError(path, None, "the JSON must be an object with a key for each column")
    for column, wanted in columns:
        for category, value in wanted if wanted and isinstance(wanted, tuple) else [(None, wanted)]:
            if not isinstance(value, float) or not math.isfinite(value):
                cause = f"a target for {excerpt(column)} is {reprlib.repr(value)}, not a number"
                raise FormatError(path, None, cause)
            yield Target(column, category, "target", "=", value, str(path))
