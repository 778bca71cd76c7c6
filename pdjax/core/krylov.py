"""The matrix-free side of the linear solve."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

# Starting again from the true residual cures the drift of the recurrences, and their breakdowns.
_RESTARTS = 6


class Krylov(NamedTuple):
    """The state of conjugate gradients. Where `downhill`, `direction` has negative curvature."""

    solution: Array
    residual: Array
    direction: Array
    square: Array  # Of the residual's length.
    downhill: Array
    iterations: Array


def conjugate_gradients(
    operator: Callable[[Array], Array], rhs: Array, tolerance: ArrayLike, most: ArrayLike
) -> Krylov:
    """Iterates on a symmetric operator, to a relative residual or until it proves indefinite."""
    square = jnp.sum(rhs * rhs)

    def unfinished(state: Krylov) -> Array:
        return (state.square > tolerance**2 * square) & ~state.downhill & (state.iterations < most)

    def advance(state: Krylov) -> Krylov:
        image = operator(state.direction)
        curvature = jnp.sum(state.direction * image)
        downhill = curvature <= 0
        length = jnp.where(downhill, 0, state.square / curvature)
        residual = state.residual - length * image
        square = jnp.sum(residual * residual)
        direction = residual + square / state.square * state.direction
        direction = jnp.where(downhill, state.direction, direction)
        solution = state.solution + length * state.direction
        return Krylov(solution, residual, direction, square, downhill, state.iterations + 1)

    start = Krylov(jnp.zeros_like(rhs), rhs, rhs, square, jnp.bool(False), jnp.int32(0))
    return lax.while_loop(unfinished, advance, start)


class _State(NamedTuple):
    solution: Array
    residual: Array
    shadow: Array
    direction: Array
    shadow_direction: Array
    best: Array
    least: Array  # The length of the best solution's residual.
    iterations: Array


def biconjugate_gradients(
    operator: Callable[[Array], Array], rhs: Array, tolerance: ArrayLike, most: int
) -> Array:
    """The best iterate on the way to a relative residual. It keeps no basis, unlike GMRES, and
    unlike BiCGSTAB it copes with the imaginary eigenvalues of competitive games."""
    transposed, size = jax.linear_transpose(operator, rhs), _length(rhs)

    def advance(state: _State) -> _State:
        image, overlap = operator(state.direction), jnp.sum(state.shadow * state.residual)
        length = overlap / jnp.sum(state.shadow_direction * image)
        solution, residual = (
            state.solution + length * state.direction,
            state.residual - length * image,
        )
        shadow = state.shadow - length * transposed(state.shadow_direction)[0]
        turn, left = jnp.sum(shadow * residual) / overlap, _length(residual)
        return _State(
            solution,
            residual,
            shadow,
            residual + turn * state.direction,
            shadow + turn * state.shadow_direction,
            jnp.where(left < state.least, solution, state.best),
            jnp.fmin(left, state.least),
            state.iterations + 1,
        )

    blank = jnp.zeros_like(rhs)
    return lax.while_loop(
        lambda state: (state.least > tolerance * size) & (state.iterations < most),
        advance,
        _State(blank, rhs, rhs, rhs, rhs, blank, size, jnp.int32(0)),
    ).best


def solve(operator: Callable[[Array], Array], rhs: Array, most: int) -> Array:
    """Inverts any operator. NaN unless the true residual is small."""

    def restarted(unit: Array, eps: float) -> tuple[Array, Array]:
        goal = eps**0.65 * _length(unit)

        def refine(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            solution, residual, count = carry
            needed = goal / _length(residual)
            solution += biconjugate_gradients(operator, residual, needed / 2, most)
            return solution, unit - operator(solution), count + 1

        solution, residual, _ = lax.while_loop(
            lambda carry: (_length(carry[1]) > goal) & (carry[2] < _RESTARTS),
            refine,
            (jnp.zeros_like(rhs), unit, jnp.int32(0)),
        )
        return solution, residual

    return _checked(restarted, rhs)


def solve_positive(operator: Callable[[Array], Array], rhs: Array, most: int) -> Array:
    """Inverts a symmetric positive operator. NaN unless the true residual is small."""

    def once(unit: Array, eps: float) -> tuple[Array, Array]:
        solution = conjugate_gradients(operator, unit, eps**0.75, most).solution
        return solution, unit - operator(solution)

    return _checked(once, rhs)


def _checked(method: Callable[[Array, float], tuple[Array, Array]], rhs: Array) -> Array:
    """Runs a method that gives a solution and its residual, on a right-hand side of size 1."""
    eps, size = float(jnp.finfo(rhs.dtype).eps), jnp.max(jnp.abs(rhs), initial=0)
    unit = rhs / jnp.where(size > 0, size, 1)
    solution, residual = method(unit, eps)
    return jnp.where(_length(residual) <= eps**0.4 * _length(unit), size * solution, jnp.nan)


def _length(vector: Array) -> Array:
    length: Array = jnp.linalg.norm(vector.ravel())
    return length
