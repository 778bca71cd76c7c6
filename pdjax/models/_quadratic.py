"""Quadratic energies of binary variables: Ising, QUBO and MaxCut."""

from typing import Any, ClassVar, Self, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from scipy import sparse

from pdjax.core.checks import float_dtype
from pdjax.models._arrays import matmul, namespace
from pdjax.models._discrete import Discrete
from pdjax.models._graph import DenseGraph, SparseGraph
from pdjax.models._matrices import (
    Edges,
    MatrixLike,
    as_coefficients,
    as_square,
    edges_of,
    narrow,
    undirected,
    widen,
)
from pdjax.models._packing import to_device


class Quadratic(Discrete):
    """H = Σ Jᵢⱼ (gain · vᵢvⱼ + shift) + Σ hᵢvᵢ + offset, where vᵢ is `low` in state 0 and else 1.

    `replace` swaps any of the three coefficients, under tracing too.

    Attributes:
        couplings: J. A matrix for dense input. For sparse input, one value for each edge from
            `graph.first` to `graph.second`, with the diagonal moved to `linear` or `offset`.
        linear: h.
        offset: a constant.
        graph: the pairs that are coupled.
    """

    couplings: Array
    linear: Array
    offset: Array
    graph: SparseGraph | DenseGraph

    low: ClassVar[float] = -1.0
    gain: ClassVar[float] = 1.0
    shift: ClassVar[float] = 0.0

    @property
    def size(self) -> int:
        return self.linear.shape[-1]

    def uniform(self) -> Array:
        return jnp.full((self.size, 2), -np.log(2), self.linear.dtype)

    def column_energies(self, states: Array) -> Array:
        return self._polynomial((states > 0).astype(np.int8) * int(1 - self.low) + int(self.low))

    def expected_energy(self, probs: Array) -> Array:
        means = self._means(probs)
        squares = self.low**2 * probs[:, 0] + probs[:, 1]
        variance_terms = self.graph.self_couplings(self.couplings) * (squares - means**2)
        return self._polynomial(means[:, None])[0] + self.gain * jnp.sum(variance_terms)

    def fields(self, log_probs: Array) -> Array:
        symmetric = self.graph.symmetric(self.couplings)
        coupled = self.graph.multiply(symmetric, self._means(jnp.exp(log_probs)))
        slopes = self.gain * coupled + self.own_terms()
        return jnp.stack([self.low * slopes, slopes], axis=-1)

    def local_field(self, probs: Array, leaf: int, index: Array) -> Array:
        coupled = self._means(self.graph.multiply_row(self.couplings, probs, index))
        slope = self.gain * coupled + self.own_terms()[index]
        return jnp.stack([self.low * slope, slope])

    def blocks(self) -> Array:
        return self.graph.colors if isinstance(self.graph, SparseGraph) else jnp.arange(self.size)

    def own_terms(self) -> Array:
        """The slope of H in each vᵢ that owes nothing to the other variables."""
        return self.linear + self.gain * (1 + self.low) * self.graph.self_couplings(self.couplings)

    def spin_form(self) -> tuple[Array, Array]:
        """W and b such that H = ½ sᵀWs + bᵀs + constant, with W as `graph.multiply` takes it."""
        middle, radius = (1 + self.low) / 2, (1 - self.low) / 2
        symmetric = self.gain * self.graph.symmetric(self.couplings)
        bias = self.own_terms()
        if middle:
            bias = bias + self.graph.multiply(symmetric, namespace(bias).full_like(bias, middle))
        return radius**2 * symmetric, radius * bias

    def widened(self) -> Self:
        """A model that is on the host, in float64."""
        names = "couplings", "linear", "offset"
        return self.replace(**{name: np.asarray(getattr(self, name), float) for name in names})

    def sparse(self) -> Self:
        """The same model with a list of edges in place of a matrix."""
        if isinstance(self.graph, SparseGraph):
            return self
        dtype = self.linear.dtype
        couplings, linear, offset = (
            widen(x, dtype) for x in (self.couplings, self.linear, self.offset)
        )
        return self.from_edges(edges_of(couplings), linear, offset, dtype)

    @classmethod
    def from_edges(
        cls, edges: Edges, linear: Any, offset: Any, dtype: np.dtype[Any], name: str = "the model"
    ) -> Self:
        """Builds a sparse model from checked coefficients. It folds in the diagonal."""
        # v² = (1 + low) v - low at both of a variable's values.
        linear = linear + cls.gain * (1 + cls.low) * edges.diagonal
        offset = offset + (cls.shift - cls.gain * cls.low) * edges.diagonal.sum()
        couplings, linear, offset = narrow(name, dtype, edges.weights, linear, offset)
        return to_device(cls(couplings, linear, offset, edges.graph()))

    def _means(self, probs: Array) -> Array:
        return self.low * probs[..., 0] + probs[..., 1]

    def _polynomial(self, values: Array) -> Array:
        pairs = self.gain * self.graph.total(self.couplings, values)
        if self.shift:
            pairs += self.shift * self.couplings.sum()
        return pairs + matmul(self.linear, values) + self.offset


