"""The library's linear solve. Solvers call nothing else that reaches LAPACK on a batch."""

from collections.abc import Callable
from functools import partial, reduce

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import sequential_vmap

matmul = partial(jnp.matmul, precision="highest")  # GPUs would otherwise round float32 to TF32.

# Up to these sizes plain array operations beat a library call, and can fuse into one kernel.
LARGEST_PLAIN_SIDE = 24
LARGEST_PLAIN_TABLE = 2048
# Under vmap each column of an elimination is a pass over the whole batch, so LAPACK wins sooner.
_LARGEST_BATCHED_SIDE = 8
_LARGEST_UNROLLED_SIDE = 6


def contract(vector: Array, table: Array) -> Array:
    """Sums a table's first axis against a vector."""
    if table.size > LARGEST_PLAIN_TABLE:
        return jnp.tensordot(vector, table, 1, precision="highest")
    return jnp.sum(vector.reshape(-1, *[1] * (table.ndim - 1)) * table, axis=0)


def product(left: Array, right: Array) -> Array:
    """A matrix product that needs no library call when its inner side is short."""
    if len(right) > LARGEST_PLAIN_SIDE:
        return matmul(left, right)
    return reduce(jnp.add, (left[:, k, None] * right[None, k] for k in range(len(right))))


def solve(matrix: Array, rhs: Array) -> Array:
    """Solves matrix @ x = rhs for a vector or a matrix of columns, differentiably.

    A zero right-hand side gives zero even where the matrix is singular.
    """

    def solve_by(square: Array) -> Callable[[object, Array], Array]:
        def apply(_: object, target: Array) -> Array:
            solution, _ = solve_with_sign(
                square, target.reshape(len(target), -1), _LARGEST_BATCHED_SIDE
            )
            return jnp.where(jnp.all(target == 0), 0, solution.reshape(target.shape))

        return apply

    if rhs.size == 0:
        return rhs
    solution: Array = lax.custom_linear_solve(
        partial(matmul, matrix), rhs, solve_by(matrix), solve_by(matrix.T)
    )
    return solution


def solve_definite(matrix: Array, rhs: Array) -> Array:
    """`solve` for a positive definite matrix and a vector. A small one then needs no pivoting,
    which is most of the cost of a batch."""
    if len(rhs) > _LARGEST_UNROLLED_SIDE:
        return solve(matrix, rhs)
    for j in range(len(rhs)):
        column, pivotal = matrix[:, 0], jnp.arange(len(rhs)) == j
        row, entry = matrix[j, 1:] / column[j], rhs[j] / column[j]
        matrix = jnp.where(pivotal[:, None], row[None], matrix[:, 1:] - jnp.outer(column, row))
        rhs = jnp.where(pivotal, entry, rhs - column * entry)
    return rhs


def solve_with_sign(
    matrix: Array, columns: Array, largest_plain: int = LARGEST_PLAIN_SIDE
) -> tuple[Array, Array]:
    """Solves matrix @ x = columns, and tells whether the determinant is positive."""
    if len(matrix) <= largest_plain:
        return _eliminate(matrix, columns)
    result: tuple[Array, Array] = lax.platform_dependent(
        matrix,
        columns,
        cpu=partial(_factorise, sequential_vmap),
        default=partial(_factorise, jax.jit),
    )
    return result


def _factorise(
    batching: Callable[..., Callable[..., Array]], matrix: Array, columns: Array
) -> tuple[Array, Array]:
    """LU. On a CPU, two batched LAPACK calls can each wait for ever on the other's threads, so
    there a batch goes one matrix at a time."""

    def substitute(factors: Array, permuted: Array) -> Array:
        triangular = partial(lax.linalg.triangular_solve, factors, left_side=True)
        return triangular(triangular(permuted, lower=True, unit_diagonal=True), lower=False)

    factors, pivots, permutation = batching(lambda square: lax.linalg.lu(square))(matrix)
    swapped = pivots != jnp.arange(len(matrix), dtype=pivots.dtype)
    positive = jnp.sum(swapped ^ (jnp.diagonal(factors) < 0)) % 2 == 0
    return batching(substitute)(factors, columns[permutation]), positive


def _eliminate(matrix: Array, columns: Array) -> tuple[Array, Array]:
    """Gauss-Jordan elimination with partial pivoting, which neither swaps nor scales rows."""
    size = len(matrix)
    rows = jnp.arange(size, dtype=jnp.uint32)
    at = partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)

    def clear_column(k: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        # Each pass applies the last one's update, which lets XLA apply it in place.
        table, factors, pivot_row, pivots, cleared = carry
        table = table - factors[:, None] * pivot_row[None]
        column = at(table, k, 1)
        best = lax.argmax(jnp.where(cleared == size, jnp.abs(column), -1), 0, jnp.uint32)
        chosen = rows == best
        factors = jnp.where(chosen, 0, column * (1 / at(column, best)))
        pivots, cleared = jnp.where(chosen, column, pivots), jnp.where(chosen, k, cleared)
        return table, factors, at(table, best), pivots, cleared

    table = jnp.concatenate([matrix, columns], axis=1)
    blank = jnp.zeros_like(table[:, 0])
    start = table, blank, jnp.zeros_like(table[0]), blank, jnp.full_like(blank, size, jnp.uint32)
    table, factors, pivot_row, pivots, cleared = lax.fori_loop(
        jnp.uint32(0), jnp.uint32(size), clear_column, start
    )
    shuffled = (table - factors[:, None] * pivot_row[None])[:, size:] / pivots[:, None]
    order = jnp.sum(jnp.where(cleared[:, None] == rows[None], rows[:, None], 0), 0, jnp.uint32)
    inversions = (rows[:, None] < rows[None]) & (cleared[:, None] > cleared[None])
    flips = jnp.sum(inversions, dtype=jnp.int32) + jnp.sum(pivots < 0, dtype=jnp.int32)
    return shuffled.at[order].get(mode="clip"), flips % 2 == 0
