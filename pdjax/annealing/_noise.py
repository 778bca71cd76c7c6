"""The noise of a sweep. It is good enough to search with, not to sample with, and it costs a
twentieth of `jax.random`, which would take longer than all the rest."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pdjax.core.hashing import GOLDEN, counters

_MIXER = np.uint32(0x846CA68B)
# Reading a float's bits as an integer gives 2²³ (127 + log₂ x) to within 0.09, and the floats
# that `exponential` reads are below 2²⁴.
_LOG_OF_LARGEST = 127 + 24


def exponential(salt: Array, shape: tuple[int, ...]) -> Array:
    """Float32 draws from nearly Exp(1). Salts that differ by less than their count overlap."""
    bits = (counters(salt, shape) + salt) * GOLDEN
    bits = (bits ^ (bits >> 15)) * _MIXER
    top = ((bits >> 8) | 1).astype(jnp.int32).astype(jnp.float32)
    logarithm = lax.bitcast_convert_type(top, jnp.int32).astype(jnp.float32)
    return math.log(2) * (_LOG_OF_LARGEST - logarithm * 2.0**-23)