class Ising(Quadratic):
    """H = sᵀJs + hᵀs + offset, for spins of -1 and 1."""


class Qubo(Quadratic):
    """H = xᵀJx + hᵀx + offset, for bits of 0 and 1."""

    low = 0.0


class MaxCut(Quadratic):
    """H = -(the weight of the edges between unlike spins) + hᵀs + offset."""

    gain = 0.5
    shift = -0.5


def ising(J: MatrixLike, h: ArrayLike | None = None) -> Ising:
    """The energy sᵀJs + hᵀs of spins s = 2 · state - 1.

    Args:
        J: couplings, dense or SciPy sparse. Every stored entry counts: a symmetric matrix counts
            each pair twice, repeated entries add up, and the diagonal adds a constant. A dense J
            may be traced.
        h: linear terms.

    Examples:
        >>> model = ising([[0, -1], [0, 0]], h=[0.5, 0])
        >>> float(model.energy([0, 0])), float(model.energy([0, 1]))
        (-1.5, 0.5)
    """
    return _build(Ising, "J", J, h)


def qubo(Q: MatrixLike, h: ArrayLike | None = None) -> Qubo:
    """The energy xᵀQx + hᵀx of bits x = state.

    Args:
        Q: dense or SciPy sparse. Every stored entry counts, and the diagonal is linear as x² = x.
            A dense Q may be traced.
        h: further linear terms.

    Examples:
        >>> float(qubo([[-1, 3], [0, -1]]).energy([1, 1]))
        1.0
    """
    return _build(Qubo, "Q", Q, h)


def maxcut(adjacency: MatrixLike, h: ArrayLike | None = None) -> MaxCut:
    """The energy -cut + hᵀs, where the state says which side each vertex is on.

    Args:
        adjacency: edge weights, dense or SciPy sparse. It is symmetric, or lists each edge once,
            as a triangle does. Repeated entries add up, and a self-loop is never cut.
        h: linear terms in the spins s = 2 · state - 1.

    Examples:
        >>> triangle = [[0, 1, 1], [1, 0, 1], [1, 1, 0]]
        >>> float(maxcut(triangle).energy([0, 1, 1]))
        -2.0
    """
    return _build(MaxCut, "adjacency", adjacency, h)


Kind = TypeVar("Kind", bound=Quadratic)


def _build(kind: type[Kind], name: str, matrix: MatrixLike, h: ArrayLike | None) -> Kind:
    matrix = as_square(name, matrix)
    linear = as_coefficients("h", h, matrix.shape[:1])
    dtype = float_dtype(matrix, linear)
    matrix, linear, offset = widen(matrix, dtype), widen(linear, dtype), np.zeros(())
    if kind is MaxCut:
        matrix = undirected(name, matrix)
    if sparse.issparse(matrix):
        return kind.from_edges(edges_of(matrix), linear, offset, dtype, name)
    couplings, linear, constant = narrow(name, dtype, matrix, linear, offset)
    return to_device(kind(couplings, linear, constant, DenseGraph()))
