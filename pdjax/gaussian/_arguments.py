"""Checks on the caller's points, scales and bounds. Concrete input stays in NumPy."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pdjax.core.checks import (
    AnyArray,
    as_real,
    as_type,
    float_dtype,
    is_traced,
    require,
    require_finite_leaves,
    require_positive,
    spells_array,
)
from pdjax.core.struct import PyTree

# W is dense: at this size it takes 0.5 GB in float64, and learning it 7e8 evaluations.
MOST_VARIABLES = 8192

LARGEST_POPULATION = 2**24  # Ranks and counts within a batch stay exact in float32.


def as_point(x0: PyTree) -> PyTree:
    """The start as a pytree of finite arrays of one float type."""
    point = jax.tree.map(lambda leaf: as_real("x0", leaf), x0, is_leaf=spells_array)
    leaves = jax.tree.leaves(point)
    size = size_of(point)
    if not 1 <= size <= MOST_VARIABLES:
        raise ValueError(f"x0 must hold between 1 and {MOST_VARIABLES} numbers, but holds {size}")
    dtype = float_dtype(*leaves)
    point = jax.tree.map(lambda leaf: as_type(leaf, dtype), point)
    require_finite_leaves("x0", point)
    return point


def size_of(point: PyTree) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(point))


def dtype_of(point: PyTree) -> np.dtype[Any]:
    return float_dtype(*jax.tree.leaves(point))


def per_coordinate(name: str, value: PyTree, point: PyTree, absent: float = np.nan) -> AnyArray:
    """Spreads a number, or a pytree that matches the top of `point`, over the flat coordinates."""
    if isinstance(value, int | float):
        return np.full(size_of(point), value, np.float64)
    xp = jnp if is_traced(value) else np

    def spread(entry: Any, part: PyTree) -> list[AnyArray]:
        if spells_array(entry) and isinstance(part, list | tuple):  # One number a member.
            return [row for pair in zip(entry, part, strict=True) for row in spread(*pair)]
        array = as_real(name, absent if entry is None else entry)
        return [xp.broadcast_to(array, leaf.shape).ravel() for leaf in jax.tree.leaves(part)]

    def is_entry(node: object) -> bool:
        return node is None or spells_array(node)

    try:
        rows = jax.tree.leaves(jax.tree.map(spread, value, point, is_leaf=is_entry))
    except ValueError as error:
        shapes = jax.tree.map(np.shape, point)
        raise ValueError(f"{name} must be a number, or numbers shaped like x0, {shapes}") from error
    dtype = np.float64 if xp is np else float_dtype(*rows)
    flat: AnyArray = xp.concatenate([row.astype(dtype) for row in rows])
    return flat


def as_scale(name: str, value: PyTree, point: PyTree) -> AnyArray:
    scale = as_type(per_coordinate(name, value, point), dtype_of(point))
    require_positive(name, scale)
    return scale


def as_bounds(lower: PyTree, upper: PyTree, point: PyTree) -> tuple[AnyArray, AnyArray] | None:
    """Flat bounds in the point's type, rounded inwards so that the caller's own bounds hold."""
    if lower is None and upper is None:
        return None
    low = per_coordinate("lower", lower, point, -np.inf)
    high = per_coordinate("upper", upper, point, np.inf)
    require("lower", low, lambda x: x < np.inf, "a number or -inf")
    require("upper", high, lambda x: x > -np.inf, "a number or inf")
    if not is_traced((low, high)) and (low > high).any():
        index = np.argmax(low > high)
        raise ValueError(
            f"lower must not exceed upper, but {low[index]} > {high[index]} at coordinate {index}"
        )
    xp, dtype = jnp if is_traced((low, high)) else np, dtype_of(point)
    near_low, near_high = as_type(low, dtype), as_type(high, dtype)
    inner_low = xp.where(
        near_low.astype(low.dtype) < low, xp.nextafter(near_low, dtype.type(np.inf)), near_low
    )
    inner_high = xp.where(
        near_high.astype(high.dtype) > high, xp.nextafter(near_high, -dtype.type(np.inf)), near_high
    )
    room = inner_low <= inner_high  # Equal bounds may have no float of this width between them.
    return xp.where(room, inner_low, near_low), xp.where(room, inner_high, near_high)
