"""What Gambit's two formats share: a header, quoted names, and lists between braces."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pdjax.formats.scanning import CLOSE, NUMBER, OPEN, STRING
from pdjax.formats.text import first, read_text
from pdjax.formats.tokens import Tokens, quoted_tokens
from pdjax.models._packing import Integers, ranges

# Half a gigabyte of payoffs; real files hold thousands.
MOST_PAYOFFS = 2**26
END = 0  # The kind of what follows the last token.


class Cursor:
    """Places among a file's tokens that move on together, so that all records are read at once.

    A method's `where` says which of the places it applies to.
    """

    def __init__(self, tokens: Tokens, places: Any) -> None:
        self.tokens, self.places = tokens, np.array(places, np.intp, ndmin=1)
        self.kinds = np.append(tokens.kinds, np.uint8(END))

    @property
    def place(self) -> int:
        """The last place, which while the header is read is the only one."""
        return int(self.places[-1])

    def records(self, starts: Integers, wanted: str) -> Self:
        """A cursor over records, the first of which must begin here."""
        if not len(starts) or starts[0] != self.place:
            self.tokens.unexpected(self.place, wanted)
        return type(self)(self.tokens, starts)

    def require_adjacent(self, starts: Integers, wanted: str) -> None:
        """Checks that each record has been read up to the start of the next."""
        for place in self.places[first(self.places[:-1] != starts[1:])]:
            self.tokens.unexpected(place, wanted)

    def accept(self, kind: int, where: Any = True) -> NDArray[np.bool_]:
        """Moves past a token of this kind where there is one, and says where that was."""
        found: NDArray[np.bool_] = (self.kinds[self.places] == kind) & where
        self.places = self.places + found
        return found

    def take(self, kind: int, wanted: str, where: Any = True) -> Integers:
        """The places of tokens that must be of this kind."""
        found = self.accept(kind, where)
        for place in self.places[first(found != where)]:
            self.tokens.unexpected(place, wanted)
        return self.places[found] - 1

    def integers(self, what: str, lowest: int, highest: int, where: Any = True) -> Integers:
        return self.tokens[self.take(NUMBER, f"the {what}", where)].integers(what, lowest, highest)

    def items(self, kinds: bytes, wanted: str, where: Any = True) -> tuple[Integers, Integers]:
        """Reads lists up to their closing braces. Each item is a token of each of the `kinds`.

        Returns:
            The place of every item's last token, and how many items each list has.
        """
        where = np.broadcast_to(where, self.places.shape)
        starts, closers = self.places[where], np.flatnonzero(self.kinds == CLOSE)
        ends = np.append(closers, len(self.tokens))[closers.searchsorted(starts)]
        # Lists that lack their closing braces would overlap, which costs quadratic memory.
        ends[:-1] = np.minimum(ends[:-1], starts[1:])
        counts = -((starts - ends) // len(kinds))
        places = ranges(starts, counts * len(kinds)).reshape(-1, len(kinds))
        expected = np.frombuffer(kinds, np.uint8)[None]
        for place in places.flat[first((self.kinds[places] != expected).ravel())]:
            self.tokens.unexpected(place, f"{wanted} or }}")
        self.places[where] = ends
        self.take(CLOSE, f"{wanted} or }}", where)
        return places[:, -1], counts

    def names(self, wanted: str) -> tuple[str, ...]:
        """One list of names, from its opening brace."""
        self.take(OPEN, f"{{ and {wanted}")
        return numbered(self.tokens, self.items(bytes([STRING]), f"{wanted} in quotes")[0])

    def payoffs(self, players: int, where: Any = True) -> NDArray[np.float64]:
        """Lists of one number a player, whose opening braces have been passed."""
        places, counts = self.items(bytes([NUMBER]), "a payoff", where)
        ends = self.places[np.broadcast_to(where, self.places.shape)] - 1
        for k in first(counts != players):
            self.tokens.fail(ends[k], f"an outcome has {counts[k]} payoffs for {players} players")
        values: NDArray[np.float64] = self.tokens.values[places].reshape(-1, players)
        return values


def read_header(path: Path, name: str, version: str) -> tuple[Cursor, str, tuple[str, ...]]:
    """A cursor just past the header, the title, and the players' names."""
    tokens = quoted_tokens(path, read_text(path))
    for index, choices in enumerate([(name,), (version,), ("R", "D")]):
        if tokens.spelling(index).upper() not in choices:
            tokens.unexpected(index, f"the header {name} {version} R")
    cursor = Cursor(tokens, 3)
    title = unquoted(tokens, cursor.take(STRING, "the title in quotes")[0])
    if not (players := cursor.names("a player's name")):
        tokens.fail(cursor.place - 1, "the game has no players")
    return cursor, title, players


def unquoted(tokens: Tokens, place: int) -> str:
    return re.sub(r'\\(["\\])', r"\1", tokens.spelling(place)[1:-1])


def numbered(tokens: Tokens, places: Iterable[int]) -> tuple[str, ...]:
    """The names at these places, with each blank one replaced by its number from 1."""
    return tuple(unquoted(tokens, place) or str(k) for k, place in enumerate(places, 1))
