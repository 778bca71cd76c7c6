import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pdjax import SolveError, Status, gaussian
from tests.gaussian.objectives import SIZE, height, landscape

KEY = jax.random.key(0)
START = np.full(SIZE, 3.0)
CENTRE = landscape()[0].centre


def minimize(args, x0=START, key=KEY, **options):
    x0 = np.asarray(x0, args[0].centre.dtype)
    return gaussian.minimize(key, height, x0, args=args, **options)


def assert_finite(state):
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))


def test_reaches_a_target_on_a_rotated_ellipsoid_in_few_evaluations():
    args = landscape(1e6)
    found = minimize(args, target=1e-8)
    assert found.status == Status.TARGET_REACHED
    assert found.value == pytest.approx(float(height(found.x, *args)), rel=1e-6)
    assert found.value <= 1e-8
    assert found.evaluations < 1200  # CMA-ES takes about 1,500.


def test_with_no_target_or_budget_it_converges_to_rounding(dtype):
    found = minimize(landscape(1e4, dtype))
    assert (found.status, found.restarts) == (Status.CONVERGED, 1)
    assert found.x.dtype == found.value.dtype == dtype
    np.testing.assert_allclose(found.x, CENTRE, atol=200 * np.finfo(dtype).eps)


def test_restarts_find_the_global_minimum_of_rastrigin():
    args = landscape(ripple=10)
    assert minimize(args, scale=2.0, restarts=0).value > 0.5
    found = minimize(args, scale=2.0, target=1e-8)
    assert found.value <= 1e-8
    assert found.restarts > 0


@pytest.mark.parametrize("gain", [2.0**-20, 2.0**20])
def test_the_units_of_the_objective_change_nothing(gain):
    plain, scaled = minimize(landscape(1e3)), minimize(landscape(1e3, gain=gain))
    assert scaled.evaluations == plain.evaluations
    np.testing.assert_array_equal(scaled.x, plain.x)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_a_scale_that_is_far_off_only_costs_evaluations(dtype, scale):
    run = partial(minimize, landscape(100, dtype), scale=scale, target=1e-8, restarts=0)
    assert max(run(key=key).value for key in jax.random.split(KEY, 30)) <= 1e-8


def test_the_budget_is_never_passed_and_the_start_is_never_lost():
    found = minimize(landscape(), CENTRE, max_evaluations=21)
    assert (found.status, found.evaluations, found.value) == (Status.BUDGET_SPENT, 16, 0)


def test_leaves_a_centre_of_symmetry():
    assert minimize(landscape(ripple=-10), CENTRE, scale=0.1, restarts=0).value < -90


