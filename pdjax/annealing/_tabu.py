"""Greedy single flips with a memory, for quadratic models whose penalties are stiff.

No temperature suits such a model: one that crosses a penalty is blind to the objective. Taking the
best flip that does not undo a recent one depends only on the order of the changes, so it crosses a
penalty by the way that the objective prefers. Its sums are of whole numbers, and never drift.
"""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pdjax.annealing._replicas import salt_of
from pdjax.core import hashing
from pdjax.core.checks import AnyArray
from pdjax.core.struct import Struct
from pdjax.models._arrays import namespace, nonzero
from pdjax.models._graph import DenseGraph
from pdjax.models._quadratic import Quadratic

# The walk needs the full matrix, and a flip costs a pass over all variables.
MOST_VARIABLES = 4096
# Up to this size a walk costs next to nothing.
_FEW_VARIABLES = 256
# A penalty shows as linear terms of at least this share of the couplings, in the spins.
_STRONG_BIAS = 0.3
# A flip stays forbidden for a random number of steps, up to a limit that is spread over the
# replicas: from the few that a chain of exchanges needs, to a share of the variables.
_SHORTEST_MEMORY, _LONGEST_SHARE = 6, 0.25


class Flips(Struct):
    """A quadratic model in whole numbers. A flip of xᵢ changes H by ±slopeᵢ, where the slopes
    are `base` + `weights` @ x."""

    weights: Array
    base: Array

    @classmethod
    def of(cls, model: Quadratic) -> Self:
        couplings = model.gain * model.graph.matrix(model.graph.symmetric(model.couplings))
        xp, linear = namespace(couplings), model.own_terms()
        integer = np.dtype(f"int{8 * linear.dtype.itemsize}")
        largest = nonzero((abs(couplings).sum(axis=1) + abs(linear)).max(initial=0))
        # A power of two keeps whole coefficients whole, with room for sums of a few slopes.
        shift = np.iinfo(integer).bits - 4 - xp.frexp(largest)[1]
        weights, base = (xp.round(xp.ldexp(x, shift)).astype(integer) for x in (couplings, linear))
        base = base + int(model.low) * weights.sum(axis=1, dtype=integer)
        return cls(int(1 - model.low) * weights, base)


class Walks(Struct):
    """One row for each replica.

    Attributes:
        bits: the present state.
        slopes: its slopes.
        free_at: the step at which each variable may flip again.
        best: the best state so far.
        excess: how far the present state is above it.
        clock: the steps taken.
        salt: of the noise.
    """

    bits: Array
    slopes: Array
    free_at: Array
    best: Array
    excess: Array
    clock: Array
    salt: Array


def may_walk(model: object) -> bool:
    return isinstance(model, Quadratic) and 1 < model.size <= MOST_VARIABLES


def is_worth_walking(model: Quadratic) -> Array | bool:
    if isinstance(model.graph, DenseGraph) or model.size <= _FEW_VARIABLES:
        return True
    weights, bias = model.spin_form()
    return abs(bias).sum() > _STRONG_BIAS * 2 * abs(weights).sum()


@jax.jit
def set_out(flips: Flips, states: Array, seed: Array, stream: AnyArray | int) -> Walks:
    bits, integer = states.T > 0, flips.base.dtype
    return Walks(
        bits=bits,
        slopes=flips.base[None] + bits.astype(integer) @ flips.weights,
        free_at=jnp.zeros(bits.shape, jnp.int32),
        best=bits,
        excess=jnp.zeros(len(bits), integer),
        clock=jnp.int32(0),
        salt=hashing.fold(salt_of(seed, stream), 3),
    )


@jax.jit
def walk(flips: Flips, walks: Walks, steps: AnyArray | int) -> Walks:
    count, size = walks.bits.shape
    longest = max(_LONGEST_SHARE * size, _SHORTEST_MEMORY)
    memories = np.minimum(np.geomspace(_SHORTEST_MEMORY, longest, count, dtype="float32"), size - 1)
    replicas, ceiling = jnp.arange(count), np.iinfo(flips.base.dtype).max // 2

    def flip(_: int, walks: Walks) -> Walks:
        changes = jnp.where(walks.bits, -walks.slopes, walks.slopes)
        allowed = (walks.free_at <= walks.clock) | (changes < -walks.excess[:, None])
        chosen = jnp.argmin(jnp.where(allowed, changes, ceiling), axis=1)
        was_on, slope = walks.bits[replicas, chosen], walks.slopes[replicas, chosen]
        excess = jnp.minimum(walks.excess + jnp.where(was_on, -slope, slope), ceiling)

        draws = hashing.uniform(hashing.fold(walks.salt, walks.clock), (count,))
        free_at = walks.clock + 2 + (draws * memories).astype(jnp.int32)
        here, row = jnp.arange(size)[None] == chosen[:, None], flips.weights[chosen]
        return walks.replace(
            bits=walks.bits ^ here,
            slopes=walks.slopes + jnp.where(was_on[:, None], -row, row),
            free_at=jnp.where(here, free_at[:, None], walks.free_at),
            best=jnp.where(excess[:, None] < 0, walks.bits ^ here, walks.best),
            excess=jnp.maximum(excess, 0),
            clock=walks.clock + 1,
        )

    walked: Walks = lax.fori_loop(0, steps, flip, walks)
    return walked
