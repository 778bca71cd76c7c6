"""Leaves a local minimum by a change of coordinates: joining two blocks, or shuffling a pair.

With the other blocks held still, F is ⟨q, U⟩ - S(q) plus a constant, for the joint distribution q
of a pair of blocks and its field U. Each move is judged and made on that small table, on the host.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from scipy.special import entr, softmax

from pdjax.core.checks import is_traced
from pdjax.inference._blocks import Aggregate, Blocks, Shuffle, aggregate, shuffle
from pdjax.inference._minimize import Fit, minimize
from pdjax.inference._system import pull_back
from pdjax.inference._tables import volume
from pdjax.models._structure import Scope

Floats: TypeAlias = NDArray[Any]
# From a pair's field, its new joint distribution and whatever else describes the move.
Proposal: TypeAlias = Callable[[Floats], tuple[Floats, Any]]

# A move must lower F by more than the rounding of a float32 minimum.
_LEAST_GAIN = 1e-5
_SHUFFLE_ROUNDS, _SETTLED = 20, 1e-4


def join(key: Array, fit: Fit, model: object, beta: float = 1.0, *, max_states: int = 256) -> Fit:
    """Joins pairs of coupled blocks, those that gain most first, and descends again.

    F never rises. Repeat it until `.system.blocks` stops changing to grow blocks to the limit.

    Args:
        key, model, beta: as for `minimize`.
        fit: its result, in an aggregate system.
        max_states: the most joint states of a block.

    Examples:
        >>> import jax
        >>> from pdjax.models import factor_graph
        >>> key, model = jax.random.key(0), factor_graph([2, 2], [((0, 1), [[9, 1], [1, 9]])])
        >>> fit = join(key, minimize(key, aggregate([2, 2]), model), model)
        >>> fit.system.blocks, round(float(np.exp(-fit.free_energy)), 3)
        (((0, 1),), 20.0)
    """
    if not isinstance(fit.system, Aggregate):
        raise ValueError("join needs a fit in an aggregate system")
    sizes, state = fit.system.sizes, _Joints(fit.system, fit, model, beta)
    pairs = [pair for pair in state.pairs() if volume(sum(pair, ()), sizes) <= max_states]
    state.move(pairs, lambda field: (softmax(-field), None))
    system = aggregate(sizes, state.joints)
    rows = [joint.ravel() for joint in state.joints.values()]
    return minimize(key, system, model, beta, start=_as_logits(rows))


def reshuffle(key: Array, fit: Fit, model: object, beta: float = 1.0) -> Fit:
    """Permutes the joint states of coupled pairs of variables where that lowers F, and descends.

    The number of coordinates and of their states stays as it is. A variable that is already in a
    shuffled block is left there.

    Args:
        key, model, beta: as for `minimize`.
        fit: its result, in a shuffle system.
    """
    if not isinstance(old := fit.system, Shuffle):
        raise ValueError("reshuffle needs a fit in a shuffle system, such as shuffle(sizes)")
    state, starts = _Joints(old, fit, model, beta), old.partition.starts
    images: dict[Scope, Any] = {
        block: old.images[a:b] for block, a, b in zip(old.blocks, starts, starts[1:], strict=False)
    }
    rows = [row[:size] for row, size in zip(np.exp(fit.logits), old.sizes, strict=True)]
    pairs = [pair for pair in state.pairs() if len(sum(pair, ())) == 2]
    for (first, second), (image, *marginals) in state.move(pairs, _best_shuffle).items():
        images[first, second], (rows[first], rows[second]) = image, marginals
    system = shuffle(old.sizes, {block: images[block] for block in state.joints})
    return minimize(key, system, model, beta, start=_as_logits(rows))


class _Joints:
    """The joint distribution of each block, with an axis for each of its variables."""

    def __init__(self, system: Blocks, fit: Fit, model: object, beta: float) -> None:
        graph = pull_back(system, model).model
        if is_traced((fit, graph, beta)):
            raise ValueError("a move changes the system's shapes, so it cannot be traced")
        flat = np.asarray(system.joints(jnp.exp(fit.logits)), float)
        parts = np.split(flat, system.partition.starts[1:-1])
        self.joints = {
            block: part.reshape(system.partition.shape(block))
            for block, part in zip(system.blocks, parts, strict=True)
        }
        self.owners = {variable: block for block in system.blocks for variable in block}
        self.scopes = graph.structure.scopes
        self.tables = graph.split(beta * np.asarray(graph.penalised(), float))
        self.factors = defaultdict(set)
        for factor, scope in enumerate(self.scopes):
            for variable in scope:
                self.factors[variable].add(factor)

    def pairs(self) -> list[tuple[Scope, Scope]]:
        """The pairs of blocks that share a factor."""
        met = (sorted({self.owners[variable] for variable in scope}) for scope in self.scopes)
        return sorted({pair for blocks in met for pair in itertools.combinations(blocks, 2)})

    def move(self, pairs: list[tuple[Scope, Scope]], propose: Proposal) -> dict[Scope, Any]:
        """Merges disjoint pairs in order of gain, judging each again in its turn."""
        made = {}
        for first, second in sorted(
            pairs, key=lambda pair: -self._judge(pair[0], pair[1], propose)[0]
        ):
            if first in self.joints and second in self.joints:
                gain, joint, details = self._judge(first, second, propose)
                if gain > _LEAST_GAIN:
                    del self.joints[first], self.joints[second]
                    self.joints[first + second], made[first + second] = joint, details
                    self.owners |= dict.fromkeys(first + second, first + second)
        return made

    def _judge(self, first: Scope, second: Scope, propose: Proposal) -> tuple[float, Floats, Any]:
        old = np.multiply.outer(self.joints[first], self.joints[second])
        field = np.zeros_like(old)
        for factor in set().union(*(self.factors[variable] for variable in first + second)):
            field += self._field(factor, first + second)
        new, details = propose(field)
        return float(np.sum((old - new) * field - entr(old) + entr(new))), new, details

    def _field(self, factor: int, kept: Scope) -> Floats:
        """A factor's mean for each joint state of `kept`, with length 1 where it is flat."""
        scope = self.scopes[factor]
        operands: list[Any] = [self.tables[factor], range(len(scope))]
        for block in {self.owners[variable] for variable in scope if variable not in kept}:
            absent = tuple(axis for axis, variable in enumerate(block) if variable not in scope)
            operands += (
                self.joints[block].sum(absent),
                [scope.index(v) for v in block if v in scope],
            )
        means = np.einsum(*operands, [scope.index(v) for v in kept if v in scope])
        return np.expand_dims(means, [axis for axis, v in enumerate(kept) if v not in scope])


