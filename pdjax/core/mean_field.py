"""Mean field as a layer: a local minimum of the free energy, with its implicit derivative."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from pdjax.core import minimum
from pdjax.core.checks import as_count
from pdjax.core.curvature import Curvature
from pdjax.core.function_model import FunctionModel
from pdjax.core.implicit import implicit
from pdjax.core.layout import Layout
from pdjax.core.logits import finite, uniform_logits, uniform_probs
from pdjax.core.model import require_team, team_fields
from pdjax.core.status import (
    Result,
    Status,
    answer,
    defused,
    first_status,
    raise_failures,
    void_failures,
)
from pdjax.core.struct import PyTree, select
from pdjax.core.system import ModelLike, Settings, System, check_settings

_ADVICE = {
    Status.NOT_FINITE: "the energy or its gradient is not finite at the starting logits",
    Status.STEP_LIMIT: "it ran out of steps; raise max_steps, or in float32 turn on jax_enable_x64",
}


class MeanField(Result):
    """A local minimum of the free energy.

    Attributes:
        logits: normalised log-probabilities.
        probs: the probabilities.
        free_energy: F there. Without a prior, -F is a lower bound on ln Z.
        steps: how many steps the search took.
    """

    logits: PyTree = answer(uniform_logits)
    probs: PyTree = answer(uniform_probs)
    free_energy: Array = answer()
    steps: Array


def mean_field(
    model: ModelLike,
    logits: PyTree,
    beta: PyTree,
    *,
    prior: PyTree = None,
    fixed: PyTree = None,
    args: tuple[PyTree, ...] = (),
    max_steps: int = 10_000,
) -> MeanField:
    """Descends from `logits` to a local minimum of F = β E[H] - S, leaving any saddle on the way.

    The result is differentiable in the model's data, `args`, `beta`, `prior` and the logits of
    fixed coordinates, with memory that does not depend on the number of steps. A derivative whose
    linear solve does not converge, as at a critical point, is NaN.

    It fails after `max_steps` steps. The other arguments are those of `free_energy`.

    Examples:
        >>> def agreement(probs):
        ...     return -probs[0] @ probs[1]
        >>> result = mean_field(agreement, jnp.zeros((2, 2)), 10.0)
        >>> round(float(result.probs[0] @ result.probs[1]), 3)
        1.0
    """
    settings = check_settings(model, logits, beta, prior, fixed, args)
    result: MeanField = _mean_field(settings, as_count("max_steps", max_steps, 1))
    return raise_failures(result, "mean_field", _ADVICE)


@jax.jit
def _mean_field(settings: Settings, max_steps: Array) -> MeanField:
    require_team(settings.model, "mean_field")
    system, start = lax.stop_gradient(settings).expand()
    state = lax.while_loop(
        lambda state: (state.status == int(Status.RUNNING)) & (state.steps < max_steps),
        lambda state: minimum.step(system, state),
        minimum.init(system, start),
    )
    state = lax.stop_gradient(state)
    rules = {
        Status.INVALID_INPUT: jnp.isnan(Layout.of(start).flatten(start)).any(),
        Status.STEP_LIMIT: state.status == int(Status.RUNNING),
    }
    status = first_status(rules, state.status)
    ok = status == int(Status.CONVERGED)
    system, start = defused(ok, settings).expand()
    found = jax.tree.map(lambda x, y: jnp.where(ok, x, y), state.point.log_probs, start)
    log_probs = _differentiable(system, lax.stop_gradient(found), start)
    # Derivatives in what a function closes over would escape the envelope rule.
    objective = _free_energy if isinstance(system.model, FunctionModel) else _stationary
    probs = jax.tree.map(jnp.exp, log_probs)
    return void_failures(
        MeanField(status, log_probs, probs, objective(system, start, log_probs), state.steps)
    )


def _differentiable(system: System, found: PyTree, start: PyTree) -> PyTree:
    """The minimum as the response to its own fields, which carry the implicit derivative."""
    curvature = Curvature.at(lax.stop_gradient(system), found)
    layout, betas = curvature.layout, curvature.root_betas**2

    def response(fields: Array) -> PyTree:
        return system.respond_to(layout.unflatten(fields), start)

    def residual(fields: Array) -> Array:
        return fields - layout.flatten(team_fields(system.model, response(fields)))

    root = layout.flatten(system.model.fields(found)).astype(curvature.probs.dtype)
    root = jnp.where(jnp.isfinite(root), root, 0)
    # The response would magnify rounding in a stiff system, so it settles only the rare states.
    gap = finite(layout.flatten(response(root))) - finite(layout.flatten(found))
    gap = jnp.where((jnp.abs(gap) < 0.01) & (betas > 0), gap, 0)
    root += gap / jnp.where(betas > 0, betas, 1)
    return response(implicit(residual, root, (curvature.inverse, curvature.inverse_transposed)))


def _free_energy(system: System, start: PyTree, log_probs: PyTree) -> Array:
    return system.free_energy(jax.tree.map(select, system.fixed, start, log_probs))


_stationary = jax.custom_jvp(_free_energy)


@_stationary.defjvp
def _envelope(primals: PyTree, tangents: PyTree) -> PyTree:
    """F is flat in the free coordinates at a minimum, so its derivative needs no linear solve."""
    system, start, log_probs = primals
    return jax.jvp(partial(_free_energy, log_probs=log_probs), (system, start), tangents[:2])
