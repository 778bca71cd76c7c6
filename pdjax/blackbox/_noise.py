"""Uniform numbers for a search, as a hash of their position.

On a CPU, Threefry takes longer than all the rest of a batch on a cheap objective.
"""

import enum

import jax
from jax import Array

from pdjax.core import hashing
from pdjax.core.struct import Struct


class Use(enum.IntEnum):
    """Each use of random numbers within a batch has a stream of its own."""

    STATES = 0
    PLACES = 1
    TURNS = 2
    OBJECTIVE = 3


class Noise(Struct):
    """The random numbers of one batch."""

    seed: Array
    batch: Array

    def key(self, use: Use) -> Array:
        key: Array = jax.random.wrap_key_data(self._words(use), impl="threefry2x32")
        return key

    def uniform(self, use: Use, shape: tuple[int, ...]) -> Array:
        return hashing.uniform(hashing.fold(*self._words(use)), shape)

    def _words(self, use: Use) -> Array:
        return hashing.fold(hashing.fold(self.seed, self.batch), int(use))
