"""Sequential Monte Carlo from a conditional system q to the model p, which also refits q.

A round draws particles from q, and carries them along q^(1-β) p^β with reweighting, resampling and
Gibbs sweeps. Then q moves to their weighted frequencies, which minimise KL(p‖q) and so cover every
mode that was met. Drawing from q again recombines those modes, which no local move could do.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from pdjax.core.hashing import fold, uniform
from pdjax.core.struct import Struct
from pdjax.inference import _draws
from pdjax.inference._network import Merged, Network

# Resampling keeps within each of these parts of a run, so that no one lineage can take it over.
ISLANDS = 4
# However little or much a stage spreads the weights, β keeps to these limits.
_MOST_STAGES, _LONGEST_RISE = 64, 0.5
# An island resamples when its effective share of particles falls below this.
_LEAST_SHARE = 0.7
# How many particles the tables within a family count for, beside those observed.
_PRIOR_WEIGHT = 0.5
# The share of its counts that a fit passes on to the next.
_MEMORY = 0.7


class BridgeState(Struct):
    """All that one round passes to the next.

    Attributes:
        logits: of the conditional system.
        counts: the weighted particles behind each of them.
    """

    logits: Array
    counts: Array


class Population(Struct):
    """Weighted joint states. Each island's weights add up to an estimate of Z.

    Attributes:
        states: (variables + 1, islands · particles).
        log_weights: (islands, particles).
    """

    states: Array
    log_weights: Array


def init(network: Network, dtype: jnp.dtype) -> BridgeState:
    logits = jax.nn.log_softmax(jnp.where(network.support, jnp.zeros((), dtype), -jnp.inf))
    return BridgeState(logits, jnp.zeros_like(logits))


def step(
    salt: Array, network: Network, logs: Array, state: BridgeState, blank: Array, stride: Array
) -> tuple[BridgeState, Population]:
    """One round, for a model whose entries have the finite logarithms `logs`. Each of its stages
    spreads the log weights by about `stride`."""
    log_q = jnp.where(network.support, state.logits, 0).ravel()
    moves = merge(network.gibbs, logs, log_q, relative=True)
    ratios = merge(network.score, logs, -log_q)
    fitted = jnp.any(state.counts > 0)
    relative = state.logits - state.logits[:, :1]
    states = _draws.sweep(fold(salt, -1), network.draw, relative.ravel(), blank, relative=True)

    def advance(carry: tuple[Population, Array, Array]) -> tuple[Population, Array, Array]:
        population, before, count = carry
        gains = _draws.score(network.score.rows, ratios, population.states).reshape(ISLANDS, -1)
        slowest = (1 - before) / (_MOST_STAGES - count).astype(before.dtype)
        rise = jnp.clip(stride / jnp.std(gains), slowest, jnp.maximum(slowest, _LONGEST_RISE))
        beta = jnp.where(before + rise < 1 - 1e-4, before + rise, 1)
        log_weights = population.log_weights + (beta - before) * gains
        population = _resample(fold(salt, 2 * count), Population(population.states, log_weights))
        tables = moves * jnp.where(network.from_model, beta, 1 - beta)
        kinds = 1 + (fitted & (beta < 1)).astype(jnp.int32)
        states = _draws.sweep(
            fold(salt, 2 * count + 1),
            network.gibbs.rows,
            tables,
            population.states,
            kinds,
            relative=True,
        )
        return population.replace(states=states), beta, count + 1

    particles = blank.shape[1] // ISLANDS
    even = jnp.full((ISLANDS, particles), -math.log(particles), logs.dtype)
    start = Population(states, even), jnp.zeros((), logs.dtype), jnp.int32(0)
    population, _, _ = lax.while_loop(lambda carry: carry[1] < 1, advance, start)
    return _refit(network, logs, state, population), population


def merge(merged: Merged, logs: Array, log_q: Array, *, relative: bool = False) -> Array:
    entries = jnp.concatenate([logs, log_q])[merged.sources]
    sums = jax.ops.segment_sum(entries, merged.targets, len(merged.firsts))
    return sums - sums[merged.firsts] if relative else sums


def _resample(salt: Array, population: Population) -> Population:
    """Systematic resampling, within each island that needs it."""
    log_weights = population.log_weights
    islands, particles = log_weights.shape
    weights = jax.nn.softmax(log_weights)
    needed = (1 / jnp.sum(weights**2, axis=1) < _LEAST_SHARE * particles)[:, None]
    totals = jnp.cumsum(weights, axis=1)
    marks = jnp.arange(particles, dtype=weights.dtype)[None]
    marks = (marks + uniform(salt, (islands, 1)).astype(weights.dtype)) / particles
    chosen = jnp.minimum(jax.vmap(jnp.searchsorted)(totals, marks * totals[:, -1:]), particles - 1)
    chosen = jnp.where(needed, chosen, jnp.arange(particles, dtype=chosen.dtype)[None])
    columns = (chosen + particles * jnp.arange(islands, dtype=chosen.dtype)[:, None]).ravel()
    states = lax.cond(needed.any(), lambda x: x[:, columns], jnp.asarray, population.states)
    level = jax.nn.logsumexp(log_weights, axis=1, keepdims=True) - math.log(particles)
    return Population(states, jnp.where(needed, level, log_weights))


def _refit(
    network: Network, logs: Array, state: BridgeState, population: Population
) -> BridgeState:
    places = jnp.asarray(network.starts)[:, None]
    for members, strides in zip(network.families, network.strides, strict=True):
        places += population.states[members] * strides[:, None]
    # Islands count alike, so that a mode which only one of them holds is kept for the next round.
    weights = jax.nn.softmax(population.log_weights).ravel() * population.log_weights.shape[1]
    counts = (_MEMORY * state.counts).ravel().at[places].add(weights[None])
    sources, targets = network.local
    local = jax.ops.segment_sum(logs[sources], targets, counts.size).reshape(state.counts.shape)
    prior = jax.nn.log_softmax(jnp.where(network.support, local, -jnp.inf))
    counts = counts.reshape(prior.shape)
    logits = jnp.logaddexp(jnp.log(counts), prior + math.log(_PRIOR_WEIGHT))
    return BridgeState(jax.nn.log_softmax(logits), counts)
