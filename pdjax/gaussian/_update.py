"""The one update of a Gaussian's factor, W ← a (W + Σₖ bₖ yₖ gₖᵀ) with yₖ = W gₖ.

The covariance M = W Wᵀ is never formed or decomposed, so it cannot lose definiteness, and W holds
twice as many digits of conditioning as M would.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from pdjax.core.linear import matmul

# The share of passing samples at which a Gaussian gains the most entropy a sample.
BEST_HIT_RATE = 1 / math.e

# A Gaussian's width stays within this factor of the caller's scale, so that even squared lengths
# fit float32.
WIDTH_RANGE = 1e16
RUNAWAY_WIDTH = 1e13  # One that ends beyond this was stopped by that limit.


def multiply(factor: Array, draws: Array, steps: Array, gains: Array, keep: ArrayLike) -> Array:
    """keep * (W + Σₖ gainsₖ yₖ gₖᵀ), for rows g of `draws` and y = W g of `steps`."""
    return jnp.multiply(keep, factor + matmul((gains[:, None] * steps).T, draws))


def width_of(steps: Array, scale: Array) -> Array:
    """The longest move of any coordinate, in units of its scale."""
    return jnp.max(jnp.abs(steps) / scale[None])


def limit_growth(growth: Array, width: Array) -> Array:
    """Holds a factor on W to what keeps the Gaussian's width in range."""
    too_wide, too_narrow = width > WIDTH_RANGE, width < 1 / WIDTH_RANGE
    return jnp.where(too_wide, 0.5, jnp.where(too_narrow, 2.0, growth))


def exact_update(factor: Array, draw: Array, rate: ArrayLike) -> Array:
    """A factor of (1 - c) M + c y yᵀ, exact to rounding, where M = W Wᵀ and y = W g.

    W ← √(1 - c) (W + q / (1 + s) y gᵀ), with q = c / (1 - c) and s = √(1 + q |g|²).

    Args:
        factor: W, any square matrix.
        draw: g, the standard normal vector behind the sample.
        rate: c, in [0, 1).

    Returns:
        The new W.

    Examples:
        >>> import jax.numpy as jnp
        >>> from pdjax import gaussian
        >>> factor = gaussian.exact_update(jnp.eye(2), jnp.array([3.0, 0.0]), 0.5)
        >>> (factor @ factor.T).round(6).tolist()
        [[5.0, 0.0], [0.0, 0.5]]
    """
    updated: Array = _exact_update(factor, draw, rate)
    return updated


def kjellstrom_update(factor: Array, draw: Array, rate: ArrayLike) -> Array:
    """Kjellström's rule, W ← (1 - b) W + b y gᵀ with y = W g.

    It is `exact_update` at c = 2b, to first order in b |g|².

    Args:
        factor: W, any square matrix.
        draw: g, the standard normal vector behind a passing sample.
        rate: b, in [0, 1).

    Returns:
        The new W.

    Examples:
        >>> import jax.numpy as jnp
        >>> from pdjax import gaussian
        >>> gaussian.kjellstrom_update(jnp.eye(2), jnp.array([3.0, 0.0]), 0.25).tolist()
        [[3.0, 0.0], [0.0, 0.75]]
    """
    updated: Array = _kjellstrom_update(factor, draw, rate)
    return updated


@jax.jit
def _exact_update(factor: Array, draw: Array, rate: ArrayLike) -> Array:
    rate = jnp.asarray(rate, factor.dtype)
    odds = rate / (1 - rate)
    gain = odds / (1 + jnp.sqrt(1 + odds * jnp.sum(draw**2)))
    return multiply(factor, draw[None], matmul(factor, draw)[None], gain[None], jnp.sqrt(1 - rate))


@jax.jit
def _kjellstrom_update(factor: Array, draw: Array, rate: ArrayLike) -> Array:
    rate = jnp.asarray(rate, factor.dtype)
    gain = rate / (1 - rate)
    return multiply(factor, draw[None], matmul(factor, draw)[None], gain[None], 1 - rate)
