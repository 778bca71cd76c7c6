"""The free energy of an induced distribution, and its descent in any semi-coordinate system."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from pdjax.core.checks import as_count, as_number, require_key, require_non_negative
from pdjax.core.logits import as_logits, normalise, require_layout, total, uniform_logits
from pdjax.core.status import Result, Status, answer, first_status, raise_failures, void_failures
from pdjax.core.struct import PyTree, Struct, select
from pdjax.inference._system import PulledBack, SemiCoordinates, pull_back

# Random starting logits have this spread: enough to leave a saddle and part a mixture's copies.
_START_SPREAD = 1.0
# No logit moves further in one step, so that a rarely read coordinate does not freeze on noise.
_LONGEST_MOVE = 4.0
# A kick of this size shows whether a resting point is a saddle.
_KICK = 0.05


class Fit(Result):
    """The product in a system whose induced distribution has locally the least free energy.

    Attributes:
        system: the system.
        logits: normalised log-probabilities of its coordinates.
        free_energy: F of the induced distribution. -F is a lower bound on ln Z, except that a
            zero entry counts as the model's finite `penalty`.
        marginals: (variables, most states).
        steps: how many steps the search took.
    """

    system: SemiCoordinates
    logits: PyTree = answer(uniform_logits)
    free_energy: Array = answer()
    marginals: Array = answer()
    steps: Array

    def sample(self, key: Array, shape: int | tuple[int, ...] = ()) -> Array:
        """Draws the variables' joint states, behind leading axes of `shape`."""
        return self.system.sample(key, self.logits, shape)


class _Point(Struct):
    logits: PyTree
    free_energy: Array
    descent: PyTree  # The change of logits that takes each coordinate to its response.
    slope: Array  # How fast F falls along it.


def free_energy(
    system: SemiCoordinates, model: object, logits: PyTree, beta: ArrayLike = 1.0
) -> Array:
    """F = β E[H] - S of the distribution that `logits` induce, which is KL(q‖p) - ln Z.

    For a mixture S is a lower bound, so -F is still a lower bound on ln Z.
    """
    require_non_negative("beta", beta)
    result: Array = _free_energy(pull_back(system, model), as_logits("logits", logits), beta)
    return result


def minimize(
    key: Array,
    system: SemiCoordinates,
    model: object,
    beta: ArrayLike = 1.0,
    *,
    start: PyTree = None,
    max_steps: int = 10_000,
) -> Fit:
    """Descends the induced free energy to a local minimum, by damped Brouwer steps.

    `free_energy` has its first derivative in the model and in `beta`; the logits and marginals
    are constants to JAX. For theirs, use `mean_field` on `pull_back`, or `infer`.

    Args:
        key: for the start, and for the kick that leaves a saddle.
        system: the coordinates.
        model: as for `infer`.
        beta: multiplies the energy.
        start: the logits to start from; by default random ones.
        max_steps: a budget, after which the best point so far is returned.

    Examples:
        >>> from pdjax.inference import conditional
        >>> from pdjax.models import factor_graph
        >>> model = factor_graph([2, 2], [((0, 1), [[9, 1], [1, 9]])])
        >>> fit = minimize(jax.random.key(0), conditional([2, 2], {1: [0]}), model)
        >>> round(float(jnp.exp(-fit.free_energy)), 3)
        20.0
    """
    require_key(key)
    require_non_negative("beta", as_number("beta", beta))
    pulled = pull_back(system, model)
    start = None if start is None else as_logits("start", start)
    fit: Fit = _minimize(key, pulled, beta, start, as_count("max_steps", max_steps, 0))
    return raise_failures(fit, "minimize")


def _on_support(name: str, pulled: PulledBack, logits: PyTree) -> PyTree:
    """A user's logits, with -inf on the states that do not exist."""
    uniform = pulled.uniform()
    require_layout(name, logits, uniform)
    return jax.tree.map(lambda x, support: x.astype(support.dtype) + support, logits, uniform)


@jax.jit
def _free_energy(pulled: PulledBack, logits: PyTree, beta: Array) -> Array:
    return _objective(
        pulled, jax.tree.map(jax.nn.softmax, _on_support("logits", pulled, logits)), beta
    )


