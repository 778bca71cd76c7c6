"""Checks on the arguments of `anneal`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pdjax.annealing._rounds import layout_of
from pdjax.annealing._samples import state_dtype
from pdjax.core.checks import (
    AnyArray,
    as_count,
    as_number,
    as_real,
    require,
    require_finite_leaves,
    require_key,
    require_positive,
)
from pdjax.core.function_model import FunctionModel
from pdjax.core.model import TeamModel, require_team
from pdjax.core.struct import PyTree
from pdjax.core.system import check_settings
from pdjax.models._discrete import Discrete

# Sweeps are counted in 32 bits, with room for the arithmetic that plans the rounds.
_MOST_SWEEPS = 2**30

_key_data = jax.jit(jax.random.key_data)


class _Restricted(FunctionModel):
    """A function whose logits also say which states are forbidden."""

    def uniform(self) -> PyTree:
        def allowed(logits: Array) -> Array:
            return jax.nn.log_softmax(jnp.where(jnp.isneginf(logits), logits, 0))

        return jax.tree.map(allowed, self.like)


def as_seed(key: Array) -> Array:
    """The words of one key, which are traced inside any `jit`, even if the key is not."""
    require_key(key)
    seed: Array = _key_data(key)
    return seed


def as_model(model: Any, logits: PyTree, args: tuple[PyTree, ...]) -> Any:
    if isinstance(model, Discrete) or hasattr(model, "fields"):
        if logits is not None or args:
            raise ValueError("logits and args go with a function; a model holds its own data")
        if not isinstance(model, Discrete | TeamModel):
            require_team(model, "anneal")
        return model
    if not callable(model):
        raise ValueError(
            f"model must be a model or a function, not {type(model).__name__}; for a matrix use "
            "pdjax.models.ising, qubo or maxcut"
        )
    if logits is None:
        raise ValueError("a function needs logits= for its layout, such as jnp.zeros((n, 2))")
    checked = check_settings(model, logits, 1.0, None, None, args).model
    return _Restricted(checked.function, checked.args, checked.like)


def require_finite_coefficients(model: Any) -> None:
    """`replace` checks nothing, so a model may have been given NaN since it was built."""
    if isinstance(model, Discrete):
        require_finite_leaves("model", model)


def as_start(model: Any, start: PyTree) -> PyTree:
    if start is None:
        return None
    if isinstance(model, Discrete):
        return model.checked_state("start", start).astype(state_dtype(model))

    def check(like: jax.ShapeDtypeStruct, given: object) -> AnyArray:
        (*shape, choices), state = like.shape, as_real("start", given)
        if list(state.shape) != shape:
            raise ValueError(f"start must have shape {tuple(shape)}, but has {state.shape}")
        require("start", state, lambda x: np.isin(x, range(choices)), f"from 0 to {choices - 1}")
        return state.astype(np.int32)

    return jax.tree.map(check, layout_of(model), start)


def as_sweeps(sweeps: object) -> AnyArray:
    return as_count("sweeps", sweeps, 1, _MOST_SWEEPS)


def as_target(target: object) -> AnyArray | None:
    if target is None:
        return None
    energy = as_number("target", target)
    require("target", energy, lambda x: ~np.isnan(x), "a number")
    return energy


def as_seconds(time_limit: object) -> AnyArray:
    seconds = as_number("time_limit", time_limit)
    require_positive("time_limit", seconds)
    return seconds
