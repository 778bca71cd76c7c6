"""Calls the caller's function on rows of flat points."""

from collections.abc import Callable
from typing import Any, NoReturn

import jax
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.tree_util import Partial

from pdjax.core.callables import USE_A_CALLBACK, as_args, as_partial, one_number, tracing
from pdjax.core.struct import PyTree, Struct, Tree, static


class Function(Struct):
    """`call(x, *args)`, as an argument of a jitted function."""

    call: Partial
    args: tuple[PyTree, ...]
    name: str = static()
    remedy: str = static()  # What to do if JAX cannot trace it.

    def on_rows(self, rows: Array, like: PyTree) -> Array:
        """One output for each row, which the function sees shaped as `like`."""

        def on_point(point: PyTree) -> Any:
            return one_number(self.name, self.call(point, *self.args))

        with tracing(self.name, self.remedy):
            outputs = jax.vmap(on_point)(unflatten(rows, like))
        guarded: Array = refuse_derivatives(outputs)
        return guarded

    def passes(self, rows: Array, like: PyTree) -> Array:
        """The verdict of a pass/fail test on each row."""
        verdicts = self.on_rows(rows, like)
        if verdicts.dtype != bool:
            # A margin or a score would be read as True nearly everywhere.
            raise ValueError(
                f"{self.name} must return True or False, not {verdicts.dtype}; "
                "compare the number with its limit"
            )
        return verdicts


def as_function(
    name: str, fn: Callable[..., Any], args: tuple[PyTree, ...], remedy: str = USE_A_CALLBACK
) -> Function:
    return Function(as_partial(name, fn), as_args(args), name, remedy)


def flatten(point: PyTree) -> Array:
    return ravel_pytree(point)[0]


def unflatten(flat: Array, like: PyTree) -> PyTree:
    """Gives the last axis the structure of `like`, and keeps any axes before it."""
    restore = ravel_pytree(like)[1]
    for _ in range(flat.ndim - 1):
        restore = jax.vmap(restore)
    return restore(flat)


@jax.custom_jvp
def refuse_derivatives(tree: Tree) -> Tree:
    """Selection is piecewise constant, so a derivative through it would be a quiet zero."""
    return tree


@refuse_derivatives.defjvp
def _refuse(primals: PyTree, tangents: PyTree) -> NoReturn:
    raise TypeError(
        "Gaussian adaptation has no derivative: give it jax.lax.stop_gradient of its inputs. The "
        "derivative of a minimum is then that of fn(result.x, *args)"
    )
