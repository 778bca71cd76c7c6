"""Weighted moments of the columns, and the small linear algebra that goes with them."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pdjax.core import linear
from pdjax.core.linear import matmul
from pdjax.runtime.backend import on_cpu

# A weighted block of this many rows stays in a CPU's cache. A GPU needs far more to be busy.
_CPU_BLOCK, _GPU_BLOCK = 500, 2**18
# Up to this many columns, a batch runs faster with the work on each column written out.
_NARROW = 6
# A sample with this many rows a column has a covariance within a third or so of the whole.
_SAMPLED_ROWS_PER_COLUMN = 40
_FEWEST_SAMPLED_ROWS = 2048
# One row stands for at least 4, or sampling saves nothing, and at most 16, where it is already
# cheaper than the step that uses it.
_SMALLEST_GROUP, _LARGEST_GROUP = 4, 16
_GOLDEN_RATIO = (5**0.5 - 1) / 2
# What rounding leaves of a dependent column's variance, in units of eps.
_RANK_NOISE = 64


def second_moments(columns: Array, weights: Array, about: Array) -> Array:
    """Σ w (z - about)(z - about)ᵀ, in blocks, so that no weighted copy of the data is made."""
    size = columns.shape[1]
    block = _CPU_BLOCK if on_cpu() else _GPU_BLOCK

    def part(start: Array | int, length: int) -> Array:
        centred = lax.dynamic_slice_in_dim(columns, start, length, axis=1) - about[:, None]
        shares = lax.dynamic_slice_in_dim(weights, start, length)
        if len(columns) <= _NARROW and on_cpu():
            return jnp.stack([matmul(centred, column * shares) for column in centred])
        return matmul(centred * shares[None], centred.T)

    if size <= 4 * block:
        return part(0, size)
    blocks = (size - 1) // block
    rest = part(blocks * block, size - blocks * block)
    total: Array = lax.fori_loop(0, blocks, lambda i, sum_: sum_ + part(i * block, block), rest)
    return total


def group_size(columns: Array) -> int:
    """How many rows each row of a sample stands for; 1 where sampling does not pay."""
    width, size = columns.shape
    group = size // max(_FEWEST_SAMPLED_ROWS, _SAMPLED_ROWS_PER_COLUMN * width)
    return min(group, _LARGEST_GROUP) if group >= _SMALLEST_GROUP and on_cpu() else 1


def sampled_moments(columns: Array, weights: Array, about: Array) -> Array:
    """An estimate of `second_moments` from fewer rows.

    Each group of evenly spaced rows gives one row, drawn by weight, which carries the weight of
    the group. So the few rows that matter once the weights have concentrated are nearly all drawn.
    """
    group = group_size(columns)
    count = len(weights) // group
    grouped = weights[: group * count].reshape(group, count)
    running = matmul(jnp.tri(group, dtype=weights.dtype), grouped)
    draws = jnp.arange(count, dtype=weights.dtype) * _GOLDEN_RATIO % 1 * running[-1]
    passed = (running[:-1] <= draws[None]).astype(weights.dtype)
    member = matmul(jnp.ones_like(running[1:, 0]), passed).astype(jnp.int32)
    rows = member * count + jnp.arange(count, dtype=jnp.int32)
    each = jnp.broadcast_to(rows, (len(columns), count))  # So that the sample keeps the layout.
    return second_moments(jnp.take_along_axis(columns, each, 1, mode="clip"), running[-1], about)


def independent_columns(moments: Array, candidates: Array, rounding: Array) -> Array:
    """Marks a largest independent set among the candidates, by pivoted elimination."""
    eps = float(np.finfo(moments.dtype).eps)
    diagonal = jnp.diagonal(moments)
    candidates &= diagonal > rounding**2
    scale = jnp.where(candidates, lax.rsqrt(diagonal), 0)

    def eliminate(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        rest, chosen = carry
        best = jnp.argmax(jnp.diagonal(rest))
        row = rest[best]
        counts = row[best] > _RANK_NOISE * eps
        rest -= jnp.outer(row, jnp.where(counts, row / row[best], 0))
        return rest, chosen | (counts & (jnp.arange(len(row)) == best))

    start = moments * jnp.outer(scale, scale), jnp.zeros_like(candidates)
    chosen: Array = lax.fori_loop(0, len(moments), eliminate, start)[1]
    return chosen


def solve_among(free: Array, matrix: Array, rhs: Array) -> Array:
    """Solves a positive definite system for the free unknowns, with the others held at zero."""
    diagonal = lax.stop_gradient(jnp.diagonal(matrix))
    scale = jnp.where(free, lax.rsqrt(diagonal), 0)
    balanced = matrix * scale[:, None] * scale[None] + jnp.diag((~free).astype(matrix.dtype))
    return scale * linear.solve_definite(balanced, scale * rhs)
