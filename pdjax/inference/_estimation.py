"""Approximate inference: independent runs that each cool the model while refitting a system."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from pdjax.core.hashing import fold
from pdjax.core.struct import Struct
from pdjax.inference import _bridge, _draws
from pdjax.inference._bounds import product_bound, visited_bound
from pdjax.inference._bridge import ISLANDS, BridgeState, Population
from pdjax.inference._elimination import IMPOSSIBLE, log_tables, sum_exactly
from pdjax.inference._network import Network

# The last rounds, whose particles make the answer, and those at β = 1 before them.
KEPT_ROUNDS, _SETTLING_ROUNDS = 3, 1
# Cooling starts no colder than this, nor than where the typical variable's energy varies by 1.
_COLDEST_START = 0.5
# Rounds that only fit the system can stride; those that make the answer go more gently.
_STRIDE, _KEPT_STRIDE = 1.3, 0.6


class Entries(Struct):
    """The arrays of a `FactorGraph`. Without its structure, other models can share a program."""

    energies: Array
    zeros: Array
    penalty: Array
    allowed: Any

    @property
    def penalised(self) -> Array:
        return jnp.where(self.zeros > 0, self.penalty, self.energies)


class Estimate(Struct):
    """Particles from all runs, and what they say.

    Attributes:
        states: (variables + 1, particles).
        log_weights: normalised, and -inf on impossible states.
    """

    log_z: Array
    spread: Array
    lower_bound: Array
    marginals: Array
    states: Array
    log_weights: Array


def estimate(
    key: Array, network: Network, model: Entries, rounds: Array, runs: int, particles: int
) -> Estimate:
    allowed = model.allowed
    # Taking out each table's level keeps log weights small, for the sake of float32.
    levels = jax.ops.segment_min(
        lax.stop_gradient(model.penalised), network.owners, network.factors
    )
    level = levels[network.owners]
    logs = lax.stop_gradient(level - model.penalised)
    blank = _draws.blank_states(allowed.argmax(1), particles)
    kept = lax.map(
        lambda salt: _run(salt, network, logs, blank, rounds, allowed.shape[1]),
        jax.random.bits(key, (runs,), jnp.uint32),
    )
    states = jnp.moveaxis(kept.states, 2, 0).reshape(len(blank), -1)

    # The last term is zero. Its derivatives are those of importance weights for a changed model.
    change = lax.stop_gradient(model.energies) - model.energies
    entries = jnp.stack([log_tables(model.energies - level, model.zeros), change])
    tables = jax.vmap(_bridge.merge, (None, 0, None))(
        network.score, entries, jnp.zeros(network.support.size, logs.dtype)
    )
    scores, nudges = lax.map(lambda table: _draws.score(network.score.rows, table, states), tables)
    possible = scores > IMPOSSIBLE / 2
    log_weights = jnp.where(possible, kept.log_weights.ravel() + nudges, IMPOSSIBLE)
    batches = jax.nn.logsumexp(log_weights.reshape(runs * KEPT_ROUNDS * ISLANDS, -1), axis=1)
    total, offset = jax.nn.logsumexp(batches), -sum_exactly(levels)
    weights = jax.nn.softmax(log_weights)

    @jax.checkpoint
    def frequencies(row: Array) -> Array:
        choices = jnp.arange(allowed.shape[1]).astype(row.dtype)
        return jnp.sum(jnp.where(row[None] == choices[:, None], weights[None], 0), axis=1)

    marginals = lax.map(frequencies, states[:-1], batch_size=16)
    best = states[:-1, jnp.argmax(scores)]
    bound = jnp.maximum(
        product_bound(network, model.energies - level, model.zeros, allowed, best),
        visited_bound(states, scores),
    )
    islands = jax.nn.logsumexp(lax.stop_gradient(batches).reshape(runs, -1, ISLANDS), axis=1)
    log_z = total - math.log(len(batches))
    # An estimate below a certain bound is known to be too low.
    log_z += lax.stop_gradient(jnp.maximum(bound - log_z, 0))
    return Estimate(
        log_z=jnp.where(possible.any(), offset + log_z, IMPOSSIBLE),
        spread=jnp.where(islands.min() > IMPOSSIBLE / 2, jnp.std(islands, ddof=1), jnp.inf),
        lower_bound=offset + bound,
        marginals=marginals / marginals.sum(1, keepdims=True),
        states=states,
        log_weights=jnp.where(possible, lax.stop_gradient(log_weights - total), -jnp.inf),
    )


def _run(
    salt: Array, network: Network, logs: Array, blank: Array, rounds: Array, most_states: int
) -> Population:
    """The populations of the last rounds."""
    start = _bridge.init(network, logs.dtype)
    hottest = jnp.minimum(_COLDEST_START, 1 / _typical_spread(network, logs))
    cooling = jnp.maximum(rounds - KEPT_ROUNDS - _SETTLING_ROUNDS, 0)

    def advance(
        count: Array, carry: tuple[BridgeState, Population]
    ) -> tuple[BridgeState, Population]:
        state, kept = carry
        left = jnp.maximum(cooling - count, 0).astype(logs.dtype)
        beta = hottest ** (left / jnp.maximum(cooling, 1).astype(logs.dtype))
        stride = jnp.where(count < rounds - KEPT_ROUNDS, _STRIDE, _KEPT_STRIDE).astype(logs.dtype)
        state, population = _bridge.step(
            fold(salt, count), network, beta * logs, state, blank, stride
        )
        return state, jax.tree.map(
            lambda x, new: x.at[count % KEPT_ROUNDS].set(new.astype(x.dtype)), kept, population
        )

    weights = jnp.zeros((KEPT_ROUNDS, ISLANDS, blank.shape[1] // ISLANDS), logs.dtype)
    narrow = jnp.uint8 if most_states <= 256 else jnp.int32
    kept = Population(jnp.zeros((KEPT_ROUNDS, *blank.shape), narrow), weights)
    last: Population = lax.fori_loop(jnp.int32(0), rounds, advance, (start, kept))[1]
    return last


def _typical_spread(network: Network, logs: Array) -> Array:
    """The root of the tables' variances, summed, for each variable."""

    def by_factor(values: Array) -> Array:
        return jax.ops.segment_sum(values, network.owners, network.factors)

    counts = by_factor(jnp.ones_like(logs))
    variances = by_factor(logs**2) / counts - (by_factor(logs) / counts) ** 2
    return jnp.sqrt(jnp.maximum(variances, 0).sum() / len(network.starts))
