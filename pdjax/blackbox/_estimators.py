"""Difference Hamiltonians hᵢ(x) = H(x) - Σₐ wᵢ(a) H(a, x₋ᵢ), and the fields that they estimate.

What is subtracted does not depend on xᵢ, so it shifts all of a coordinate's fields alike, while it
cancels the noise of every term that the coordinate takes no part in.
"""

import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pdjax.blackbox._moments import Moments, bound, demote, divide
from pdjax.blackbox._objectives import Counterfactuals, Objective, Whole
from pdjax.blackbox._space import Space, indicate
from pdjax.core.checks import (
    LARGEST_COUNT,
    AnyArray,
    as_real,
    is_traced,
    require,
    require_choice,
    spells_array,
)
from pdjax.core.struct import PyTree, Struct, static

ESTIMATORS = ("world", "wonderful_life", "aristocrat", "uniform_aristocrat", "optimal", "local")
"""The names that `estimator=` takes."""


class Estimator(Struct):
    """One of `ESTIMATORS`, with the state to which Wonderful Life clamps each coordinate."""

    name: str = static()
    clamp: AnyArray | None

    @classmethod
    def choose(
        cls,
        name: str | None,
        clamp: PyTree,
        space: Space,
        objective: Objective | None,
        private: bool = False,
    ) -> Self:
        """Checks the caller's choice. By default, counterfactuals are used if they are cheap."""
        if name is None:
            name = "world" if private or objective is None or type(objective) is Whole else "local"
        if private and name != "world":
            raise ValueError(f"private objectives are used as they are, not by estimator {name!r}")
        require_choice("estimator", name, ESTIMATORS)
        if clamp is None:
            return cls(name, None)
        if name != "wonderful_life":
            raise ValueError(f'clamp goes with estimator="wonderful_life", not {name!r}')
        clamp = jax.tree.map(lambda x: as_real("clamp", x), clamp, is_leaf=spells_array)
        if any(leaf.dtype.kind not in "iu" for leaf in jax.tree.leaves(clamp)):
            raise ValueError("clamp must hold integer states")
        if isinstance(clamp, Array | np.ndarray) and clamp.ndim == 0:
            flat = jnp.full(space.count, clamp, jnp.int32)
        else:
            flat = space.flatten("clamp", clamp, jnp.int32)
        if not is_traced(space):
            require("clamp", flat, lambda x: (x >= 0) & (x < space.sizes), "a state that exists")
        return cls(name, flat)

    def extent(self, space: Space) -> tuple[int, int]:
        """The counterfactuals of one sample, and the most that one coordinate has."""
        if self.name == "world":
            return 0, 0
        if self.name == "wonderful_life":
            return space.count, 1
        return len(space.moves), space.width - 1

    def batch_cost(self, samples: int, space: Space, objective: Objective | None) -> int:
        """In whole evaluations, rounded up. With no objective, each counterfactual costs one."""
        moves, columns = self.extent(space)
        each = moves if objective is None else objective.cost(moves, columns)
        cost = samples + math.ceil(round(samples * each, 9))
        if cost > LARGEST_COUNT:
            raise ValueError(f"a batch would take {cost} evaluations; use fewer samples")
        return cost

    def around(self, space: Space, allowed: Array, state: Array) -> Counterfactuals:
        """The counterfactuals of one sample. A forbidden one is replaced by the sample itself."""
        if self.name == "wonderful_life":
            every = np.arange(space.count, dtype=np.int32)
            return Counterfactuals(state, self._clamped(allowed)[:, None], every)
        columns = jnp.arange(space.width - 1, dtype=jnp.int32)[None]
        later = columns >= state[:, None]
        possible = jnp.where(later, allowed[:, 1:], allowed[:, :-1])
        targets = jnp.where(possible, columns + later.astype(jnp.int32), state[:, None])
        return Counterfactuals(state, targets, space.moves)

    def differences(self, states: Array, changes: Array, log_probs: Array, optimal: Array) -> Array:
        """hᵢ for each sample and coordinate; `optimal` holds that estimator's weights."""
        if self.name == "wonderful_life":
            return -changes[..., 0]
        allowed = log_probs > -jnp.inf
        weights = {"aristocrat": jnp.exp(log_probs), "uniform_aristocrat": allowed}
        chosen = jnp.where(allowed, weights.get(self.name, optimal).astype(changes.dtype), 0)
        total = jnp.sum(by_state(states, changes, allowed) * chosen[None], axis=-1)
        return -total / chosen.sum(axis=-1)[None]

    def observe(
        self, memory: Moments, log_probs: Array, states: Array, values: Array, changes: Array | None
    ) -> Moments:
        """Adds a batch to `memory`. A sample has one value, or a row of private ones."""
        allowed, seen = log_probs > -jnp.inf, indicate(states, log_probs.shape[1])
        if changes is None:
            energies = demote(values).reshape(len(states), -1, 1)
        elif self.name == "local":
            seen = jnp.broadcast_to(allowed[None], seen.shape)
            energies = centre(by_state(states, bound(changes), allowed), seen)
        else:
            counts = memory.count + seen.astype(log_probs.dtype).sum(axis=0)
            fewest = jnp.min(counts, axis=1, where=allowed, initial=jnp.inf, keepdims=True)
            # Weights of 1/count, which in the limit fall wholly on the states not yet sampled.
            optimal = jnp.where(counts > 0, divide(fewest, counts), 1)
            energies = self.differences(states, bound(changes), log_probs, optimal)[..., None]
        return memory.merged(Moments.of(seen, energies))

    def fields(self, memory: Moments, allowed: Array) -> Array:
        """The mean energy of each state, centred on each coordinate.

        A state that was never sampled takes the level that is subtracted from the others, where
        that is a mean over states that include it. Otherwise it takes the mean of all its
        coordinate's samples, so that it is neither sought nor shunned.
        """
        pooled = divide(_rows(memory.count * memory.mean), _rows(memory.count))
        if self.name == "wonderful_life":
            pooled = jnp.where(indicate(self._clamped(allowed), allowed.shape[1]), 0, pooled)
        elif self.name != "world":
            pooled = jnp.zeros_like(pooled)
        return centre(jnp.where(memory.count > 0, memory.mean, pooled), allowed)

    def learnability(self, memory: Moments, allowed: Array) -> Array:
        """The norm of each coordinate's centred fields, over the RMS error of one sample.

        It is NaN until each state has been sampled more than once.
        """
        error = _rows(jnp.where(allowed, divide(memory.variance(), memory.count), 0))
        error = jnp.where((allowed & (memory.count <= 1)).any(1, keepdims=True), jnp.nan, error)
        states, samples = _rows(allowed.astype(error.dtype)), _rows(memory.count)
        if self.name == "local":  # Every sample gives every state, already centred.
            samples /= states
        else:
            error *= (states - 1) / states
        # The error inflates the norm of the estimate, which would flatter a noisy estimator.
        signal = jnp.maximum(_rows(self.fields(memory, allowed) ** 2) - error, 0)
        return jnp.where(signal == 0, 0, jnp.sqrt(signal / (samples * error)))[:, 0]

    def _clamped(self, allowed: Array) -> Array:
        """The clamp, or the first allowed state where it is absent or forbidden."""
        first = jnp.argmax(allowed, axis=1).astype(jnp.int32)
        if self.clamp is None:
            return first
        clamp = jnp.asarray(self.clamp)
        return jnp.where((indicate(clamp, allowed.shape[1]) & allowed).any(axis=1), clamp, first)


def by_state(states: Array, changes: Array, allowed: Array) -> Array:
    """Each sample's changes with a column for every state, and 0 in its own."""
    columns = jnp.arange(allowed.shape[1], dtype=jnp.int32)[None, None]
    earlier, later = (jnp.pad(changes, ((0, 0), (0, 0), pad)) for pad in ((0, 1), (1, 0)))
    table = jnp.where(columns < states[..., None], earlier, later)
    return jnp.where(allowed[None] & (columns != states[..., None]), table, 0)


def centre(table: Array, allowed: Array) -> Array:
    """Subtracts the mean of each coordinate's allowed states, and zeroes the rest."""
    mean = _rows(jnp.where(allowed, table, 0)) / _rows(allowed.astype(table.dtype))
    return jnp.where(allowed, table - mean, 0)


def _rows(table: Array) -> Array:
    return table.sum(axis=-1, keepdims=True)
