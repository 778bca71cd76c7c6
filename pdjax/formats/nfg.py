"""Gambit's .nfg files, with a list of payoffs or a list of outcomes."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pdjax.formats.gambit import MOST_PAYOFFS, Cursor, read_header
from pdjax.formats.scanning import CLOSE, OPEN, STRING
from pdjax.formats.tokens import Tokens
from pdjax.models._game import Labels
from pdjax.models._normal_form import NormalForm

_MOST_PLAYERS = 24


def read(path: Path) -> NormalForm:
    cursor, title, players = read_header(path, "NFG", "1")
    tokens = cursor.tokens
    if len(players) > _MOST_PLAYERS:
        cause = f"the game has {len(players):,} players; the limit is {_MOST_PLAYERS}"
        tokens.fail(cursor.place - 1, cause)
    cursor.take(OPEN, "{ and each player's moves")
    moves = [_moves(cursor, player) for player in range(1, len(players) + 1)]
    (end,) = cursor.take(CLOSE, f"}} after the moves of {len(players)} players")
    sizes = list(map(len, moves))
    cells = math.prod(sizes)
    if (count := cells * len(players)) > MOST_PAYOFFS:
        tokens.fail(end, f"the header calls for {count:,} payoffs; the limit is {MOST_PAYOFFS:,}")
    cursor.accept(STRING)  # A comment.

    if cursor.accept(OPEN):
        table, place = _outcomes(cursor, len(players))
        chosen = _rest(tokens, place, cells, "outcome numbers")
        flat = table[chosen.integers("outcome", 0, len(table) - 1)]
    else:
        flat = _rest(tokens, cursor.place, count, "payoffs").values
    # The file runs over players fastest, and then over the first player's moves.
    tables = flat.reshape(*reversed(sizes), len(players)).T
    labels = Labels(title, players, tuple((tuple(map(str, own)),) for own in moves))
    return NormalForm(tuple(map(np.ascontiguousarray, tables)), labels=labels)


def _moves(cursor: Cursor, player: int) -> tuple[str, ...] | range:
    """A player's moves by name, or by number if the file only counts them."""
    if cursor.kinds[cursor.place] != OPEN:
        (count,) = cursor.integers(f"number of player {player}'s moves", 1, MOST_PAYOFFS)
        return range(1, count + 1)
    if not (names := cursor.names("a move's name")):
        cursor.tokens.fail(cursor.place - 1, f"player {player} has no moves")
    return names


def _outcomes(cursor: Cursor, players: int) -> tuple[NDArray[np.float64], int]:
    """The payoffs of each outcome from the null one on, and the place after their list."""
    table, wanted = np.zeros((1, players)), "{ and an outcome, or }"
    if cursor.accept(CLOSE):
        return table, cursor.place
    starts = cursor.place + np.flatnonzero(cursor.kinds[cursor.place :] == OPEN)
    outcomes = cursor.records(starts, wanted)
    outcomes.take(OPEN, wanted)
    outcomes.take(STRING, "an outcome's name in quotes")
    table = np.concatenate([table, outcomes.payoffs(players)])
    outcomes.require_adjacent(starts, "{ and an outcome")
    (end,) = Cursor(cursor.tokens, outcomes.place).take(CLOSE, wanted)
    return table, end + 1


def _rest(tokens: Tokens, place: int, count: int, what: str) -> Tokens:
    """The numbers that end the file."""
    tokens.require_count(len(tokens[place:].numbers()), count, what)
    return tokens[place:]
