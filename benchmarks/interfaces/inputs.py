"""Generated inputs. Structure comes from the size alone, and values from `rng`."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from pdjax import models


def key(rng):
    return jax.random.key(rng.integers(2**31))


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def positive(rng, *shape):
    return np.exp(normal(rng, *shape) / 2)


def edges(size, reach=None):
    """A ring, with a chord from each vertex to one that is at most `reach` further on."""
    first = np.arange(size)
    jumps = np.random.default_rng(size).integers(2, reach or max(size // 2, 3), size)
    return np.c_[np.r_[first, first], np.r_[first + 1, first + jumps] % size]


def couplings(rng, size, reach=None):
    return sparse.coo_array((normal(rng, 2 * size), edges(size, reach).T), (size, size))


def glass(rng, size):
    return models.ising(couplings(rng, size))


def band(rng, size):
    """A glass that is narrow enough for exact inference at any length."""
    return models.ising(couplings(rng, size, 4))


def factors(rng, size):
    return list(zip(map(tuple, edges(size, 4)), positive(rng, 2 * size, 2, 2), strict=True))


def clauses(size):
    """Three literals in each, over a quarter as many variables."""
    rng, variables = np.random.default_rng(size), max(size // 4, 3)
    return (rng.integers(1, variables + 1, (size, 3)) * rng.choice([-1, 1], (size, 3))).tolist()


def games(rng, count):
    """One 2×2 game, or a batch of 8×8 ones."""
    return tuple(normal(rng, 2, 2, 2) if count == 1 else normal(rng, 2, count, 8, 8))


def plays(rng, game):
    *batch, rows, columns = game[0].shape
    return tuple(rng.integers(1, 40, (*batch, moves)) for moves in (rows, columns))


def tree(rng, leaves):
    """Chance deals one of many hands, which the player does not see."""

    def choice():
        return models.Decision(0, "guess", [models.Terminal(x) for x in normal(rng, 2, 2)])

    hands = leaves // 2
    return models.Chance(np.full(hands, 1 / hands), [choice() for _ in range(hands)])


def moments(rng, rows):
    """Features, and their means under some positive weights."""
    features, weights = normal(rng, rows, min(rows // 3, 8)), positive(rng, rows)
    return features, weights @ features / weights.sum()


def survey(rng, rows):
    table = {"age": 40 + normal(rng, rows), "region": [f"r{row % 3}" for row in range(rows)]}
    return table, {"age": float(table["age"].mean()), "region": {"r0": 0.3, "r1": 0.3, "r2": 0.4}}


def bowl(x, centre):
    return jnp.sum((x - centre) ** 2)


def in_ball(x, centre):
    return bowl(x, centre) < 25


def log_density(x, centre):
    return -bowl(x, centre)


def chain(state, weights):
    return jnp.sum(jnp.where(state == jnp.roll(state, 1), weights, 0))


def expected_chain(probs, weights):
    return jnp.sum(weights[:, None] * probs * jnp.roll(probs, 1, axis=0))
