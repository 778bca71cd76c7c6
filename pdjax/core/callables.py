"""Users' functions: checks on them and on what they return, and the setting they are traced in."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.tree_util import Partial

from pdjax.core.checks import AnyArray, as_real
from pdjax.core.struct import PyTree

_UNTRACEABLE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)
USE_A_CALLBACK = 'wrap it in jax.pure_callback(..., vmap_method="sequential")'


def as_partial(name: str, function: Callable[..., Any]) -> Partial:
    """A function as a pytree, so that a jitted core can take it."""
    if not callable(function):
        raise ValueError(f"{name} must be a function, not {type(function).__name__}")
    return function if isinstance(function, Partial) else Partial(function)


def as_args(args: object) -> tuple[PyTree, ...]:
    if not isinstance(args, tuple | list):
        raise ValueError(f"args must be a tuple, not {type(args).__name__}; write args=(value,)")
    return tuple(args)


def one_number(name: str, output: object) -> AnyArray:
    """A function's output as a scalar, which stays on the host if it is not JAX's."""
    if not isinstance(output, Array | np.ndarray | np.generic | int | float):
        raise ValueError(f"{name} must return one real number, not {type(output).__name__}")
    number = as_real(f"the output of {name}", output)
    if number.size != 1:
        raise ValueError(f"{name} must return one real number, not shape {number.shape}")
    return number.reshape(())


@contextlib.contextmanager
def tracing(name: str, remedy: str) -> Iterator[None]:
    """The setting in which to call a user's function on tracers.

    Batching turns its products with a vector into products of matrices, which a GPU rounds to
    three digits. So they get full precision, unless the user has chosen another.
    """
    try:
        with jax.default_matmul_precision(jax.default_matmul_precision.value or "highest"):
            yield
    except _UNTRACEABLE as error:
        raise TypeError(
            f"JAX cannot trace {name} ({type(error).__name__}): write it with jax.numpy and no "
            f"Python branches on its input, or {remedy}"
        ) from error
    except (AttributeError, TypeError) as error:
        error.add_note(f"{name} is traced by JAX. If it cannot be, {remedy}.")
        raise
