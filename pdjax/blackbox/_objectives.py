"""The forms of an objective, and what each pays to learn how one coordinate changes its value.

A change is +inf into a state where the objective is not finite, -inf out of one, and NaN between
two. An objective's `head` holds the arguments before the state: a key if it is noisy.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial
from numpy.typing import ArrayLike

from pdjax.blackbox._space import Space
from pdjax.core.callables import as_partial, one_number
from pdjax.core.checks import AnyArray, as_real, require
from pdjax.core.struct import PyTree, Struct, static

Arguments: TypeAlias = tuple[PyTree, ...]

# Entries of counterfactual states that one sample builds at a time; all would take n² of them.
_CHUNK = 2**20


class Counterfactuals(Struct):
    """Other states to try for the coordinates of one sample, a coordinate at a time.

    Attributes:
        state: the sample, flat.
        targets: a row of states for each coordinate.
        moves: the flat entries of `targets` that are not padding.
    """

    state: Array
    targets: Array
    moves: AnyArray

    def each(self, function: Callable[[Array, Array], Array]) -> Array:
        """`function(coordinate, target)` for every move."""
        listed = jnp.asarray(self.moves) // self.targets.shape[1], self.targets.ravel()[self.moves]
        chunk = max(1, _CHUNK // len(self.state))
        if len(self.moves) <= chunk:
            return jax.vmap(function)(*listed)
        outputs: Array = lax.map(lambda move: function(*move), listed, batch_size=chunk)
        return outputs

    def each_state(self, function: Callable[[Array], Array]) -> Array:
        """`function` of the whole state after every move."""
        coordinates = jnp.arange(len(self.state), dtype=jnp.int32)
        return self.each(lambda i, a: function(jnp.where(coordinates == i, a, self.state)))

    def arrange(self, per_move: Array) -> Array:
        """One number for each move, in the shape of `targets`."""
        if len(self.moves) < self.targets.size:
            per_move = jnp.zeros(self.targets.size, per_move.dtype).at[self.moves].set(per_move)
        return per_move.reshape(self.targets.shape)


class Whole(Struct):
    """A function that must be evaluated in full for each counterfactual."""

    function: Partial

    def __call__(self, *arguments: PyTree) -> Any:
        return self.function(*arguments)

    def value(self, space: Space, head: Arguments, state: Array, args: Arguments) -> Array:
        return _as_value("fn", self.function(*head, space.unflatten(state), *args))

    def changes(
        self, space: Space, head: Arguments, around: Counterfactuals, args: Arguments
    ) -> tuple[Array, Array]:
        """The value at the sample, and its change on each move."""
        value = self.value(space, head, around.state, args)
        others = around.each_state(lambda x: self.value(space, head, x, lax.stop_gradient(args)))
        return value, around.arrange(worst_if_broken(others) - worst_if_broken(value))

    def cost(self, moves: int, columns: int) -> float:
        """Of one sample's counterfactuals, in whole evaluations."""
        return moves


class WithDelta(Whole):
    """A function with a shortcut for the change on one move. See `with_delta`."""

    delta: Partial
    price: float = static()

    def changes(
        self, space: Space, head: Arguments, around: Counterfactuals, args: Arguments
    ) -> tuple[Array, Array]:
        value, state = self.value(space, head, around.state, args), space.unflatten(around.state)
        changes = around.each(
            lambda i, a: _as_value(
                "delta", self.delta(*head, state, i.astype(int), a.astype(int), *args)
            )
        ).astype(value.dtype)
        broken = jnp.where(jnp.isfinite(value), jnp.inf, changes)
        return value, around.arrange(jnp.where(jnp.isfinite(changes), changes, broken))

    def cost(self, moves: int, columns: int) -> float:
        return moves * self.price


class _Family(Struct):
    """Terms that share one function and one size of scope."""

    term: Partial
    scopes: AnyArray
    data: PyTree
    highest: int = static()

    def values(self, head: Arguments, local: Array, args: Arguments) -> Array:
        """Each term's value, given a row of its own coordinates' states."""

        def value(head: Arguments, states: Array, data: PyTree) -> Array:
            own = () if data is None else (data,)
            return _as_value("term", self.term(*head, states, *own, *args))

        keys = tuple(jax.random.split(key, len(self.scopes)) for key in head)
        return jax.vmap(value)(keys, local.astype(int), self.data)

    def changes(
        self, head: Arguments, around: Counterfactuals, args: Arguments
    ) -> tuple[Array, Array]:
        scopes, local = jnp.asarray(self.scopes), around.state[self.scopes]
        values = self.values(head, local, args)
        total = jnp.zeros(around.targets.shape, values.dtype)
        for place, coordinates in enumerate(scopes.T):
            # A coordinate that a scope repeats moves in all its places, and is counted once.
            same = scopes == coordinates[:, None]
            moved = jnp.where(same[None], around.targets[coordinates].T[..., None], local[None])
            others = jax.vmap(lambda rows: self.values(head, rows, args))(moved)
            change = worst_if_broken(others.T) - worst_if_broken(values)[:, None]
            repeated = same[:, :place].any(axis=1, keepdims=True)
            total = total.at[coordinates].add(jnp.where(repeated, 0, change))
        return values.sum(), total