def _best_shuffle(field: Floats) -> tuple[Floats, Any]:
    """Alternates Brouwer steps with the best map, which gives the coordinates' likeliest joint
    state the lowest energy. It starts from the energies sorted by rows, and by columns."""
    ranking, outcomes = np.argsort(field, axis=None), []
    for image in ranking.reshape(field.shape), ranking.reshape(field.shape[::-1]).T:
        second = softmax(-field.ravel()[image]).sum(0)
        for _ in range(_SHUFFLE_ROUNDS):
            energies, earlier = field.ravel()[image], second
            first = softmax(-energies @ second)
            second = softmax(-first @ energies)
            product = np.outer(first, second)
            image = ranking[np.argsort(np.argsort(-product, axis=None))].reshape(field.shape)
            if abs(second - earlier).max() < _SETTLED:
                break
        joint = product.ravel()[np.argsort(image, axis=None)].reshape(field.shape)
        outcomes.append((joint, (image.ravel(), first, second)))
    return min(outcomes, key=lambda outcome: np.sum(outcome[0] * field - entr(outcome[0])))


def _as_logits(rows: list[Floats]) -> Floats:
    logits = np.full((len(rows), max(map(len, rows))), -np.inf)
    for target, row in zip(logits, rows, strict=True):
        target[: len(row)] = np.log(np.maximum(row, 1e-300))
    return logits
