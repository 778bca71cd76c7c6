"""Any other team model, annealed by the core's serial Brouwer step with Shannon's entropy."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from pdjax.annealing import _noise
from pdjax.annealing._landscape import Landscape
from pdjax.annealing._schedule import Cooling, Preset
from pdjax.core import hashing
from pdjax.core.logits import normalise, total
from pdjax.core.steps import serial_step
from pdjax.core.struct import PyTree
from pdjax.models._arrays import nonzero

# Only temperature and noise apply. Without noise every replica would follow the same branch, so a
# fresh random prior perturbs each sweep.
_PRESETS = tuple(
    Preset((1, 1), temperatures, noise=noise)
    for temperatures, noise in [
        ((1.0, 0.2), 1.5),
        ((0.4, 0.05), 2.0),
        ((1.5, 0.3), 0.5),
        ((0.1, 0.01), 2.0),
        ((3.0, 0.1), 1.0),
        ((1.0, 0.1), 0.1),
        ((0.02, 0.002), 2.0),
        ((0.3, 0.1), 4.0),
    ]
)
# The temperature of a greedy sweep, as a share of the scale.
_COLDEST = 1e-6


class Plain(Landscape):
    """Its motion is logits, with the replicas in a leading axis.

    Attributes:
        model: a team model.
        support: its layout, with -inf on the states that are forbidden.
        scale: the mean spread of a coordinate's field at a random state.
    """

    model: Any
    support: PyTree
    scale: Array

    presets = _PRESETS

    @classmethod
    def of(cls, model: Any) -> Self:
        support = model.uniform()
        point = normalise(jax.tree.map(jnp.add, support, _draws(jnp.uint32(0), support, (), 4.0)))

        def spread(fields: Array, logits: Array) -> Array:
            allowed = (logits > -jnp.inf) & jnp.isfinite(fields)
            highest = jnp.max(fields, axis=-1, where=allowed, initial=-jnp.inf)
            lowest = jnp.min(fields, axis=-1, where=allowed, initial=jnp.inf)
            return jnp.where(allowed.any(axis=-1), highest - lowest, 0).astype(logits.dtype)

        spreads = jax.tree.map(spread, model.fields(point), support)
        count = sum(leaf.size for leaf in jax.tree.leaves(spreads))
        return cls(model, support, nonzero(total(spreads) / max(count, 1)))

    def scatter(self, salt: Array, replicas: int, start: PyTree) -> PyTree:
        logits = _draws(salt, self.support, (replicas,), 1.0)
        if start is not None:
            logits = jax.tree.map(_favour, logits, start)
        return jax.tree.map(lambda drawn, allowed: drawn + allowed[None], logits, self.support)

    def sweep(self, motion: PyTree, cooling: Cooling) -> PyTree:
        knobs, salt = cooling.knobs(), cooling.sweep_salt()

        def sweep_one(logits: PyTree, temperature: Array, noise: Array, replica: Array) -> PyTree:
            beta = 1 / (self.scale * jnp.maximum(temperature, _COLDEST).astype(self.scale.dtype))
            prior = _draws(hashing.fold(salt, replica), self.support, (), noise)
            stepped = serial_step(self.model, logits, beta, prior=prior)
            return jax.tree.map(lambda new, old: new.astype(old.dtype), stepped, logits)

        replicas = jnp.arange(len(knobs.noise))
        return jax.vmap(sweep_one)(motion, knobs.temperature, knobs.noise, replicas)

    def states(self, motion: PyTree) -> PyTree:
        return jax.tree.map(lambda x: jnp.moveaxis(x.argmax(-1).astype(jnp.int32), 0, -1), motion)


def _draws(salt: Array, like: PyTree, shape: tuple[int, ...], size: Array | float) -> PyTree:
    leaves, structure = jax.tree.flatten(like)
    drawn = [
        (size * _noise.exponential(hashing.fold(salt, k), shape + leaf.shape)).astype(leaf.dtype)
        for k, leaf in enumerate(leaves)
    ]
    return jax.tree.unflatten(structure, drawn)


def _favour(logits: Array, state: Array) -> Array:
    return jnp.where(jax.nn.one_hot(state, logits.shape[-1], dtype=bool)[None], 30, logits)
