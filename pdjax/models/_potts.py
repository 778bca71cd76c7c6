"""Variables with several states, coupled when they agree: the Potts model and colouring."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from scipy import sparse

from pdjax.core.checks import as_size, float_dtype, is_traced
from pdjax.core.linear import matmul
from pdjax.models._arrays import lookup
from pdjax.models._discrete import Discrete
from pdjax.models._graph import SparseGraph
from pdjax.models._matrices import (
    MatrixLike,
    as_coefficients,
    as_square,
    edges_of,
    narrow,
    require_size,
    widen,
)
from pdjax.models._packing import to_device


class Potts(Discrete):
    """H = Σ Jᵢⱼ [xᵢ = xⱼ] + Σ hᵢ(xᵢ) + offset.

    Attributes:
        couplings: J, one value for each edge from `graph.first` to `graph.second`.
        linear: h, shaped (variables, states).
        offset: a constant.
        graph: the pairs that are coupled.
    """

    couplings: Array
    linear: Array
    offset: Array
    graph: SparseGraph

    @property
    def size(self) -> int:
        return self.linear.shape[-2]

    @property
    def choices(self) -> int:
        return self.linear.shape[-1]

    def uniform(self) -> Array:
        return jnp.full_like(self.linear, -np.log(self.choices))

    def column_energies(self, states: Array) -> Array:
        agree = (lookup(states, self.graph.first) == lookup(states, self.graph.second)).astype(
            self.linear.dtype
        )
        own = jnp.take_along_axis(self.linear, states, axis=1)
        return matmul(self.couplings, agree) + jnp.sum(own, axis=0) + self.offset

    def expected_energy(self, probs: Array) -> Array:
        agree = jnp.sum(probs[self.graph.first] * probs[self.graph.second], axis=1)
        return jnp.sum(self.couplings * agree) + jnp.sum(self.linear * probs) + self.offset

    def fields(self, log_probs: Array) -> Array:
        return self.graph.multiply(self.couplings, jnp.exp(log_probs)) + self.linear

    def local_field(self, probs: Array, leaf: int, index: Array) -> Array:
        return self.graph.multiply_row(self.couplings, probs, index) + self.linear[index]

    def blocks(self) -> Array:
        return self.graph.colors


def potts(J: MatrixLike, states: int, h: ArrayLike | None = None) -> Potts:
    """The energy Σ Jᵢⱼ [xᵢ = xⱼ] + Σ hᵢ(xᵢ) of variables with several states each.

    Args:
        J: couplings, dense or SciPy sparse. Every stored entry counts, and a negative one rewards
            agreement. A dense J may be traced.
        states: how many states a variable has.
        h: the energy of each state, shaped (variables, states).

    Examples:
        >>> model = potts([[0, -1], [0, 0]], 3, h=[[0, 0, 0.5], [0, 0, 0]])
        >>> float(model.energy([2, 2])), float(model.energy([0, 1]))
        (-0.5, 0.0)
    """
    J = as_square("J", J)
    linear = as_coefficients("h", h, _table_shape("states", J.shape[0], states))
    dtype = float_dtype(J, linear)
    edges = edges_of(widen(J, dtype))
    couplings, linear, offset = narrow("J", dtype, edges.weights, linear, edges.diagonal.sum())
    return to_device(Potts(couplings, linear, offset, edges.graph()))


def coloring(adjacency: MatrixLike, colors: int) -> Potts:
    """The number of edges whose ends have one colour, so that a proper colouring has energy 0.

    Args:
        adjacency: dense or SciPy sparse. Two different vertices are joined if either of their
            entries is not zero. For weighted conflicts use `potts`.
        colors: how many colours there are.

    Examples:
        >>> triangle = [[0, 1, 1], [1, 0, 1], [1, 1, 0]]
        >>> float(coloring(triangle, 2).energy([0, 1, 1]))
        1.0
    """
    adjacency = as_square("adjacency", adjacency)
    _table_shape("colors", adjacency.shape[0], colors)
    dtype = float_dtype(adjacency)
    joined: Any = abs(widen(adjacency, dtype))
    edges = joined + joined.T != 0
    upper = jnp.triu(edges, 1) if is_traced(edges) else sparse.triu(sparse.coo_array(edges), 1)
    return potts(upper.astype(dtype), colors)


def _table_shape(name: str, variables: int, states: int) -> tuple[int, int]:
    states = as_size(name, states, 1)
    require_size(f"a model with {states} {name}, counting one for each,", variables * states)
    return variables, states
