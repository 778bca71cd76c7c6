import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from pdjax.core import krylov, linear
from pdjax.core.implicit import implicit


@pytest.mark.parametrize("size", [1, 5, 24, 30])
def test_solutions_and_signs_match_numpy(size, rng):
    matrices, columns = rng.normal(size=(3, 7, size, size)), rng.normal(size=(3, 7, size, 2))
    matrices[0, :, 0, 0] *= size == 1  # A zero in the corner needs pivoting.
    solutions, positive = jax.jit(jax.vmap(jax.vmap(linear.solve_with_sign)))(matrices, columns)
    np.testing.assert_allclose(solutions, np.linalg.solve(matrices, columns), atol=1e-8)
    np.testing.assert_array_equal(positive, np.linalg.det(matrices) > 0)


def test_a_zero_right_hand_side_gives_zero_on_a_singular_matrix():
    np.testing.assert_array_equal(linear.solve(jnp.zeros((3, 3)), jnp.zeros(3)), 0)


def test_a_matrix_free_solve_is_nan_unless_it_converged():
    diagonal, rhs = jnp.geomspace(1, 1e4, 50), jnp.ones(50)
    np.testing.assert_allclose(
        krylov.solve_positive(lambda x: diagonal * x, rhs, 500), 1 / diagonal
    )
    assert np.isnan(krylov.solve_positive(lambda x: diagonal * x, rhs, 5)).all()


def test_a_root_gets_derivatives_of_both_orders():
    @jax.jit
    def cube_root(value):
        return implicit(lambda x: x**3 - value, jnp.cbrt(value))

    check_grads(cube_root, (jnp.array([2.0, 5.0]),), 2)
