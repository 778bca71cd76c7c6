"""Marginals, ln Z and samples: exact where a conditional system can be, and estimated beyond."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from pdjax.core.checks import as_number, as_shape, as_size, require_key, require_non_negative
from pdjax.core.status import (
    Result,
    SolveError,
    Status,
    answer,
    defused,
    first_status,
    raise_failures,
    void_failures,
)
from pdjax.core.struct import Struct, static
from pdjax.inference import _draws, _plan
from pdjax.inference._bridge import ISLANDS
from pdjax.inference._contraction import Contraction
from pdjax.inference._conversion import as_factor_graph
from pdjax.inference._elimination import IMPOSSIBLE, eliminate, log_tables, messages
from pdjax.inference._estimation import KEPT_ROUNDS, Entries, estimate
from pdjax.inference._network import Network
from pdjax.inference._plan import Plan

# By default a run's particles make up to this many table reads in a Gibbs sweep, within limits.
_READS = 2**22
_FEWEST, _MOST = 1024, 4096
# Rounds for each root of a variable, since the energy's fluctuations grow as that root.
_ROUNDS, _ROUND_LIMITS = 0.8, (16, 48)
_ADVICE = {
    Status.INVALID_INPUT: "an entry of a table, or beta, is negative, NaN or infinite",
    Status.UNRELIABLE: "every sampled state has probability zero, so the evidence may be "
    "impossible; raise memory for an exact answer, or raise rounds and particles",
}


class ImpossibleEvidenceError(SolveError, ValueError):
    """Z is zero. The solve has failed, and the input is the cause."""


class _ExactSampler(Struct):
    """Holds the model and sweeps again, since the system's tables may fill the memory budget."""

    contraction: Contraction
    logs: Array
    known: Array

    def draw(self, key: Array, count: int) -> Array:
        rows, (buffer, _) = self.contraction.rows, messages(self.contraction, self.logs)
        blank = _draws.blank_states(self.known, count)
        return _draws.sweep(jax.random.bits(key, (), jnp.uint32), rows, buffer, blank)


class _Particles(Struct):
    states: Array
    log_weights: Array

    def draw(self, key: Array, count: int) -> Array:
        weights = jnp.exp(self.log_weights)
        return self.states[:, jax.random.choice(key, len(weights), (count,), p=weights)]


class Inference(Result):
    """What is known about p(x) ∝ exp(-β H(x)), given the evidence.

    Attributes:
        log_z: the natural logarithm of Z, the sum of exp(-β H) over the states that agree with
            the evidence.
        spread: the standard deviation of ln Z over separate populations, from independent runs.
            It is 0 if the answer is exact.
        lower_bound: at most the true ln Z, for certain.
        marginals: (variables, most states), with 0 for states that do not exist.
        exact: whether `log_z`, `marginals` and `sample` are exact, up to rounding. Then
            `lower_bound` is ln Z. Otherwise all three are Monte Carlo estimates.
        width: the most parents that the system gave a variable.
    """

    log_z: Array = answer()
    spread: Array = answer()
    lower_bound: Array = answer()
    marginals: Array = answer()
    sampler: Any
    exact: bool = static()
    width: int = static()

    def sample(self, key: Array, shape: int | tuple[int, ...] = ()) -> Array:
        """Draws joint states behind leading axes of `shape`. They are independent if `exact`, and
        otherwise drawn from the weighted particles. For a batch of results, use `jax.vmap`."""
        if self.status.ndim:
            raise ValueError("sample takes one result; map it over a batch with jax.vmap")
        require_key(key)
        states: Array = _sample(key, self.sampler, self.ok, as_shape(shape))
        return states