class LocalTerms(Struct):
    """A sum of terms that each read a few coordinates. See `local_terms`."""

    families: tuple[_Family, ...]

    def __add__(self, other: object) -> "LocalTerms":
        if not isinstance(other, LocalTerms):
            return NotImplemented
        return LocalTerms(self.families + other.families)

    def __call__(self, state: PyTree, *args: PyTree) -> Array:
        flat = jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(state)])
        return self._sum((), flat, args)

    def value(self, space: Space, head: Arguments, state: Array, args: Arguments) -> Array:
        return self._sum(head, state, args)

    def changes(
        self, space: Space, head: Arguments, around: Counterfactuals, args: Arguments
    ) -> tuple[Array, Array]:
        parts = [f.changes(own, around, args) for f, own in self._each(head, space.count)]
        values, changes = zip(*parts, strict=True)
        return _add(values), _add(changes)

    def cost(self, moves: int, columns: int) -> float:
        scopes = [family.scopes for family in self.families]
        return columns * sum(scope.size for scope in scopes) / sum(map(len, scopes))

    def _sum(self, head: Arguments, state: Array, args: Arguments) -> Array:
        pairs = self._each(head, len(state))
        return _add(tuple(f.values(own, state[f.scopes], args).sum() for f, own in pairs))

    def _each(self, head: Arguments, coordinates: int) -> list[tuple[_Family, Arguments]]:
        """The families, each with a key of its own."""
        if (highest := max(family.highest for family in self.families)) >= coordinates:
            raise ValueError(f"scopes name coordinate {highest}, but there are only {coordinates}")
        return [
            (family, tuple(jax.random.fold_in(key, index) for key in head))
            for index, family in enumerate(self.families)
        ]


Objective: TypeAlias = Whole | LocalTerms


def local_terms(term: Callable[..., Any], scopes: ArrayLike, data: PyTree = None) -> LocalTerms:
    """The objective H(x) = Σₜ term(x[scopes[t]], data[t], *args), for use in place of a function.

    A counterfactual then evaluates only the terms that read its coordinate, and a budget is charged
    that share of an evaluation. Add objectives with `+` to mix kinds of term.

    Args:
        term: gives one number. Without `data` it is called as `term(states, *args)`.
        scopes: a row of coordinates for each term, counted through the flattened state.
        data: arrays with a first axis of one entry for each term. They may be traced.

    Examples:
        >>> def bond(pair, strength):
        ...     return jnp.where(pair[0] == pair[1], 0.0, strength)
        >>> chain = local_terms(bond, [[0, 1], [1, 2]], jnp.array([1.0, 2.0]))
        >>> float(chain(jnp.array([0, 0, 1])))
        2.0
    """
    table = as_real("scopes", scopes)
    if isinstance(table, jax.core.Tracer):
        raise ValueError("scopes cannot be traced; build them with NumPy, outside jit")
    if table.ndim != 2 or table.size == 0 or table.dtype.kind not in "iu":
        raise ValueError(
            f"scopes must be integers, a row for each term, not {table.dtype}{list(table.shape)}"
        )
    require("scopes", table, lambda x: x >= 0, "coordinates, counted from 0")
    for leaf in jax.tree.leaves(data):
        if np.shape(leaf)[:1] != table.shape[:1]:
            raise ValueError(
                f"data must hold arrays with one entry for each of the {len(table)} terms, "
                f"not shape {np.shape(leaf)}"
            )
    rows = np.asarray(table)
    family = _Family(as_partial("term", term), rows.astype(np.int32), data, int(rows.max()))
    return LocalTerms((family,))


def with_delta(
    fn: Callable[..., Any], delta: Callable[..., Any], *, cost: float = 1.0
) -> WithDelta:
    """An objective whose counterfactuals come from `delta`, for use in place of `fn`.

    Args:
        fn: `fn(state, *args)`.
        delta: `delta(state, i, a, *args)` is how much `fn` rises if coordinate i, counted through
            the flattened state, takes state a. That may be the state it already has.
        cost: what a budget is charged for one call of `delta`, in evaluations of `fn`.

    Examples:
        >>> ones = with_delta(jnp.sum, lambda x, i, a: a - x[i], cost=0.01)
        >>> int(ones(jnp.array([1, 0, 1])))
        2
    """
    require("cost", as_real("cost", cost), lambda x: (x >= 0) & (x < np.inf), "0 or more")
    return WithDelta(as_partial("fn", fn), as_partial("delta", delta), float(cost))


def as_objective(fn: Callable[..., Any]) -> Objective:
    return fn if isinstance(fn, Whole | LocalTerms) else Whole(as_partial("fn", fn))


def _as_value(name: str, output: object) -> Array:
    """A traced function's output as a floating-point scalar."""
    number = jnp.asarray(one_number(name, output))
    wide = jnp.issubdtype(number.dtype, jnp.floating) and number.dtype.itemsize > 2
    return number if wide else number.astype(float)


def worst_if_broken(values: Array) -> Array:
    return jnp.where(jnp.isfinite(values), values, jnp.inf)


def _add(parts: tuple[Array, ...]) -> Array:
    dtype = np.result_type(*(part.dtype for part in parts))
    return sum((part.astype(dtype) for part in parts[1:]), parts[0].astype(dtype))
