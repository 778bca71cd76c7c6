"""Two schedules for the core's Brouwer update, q ← mix(q, r) with r ∝ μ exp(-β u).

Where all coordinates share one value, its fields are mostly noise. They are then taken from ranks,
and μ is q itself, so that evidence adds up over many batches. Where each coordinate has a signal
of its own, μ is uniform and β is annealed.
"""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pdjax.blackbox._moments import Moments, demote, divide
from pdjax.blackbox._noise import Noise, Use
from pdjax.blackbox._setting import Setting
from pdjax.core.steps import mix
from pdjax.core.struct import Struct
from pdjax.core.system import respond

# β for energies of unit variance. Noise needs more batches to agree before q commits.
_BETA, _NOISY_BETA = 2.0, 1.0
# The share of the response that a batch takes on: 0.3 at 100 coordinates, and less for more, since
# each then has less of the signal. A short search must hurry, and a long noisy one can average.
_SHARE, _HURRY, _NOISY_SHARE, _LARGEST_NOISY_SHARE = 3.0, 3.0, 9.0, 0.6
# Ranks favour a state whose noise is wide, so a noisy search ends on the values themselves: for
# a share of its batches, and for enough of them to undo what the ranks taught.
_UNRANKED, _FEWEST_UNRANKED = 0.25, 60
# A state that is not the likeliest keeps about this much probability in a small problem.
_MOST_EXPLORATION = 0.2
# The weight that a batch leaves to earlier ones, which were drawn from a different q.
_FORGETTING = 0.5
# Each coordinate answers in half of the first batches, and in a few of the last, because
# coordinates that all answer at once overshoot together.
_FIRST_TURNOUT, _LAST_VOTERS = 0.5, 2.0


def learn_from_ranks(
    setting: Setting, log_probs: Array, scatter: Moments, batch: Array, states: Array, merits: Array
) -> tuple[Array, Moments]:
    """One update from a merit for each sample. `scatter` is that of merits within their batches."""
    energies, count = _rank_energies(merits), setting.space.count
    if setting.noisy:
        unranked = jnp.maximum(_UNRANKED, _FEWEST_UNRANKED / setting.horizon)
        ranked, deviations = setting.progress(batch) < 1 - unranked, _deviations(merits)
        # In units of its own spread, a batch that missed a rare loss would count for too much.
        scatter = scatter.merged(Moments.of(jnp.broadcast_to(~ranked, merits.shape), deviations))
        unit = jnp.sqrt(divide(scatter.squares, scatter.count))
        energies = jnp.where(ranked, energies, divide(deviations, unit))
        share = jnp.minimum(_NOISY_SHARE / jnp.sqrt(setting.horizon), _LARGEST_NOISY_SHARE)
    else:
        share = jnp.clip(_HURRY / jnp.sqrt(setting.horizon), _SHARE / math.sqrt(max(count, 100)), 1)
    nothing = Moments.empty(log_probs.shape, log_probs.dtype)
    memory = setting.estimator.observe(nothing, log_probs, states, energies, None)
    fields = setting.estimator.fields(memory, setting.allowed)
    beta = jnp.full(count, _NOISY_BETA if setting.noisy else _BETA, log_probs.dtype)
    response = respond(fields, log_probs, beta, log_probs, jnp.zeros(count, bool))
    return _keep_exploring(setting, mix(log_probs, response, share)), scatter


class Annealing(Struct):
    """Boltzmann learning from aged samples.

    Attributes:
        scales: the spread of each coordinate's energies when first seen to vary, and so its first
            temperature.
    """

    memory: Moments
    scales: Array

    @classmethod
    def init(cls, shape: tuple[int, ...], dtype: Any) -> Self:
        return cls(Moments.empty(shape, dtype), jnp.zeros(shape[0], dtype))

    def learn(
        self,
        noise: Noise,
        setting: Setting,
        log_probs: Array,
        batch: Array,
        states: Array,
        energies: Array,
        changes: Array | None,
    ) -> tuple[Self, Array]:
        """One update from private energies, or from the changes on counterfactuals."""
        estimator, progress = setting.estimator, setting.progress(batch)
        memory = estimator.observe(
            self.memory.aged(_FORGETTING), log_probs, states, energies, changes
        )
        fields = estimator.fields(memory, setting.allowed)
        squares = (memory.squares + memory.count * fields**2).sum(axis=1)
        spread = jnp.sqrt(divide(squares, memory.count.sum(axis=1)))
        scales = jnp.where(self.scales > 0, self.scales, spread)
        cooling = jnp.maximum((1 - progress) ** 2, jnp.finfo(progress.dtype).eps)
        last = min(_FIRST_TURNOUT, _LAST_VOTERS / setting.space.count)
        turnout = _FIRST_TURNOUT * (last / _FIRST_TURNOUT) ** (progress**3)
        resting = noise.uniform(Use.TURNS, scales.shape).astype(scales.dtype) >= turnout
        beta = jnp.broadcast_to(1 / cooling, scales.shape)
        scaled = divide(fields, scales[:, None])
        response = respond(scaled, log_probs, beta, jnp.log(setting.uniform()), resting)
        if estimator.name != "local":  # It alone learns about states that are never drawn.
            response = _keep_exploring(setting, response)
        return type(self)(memory, scales), response


def _keep_exploring(setting: Setting, log_probs: Array) -> Array:
    """Floors the probabilities, so that a sample leaves the mode in about one coordinate."""
    others = jnp.maximum(setting.allowed.astype(log_probs.dtype).sum(1, keepdims=True) - 1, 1)
    floor = jnp.log(min(1 / setting.space.count, _MOST_EXPLORATION) / others)
    return jax.nn.log_softmax(jnp.where(setting.allowed, jnp.maximum(log_probs, floor), -jnp.inf))


def _rank_energies(merits: Array) -> Array:
    """The logarithms of the ranks, standardised; samples that tie share their mean."""
    levels = np.log(np.arange(1, len(merits) + 1))
    levels = (levels - levels.mean()) / (levels.std() or 1)
    sums = jnp.asarray(np.concatenate([[0], levels.cumsum()]), merits.dtype)
    below = jnp.sum(merits[None] < merits[:, None], axis=1, dtype=jnp.int32)
    through = jnp.sum(merits[None] <= merits[:, None], axis=1, dtype=jnp.int32)
    return (sums[through] - sums[below]) / (through - below).astype(merits.dtype)


def _deviations(merits: Array) -> Array:
    values = demote(merits)
    return values - values.mean()
