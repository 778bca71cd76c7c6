"""What an anneal needs of a model, and the serial step with inertia that the tuned ones share.

Each variable has a position x in its domain (an interval or a simplex) and a velocity v. In turn,

    x' = project(x + inertia · v + step · (pull - temperature · restoring(x))),
    v' = x' - x, or 0 where x' is at a bound.

The pull is -∂E[H]/∂x over the variable's own scale. The restoring force is x, the gradient of a
quadratic entropy, times noise. Models differ only in their pull and their domain.
"""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import sequential_vmap
from jax.typing import ArrayLike

from pdjax.annealing import _noise
from pdjax.annealing._schedule import Cooling, Knobs, Preset
from pdjax.core import hashing
from pdjax.core.struct import PyTree, Struct, Tree
from pdjax.models._arrays import lookup
from pdjax.models._tiles import Tiles
from pdjax.runtime.backend import on_cpu, one_kernel

# Replicas start this close to the middle of the domain, where the free energy is least when hot.
_SCATTER = 0.1
# Newton steps of a projection on the simplex. It is exact once its support is right, which near a
# vertex takes one.
_SIMPLEX_STEPS = 3
# A reduction of up to this many terms is written out, which is twice as fast as a loop.
_LONGEST_UNROLLED = 32
_ZERO, _ONE = np.uint32(0), np.uint32(1)


class Landscape(Struct):
    """A model prepared for annealing. Its `motion` is a pytree that holds all of the replicas."""

    presets: ClassVar[tuple[Preset, ...]]

    def scatter(self, salt: Array, replicas: int, start: PyTree) -> PyTree:
        """The motion of new replicas: at the state `start`, or anywhere if that is None."""
        raise NotImplementedError

    def sweep(self, motion: PyTree, cooling: Cooling) -> PyTree:
        """Moves every variable of every replica once."""
        raise NotImplementedError

    def run(self, motion: PyTree, cooling: Cooling, sweeps: Array) -> PyTree:
        return loop(_ZERO, sweeps, lambda k, motion: self.sweep(motion, cooling.after(k)), motion)

    def states(self, motion: PyTree) -> PyTree:
        """The state that each replica stands for, with the replicas in the last axis."""
        raise NotImplementedError


class Forces(Struct):
    """What the kernel reads of a model.

    The defaults are those of a spin, whose position is its mean in [-1, 1]. Positions are shaped
    (rows, ..., replicas). A ledger is whatever else of the replicas the pull depends on.

    Attributes:
        count: how many tiles to sweep.
        warmth: a factor on each row's temperature, shaped (tiles, height).
        bias: the pull that owes nothing to other variables, shaped (tiles, height, ..., 1).
        starts: the first slab of each tile.
        sources: the row that each place of each slab reads.
    """

    count: Array
    warmth: Array
    bias: Array
    starts: Array
    sources: Array

    floor: ClassVar[float] = -1.0

    def pull(self, tile: Array, motion: Array, ledger: PyTree, total: Array) -> Array:
        """Adds the other variables' pull on one tile to `total`."""
        raise NotImplementedError

    def restoring(self, positions: Array, noise: Array, draws: Array) -> Array:
        # With full noise and a long step, a spin flips if its cost is below T · Exp(1).
        return positions * (1 + noise * (draws - 1))

    def project(self, tile: Array, proposal: Array) -> Array:
        # Unlike jnp.clip, this spends no instructions on NaN.
        return jnp.where(proposal > 1, 1, jnp.where(proposal < -1, -1, proposal))

    def record(self, tile: Array, change: Array, ledger: Tree) -> Tree:
        """Keeps the ledger up to date with a tile's move."""
        return ledger

    def run(
        self, motion: Array, ledger: Tree, cooling: Cooling, sweeps: ArrayLike = _ONE
    ) -> tuple[Array, Tree]:
        """Serial sweeps. Positions and velocities are stacked, as one array updates fastest."""
        # A batch axis would come between the replicas and the CPU's vector registers.
        kernel = sequential_vmap(one_kernel(_run)) if on_cpu() else _run
        moved: tuple[Array, Tree] = kernel(self, motion, ledger, cooling, jnp.asarray(sweeps))
        return moved

    def at_rest(self, salt: Array, replicas: int, positions: Array | None) -> Array:
        """A motion at the given positions, or scattered about the middle of the domain."""
        shape = (self.warmth.size, *self.bias.shape[self.warmth.ndim : -1], replicas)
        if positions is None:
            positions = _SCATTER * (2 * hashing.uniform(salt, shape) - 1)
        positions = jnp.broadcast_to(positions, shape)
        return jnp.stack([positions, jnp.zeros_like(positions)])

    def spins(self, rows: Array, start: Array | None) -> Array | None:
        """The positions of a binary state, as one column."""
        if start is None:
            return None
        down = jnp.full((self.warmth.size, 1), -1, jnp.float32)
        return down.at[rows, 0].max(2 * start.astype(jnp.float32) - 1)


