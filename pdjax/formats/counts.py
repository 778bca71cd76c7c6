"""Observed play as a table: a row for each move, with its player and its count."""

import collections
import functools
import itertools
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pdjax.formats.numerals import read_numbers
from pdjax.formats.table import TextTable, read_table
from pdjax.formats.text import FormatError, excerpt, first, listing, unpacked
from pdjax.models._game import Labels

_COLUMNS = {
    "game": "game",
    "player": "player",
    "set": "set",
    "informationset": "set",
    "infoset": "set",
    "move": "move",
    "action": "move",
    "strategy": "move",
    "count": "count",
    "counts": "count",
}
# Float64 counts exactly up to here.
_LARGEST_COUNT = 2**53


def read_counts(
    path: Path,
    games: Sequence[tuple[Path, Labels]],
    *,
    separator: str | None = None,
    decimal: str | None = None,
) -> list[list[list[NDArray[np.float64]]]]:
    """`counts[game][player][information set]`. Rows for one move add up, and absent ones are 0."""
    table = read_table(path, separator=separator, is_name=lambda cell: _kind(cell) is not None)
    kinds = list(map(_kind, table.names))
    needed = ["player", "move", "count"]
    needed += ["game"] * (len(games) > 1) + ["set"] * any(labels.sets for _, labels in games)
    for kind in _COLUMNS.values():
        if kinds.count(kind) > 1 or (kind in needed and kind not in kinds):
            cause = (
                f"needs one column for each of {listing(needed)}, but has {listing(table.names)}"
            )
            raise FormatError(path, table.header_line, f"the header {cause}")

    numbers = read_numbers(table, kinds.index("count"), decimal)
    for row in first(~((numbers >= 0) & (numbers <= _LARGEST_COUNT))):
        cell = excerpt(table.column(kinds.index("count"))[row].strip())
        table.fail(row, f"the count {cell} must be a number from 0 to {_LARGEST_COUNT:.0e}")
    columns = [
        table.column(kinds.index(kind)) if kind in kinds else ["1"] * len(numbers)
        for kind in ("game", "player", "set", "move")
    ]
    # Rows that are spelt alike are added up under the first of them, and looked up once.
    leaders: dict[tuple[str, ...], int] = {}
    keys = zip(*columns, strict=True)
    totals = np.bincount(
        np.fromiter(map(leaders.setdefault, keys, itertools.count()), int), numbers
    )

    counts = [
        [[np.zeros(len(moves)) for moves in own] for own in labels.moves] for _, labels in games
    ]
    files = tuple(file.name for file, _ in games)
    aliases = tuple(unpacked(file).stem for file, _ in games), tuple(str(file) for file, _ in games)
    directory = functools.cache(_Directory)
    for cells, row in leaders.items():
        game = (
            directory("game", files, *aliases).find(table, row, cells[0]) if "game" in kinds else 0
        )
        labels = games[game][1]
        player = directory("player", labels.players).find(table, row, cells[1])
        place = (
            directory("set", labels.sets[player]).find(table, row, cells[2]) if labels.sets else 0
        )
        move = directory("move", labels.moves[player][place]).find(table, row, cells[3])
        counts[game][player][place][move] += totals[row]
    return counts


class _Directory:
    """Finds an entry by its name, else by that or an alias in any case, else by its number."""

    def __init__(self, kind: str, names: Sequence[str], *aliases: Sequence[str]) -> None:
        self.kind, self.names = kind, names
        self.places: dict[tuple[int, str], list[int]] = collections.defaultdict(list)
        numbers = [str(k + 1) for k in range(len(names))]
        self.tiers = [names, names, *aliases, numbers]
        for tier, spellings in enumerate(self.tiers):
            for place, name in enumerate(spellings):
                self.places[self._key(tier, name)].append(place)

    def find(self, table: TextTable, row: int, cell: str) -> int:
        found = (self.places.get(self._key(tier, cell)) for tier in range(len(self.tiers)))
        name, places = excerpt(cell.strip()), next(filter(None, found), [])
        if not places:
            table.fail(row, f"the {self.kind} {name} is not one of {listing(self.names)}")
        if len(places) > 1:
            table.fail(row, f"several of the {self.kind}s are called {name}; use a number")
        return places[0]

    @staticmethod
    def _key(tier: int, name: str) -> tuple[int, str]:
        return tier, unicodedata.normalize(
            "NFKC", name
        ).strip().casefold() if tier else name.strip()


def _kind(name: str) -> str | None:
    return _COLUMNS.get(re.sub(r"[\s_-]", "", name).casefold())
