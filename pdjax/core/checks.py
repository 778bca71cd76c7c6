"""Checks on arguments. A concrete bad value raises; a traced one is left to fail its solve."""

import numbers
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer
from numpy.typing import NDArray

from pdjax.core.struct import PyTree

AnyArray: TypeAlias = Array | NDArray[Any]

# Counters are int32, and must have room for one more batch.
LARGEST_COUNT = 2_000_000_000


def is_traced(tree: PyTree) -> bool:
    """Whether any leaf is being transformed by JAX, so that its value cannot be read."""
    return any(issubclass(kind, Tracer) for kind in set(map(type, jax.tree.leaves(tree))))


def is_key(value: object) -> bool:
    """Whether it is an array of typed random keys, which NumPy cannot read."""
    return hasattr(value, "dtype") and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)


def as_real(name: str, value: object) -> AnyArray:
    """An array of real numbers, left on the host or the device where it already is."""
    if type(value) is not np.ndarray and not isinstance(value, Array):
        try:
            value = jnp.asarray(value) if is_traced(value) else np.asarray(value)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must be a rectangular array of numbers") from error
    if value.dtype.kind not in "fiub" and value.dtype != jnp.bfloat16:
        raise ValueError(f"{name} must hold real numbers, not {value.dtype}")
    return value


def as_type(array: AnyArray, dtype: np.dtype[Any]) -> AnyArray:
    """A cast in which overflow gives infinity, for the checks that follow to name."""
    if array.dtype == dtype and not getattr(array, "weak_type", False):
        return array  # JAX's own `astype` would take as long as a small solve.
    with np.errstate(over="ignore"):
        return array.astype(dtype)


def float_dtype(*arrays: AnyArray) -> np.dtype[Any]:
    """The width to work in: the arrays' widest float, or JAX's default if none is a float."""
    widths = [array.dtype.itemsize for array in arrays if array.dtype.kind not in "iub"]
    narrow = widths and max(widths) <= 4
    return np.dtype(jax.dtypes.canonicalize_dtype(np.float32 if narrow else np.float64))


def require(name: str, value: object, test: Callable[[NDArray[Any]], Any], demand: str) -> None:
    """Raises a ValueError that names the first entry of a concrete `value` to fail `test`."""
    if is_traced(value):
        return
    array = np.asarray(value)
    passed = np.asarray(test(array))
    if not passed.all():
        index = tuple(np.argwhere(~passed)[0].tolist())
        place = f" at index {list(index)}" if index else ""
        raise ValueError(f"{name} must be {demand}, but is {array[index]}{place}")


def require_finite(name: str, value: object) -> None:
    require(name, value, np.isfinite, "finite")


def require_finite_leaves(name: str, tree: PyTree) -> None:
    """Names the leaf, as well as the entry, that is not finite."""
    if all(is_traced(leaf) or np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)):
        return
    for path, leaf in jax.tree.leaves_with_path(tree):
        require_finite(name + jax.tree_util.keystr(path), leaf)


def require_non_negative(name: str, value: object) -> None:
    require(name, value, lambda x: (x >= 0) & (x < np.inf), "finite and not negative")


def require_positive(name: str, value: object) -> None:
    require(name, value, lambda x: (x > 0) & (x < np.inf), "positive and finite")


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def require_key(key: object) -> None:
    dtype, ndim = getattr(key, "dtype", object), getattr(key, "ndim", 0)
    raw = dtype == np.uint32 and ndim > 0
    if not raw and not is_key(key):
        raise ValueError("key must be a JAX random key, such as jax.random.key(0)")
    if ndim != raw:
        raise ValueError("key must be a single key; use jax.vmap for several")


def as_number(name: str, value: object) -> AnyArray:
    number = as_real(name, value)
    if number.ndim:
        raise ValueError(f"{name} must be one number, but has shape {number.shape}")
    return number


def as_size(name: str, value: object, least: int, most: int = LARGEST_COUNT) -> int:
    """A whole number that fixes a shape. It may be written as a float, such as 1e5."""
    if isinstance(value, Tracer):
        raise ValueError(f"{name} fixes a shape, so it cannot be traced; make it a static argument")
    size = value if type(value) is int else as_number(name, value).item()
    if isinstance(size, bool) or not least <= size <= most or size % 1:
        raise ValueError(f"{name} must be a whole number from {least:,} to {most:,}, but is {size}")
    return int(size)


def as_count(name: str, value: object, least: int, most: int = LARGEST_COUNT) -> AnyArray:
    """A whole number as int32, so that no new one compiles. A traced NaN becomes -1."""
    if not is_traced(value):
        return np.asarray(as_size(name, value, least, most), np.int32)
    count = as_number(name, value)
    return jnp.where(count >= 0, jnp.minimum(count, most).astype(jnp.int32), -1)


def as_shape(shape: int | tuple[int, ...]) -> tuple[int, ...]:
    sides = shape if isinstance(shape, tuple | list) else (shape,)
    return tuple(as_size("shape", side, 0) for side in sides)


def spells_array(node: object) -> bool:
    """Whether a node of a pytree is an array written out, as [1.0, 2.0] is."""
    if not isinstance(node, list | tuple | range) or hasattr(node, "_fields"):
        return False
    return all(
        isinstance(item, numbers.Number) or getattr(item, "ndim", None) == 0 or spells_array(item)
        for item in node
    )
