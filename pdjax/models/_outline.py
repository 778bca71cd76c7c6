"""Turns a game tree, listed depth first in arrays, into its plays. It runs on the host."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pdjax.core.checks import AnyArray, is_traced
from pdjax.models._extensive_form import CHANCE_TOLERANCE, ExtensiveForm
from pdjax.models._packing import Integers, ranges

# Plays are stored in full, and their pairs of steps make the Jacobian.
_MOST_STEP_PAIRS = 2**28
# The Jacobian is dense: this many actions take half a gigabyte.
_MOST_ACTIONS = 8192


class Outline(NamedTuple):
    """A whole tree. Its nodes are in depth-first order, and its sets in the order of players.

    Attributes:
        arity: how many children each node has.
        sets: each node's information set, or -1 where no player moves.
        owners: each set's player.
        names: what a message calls each set.
        chance: the probabilities of all chance nodes, end to end.
        outcomes: each node's row of `payoffs`.
        payoffs: what a node adds to every play through it. The first row is zeros.
    """

    arity: Integers
    sets: Integers
    owners: Integers
    names: Sequence[object]
    chance: AnyArray
    outcomes: Integers
    payoffs: AnyArray


class TreeError(ValueError):
    """A fault at one node, by whose number a reader finds its line."""

    def __init__(self, message: str, node: int = 0) -> None:
        super().__init__(message)
        self.node = node


def require_shallow(terminals: int, depth: int, node: int = 0) -> None:
    if terminals * depth**2 > _MOST_STEP_PAIRS:
        cause = f"terminal nodes times depth² exceed the limit of {_MOST_STEP_PAIRS:,}"
        raise TreeError(cause, node)


def from_outline(tree: Outline) -> ExtensiveForm:
    """The game, without labels. It must have perfect recall."""
    decisions = np.flatnonzero(tree.sets >= 0)
    if not len(decisions):
        raise TreeError("the game has no decisions")
    leaders = decisions[np.unique(tree.sets[decisions], return_index=True)[1]]
    sizes = tree.arity[leaders]
    if (count := int(sizes.sum())) > _MOST_ACTIONS:
        raise TreeError(f"the game has {count:,} actions; the limit is {_MOST_ACTIONS:,}")
    draws = np.flatnonzero((tree.sets < 0) & (tree.arity > 0))
    chance_sets = np.repeat(np.arange(len(draws), dtype=np.int32), tree.arity[draws])
    _require_distributions(tree.chance, chance_sets, draws)

    # A profile lists each player's sets by their numbers of actions, and chance's actions follow.
    order, firsts = np.lexsort((sizes, tree.owners)), np.zeros(len(sizes), np.int64)
    firsts[order] = np.cumsum(sizes[order]) - sizes[order]
    first_actions = np.zeros(len(tree.arity), np.int64)
    first_actions[decisions] = firsts[tree.sets[decisions]]
    first_actions[draws] = count + np.cumsum(tree.arity[draws]) - tree.arity[draws]

    links = _link(tree.arity, first_actions, blank=count + len(chance_sets))
    previous = _previous_actions(tree, links, decisions, leaders, none=count)
    plays, payoffs = _plays(tree, links)
    by_player = np.split(sizes, tree.owners.searchsorted(np.arange(1, payoffs.shape[1])))
    return ExtensiveForm(
        payoffs,
        tree.chance,
        plays,
        chance_sets,
        np.repeat(previous[order], sizes[order]).astype(np.int32),
        tuple(tuple(own.tolist()) for own in by_player),
    )


class _Links(NamedTuple):
    """Each node's parent, depth and the action that leads to it.

    One more node, -1, stands above the root and is its own parent. Both have the blank action.
    """

    parents: Integers
    depths: Integers
    actions: Integers


def _link(arity: Integers, first_actions: Integers, blank: int) -> _Links:
    # A walk keeps a stack of the branches that it has yet to take, and every node takes the top
    # one. So at each height of the stack, branches and nodes pair off in their order.
    heights = np.cumsum(arity - 1) - (arity - 1)
    sources = np.repeat(np.arange(len(arity)), arity)
    ranks = ranges(np.zeros_like(arity), arity)
    branch_heights = (heights + arity - 1)[sources] - ranks
    children = np.empty(len(sources), np.int64)
    children[np.argsort(branch_heights, kind="stable")] = 1 + np.argsort(heights[1:], kind="stable")

    size = len(arity) + 1
    links = _Links(np.full(size, -1), np.zeros(size, np.int64), np.full(size, blank, np.int32))
    links.parents[children], links.actions[children] = sources, first_actions[sources] + ranks
    first_branches, terminals = np.cumsum(arity) - arity, int(np.sum(arity == 0))
    level, depth = np.zeros(1, np.int64), 0
    while len(level := children[ranges(first_branches[level], arity[level])]):
        depth += 1
        require_shallow(terminals, depth, int(level[0]))
        links.depths[level] = depth
    return links


def _require_distributions(chance: AnyArray, chance_sets: Integers, draws: Integers) -> None:
    if is_traced(chance):
        return
    probs = np.asarray(chance, float)
    totals, negatives = np.bincount(chance_sets, probs), np.bincount(chance_sets, probs < 0)
    for k in np.flatnonzero(~(np.abs(totals - 1) <= CHANCE_TOLERANCE) | (negatives > 0))[:1]:
        own = probs[chance_sets == k]
        shown = f"{own.tolist()}" if len(own) <= 12 else f"these {len(own):,}"
        raise TreeError(
            f"chance probabilities must not be negative and must sum to 1, but {shown} sum to "
            f"{totals[k]:.6g}",
            int(draws[k]),
        )


def _previous_actions(
    tree: Outline, links: _Links, decisions: Integers, leaders: Integers, none: int
) -> Integers:
    """For each set, its player's last action on the way there, on which its nodes must agree."""
    movers, previous = np.full((2, len(links.parents)), [[-1], [none]])
    movers[decisions] = tree.owners[tree.sets[decisions]]
    seekers = reached = decisions
    while len(seekers):
        above = links.parents[reached]
        found = movers[above] == movers[seekers]
        previous[seekers[found]] = links.actions[reached[found]]
        climbing = ~found & (above >= 0)
        seekers, reached = seekers[climbing], above[climbing]
    for node in decisions[previous[decisions] != previous[leaders[tree.sets[decisions]]]][:1]:
        raise TreeError(
            f"imperfect recall at information set {tree.names[tree.sets[node]]!r}: its player "
            "reaches it after different moves of its own",
            int(node),
        )
    by_set: Integers = previous[leaders]
    return by_set


def _plays(tree: Outline, links: _Links) -> tuple[Integers, AnyArray]:
    """The actions on the way to each terminal node, and the payoffs that are gathered there."""
    terminals = reached = np.flatnonzero(tree.arity == 0)
    outcomes, depth = np.append(tree.outcomes, 0), int(links.depths.max())
    # The last column takes the blanks of the plays that have already climbed to the root.
    plays = np.full((len(terminals), depth + 1), links.actions[-1])
    rows, payoffs = np.arange(len(terminals)), tree.payoffs[outcomes[terminals]]
    for _ in range(depth):
        plays[rows, links.depths[reached] - 1] = links.actions[reached]
        reached = links.parents[reached]
        if outcomes[reached].any():
            with np.errstate(over="ignore", invalid="ignore"):
                payoffs = payoffs + tree.payoffs[outcomes[reached]]
    if not is_traced(payoffs):
        for node in terminals[np.nonzero(~np.isfinite(payoffs))[0][:1]]:
            raise TreeError("the payoffs of a play must add up to finite numbers", int(node))
    return np.ascontiguousarray(plays[:, :-1]), payoffs