def infer(
    key: Array,
    model: object,
    *,
    beta: ArrayLike = 1.0,
    memory: float = _plan.MEMORY,
    max_parents: int | None = None,
    plan: Plan | None = None,
    runs: int = 2,
    rounds: int | None = None,
    particles: int | None = None,
) -> Inference:
    """Marginals, ln Z and samples of p(x) ∝ exp(-β H(x)).

    Each variable gets one coordinate for each setting of some earlier variables, its parents.
    Where the limits allow enough parents, that system holds p itself, and one sweep finds it.
    Otherwise a narrower one is fitted to p, and sequential Monte Carlo corrects what it misses.

    `log_z` and `marginals` are differentiable in the model's coefficients and in `beta`, exactly
    or by the same particles.

    Args:
        key: used only if the answer is not exact.
        model: a factor graph, a sum of tables, or an Ising, QUBO, Potts or MaxSAT model.
        beta: multiplies the finite energies. Zero entries stay impossible.
        memory: bytes for the system's tables, or for the particles of an approximate one.
        max_parents: the most earlier variables that one variable may depend on.
        plan: from `inference.plan`, in place of the two limits.
        runs: how many runs there are. They share nothing but the choice of parents.
        rounds: how often each run refits its system, as it cools the model; by default from 16
            to 48, and more on larger models. More find more modes.
        particles: in each run; by default from 1,024 to 4,096, and fewer on larger models.

    Raises:
        SolveError: the evidence is impossible, or no possible state was found.

    Examples:
        >>> from pdjax.models import factor_graph
        >>> rain, wet = ((0,), [0.8, 0.2]), ((0, 1), [[0.9, 0.1], [0.0, 1.0]])
        >>> result = infer(jax.random.key(0), factor_graph([2, 2], [rain, wet], {1: 1}))
        >>> result.exact, round(float(result.marginals[0, 1]), 4)
        (True, 0.7143)
    """
    require_key(key)
    graph = as_factor_graph(model)
    beta = as_number("beta", beta).astype(graph.energies.dtype)
    require_non_negative("beta", beta)
    runs = as_size("runs", runs, 1)
    rounds = None if rounds is None else as_size("rounds", rounds, KEPT_ROUNDS)
    particles = None if particles is None else as_size("particles", particles, ISLANDS)
    plan = plan or _plan.plan(graph, memory=memory, max_parents=max_parents)
    if plan.structure != graph.structure:
        raise ValueError("plan was made for a model with other variables, scopes or evidence")
    entries = Entries(graph.energies, graph.zeros, graph.penalty, graph.structure.allowed)
    result: Inference
    if isinstance(plan.work, Contraction):
        result = _exact(plan.work, entries, beta, plan.width)
    else:
        particles = particles or _default_particles(plan.work, runs, plan.memory)
        particles -= particles % ISLANDS
        rounds = rounds or int(np.clip(_ROUNDS * len(plan.work.starts) ** 0.5, *_ROUND_LIMITS))
        result = _sampled(
            key, plan.work, entries, beta, np.int32(rounds), runs, particles, plan.width
        )

    def diagnose() -> None:
        if (result.status == int(Status.INFEASIBLE)).any():
            what = "evidence" if graph.structure.evidence else "model"
            cause = f"the {what} is impossible: every state that fits it has probability zero"
            raise ImpossibleEvidenceError(f"infer failed: {cause}", result)

    return raise_failures(result, "infer", _ADVICE, diagnose)


def _default_particles(network: Network, runs: int, memory: int) -> int:
    # A particle keeps a byte a variable from each kept round, twice, and a few int32 at work.
    affordable = memory // (len(network.colours) * (2 * runs * KEPT_ROUNDS + 24))
    reads = network.gibbs.rows.starts.size * (network.gibbs.rows.states - 1)
    wanted = min(max(_READS // reads, _FEWEST), _MOST)
    return int(max(min(wanted, affordable) // 64 * 64, 64))


def _tempered(entries: Entries, beta: Array) -> tuple[Entries, Array]:
    """The model at β, with harmless numbers if it has bad ones, and whether it has none."""
    valid = jnp.isfinite(beta * entries.energies).all() & (beta >= 0) & (beta < jnp.inf)
    energies, beta, penalty = defused(valid, (entries.energies, beta, entries.penalty))
    penalty = lax.stop_gradient(jnp.maximum(beta, 1) * penalty)
    return entries.replace(energies=beta * energies, penalty=penalty), valid


def _status(valid: Array, log_z: Array, empty: Status, fine: Status) -> Array:
    return first_status({Status.INVALID_INPUT: ~valid, fine: log_z > IMPOSSIBLE / 2}, empty)


@jax.jit(static_argnames="width")
def _exact(contraction: Contraction, entries: Entries, beta: Array, width: int) -> Inference:
    entries, valid = _tempered(entries, beta)
    logs = log_tables(entries.energies, entries.zeros)
    beliefs = eliminate(contraction, logs)
    status = _status(valid, beliefs.log_z, Status.INFEASIBLE, Status.CONVERGED)
    sampler = _ExactSampler(contraction, lax.stop_gradient(logs), entries.allowed.argmax(1))
    log_z, spread = beliefs.log_z, jnp.zeros_like(beliefs.log_z)
    return void_failures(
        Inference(status, log_z, spread, log_z, beliefs.marginals, sampler, True, width)
    )


@jax.jit(static_argnames=("runs", "particles", "width"))
def _sampled(
    key: Array,
    network: Network,
    entries: Entries,
    beta: Array,
    rounds: Array,
    runs: int,
    particles: int,
    width: int,
) -> Inference:
    entries, valid = _tempered(entries, beta)
    found = estimate(key, network, entries, rounds, runs, particles)
    status = _status(valid, found.log_z, Status.UNRELIABLE, Status.BUDGET_SPENT)
    answers = found.log_z, found.spread, found.lower_bound, found.marginals
    sampler = _Particles(found.states, found.log_weights)
    return void_failures(Inference(status, *answers, sampler, False, width))


@jax.jit(static_argnames="shape")
def _sample(key: Array, sampler: Any, ok: Array, shape: tuple[int, ...]) -> Array:
    states = sampler.draw(key, math.prod(shape))[:-1].astype(jnp.int32)
    return jnp.where(ok, states.T.reshape(*shape, len(states)), -1)