def _objective(pulled: PulledBack, probs: PyTree, beta: Array) -> Array:
    energy = pulled.expected_energy(probs)
    return jnp.asarray(beta, energy.dtype) * energy - pulled.system.entropy(probs)


def _evaluate(pulled: PulledBack, beta: Array, logits: PyTree) -> _Point:
    # A state whose probability underflowed could never come back.
    floor = 0.2 * np.log(np.finfo(pulled.model.energies.dtype).tiny).item()
    logits = jax.tree.map(
        lambda x: jnp.where(x > -jnp.inf, jnp.maximum(x, floor), x), normalise(logits)
    )
    probs = jax.tree.map(jnp.exp, logits)
    value, gradient = jax.value_and_grad(_objective, 1)(pulled, probs, beta)

    def direction(slopes: Array, p: Array, usage: Array) -> tuple[Array, Array]:
        excess = jnp.where(p > 0, slopes - jnp.sum(p * slopes, -1, keepdims=True), 0)
        scaled = excess / jnp.maximum(usage, np.exp(floor).item())[..., None]
        move = jnp.clip(-scaled, -_LONGEST_MOVE, _LONGEST_MOVE)
        # A rare state that is climbing counts by where it is heading.
        return move, -jnp.sum(p * jnp.exp(jnp.maximum(move, 0)) * excess * move)

    leaves, structure = jax.tree.flatten(gradient)
    others = (jax.tree.leaves(x) for x in (probs, pulled.system.usage(probs)))
    moves, slopes = zip(*map(direction, leaves, *others), strict=True)
    return _Point(logits, value, jax.tree.unflatten(structure, moves), total(slopes))


@jax.jit
def _minimize(key: Array, pulled: PulledBack, beta: Array, start: PyTree, max_steps: Array) -> Fit:
    start = None if start is None else _on_support("start", pulled, start)
    held, held_beta, start = lax.stop_gradient((pulled, beta, start))
    flat, unravel = ravel_pytree(pulled.uniform())
    noise, eps = jax.random.normal(key, flat.shape, flat.dtype), float(np.finfo(flat.dtype).eps)

    def unfinished(carry: tuple[_Point, Array, Array]) -> Array:
        point, share, steps = carry
        return (
            (point.slope > eps * (1 + jnp.abs(point.free_energy)))
            & (share > 1e-4)
            & (steps < max_steps)
        )

    def advance(carry: tuple[_Point, Array, Array]) -> tuple[_Point, Array, Array]:
        point, share, steps = carry
        moved = jax.tree.map(lambda x, move: x + share * move, point.logits, point.descent)
        trial = _evaluate(held, held_beta, moved)
        better = ~(trial.free_energy >= point.free_energy) & jnp.isfinite(trial.free_energy)
        share = jnp.where(better, jnp.minimum(1.5 * share, 1), share / 2)
        return select(better, trial, point), share, steps + 1

    def descend(carry: tuple[PyTree, Array], kick: Array) -> tuple[tuple[PyTree, Array], PyTree]:
        logits, steps = carry
        logits = jax.tree.map(jnp.add, logits, unravel(kick * noise))
        # An unscored point is beaten by its first trial, so the loop holds the only evaluation.
        infinite = jnp.asarray(np.finfo(flat.dtype).max / 2, flat.dtype)
        point = _Point(logits, infinite, unravel(jnp.zeros_like(flat)), infinite)
        point, _, steps = lax.while_loop(
            unfinished, advance, (point, jnp.ones_like(infinite), steps)
        )
        return (point.logits, steps), (point.logits, point.free_energy)

    kicks = jnp.array([_START_SPREAD if start is None else 0, _KICK], flat.dtype)
    first = unravel(flat) if start is None else start
    (_, steps), (ends, values) = lax.scan(descend, (first, jnp.int32(0)), kicks)
    logits = normalise(jax.tree.map(lambda x: x[jnp.argmin(values)], ends))
    probs = jax.tree.map(jnp.exp, logits)
    value = _objective(pulled, probs, beta)
    rules = {
        Status.NOT_FINITE: ~(jnp.isfinite(value) & (beta >= 0)),
        Status.BUDGET_SPENT: steps >= max_steps,
    }
    status = first_status(rules, Status.CONVERGED)
    marginals = held.system.variable_marginals(probs)
    return void_failures(Fit(status, held.system, logits, value, marginals, steps))
