"""Gradient descent on the logits, with any Optax optimiser."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from pdjax.core.checks import as_size
from pdjax.core.logits import finite, normalise, total
from pdjax.core.model import TeamModel
from pdjax.core.struct import PyTree, Struct, select
from pdjax.core.system import ModelLike, Settings, System, check_settings


class DescentState(Struct):
    """Finite parameters, which an optimiser can decay or subtract, and the optimiser's state."""

    parameters: PyTree
    optimizer_state: PyTree


def descend(
    model: ModelLike,
    logits: PyTree,
    beta: PyTree,
    optimizer: optax.GradientTransformation,
    *,
    steps: int,
    prior: PyTree = None,
    fixed: PyTree = None,
    args: tuple[PyTree, ...] = (),
) -> PyTree:
    """Descends the free energy in the logits; in a game, each player descends its own.

    Unlike `mean_field` it takes a set number of steps, and does not check where it ends.

    Args:
        optimizer: any Optax optimiser. Each new one compiles again, so keep it between calls.
        steps: how many updates to make.

    The other arguments are those of `free_energy`.

    Returns:
        Normalised logits.

    Examples:
        >>> def cost(probs):
        ...     return probs @ jnp.log(jnp.array([1.0, 3.0]))
        >>> logits = descend(cost, jnp.zeros(2), 1.0, optax.sgd(1.0), steps=100)
        >>> jnp.exp(logits).round(6).tolist()
        [0.75, 0.25]
    """
    settings = check_settings(model, logits, beta, prior, fixed, args)
    return _descend(settings, optimizer, as_size("steps", steps, 0))


def init(log_probs: PyTree, optimizer: optax.GradientTransformation) -> DescentState:
    parameters = jax.tree.map(finite, log_probs)
    return DescentState(parameters, optimizer.init(parameters))


def current(system: System, parameters: PyTree) -> PyTree:
    """The normalised logits that an optimiser's parameters stand for."""

    def forbid(x: Array, log_prior: Array) -> Array:
        return jnp.where(jnp.isneginf(log_prior), -jnp.inf, x)

    return normalise(jax.tree.map(forbid, parameters, system.log_prior))


def step(
    system: System,
    state: DescentState,
    fields: PyTree,
    optimizer: optax.GradientTransformation,
    **line_search: Any,
) -> DescentState:
    """One update from fields of any source: the gradient is q ⊙ (ln q/r - KL(q‖r)) · β̄/βᵢ."""

    def gradient(log_q: Array, log_r: Array, weight: Array) -> Array:
        excess = jnp.exp(log_q) * (finite(log_q) - finite(log_r))
        return weight[..., None] * (excess - jnp.exp(log_q) * excess.sum(-1, keepdims=True))

    log_probs = current(system, state.parameters)
    response = system.respond_to(fields, log_probs)
    grad = jax.tree.map(gradient, log_probs, response, system.entropy_weights())
    updates, optimizer_state = optax.with_extra_args_support(optimizer).update(
        grad, state.optimizer_state, state.parameters, grad=grad, **line_search
    )
    moved = optax.apply_updates(state.parameters, updates)
    return DescentState(
        jax.tree.map(select, system.fixed, state.parameters, moved), optimizer_state
    )


@partial(jax.jit, static_argnames=("optimizer", "steps"))
def _descend(settings: Settings, optimizer: optax.GradientTransformation, steps: int) -> PyTree:
    system, log_probs = settings.expand()

    def objective(parameters: PyTree) -> Array:
        held = jax.tree.map(select, system.fixed, jax.tree.map(finite, log_probs), parameters)
        if isinstance(system.model, TeamModel):
            return system.free_energy(current(system, held))
        return total(system.gaps(current(system, held)))

    def advance(state: DescentState, _: None) -> tuple[DescentState, None]:
        fields = system.model.fields(current(system, state.parameters))
        value = objective(state.parameters)
        return step(system, state, fields, optimizer, value=value, value_fn=objective), None

    final, _ = lax.scan(advance, init(log_probs, optimizer), length=steps)
    return current(system, final.parameters)
