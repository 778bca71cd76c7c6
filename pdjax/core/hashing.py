"""Noise as a hash of its position, for inner loops in which `jax.random` would cost more than all
the rest. It runs in NumPy on NumPy's values, where nothing needs compiling."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

GOLDEN = np.uint32(0x9E3779B1)  # A prime near 2³² over the golden ratio.
_FIRST, _SECOND = np.uint32(0x85EBCA6B), np.uint32(0xC2B2AE35)


def scramble(word: Array) -> Array:
    """MurmurHash3's finaliser: a bijection in which each input bit flips half of the output."""
    word = (word ^ (word >> 16)) * _FIRST
    word = (word ^ (word >> 13)) * _SECOND
    return word ^ (word >> 16)


@np.errstate(over="ignore")
def fold(salt: Any, number: Any) -> Array:
    """A new salt for each number, as `jax.random.fold_in` gives a new key. Scrambling the number
    first keeps the streams of two salts from being shifted copies of each other."""
    word: Any = (number if isinstance(number, Array) else np.asarray(number)).astype(np.uint32)
    return scramble(salt ^ scramble(word + GOLDEN))


def counters(salt: Any, shape: tuple[int, ...]) -> Any:
    """The positions in an array, held where the salt is."""
    xp = jnp if isinstance(salt, Array) else np
    return xp.arange(math.prod(shape), dtype=np.uint32).reshape(shape)


def uniform(salt: Any, shape: tuple[int, ...]) -> Array:
    """Float32 draws from (0, 1)."""
    # A CPU converts signed integers with vector instructions, and unsigned ones without.
    bits = ((fold(salt, counters(salt, shape)) >> 8) | 1).astype(np.int32)
    return bits.astype(np.float32) * 2.0**-24
