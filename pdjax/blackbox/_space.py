"""The caller's coordinates as one table: a row for each coordinate, a column for each state."""

import itertools
import math
from functools import lru_cache
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pdjax.core.checks import AnyArray, as_real, is_traced, require, spells_array
from pdjax.core.struct import PyTree, Struct, static

# Every step passes over the whole table once for each sample.
_LARGEST_TABLE = 2**26


class Space(Struct):
    """Converts between the caller's pytrees and flat states or padded tables.

    Attributes:
        sizes: the number of states of each coordinate.
        moves: the entries of a flattened (coordinates, width - 1) table that are not padding.
        structure: of the caller's pytree.
        shapes: of its leaves of logits, whose last axis holds states.
    """

    sizes: AnyArray
    moves: AnyArray
    structure: Any = static()
    shapes: tuple[tuple[int, ...], ...] = static()

    @classmethod
    def from_logits(cls, logits: PyTree) -> Self:
        leaves, structure = jax.tree.flatten(logits)
        return cls._of_shapes(tuple(leaf.shape for leaf in leaves), structure)

    @classmethod
    @lru_cache(maxsize=8)
    def _of_shapes(cls, shapes: tuple[tuple[int, ...], ...], structure: Any) -> Self:
        sizes = [np.full(shape[:-1], shape[-1]) for shape in shapes]
        return cls._of("logits", sizes, structure)

    @classmethod
    def from_sizes(cls, sizes: PyTree) -> Self:
        if is_traced(sizes):
            raise ValueError("sizes fix shapes, so they cannot be traced; use a list or NumPy")
        leaves, structure = jax.tree.flatten(sizes, is_leaf=spells_array)
        arrays = [np.asarray(as_real("sizes", leaf)) for leaf in leaves]
        for array in arrays:
            require("sizes", array, _is_count, "whole numbers of states, each at least 1")
        if len(leaves) == 1 and leaves[0] is sizes and arrays[0].ndim == 0:
            raise ValueError("sizes must list each coordinate's states, as in [2] * 10 for 10 bits")
        return cls._of("sizes", [array.astype(np.int64) for array in arrays], structure)

    @classmethod
    def _of(cls, name: str, leaves: list[Any], structure: Any) -> Self:
        if not sum(leaf.size for leaf in leaves):
            raise ValueError(f"{name} must describe at least one coordinate")
        sizes = np.concatenate([leaf.ravel() for leaf in leaves])
        width = max(int(sizes.max()), 2)
        if len(sizes) * width > _LARGEST_TABLE:
            raise ValueError(
                f"{name} has {len(sizes)} coordinates of up to {width} states, but the product of "
                f"the two must not exceed {_LARGEST_TABLE}; split large coordinates into digits"
            )
        moves = np.flatnonzero(np.arange(1, width) < sizes[:, None])
        shapes = tuple((*leaf.shape, int(leaf.max(initial=1))) for leaf in leaves)
        return cls(sizes.astype(np.int32), moves.astype(np.int32), structure, shapes)

    @property
    def count(self) -> int:
        return len(self.sizes)

    @property
    def width(self) -> int:
        return max(2, *(shape[-1] for shape in self.shapes))

    def exists(self) -> Array:
        """The entries of a table that are not padding."""
        return _columns(self.width)[None] < jnp.asarray(self.sizes)[:, None]

    def pack(self, logits: PyTree) -> Array:
        """One table, padded with -inf."""
        rows = [
            leaf.reshape(-1, leaf.shape[-1])[:, : self.width] for leaf in jax.tree.leaves(logits)
        ]
        padding = [((0, 0), (0, self.width - leaf.shape[1])) for leaf in rows]
        pairs = zip(rows, padding, strict=True)
        return jnp.concatenate([jnp.pad(x, pad, constant_values=-jnp.inf) for x, pad in pairs])

    def unpack(self, table: Array) -> PyTree:
        pairs = zip(self._slices(), self.shapes, strict=True)
        return self.structure.unflatten(table[at, : to[-1]].reshape(to) for at, to in pairs)

    def flatten(self, name: str, tree: PyTree, dtype: Any) -> Array:
        """One value for each coordinate, from the caller's layout."""
        found = jax.tree.map(jnp.shape, tree)
        expected = self.structure.unflatten(shape[:-1] for shape in self.shapes)
        if found != expected:
            raise ValueError(f"{name} must be shaped like a state, {expected}, but is {found}")
        return jnp.concatenate([jnp.asarray(x, dtype).ravel() for x in jax.tree.leaves(tree)])

    def unflatten(self, flat: Array) -> PyTree:
        """The caller's layout of a last axis of coordinates. States take JAX's default integer."""
        flat = flat.astype(int) if flat.dtype == jnp.int32 else flat
        pairs = zip(self._slices(), self.shapes, strict=True)
        return self.structure.unflatten(
            flat[..., at].reshape(flat.shape[:-1] + shape[:-1]) for at, shape in pairs
        )

    def _slices(self) -> list[slice]:
        ends = itertools.accumulate((math.prod(shape[:-1]) for shape in self.shapes), initial=0)
        return [slice(*pair) for pair in itertools.pairwise(ends)]


def draw(key: Array, probs: Array, count: int) -> Array:
    """Flat states, for one random number a coordinate, where Gumbel's method takes one a state."""
    return quantiles(jax.random.uniform(key, (count, len(probs)), jnp.float32), probs)


def quantiles(levels: Array, probs: Array) -> Array:
    """The state at each level from 0 to 1, which is never one of probability 0."""
    cumulative = jnp.cumsum(probs, axis=1)
    starts = jnp.where(probs > 0, (cumulative - probs) / cumulative[:, -1:], jnp.inf)
    reached = (
        levels.astype(probs.dtype)[..., None] >= (starts - starts.min(axis=1, keepdims=True))[None]
    )
    return jnp.where(reached, _columns(probs.shape[1])[None, None], 0).max(axis=-1)


def indicate(states: Array, width: int) -> Array:
    """A boolean table for each state."""
    return jax.nn.one_hot(states, width, dtype=bool)


def _columns(width: int) -> Array:
    return jnp.arange(width, dtype=jnp.int32)


def _is_count(array: Any) -> Any:
    return (array >= 1) & (array < np.inf) & (array == np.round(array.astype(float)))