def _run(
    forces: Forces, motion: Array, ledger: Tree, cooling: Cooling, sweeps: Array
) -> tuple[Array, Tree]:
    def sweep(number: Array, carry: tuple[Array, Tree]) -> tuple[Array, Tree]:
        now = cooling.after(number)
        return _sweep(forces, *carry, now.knobs(), now.sweep_salt())

    return loop(_ZERO, sweeps, sweep, (motion, ledger))


def _sweep(
    forces: Forces, motion: Array, ledger: Tree, knobs: Knobs, salt: Array
) -> tuple[Array, Tree]:
    height = np.uint32(forces.warmth.shape[1])
    shape = (int(height), *motion.shape[2:])
    step, temperature, inertia, noise, stride = (
        jnp.expand_dims(knob, range(len(shape) - 1)) for knob in (*knobs, 1 / knobs.step)
    )

    def move(tile: Array, carry: tuple[Array, Tree]) -> tuple[Array, Tree]:
        motion, ledger = carry
        old, velocity = lax.dynamic_slice_in_dim(
            motion, tile * height, int(height), 1, allow_negative_indices=False
        )
        draws = _noise.exponential(salt + tile * np.uint32(old.size), shape)
        heat = temperature * jnp.expand_dims(at(forces.warmth, tile), range(1, len(shape)))
        # Starting the pull's sum from the variable's own terms has XLA compute them only once.
        own = (old + inertia * velocity) * stride - heat * forces.restoring(old, noise, draws)
        new = forces.project(
            tile, step * forces.pull(tile, motion, ledger, own + at(forces.bias, tile))
        )
        velocity = jnp.where((new > forces.floor) & (new < 1), new - old, 0)
        motion = lax.dynamic_update_slice_in_dim(
            motion, jnp.stack([new, velocity]), tile * height, 1, allow_negative_indices=False
        )
        return motion, forces.record(tile, new - old, ledger)

    return loop(_ZERO, forces.count, move, (motion, ledger))


def loop(start: ArrayLike, stop: Array, body: Callable[[Array, Tree], Tree], carry: Tree) -> Tree:
    """`fori_loop` with an unsigned counter, which indexes with no test for negative values."""
    final: tuple[Array, Tree] = lax.while_loop(
        lambda state: state[0] < stop,
        lambda state: (state[0] + _ONE, body(*state)),
        (jnp.asarray(start), carry),
    )
    return final[1]


def over_slabs(
    starts: Array, tile: Array, body: Callable[[Array, Tree], Tree], carry: Tree
) -> Tree:
    return loop(at(starts, tile), at(starts, tile + _ONE), body, carry)


def at(array: Array, index: Array) -> Array:
    entry: Array = lax.dynamic_index_in_dim(array, index, 0, False, allow_negative_indices=False)
    return entry


def gather(array: Array, *indices: Array | int) -> Array:
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def by_row(tiles: Tiles, values: Array) -> Array:
    """Float32 values of the variables, shaped (tiles, height, ...) with zeros for padding."""
    return lookup(values.astype(jnp.float32), tiles.variables)


def bits_at(rows: Array, motion: Array) -> Array:
    return (motion[0, rows] > 0).astype(jnp.int8)


def onto_simplex(proposal: Array, axis: int) -> Array:
    """The nearest point of the simplex, max(proposal - θ, 0), with θ found by Newton's method."""
    proposal -= reduce_along(jnp.maximum, proposal, axis)

    def refine(_: Array, threshold: Array) -> Array:
        excess = jnp.where(proposal > threshold, proposal - threshold, 0)
        active = reduce_along(jnp.add, (excess > 0).astype(excess.dtype), axis)
        return threshold + (reduce_along(jnp.add, excess, axis) - 1) / active

    lowest = jnp.full_like(lax.slice_in_dim(proposal, 0, 1, axis=axis), -1)
    threshold = loop(_ZERO, jnp.uint32(_SIMPLEX_STEPS), refine, lowest)
    return jnp.where(proposal > threshold, proposal - threshold, 0)


def reduce_along(operation: Any, array: Array, axis: int) -> Array:
    """A reduction that keeps its axis. On a CPU, XLA would hand a large one to a
    library that cannot be called from inside `one_kernel`."""
    if not on_cpu():
        reduced: Array = operation.reduce(array, axis=axis, keepdims=True)
        return reduced
    if array.shape[axis] <= _LONGEST_UNROLLED:
        parts = (lax.slice_in_dim(array, k, k + 1, axis=axis) for k in range(array.shape[axis]))
        return functools.reduce(operation, parts)

    def part(index: Array) -> Array:
        return lax.dynamic_slice_in_dim(array, index, 1, axis, allow_negative_indices=False)

    length = jnp.uint32(array.shape[axis])
    return loop(_ONE, length, lambda k, total: operation(total, part(k)), part(jnp.uint32(0)))
