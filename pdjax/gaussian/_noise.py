"""Random numbers as a hash of their position.

Any draw can be made again from a seed and a counter, so states hold no buffers or typed keys. The
hash also fuses into its consumer, where Threefry would cost more than a small problem's whole step.
"""

import enum
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from pdjax.core.checks import require_key
from pdjax.core.hashing import GOLDEN, scramble
from pdjax.core.linear import matmul
from pdjax.core.struct import Struct

# In so few dimensions signs make too few frames, so a random reflection follows them.
_MOST_REFLECTED = 6


class Stream(enum.IntEnum):
    """Each use of random numbers has a stream of its own."""

    STEP = 0
    FRAME = 1
    RADIUS = 2
    START = 3
    ACCEPTANCE = 4
    SURVEY = 5
    WALK = 6
    YIELD = 7


class Noise(Struct):
    """Endless tables of random numbers, one a stream, read by row."""

    seed: Array

    @classmethod
    def from_key(cls, key: Array) -> "Noise":
        require_key(key)
        return cls(jax.random.bits(key, (2,), jnp.uint32))

    def bits(self, stream: Stream, rows: Array, columns: int) -> Array:
        salt = self.seed[1] + np.uint32(stream << 28)
        starts = scramble(scramble(rows.astype(jnp.uint32) + self.seed[0]) ^ salt)
        return scramble(starts[:, None] + GOLDEN * jnp.arange(columns, dtype=jnp.uint32)[None])

    def uniform(self, stream: Stream, rows: Array, columns: int, dtype: DTypeLike) -> Array:
        """Uniform on (-1, 1), never 0 or an end."""
        return _centred(self.bits(stream, rows, columns)).astype(dtype)

    def normal(self, stream: Stream, rows: Array, columns: int, dtype: DTypeLike) -> Array:
        uniform = self.uniform(stream, rows, columns, jnp.float32)
        return (math.sqrt(2) * lax.erf_inv(uniform)).astype(dtype)

    def directions(self, rows: Array, basis: Array) -> Array:
        """Random unit vectors, of which every n in a row are orthogonal.

        They are the rows of C D₁ C D₂, with C the cosine basis and with signs D that are new for
        each frame. A search does as well on these as on the QR factor of a Gaussian matrix.
        """
        size = len(basis)
        bits = self.bits(Stream.FRAME, rows // size, size)
        inner, outer = (jnp.where(bits & np.uint32(bit) == 0, 1, -1) for bit in (1, 2))
        turned = matmul(basis[rows % size] * inner.astype(basis.dtype), basis)
        turned *= outer.astype(basis.dtype)
        if size > _MOST_REFLECTED:
            return turned
        mirror = _centred(bits).astype(basis.dtype)
        overlap = jnp.sum(turned * mirror, axis=1) / jnp.sum(mirror**2, axis=1)
        return turned - 2 * overlap[:, None] * mirror


def rows_of(batch: ArrayLike, count: int) -> Array:
    """The rows that belong to one of a sequence of batches of `count` rows."""
    return jnp.asarray(batch).astype(jnp.uint32) * count + jnp.arange(count, dtype=jnp.uint32)


def cosine_basis(size: int, dtype: DTypeLike) -> Array:
    """The orthogonal matrix of the DCT-IV."""
    odd = 2 * jnp.arange(size, dtype=jnp.int32) + 1
    phase = jnp.outer(odd, odd) % (8 * size)  # Reduced exactly, so that float32 keeps its digits.
    return math.sqrt(2 / size) * jnp.cos(math.pi / (4 * size) * phase.astype(dtype))


def _centred(bits: Array) -> Array:
    """The top 23 bits as a float32 in (-1, 1)."""
    return ((bits >> 9).astype(jnp.float32) + 0.5) * 2.0**-22 - 1
