"""How a replica cools, and how the presets share the replicas."""

from functools import lru_cache
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from pdjax.core import hashing
from pdjax.core.checks import AnyArray
from pdjax.core.struct import Struct
from pdjax.models._arrays import namespace

# A step this long always ends at a vertex, which turns the sweep into Metropolis sampling.
SAMPLED = 1e3
# The last sweeps of an anneal are greedy. A temperature just below zero settles their ties.
GREEDY_SWEEPS = 2
_GREEDY = 1e6, -1e-4, 0.0, 0.0
# From this far into an anneal, temperature falls to zero and inertia to a value that damps.
_KNEE, _FINAL_INERTIA = 0.93, 0.9
# Of every 32 replicas, the number that each preset gets, from the best down. None dies out, as the
# winner of a short anneal need not win a long one.
_SHARES = np.array([13, 8, 4, 2, 2, 1, 1, 1])


class Preset(NamedTuple):
    """A schedule. Each pair runs linearly from the start of an anneal to its knee."""

    step: tuple[Any, Any]
    temperature: tuple[Any, Any]
    inertia: tuple[Any, Any] = (0.0, 0.0)
    noise: Any = 0.0


class Knobs(NamedTuple):
    """The settings of one sweep, each with a value for every replica."""

    step: Array
    temperature: Array
    inertia: Array
    noise: Array


def sampled(hot: float, cold: float) -> Preset:
    return Preset((SAMPLED, SAMPLED), (hot, cold), noise=1.0)


class Cooling(Struct):
    """Where a group of replicas is in its anneal.

    Attributes:
        presets: each replica's schedule, as a column.
        reach: the share of its schedule, counted from the end, that each replica goes through.
        pace: the share of the anneal that one sweep takes.
        left: the sweeps still to go.
        taken: the sweeps so far.
        salt: of the noise.
    """

    presets: Array
    reach: Array
    pace: Array
    left: Array
    taken: Array
    salt: Array

    def after(self, sweeps: Array | int) -> Self:
        sweeps = namespace(sweeps).asarray(sweeps).astype(np.int32)
        return self.replace(left=self.left - sweeps, taken=self.taken + sweeps)

    def retimed(self, left: int) -> Self:
        """Goes through the rest of the schedule in `left` sweeps. It runs on the host."""
        ahead = float(self.pace) * (int(self.left) - GREEDY_SWEEPS)
        pace = np.float32(ahead / max(left - GREEDY_SWEEPS, 1))
        return self.replace(pace=pace, left=np.int32(left))

    def sweeps_until(self, progress: float) -> int:
        """How many sweeps lie before a share of the anneal. It runs on the host."""
        return int(self.left) - GREEDY_SWEEPS - int((1 - progress) / float(self.pace))

    def sweep_salt(self) -> Array:
        return hashing.fold(self.salt, self.taken)

    def knobs(self) -> Knobs:
        """The settings of the next sweep."""
        ahead = (self.left - GREEDY_SWEEPS).astype(jnp.float32) * self.pace
        progress, rows = 1 - self.reach * ahead, self.presets
        early = jnp.minimum(progress / _KNEE, 1)
        late = jnp.maximum(progress - _KNEE, 0) / (1 - _KNEE)
        step, heat, inertia = (rows[k] + (rows[k + 1] - rows[k]) * early for k in (0, 2, 4))
        inertia -= late * jnp.maximum(inertia - _FINAL_INERTIA, 0)
        cooling = Knobs(step, heat * (1 - late), inertia, rows[6])
        greedy = self.left <= GREEDY_SWEEPS
        return Knobs(*(jnp.where(greedy, *pair) for pair in zip(_GREEDY, cooling, strict=True)))


def share_out(ranking: AnyArray, replicas: int) -> AnyArray:
    """The preset of each replica, given the presets from best to worst."""
    return ranking[_places(replicas)]


@lru_cache(maxsize=8)
def _places(replicas: int) -> AnyArray:
    places = np.repeat(first_ranking(), _SHARES)
    # Interleaved, so that any number of replicas gets nearly the same proportions.
    turns = np.concatenate([np.arange(share) / share for share in _SHARES])
    return np.resize(places[np.argsort(turns, kind="stable")], replicas)


def first_ranking() -> AnyArray:
    """Presets are listed with the most widely useful first."""
    return np.arange(len(_SHARES), dtype=np.int32)


def rank_presets(presets: AnyArray, order: AnyArray) -> AnyArray:
    """Orders the presets by the mean place of their replicas, which `order` lists best first."""
    xp = namespace(order)
    uses = presets[order][:, None] == first_ranking()[None]
    places = xp.sum(xp.where(uses, np.arange(len(order))[:, None], 0), axis=0).astype("float32")
    # One more replica in the middle keeps a preset with a single lucky replica from winning.
    means = (places + len(order) / 2) / (xp.sum(uses, axis=0) + 1).astype("float32")
    ranking: AnyArray = xp.argsort(means, stable=True).astype("int32")
    return ranking
