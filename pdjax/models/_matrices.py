"""Checks users' matrices, dense or sparse, and turns them into edges on the host."""

from typing import Any, NamedTuple, TypeAlias, cast

import jax.numpy as jnp
import numpy as np
from scipy import sparse

from pdjax.core.checks import AnyArray, as_real, is_traced, require_finite
from pdjax.models._graph import SparseGraph
from pdjax.models._packing import Integers, color, pack

# An array, nested lists, or a SciPy sparse array or matrix.
MatrixLike: TypeAlias = Any

# A model of this many variables takes about 10 GB to anneal. The limit turns a slip in a file's
# header into an error, and keeps the rows of a kernel within 32 bits.
MOST_VARIABLES = 2**24
# Entries mirrored across the diagonal may differ by this share, as sums in another order do.
_ASYMMETRY = 1e-4


class Edges(NamedTuple):
    """A square matrix as its diagonal, and one sum Jᵢⱼ + Jⱼᵢ for each coupled pair i < j."""

    first: Integers
    second: Integers
    weights: AnyArray
    diagonal: AnyArray

    def graph(self, height: int | None = None, width: int | None = None) -> SparseGraph:
        colors = color(len(self.diagonal), self.first, self.second)
        tiles = pack(colors, owners(self.first, self.second), height=height, width=width)
        arrays: Any = self.first.astype(np.int32), self.second.astype(np.int32), colors
        return SparseGraph(arrays[0], arrays[1], arrays[2], tiles)


def owners(first: AnyArray, second: AnyArray) -> Integers:
    """The variable that reads each entry of a sparse graph."""
    return np.stack([np.asarray(first), np.asarray(second)], axis=1).ravel()


def as_matrix(name: str, matrix: MatrixLike) -> Any:
    """A finite matrix: a SciPy COO array if it came sparse, and otherwise an array."""
    if not sparse.issparse(matrix):
        matrix = as_real(name, matrix)
        require_finite(name, matrix)
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be a matrix, but has shape {matrix.shape}")
    if not sparse.issparse(matrix):
        return matrix
    try:
        matrix = cast(Any, matrix).tocoo()
        matrix = sparse.coo_array((as_real(name, matrix.data), matrix.coords), matrix.shape)
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}") from error
    for bad in np.flatnonzero(~np.isfinite(matrix.data))[:1]:
        place = f"[{matrix.row[bad]}, {matrix.col[bad]}]"
        raise ValueError(f"{name} must be finite, but is {matrix.data[bad]} at index {place}")
    return matrix


def as_square(name: str, matrix: MatrixLike) -> Any:
    matrix = as_matrix(name, matrix)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be square, but has shape {matrix.shape}")
    require_size(name, matrix.shape[0])
    return matrix


def require_size(name: str, variables: int) -> None:
    if variables > MOST_VARIABLES:
        raise ValueError(f"{name} has {variables:,} variables; the limit is {MOST_VARIABLES:,}")


def as_coefficients(name: str, terms: object, shape: tuple[int, ...]) -> AnyArray:
    """Finite coefficients of a known shape. None stands for zeros, and asks for no float width."""
    if terms is None:
        return np.zeros(shape, np.int8)
    array = as_real(name, terms)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, but has {array.shape}")
    require_finite(name, array)
    return array


def widen(array: Any, dtype: np.dtype[Any]) -> Any:
    """Float64 on the host, so that sums round only once. A traced array gets the model's width."""
    if is_traced(array):
        return array.astype(dtype)
    on_host: Any = array if sparse.issparse(array) else np.asarray(array)
    return on_host.astype(np.float64)


def narrow(name: str, dtype: np.dtype[Any], *arrays: AnyArray) -> list[Any]:
    """Gives a model's coefficients their float width, and refuses any that it cannot hold."""
    if not is_traced(arrays):
        with np.errstate(over="ignore"):
            size = sum(float(np.abs(array).sum(dtype=np.float64)) for array in arrays)
        limits = np.finfo(dtype)
        if size > float(limits.max) / 4 or 0 < size < float(limits.tiny / limits.eps):
            switch = ', or use float64 with jax.config.update("jax_enable_x64", True)'
            raise ValueError(
                f"the coefficients of {name} add up to {size:.3g}, which is out of range for "
                f"{dtype}; rescale them{switch if dtype == np.float32 else ''}"
            )
    return [array.astype(dtype) for array in arrays]


def edges_of(matrix: Any) -> Edges:
    """Merges repeated and mirrored entries. A traced matrix couples every pair."""
    if is_traced(matrix):
        first, second = np.triu_indices(len(matrix), 1)
        return Edges(first, second, (matrix + matrix.T)[first, second], jnp.diagonal(matrix))
    matrix = sparse.csr_array(matrix)
    upper = sparse.triu(matrix + matrix.T, 1, format="coo")
    return Edges(upper.row, upper.col, upper.data, matrix.diagonal())


def undirected(name: str, adjacency: Any) -> Any:
    """An adjacency matrix in which every entry counts: a symmetric one is halved."""
    if is_traced(adjacency):
        links = jnp.where(jnp.eye(len(adjacency), dtype=bool), 0, adjacency)
        mirrored = jnp.any((links != 0) & (links.T != 0))
        symmetric = jnp.abs(links - links.T).max(initial=0) <= _ASYMMETRY * abs(links).max(
            initial=0
        )
        return links * jnp.where(mirrored, jnp.where(symmetric, 0.5, jnp.nan), 1)
    if sparse.issparse(adjacency):
        matrix = sparse.csr_array(adjacency)
        links = matrix - sparse.diags_array(matrix.diagonal(), shape=matrix.shape)
    else:
        links = adjacency - np.diag(adjacency.diagonal())
    if not ((links != 0) * (links.T != 0)).sum():
        return links
    mismatch = abs(links - links.T)
    if mismatch.max() > _ASYMMETRY * abs(links).max():
        i, j = divmod(int(mismatch.argmax()), links.shape[1])
        raise ValueError(
            f"{name} must be symmetric or list each edge once, but [{i}, {j}] is "
            f"{links[i, j]} and [{j}, {i}] is {links[j, i]}"
        )
    return links / 2