@pytest.mark.parametrize("hole", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite_rank_last(dtype, hole):
    found = minimize(landscape(100, dtype, holes=0.3, hole=hole), target=1e-8)
    assert 0 <= found.value <= 1e-8
    assert_finite(found.search)


@pytest.mark.parametrize(("offset", "reach", "scale"), [(5e-4, 1e-3, 1.0), (1.5, 1.0, 0.01)])
def test_finds_a_small_domain_from_inside_or_outside(offset, reach, scale):
    x0 = CENTRE + offset * np.eye(SIZE)[0]
    assert minimize(landscape(reach=reach), x0, scale=scale, target=1e-12).value <= 1e-12


def test_a_flat_objective_stays_finite(dtype):
    found = minimize(landscape(dtype=dtype, gain=0), max_evaluations=100_000)
    np.testing.assert_array_equal(found.x, START)
    assert_finite(found.search)


def test_coordinates_that_do_not_matter_are_not_taken_for_a_runaway():
    args = landscape(matrix=np.diag([1.0, 0, 0, 0, 0]), centre=np.zeros(SIZE), power=0.25)
    found = minimize(args, max_evaluations=100_000)
    assert abs(found.x[0]) < 1e-30
    assert_finite(found.search)


def test_condition_1e10(dtype):
    found = minimize(landscape(1e10, dtype, centre=np.zeros(SIZE)), target=1e-8)
    assert found.value <= 1e-8
    assert_finite(found.search)


def test_a_line(dtype):
    found = minimize(landscape(dtype=dtype, size=1), [3.0], max_evaluations=20_000)
    assert found.x[0] == pytest.approx(-1.5)
    assert_finite(found.search)


@pytest.mark.parametrize("restarts", [0, 1000])
def test_stays_finite_long_after_convergence(dtype, restarts):
    for features in ({}, {"centre": np.zeros(SIZE)}, {"gain": 0}):
        args = landscape(1e4, dtype, **features)
        found = minimize(args, restarts=restarts, max_evaluations=20_000)
        state = keep_stepping(found.search, args)
        assert state.evaluations == found.evaluations + 100_000
        assert state.best_value <= found.value
        assert_finite(state)


@jax.jit
def keep_stepping(state, args):
    return jax.lax.fori_loop(0, 12_500, lambda _, s: gaussian.step(s, height, args=args), state)


@pytest.mark.parametrize("x0", [0.5, 0.1, -7.0])
def test_an_optimum_on_the_bounds(dtype, x0):
    args = landscape(1e3, dtype, rotated=False)
    lower, upper = [0.1, -np.inf, 0.1, 0.5, -np.inf], [0.9, 0.7, np.inf, 0.5, 0.7]
    found = minimize(args, np.full(SIZE, x0), lower=lower, upper=upper, max_evaluations=20_000)
    expected = np.clip(CENTRE, lower, upper)
    np.testing.assert_allclose(found.x, expected, atol=100 * np.finfo(dtype).eps ** 0.5)
    assert found.value == pytest.approx(float(height(expected.astype(dtype), *args)), rel=1e-5)
    assert_finite(found.search)


def test_no_point_outside_the_bounds_is_evaluated_even_by_rounding(dtype):
    seen = []

    def record(x):
        seen.append(x.astype(np.float64))
        return x[0] - x[1] + x[2] ** 2

    options = {"lower": 0.7, "upper": 1.1, "scale": 50.0, "max_evaluations": 3000}
    found = gaussian.minimize(KEY, record, np.zeros(SIZE, dtype), traceable=False, **options)
    assert len(seen) == found.evaluations
    assert 0.7 <= np.min(seen) < 0.700001
    assert 1.099999 < np.max(seen) <= 1.1


def test_the_rank_only_method_is_blind_to_increasing_transforms():
    options = {"method": "ranks", "max_evaluations": 400}
    plain, warped = (minimize(landscape(100, power=p), **options) for p in (1, 0.25))
    np.testing.assert_array_equal(plain.x, warped.x)
    assert plain.value < 0.1


def test_a_large_population():
    found = minimize(landscape(1e6), population=512, target=1e-8)
    assert found.value <= 1e-8
    assert found.evaluations < 80 * 512


def test_the_classic_method_converges_and_holds_its_hit_rate():
    args = landscape(100)
    found = minimize(args, method="classic", target=1e-8)
    assert found.value <= 1e-8

    def count_hit(state, _):
        stepped = gaussian.step(state, height, args=args)
        return stepped, stepped.strategy.threshold < state.strategy.threshold

    hits = jax.lax.scan(count_hit, found.search, length=1000)[1]
    # The Gaussian narrows, as it must, only while the rate is a little below its goal.
    assert 0.7 / math.e < np.mean(np.asarray(hits)) < 1 / math.e


def test_a_pytree_with_its_own_scales_and_bounds():
    def cost(point):
        return jnp.sum((point["gains"] - 2) ** 2) + (1e6 * point["delay"] - 3) ** 2

    x0 = {"gains": np.zeros((2, 2), int), "delay": 0.0}
    scale, upper = {"gains": 1.0, "delay": 1e-6}, {"gains": [1.0, 5.0], "delay": None}
    found = gaussian.minimize(KEY, cost, x0, scale=scale, upper=upper)
    np.testing.assert_allclose(found.x["gains"], [[1, 2], [1, 2]], atol=1e-6)
    assert found.x["delay"] == pytest.approx(3e-6, rel=1e-6)


def test_vmap_over_keys_starts_and_arguments_fails_each_element_alone():
    def solve(key, x0, lower, centre, holes):
        args = (landscape()[0]._replace(centre=centre, holes=holes),)
        return gaussian.minimize(key, height, x0, lower=lower, upper=9.0, target=1e-12, args=args)

    centres = np.arange(5.0)[:, None].repeat(SIZE, axis=1)
    starts = np.array([5, 6, np.nan, 7, 8])[:, None].repeat(SIZE, axis=1)
    lower, holes = np.array([-9.0, -9, -9, 10, -9]), np.array([0, 0, 0, 0, 2.0])
    found = jax.jit(jax.vmap(solve))(jax.random.split(KEY, 5), starts, lower, centres, holes)
    codes = [Status.TARGET_REACHED] * 2 + [Status.INVALID_INPUT] * 2 + [Status.NOT_FINITE]
    assert found.status.tolist() == found.search.status.tolist() == codes
    assert found.evaluations[2:4].tolist() == [0, 0]
    np.testing.assert_allclose(found.x[:2], centres[:2], atol=1e-5)
    assert np.isnan(found.x[2:]).all()
    assert np.isfinite(found.filled().value).all()


def test_new_values_do_not_compile_again(compilations):
    key = jax.random.key(1)
    minimize(landscape())
    compilations.clear()
    minimize(landscape(ripple=10), -START, key, scale=2, target=-1, max_evaluations=3e4, restarts=9)
    assert not compilations


def test_an_objective_that_is_never_finite_is_an_error(dtype):
    with pytest.raises(SolveError, match="NaN or infinite at every point"):
        minimize(landscape(dtype=dtype, holes=2), max_evaluations=10**9)


def test_an_objective_with_no_minimum_is_an_error(dtype):
    with pytest.raises(SolveError, match="no minimum"):
        minimize(landscape(dtype=dtype, gain=0, slope=1, power=0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lower": 1, "upper": [2, 2, 0, 2, 2]}, "lower must not exceed upper.*coordinate 2"),
        ({"lower": np.nan}, "lower must be a number or -inf"),
        ({"upper": [1, 2]}, "upper must be a number, or numbers shaped like x0"),
        ({"scale": 0}, "scale must be positive"),
        ({"scale": {"a": 1}}, "scale must be a number"),
        ({"target": np.nan}, "target must be"),
        ({"target": [0, 1]}, "target must be one number"),
        ({"max_evaluations": 3}, "max_evaluations must be a whole number from 8"),
        ({"max_evaluations": 2**40}, "max_evaluations must be a whole number"),
        ({"restarts": -1}, "restarts must be"),
        ({"population": 7}, "population must be even"),
        ({"population": 8, "method": "classic"}, "population must be 1"),
        ({"method": "cma"}, "method must be one of"),
        ({"x0": [1.0, np.inf]}, "x0 must be finite"),
        ({"x0": []}, "x0 must hold between 1 and"),
        ({"x0": np.zeros(10**6)}, "x0 must hold between 1 and"),
        ({"x0": "origin"}, "x0 must hold real numbers"),
        ({"args": np.zeros(2)}, "args must be a tuple"),
        ({"fn": 3}, "fn must be a function"),
        ({"fn": jnp.abs}, r"fn must return one real number, not shape \(5,\)"),
        ({"fn": lambda x: None}, "not NoneType"),
        ({"key": 0}, "key must be a JAX random key"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        gaussian.minimize(**{"key": KEY, "fn": jnp.sum, "x0": START, **options})


@pytest.mark.parametrize("fn", [np.linalg.norm, math.fsum, lambda x: 1.0 if x[0] > 0 else 0.0])
def test_a_function_that_jax_cannot_trace_is_told_what_to_do(fn):
    with pytest.raises(TypeError, match="traceable=False"):
        gaussian.minimize(KEY, fn, START)


@pytest.mark.parametrize("transform", [jax.grad, jax.jacfwd])
def test_derivatives_are_refused_rather_than_zero(transform):
    def minimiser(centre):
        return gaussian.minimize(KEY, partial(lambda c, x: (x - c) ** 2, centre), 0.0).x

    with pytest.raises(TypeError, match="stop_gradient"):
        transform(minimiser)(1.0)
