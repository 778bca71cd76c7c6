"""All of the caller's functions, and their measurement on a batch of samples."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from pdjax.blackbox._estimators import Estimator
from pdjax.blackbox._objectives import Arguments, Objective, Whole, as_objective
from pdjax.blackbox._space import Space
from pdjax.core.callables import as_args, as_partial, tracing
from pdjax.core.checks import as_real
from pdjax.core.struct import Struct, static

Function = Callable[..., Any]
_NAME, _REMEDY = "a function of the state", "search with traceable=False"


class Outcome(Struct):
    """What was measured, with a first axis of samples. What is not needed is None.

    Attributes:
        values: of the objective.
        remainders: what rounding to the working precision took from the values.
        changes: of the objective on each counterfactual, in the shape of the targets.
        private: each coordinate's own objective.
        residuals: of the equalities, and then of the inequalities.
        nearby: the residuals at each counterfactual, by move.
    """

    values: Array
    remainders: Array
    changes: Array | None
    private: Array | None
    residuals: Array
    nearby: Array | None

    def astype(self, dtype: Any) -> Self:
        cast: Self = jax.tree.map(lambda leaf: leaf.astype(dtype), self)
        return cast


class Problem(Struct):
    """The objective, the optional functions beside it, and the arguments that all share."""

    objective: Objective
    private: Partial | None
    equal: Partial | None
    at_most: Partial | None
    args: Arguments
    keyed: bool = static()  # Whether the objectives take a key before the state.

    @classmethod
    def of(
        cls,
        fn: Function,
        args: Arguments,
        keyed: bool = False,
        private: Function | None = None,
        equal: Function | None = None,
        at_most: Function | None = None,
    ) -> Self:
        objective, args = as_objective(fn), as_args(args)
        if keyed and isinstance(objective, Whole) and inspect.isfunction(fn):
            try:
                inspect.signature(fn).bind(None, None, *args)
            except TypeError as error:
                raise ValueError("with noisy=True, fn must take (key, state, *args)") from error

        def optional(name: str, function: Function | None) -> Partial | None:
            return None if function is None else as_partial(name, function)

        others = optional("private", private), optional("equal", equal)
        return cls(objective, *others, optional("at_most", at_most), args, keyed)

    def measure(
        self, key: Array, space: Space, estimator: Estimator, allowed: Array, states: Array
    ) -> Outcome:
        """Evaluates a batch. A sample's counterfactuals share its key, so their noise cancels."""

        def residuals(state: Array) -> Array:
            return jnp.concatenate(self._constraints(space, state))

        def one(head: Arguments, state: Array) -> Outcome:
            changes = private = nearby = None
            if estimator.name == "world":
                value = self.objective.value(space, head, state, self.args)
            else:
                around = estimator.around(space, allowed, state)
                value, changes = self.objective.changes(space, head, around, self.args)
                changes = lax.stop_gradient(changes)
                nearby = around.each_state(residuals) if residuals(state).size else None
            if self.private is not None:
                own = self.private(*head, space.unflatten(state), *self.args)
                private = space.flatten("the output of private", own, value.dtype)
            return Outcome(value, jnp.zeros_like(value), changes, private, residuals(state), nearby)

        heads = (jax.random.split(key, len(states)),) if self.keyed else ()
        with tracing(_NAME, _REMEDY):
            return jax.vmap(one)(heads, states)

    def constraint_counts(self, space: Space) -> tuple[int, int]:
        """How many equalities and inequalities there are."""
        state = jax.ShapeDtypeStruct((space.count,), jnp.int32)
        with tracing(_NAME, _REMEDY):
            equal, at_most = jax.eval_shape(partial(self._constraints, space), state)
        return equal.size, at_most.size

    def _constraints(self, space: Space, state: Array) -> tuple[Array, Array]:
        """The residuals of the equalities and of the inequalities, each as a vector."""

        def vector(name: str, function: Partial | None) -> Array:
            if function is None:
                return jnp.zeros(0)
            output = function(space.unflatten(state), *self.args)
            return jnp.asarray(as_residuals(name, output), float).ravel()

        return vector("equal", self.equal), vector("at_most", self.at_most)


def as_residuals(name: str, output: object) -> Any:
    residuals = as_real(f"the output of {name}", output)
    if residuals.dtype == bool:
        # True would be read as a residual of 1, which is the opposite of what it says.
        raise ValueError(
            f"{name} must give residuals, not True or False: write a - b for a == b or a <= b"
        )
    return residuals
