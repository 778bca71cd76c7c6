"""The Hessian of a team's free energy, applied and inverted without a matrix.

With H the Hessian of E[H] in the probabilities, and S Sᵀ = β (diag q - q qᵀ), the free energy's
Hessian is A = I + Sᵀ H S in the variables x that move the probabilities by S x. A is symmetric,
and positive at a minimum, so conjugate gradients suit it.
"""

from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from pdjax.core import krylov
from pdjax.core.implicit import Operator
from pdjax.core.layout import Layout
from pdjax.core.struct import PyTree
from pdjax.core.system import System

# A derivative that needs more iterations than this belongs to a nearly singular minimum.
_MOST_ITERATIONS = 2000


class Curvature:
    """A at one distribution. Vectors are flat, as `layout` orders them."""

    def __init__(
        self, layout: Layout, probs: Array, betas: Array, hessian: Callable[[Array], Array]
    ) -> None:
        self.layout, self.probs, self.hessian = layout, probs, hessian
        self.amplitudes, self.root_betas = jnp.sqrt(probs), jnp.sqrt(betas)
        self.scales = self.root_betas * self.amplitudes

    @classmethod
    def at(cls, system: System, log_probs: PyTree) -> Self:
        layout = Layout.of(log_probs)
        probs = jnp.exp(layout.flatten(log_probs))
        betas = jnp.where(layout.repeat(system.fixed), 0, layout.repeat(system.beta))

        def gradient(flat: Array) -> Array:
            return layout.flatten(jax.grad(system.model.expected_energy)(layout.unflatten(flat)))

        return cls(layout, probs, betas, jax.linearize(gradient, probs)[1])

    def project(self, x: Array) -> Array:
        """Drops the part of x that would change a coordinate's total probability."""
        return self._by_leaf(_project, x, self.amplitudes)

    def colour(self, x: Array) -> Array:
        """S x."""
        return self._by_leaf(lambda x, a, s: s * _project(x, a), x, self.amplitudes, self.scales)

    def whiten(self, fields: Array) -> Array:
        """Sᵀ u."""
        return self._by_leaf(_whiten, fields, self.probs, self.scales)

    def apply(self, x: Array) -> Array:
        image = self.hessian(self.colour(x))
        return self._by_leaf(lambda x, *rest: x + _whiten(*rest), x, image, self.probs, self.scales)

    def inverse(self, _: Operator, rhs: Array) -> Array:
        """(I + H S Sᵀ)⁻¹ rhs, by the Woodbury identity: how fields at a minimum answer a push."""
        return rhs - self.hessian(self._susceptibility(rhs))

    def inverse_transposed(self, _: Operator, rhs: Array) -> Array:
        return rhs - self._susceptibility(self.hessian(rhs))

    def _susceptibility(self, fields: Array) -> Array:
        return self.colour(krylov.solve_positive(self.apply, self.whiten(fields), _MOST_ITERATIONS))

    def _by_leaf(self, function: Callable[..., Array], *vectors: Array) -> Array:
        # XLA runs at half the speed where a flat operand meets a sum over each coordinate's states.
        return self.layout.flatten(jax.tree.map(function, *map(self.layout.unflatten, vectors)))


def _project(x: Array, amplitudes: Array) -> Array:
    return x - amplitudes * jnp.sum(amplitudes * x, axis=-1, keepdims=True)


def _whiten(fields: Array, probs: Array, scales: Array) -> Array:
    return scales * (fields - jnp.sum(probs * fields, axis=-1, keepdims=True))
