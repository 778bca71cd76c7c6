"""Game trees as people write them."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from pdjax.core.checks import AnyArray, as_real, is_traced, require_finite
from pdjax.models._extensive_form import ExtensiveForm
from pdjax.models._game import Labels
from pdjax.models._outline import Outline, from_outline, require_shallow

Payoffs: TypeAlias = ArrayLike | Sequence[ArrayLike]


@dataclasses.dataclass(frozen=True, eq=False)
class Terminal:
    """An end of the game.

    Attributes:
        payoffs: one for each player.
    """

    payoffs: Payoffs


@dataclasses.dataclass(frozen=True, eq=False)
class Decision:
    """A move of a player.

    Attributes:
        player: numbered from 0.
        information_set: any label. The player cannot tell apart its nodes that share one.
        children: what follows each action, as a list or by the actions' names.
        payoffs: added to every play through this node.
    """

    player: int
    information_set: Hashable
    children: "Sequence[Node] | Mapping[str, Node]"
    payoffs: Payoffs | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Chance:
    """A move of nature.

    Attributes:
        probs: one for each child.
        children: what follows each of nature's actions.
        payoffs: added to every play through this node.
    """

    probs: Payoffs
    children: "Sequence[Node]"
    payoffs: Payoffs | None = None


Node: TypeAlias = Terminal | Decision | Chance


def extensive_form(root: Node) -> ExtensiveForm:
    """A game of perfect recall from its tree. Payoffs and chance probabilities may be traced.

    Args:
        root: a tree of `Decision`, `Chance` and `Terminal` nodes.

    Returns:
        A game whose information sets are numbered, for each player, as a depth-first walk meets
        them. `.labels.sets_of(profile)` yields each set's player, number and values.

    Examples:
        >>> reply = Decision(1, "entered", {"fight": Terminal([-1, -1]), "yield": Terminal([1, 1])})
        >>> entry = extensive_form(Decision(0, "start", {"out": Terminal([0, 2]), "in": reply}))
        >>> entry.labels.moves
        ((('out', 'in'),), (('fight', 'yield'),))
    """
    nodes = _walk(root)
    outcomes, payoffs = _outcomes(nodes)
    players = payoffs.shape[1]
    moves = _moves_by_set(nodes, players)
    keys = sorted(moves, key=lambda key: key[0])
    numbers = {key: number for number, key in enumerate(keys)}
    sets = [numbers[x.player, x.information_set] if isinstance(x, Decision) else -1 for x in nodes]
    chances = [_as_chance(node) for node in nodes if isinstance(node, Chance)]
    outline = Outline(
        np.array([0 if isinstance(node, Terminal) else len(node.children) for node in nodes]),
        np.array(sets),
        np.array([player for player, _ in keys]),
        [name for _, name in keys],
        (jnp if is_traced(chances) else np).concatenate([*chances, np.zeros(0)]),
        outcomes,
        payoffs,
    )
    by_player = [[key for key in keys if key[0] == player] for player in range(players)]
    labels = Labels(
        "",
        tuple(map(str, range(players))),
        tuple(tuple(moves[key] for key in own) for own in by_player),
        tuple(tuple(str(name) for _, name in own) for own in by_player),
    )
    return from_outline(outline).replace(labels=labels)


def _walk(root: Node) -> list[Node]:
    """The nodes in depth-first order."""
    nodes: list[Node] = []
    pending, terminals, deepest = [(root, 0)], 0, 0
    while pending:
        node, depth = pending.pop()
        if not isinstance(node, Node):
            raise ValueError(f"a tree holds Decision, Chance and Terminal nodes, not {node!r}")
        nodes.append(node)
        # Shared subtrees, or a cycle, can make a few objects an enormous tree.
        deepest = max(deepest, depth)
        require_shallow(terminals + len(pending) + 1, deepest)
        if isinstance(node, Terminal):
            terminals += 1
            continue
        children = node.children
        children = list(children.values() if isinstance(children, Mapping) else children)
        if not children:
            raise ValueError("a node that is not terminal has no children")
        pending.extend((child, depth + 1) for child in reversed(children))
    return nodes


def _outcomes(nodes: Sequence[Node]) -> tuple[np.ndarray, AnyArray]:
    """Each node's row in a table of payoffs, whose first row is zeros."""
    paying = np.array([isinstance(node, Terminal) or node.payoffs is not None for node in nodes])
    rows = [as_real("payoffs", nodes[k].payoffs) for k in np.flatnonzero(paying).tolist()]
    for row in rows:
        if row.ndim != 1 or row.shape != rows[0].shape:
            raise ValueError(f"payoffs must hold one number a player, not shape {row.shape}")
        require_finite("payoffs", row)
    xp = jnp if is_traced(rows) else np
    table = xp.stack([row if row.dtype.kind == "f" else row.astype(float) for row in rows])
    return np.cumsum(paying) * paying, xp.pad(table, ((1, 0), (0, 0)))


def _moves_by_set(nodes: Sequence[Node], players: int) -> dict[tuple[int, Any], tuple[str, ...]]:
    """The actions' names, by player and information set, in the order in which those are met."""
    moves: dict[tuple[int, Any], tuple[str, ...]] = {}
    for node in nodes:
        if not isinstance(node, Decision):
            continue
        player, name = node.player, node.information_set
        if not isinstance(player, int | np.integer) or player < 0:
            raise ValueError(f"player must be a number from 0, not {player!r}")
        if player >= players:
            raise ValueError(
                f"player {player} moves, but payoffs list only players 0 to {players - 1}"
            )
        named = isinstance(node.children, Mapping)
        actions = tuple(map(str, node.children if named else range(len(node.children))))
        if (known := moves.setdefault((player, name), actions)) != actions:
            raise ValueError(
                f"information set {name!r} has actions {known} and elsewhere {actions}"
            )
    return moves


def _as_chance(node: Chance) -> AnyArray:
    probs = as_real("probs", node.probs)
    if probs.shape != (len(node.children),):
        raise ValueError(f"chance has {len(node.children)} children but {probs.size} probabilities")
    return probs
