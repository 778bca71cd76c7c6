"""The base of every problem, state and result: a frozen dataclass that is a pytree."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self, TypeAlias, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

# Python's types cannot say "any nesting of containers with arrays at the leaves".
PyTree: TypeAlias = Any
Tree = TypeVar("Tree")


def static(**options: Any) -> Any:
    """Marks a field as structure: it is hashed, not traced, and a new value compiles again."""
    return dataclasses.field(metadata={"static": True}, **options)


def answer(fill: Callable[[jax.Array], jax.Array] = jnp.zeros_like) -> Any:
    """Marks a result's field as void when the solve fails; `fill` makes its finite stand-in."""
    return dataclasses.field(metadata={"fill": fill})


@dataclass_transform(
    frozen_default=True, eq_default=False, field_specifiers=(static, answer, dataclasses.field)
)
class Struct:
    """Makes each subclass a frozen dataclass and registers it with JAX."""

    def __init_subclass__(cls) -> None:
        _register(dataclasses.dataclass(frozen=True, eq=False)(cls))

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. It checks nothing, so it works under tracing."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


def _register(cls: type[Any]) -> None:
    """Under `register_dataclass`, two classes with like fields have equal structures. Then `jit`
    now and then runs the program of one on the other, such as a QUBO's on an Ising model."""
    fields = dataclasses.fields(cls)
    fixed = [field.name for field in fields if field.metadata.get("static")]
    traced = [field.name for field in fields if field.name not in fixed]
    keys, names = list(map(jax.tree_util.GetAttrKey, traced)), traced + fixed

    def flatten(node: Any) -> tuple[list[Any], tuple[Any, ...]]:
        value = vars(node).__getitem__
        return [*map(value, traced)], (*map(value, fixed),)

    def flatten_with_keys(node: Any) -> tuple[list[Any], tuple[Any, ...]]:
        children, structure = flatten(node)
        return list(zip(keys, children, strict=True)), structure

    def unflatten(structure: Any, children: Any) -> Any:
        node = object.__new__(cls)
        vars(node).update(zip(names, (*children, *structure), strict=True))
        return node

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)


def select(condition: ArrayLike, if_true: Tree, if_false: Tree) -> Tree:
    """`jnp.where` over two pytrees, with the condition's axes leading each leaf's."""

    def choose(first: jax.Array, second: jax.Array) -> jax.Array:
        extra = range(jnp.ndim(condition), jnp.ndim(first))
        return jnp.where(jnp.expand_dims(condition, tuple(extra)), first, second)

    chosen: Tree = jax.tree.map(choose, if_true, if_false)
    return chosen
