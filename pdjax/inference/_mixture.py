"""The mixture system: one more coordinate picks among several copies of a one-to-one system."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pdjax.core.checks import as_size
from pdjax.core.linear import matmul
from pdjax.core.struct import static
from pdjax.inference._blocks import Blocks, aggregate, uniform_rows
from pdjax.inference._system import SemiCoordinates
from pdjax.models._structure import Scope

Parts = tuple[Array, Array]


class Mixture(SemiCoordinates):
    """Logits are a pair: those of the choice, and those of the components along a leading axis."""

    base: Blocks
    components: int = static()

    def uniform(self) -> Parts:
        choice = uniform_rows(np.array([self.components]))[0]
        return choice, lax.broadcast(self.base.uniform(), (self.components,))

    def decode(self, coordinates: Parts) -> Array:
        choice, parts = coordinates
        return self.base.decode(jnp.asarray(parts)[choice])

    def entropy(self, probs: Parts) -> Array:
        """The lower bound Σₖ wₖ (Sₖ - ln Σₗ wₗ BCₖₗ), where BC is the Bhattacharyya overlap.
        It is exact for components that are equal or disjoint."""
        weights, parts = probs
        tiny = float(np.finfo(parts.dtype).tiny) ** 0.5
        roots = jnp.sqrt(parts + tiny)
        overlaps = jnp.log(jnp.einsum("kis,lis->kli", roots, roots, precision="highest")).sum(-1)
        crowding = jnp.log(matmul(jnp.exp(overlaps), weights) + tiny)
        return jnp.sum(weights * (jax.vmap(self.base.entropy)(parts) - crowding))

    def marginals(self, probs: Parts, scopes: Sequence[Scope]) -> Array:
        weights, parts = probs
        return matmul(weights, jax.vmap(lambda part: self.base.marginals(part, scopes))(parts))

    def usage(self, probs: Parts) -> Parts:
        weights, parts = probs
        return jnp.ones_like(weights[0]), jnp.broadcast_to(weights[:, None], parts.shape[:2])


def mixture(base: Blocks | Sequence[int], components: int) -> Mixture:
    """The system whose products are mixtures.

    Args:
        base: an aggregate or shuffle system, or the variables' sizes for plain products.
        components: how many are mixed.

    Examples:
        >>> mixture([2, 2], 2).decode((1, jnp.array([[0, 0], [1, 0]]))).tolist()
        [1, 0]
    """
    if not isinstance(base, Blocks):
        if isinstance(base, SemiCoordinates):
            raise ValueError("base must be an aggregate or a shuffle system, or a list of sizes")
        base = aggregate(base)
    return Mixture(base.sizes, base, as_size("components", components, 1))
