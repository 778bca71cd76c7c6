"""Gambit's .efg files: a game tree, listed depth first."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdjax.formats.gambit import MOST_PAYOFFS, Cursor, numbered, read_header, unquoted
from pdjax.formats.scanning import NUMBER, OPEN, STRING
from pdjax.formats.text import first
from pdjax.formats.tokens import Tokens
from pdjax.models._extensive_form import ExtensiveForm
from pdjax.models._game import Labels
from pdjax.models._outline import Outline, TreeError, from_outline
from pdjax.models._packing import Integers, ranges

_CHANCE, _PLAYER, _TERMINAL = b"cpt"
_NODE = "a node (c, p or t)"
# An information set's key is its player, which is 0 for chance, times this, plus its number.
_NUMBERS = 2**32


class _Sets(NamedTuple):
    """The information sets in the order of their keys. A file need describe each only once.

    Attributes:
        of_nodes: the set of each node that is not terminal.
        names: the place of each set's name, or -1.
        starts, sizes: where each set's actions are in `actions`.
        actions: the places of actions' names, or for chance of their probabilities.
    """

    keys: Integers
    of_nodes: Integers
    names: Integers
    starts: Integers
    sizes: Integers
    actions: Integers


def read(path: Path) -> ExtensiveForm:
    header, title, players = read_header(path, "EFG", "2")
    header.accept(STRING)  # A comment.
    tokens, kinds = header.tokens, header.kinds
    starts = np.flatnonzero((kinds == _CHANCE) | (kinds == _PLAYER) | (kinds == _TERMINAL))
    cursor, nodes = header.records(starts, _NODE), tokens[starts]
    if len(nodes) * len(players) > MOST_PAYOFFS:
        tokens.fail(header.place, f"nodes times players exceed the limit of {MOST_PAYOFFS:,}")
    cursor.places += 1
    cursor.take(STRING, "the node's name in quotes")
    sets = _read_sets(cursor, nodes, len(players))
    outcomes, payoffs = _read_outcomes(cursor, nodes, len(players))
    cursor.require_adjacent(starts, _NODE)

    inner, (owners, numbers) = nodes.kinds != _TERMINAL, np.divmod(sets.keys, _NUMBERS)
    arity, node_sets = np.zeros(len(nodes), np.int64), np.full(len(nodes), -1)
    arity[inner] = sets.sizes[sets.of_nodes]
    _require_whole(tokens, np.append(starts, cursor.place), arity)
    own = np.flatnonzero(owners)
    node_sets[inner] = np.maximum(sets.of_nodes - (len(owners) - len(own)), -1)
    drawn = sets.of_nodes[owners[sets.of_nodes] == 0]
    chance = tokens.values[sets.actions[ranges(sets.starts[drawn], sets.sizes[drawn])]]
    outline = Outline(
        arity, node_sets, owners[own] - 1, numbers[own].tolist(), chance, outcomes, payoffs
    )
    try:
        game = from_outline(outline)
    except TreeError as error:
        nodes.fail(error.node, str(error))
    return game.replace(labels=_labels(tokens, title, players, sets))


def _read_sets(cursor: Cursor, nodes: Tokens, players: int) -> _Sets:
    inner, decides = nodes.kinds != _TERMINAL, nodes.kinds == _PLAYER
    owners, starts, sizes = np.zeros((3, len(nodes)), np.int64)
    owners[decides] = cursor.integers("player", 1, players, decides)
    numbers = cursor.integers("information set's number", 0, _NUMBERS - 1, inner)
    names = np.where(cursor.accept(STRING, inner), cursor.places - 1, -1)
    listed, actions = cursor.accept(OPEN, inner), np.zeros(0, np.intp)
    for where, kinds, wanted in (
        (listed & decides, [STRING], "an action's name in quotes"),
        (listed & ~decides, [STRING, NUMBER], "an action's name and probability,"),
    ):
        places, counts = cursor.items(bytes(kinds), wanted, where)
        starts[where], sizes[where] = len(actions) + np.cumsum(counts) - counts, counts
        actions = np.append(actions, places)

    nodes, listed, starts, sizes = nodes[inner], listed[inner], starts[inner], sizes[inner]
    keys, firsts, of_nodes = np.unique(
        owners[inner] * _NUMBERS + numbers, return_index=True, return_inverse=True
    )
    known = firsts[of_nodes]
    for k in first((sizes[known] == 0) | (listed & (sizes != sizes[known]))):
        cause = (
            f"had {sizes[known[k]]} actions, not {sizes[k]}" if k > known[k] else "has no actions"
        )
        nodes.fail(k, f"information set {numbers[k]} {cause}")
    again = np.flatnonzero(listed & (nodes.kinds == _CHANCE))
    here, before = (
        cursor.tokens.values[actions[ranges(starts[rows], sizes[rows])]]
        for rows in (again, known[again])
    )
    for k in np.repeat(again, sizes[again])[first(here != before)]:
        nodes.fail(k, f"chance's information set {numbers[k]} had other probabilities")
    return _Sets(keys, of_nodes, names[inner][firsts], starts[firsts], sizes[firsts], actions)


def _read_outcomes(
    cursor: Cursor, nodes: Tokens, players: int
) -> tuple[Integers, NDArray[np.float64]]:
    """Each node's row in a table of payoffs, which begins with the null outcome's zeros."""
    numbers = cursor.integers("outcome's number", 0, _NUMBERS - 1)
    cursor.accept(STRING)
    listed = cursor.accept(OPEN)
    payoffs = np.concatenate([np.zeros((1, players)), cursor.payoffs(players, listed)])
    own = np.cumsum(listed) * listed
    _, firsts, of_nodes = np.unique(numbers, return_index=True, return_inverse=True)
    rows = np.where(numbers > 0, own[firsts[of_nodes]], 0)
    for k in first((numbers > 0) & (rows == 0)):
        cursor.tokens.unexpected(cursor.places[k], f"the payoffs of outcome {numbers[k]}")
    again = np.flatnonzero(listed & (own != rows))
    for k in again[first((payoffs[own[again]] != payoffs[rows[again]]).any(axis=1))]:
        before, here = payoffs[rows[k]].tolist(), payoffs[own[k]].tolist()
        nodes.fail(k, f"outcome {numbers[k]} had the payoffs {before}, not {here}")
    return rows, payoffs


def _require_whole(tokens: Tokens, bounds: Integers, arity: Integers) -> None:
    """Checks that the last child of the tree is the last thing in the file."""
    for last in first(np.cumsum(arity - 1) < 0):
        if bounds[last + 1] < len(tokens):
            tokens.unexpected(bounds[last + 1], "nothing after the last node of the tree")
        return
    tokens.unexpected(bounds[-1], _NODE)


def _labels(tokens: Tokens, title: str, players: tuple[str, ...], sets: _Sets) -> Labels:
    names: list[list[str]] = [[] for _ in players]
    moves: list[list[tuple[str, ...]]] = [[] for _ in players]
    for k in np.flatnonzero(sets.keys >= _NUMBERS):
        owner, number = divmod(sets.keys[k], _NUMBERS)
        name = unquoted(tokens, sets.names[k]) if sets.names[k] >= 0 else ""
        names[owner - 1].append(name or str(number))
        moves[owner - 1].append(numbered(tokens, sets.actions[sets.starts[k] :][: sets.sizes[k]]))
    return Labels(title, players, tuple(map(tuple, moves)), tuple(map(tuple, names)))
