import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, stats

from benchmarks.gaussian.regions import inside, make_region, start_near_the_wall
from pdjax import SolveError, Status, gaussian

KEY = jax.random.key(0)


def center(region, x0, budget, dtype=np.float64, **options):
    region = region._replace(
        **{name: getattr(region, name).astype(dtype) for name in ("centre", "whiten", "faces")}
    )
    x0 = np.asarray(x0, dtype)
    return gaussian.center(KEY, inside, x0, max_evaluations=budget, args=(region,), **options)


@pytest.mark.parametrize(("kind", "budget"), [("ball", 1e5), ("box", 2e5), ("simplex", 2e6)])
def test_centre_shape_yield_and_volume_in_ten_dimensions(rng, dtype, kind, budget):
    region = make_region(kind, 10, rng)
    found = center(region, start_near_the_wall(region, rng), budget, dtype)
    assert found.mean.dtype == found.factor.dtype == found.log_volume.dtype == dtype
    assert budget - 32 <= int(found.evaluations) <= budget
    assert np.linalg.norm(region.whiten @ (np.asarray(found.mean) - region.centre)) < 0.15
    assert np.linalg.cond(region.whiten @ np.asarray(found.factor)) < 1.4
    assert found.hit_rate == pytest.approx(1 / math.e, abs=0.03)
    assert abs(float(found.log_volume) - region.log_volume) < min(0.05, 3 * found.log_volume_stderr)


@pytest.mark.parametrize("kind", ["box", "simplex"])
def test_the_standard_error_is_the_spread_of_the_volumes(rng, kind):
    region = make_region(kind, 10, rng)
    runs = [
        gaussian.center(key, inside, region.centre, max_evaluations=1e5, args=(region,))
        for key in jax.random.split(KEY, 16)
    ]
    scores = [(run.log_volume - region.log_volume) / run.log_volume_stderr for run in runs]
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.6


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_a_start_on_the_wall_and_a_scale_far_off(rng, scale):
    region = make_region("box", 10, rng)
    x0 = region.centre + np.linalg.solve(region.whiten, np.repeat([1 - 1e-9, 0], [3, 7]))
    found = center(region, x0, 1e5, scale=scale)
    assert found.log_volume == pytest.approx(region.log_volume, abs=0.07)


@pytest.mark.parametrize(("method", "rate"), [("classic", 1 / math.e), ("batch", 0.9)])
def test_the_width_in_a_ball_is_that_of_the_chi_square_law(rng, method, rate):
    region = make_region("ball", 3, rng)
    found = center(region, region.centre, 1e5, method=method, hit_rate=rate, volume=False)
    assert found.log_volume is None
    assert found.hit_rate == pytest.approx(rate, abs=0.02)
    widths = np.linalg.svd(region.whiten @ found.factor)[1]
    np.testing.assert_allclose(widths, stats.chi2.ppf(rate, 3) ** -0.5, rtol=0.08)


def test_a_region_that_is_not_convex_over_a_pytree():
    def in_banana(point):
        return (jnp.abs(point["y"] - point["x"] ** 2) < 0.2) & (jnp.abs(point["x"]) < 1)

    found = gaussian.center(KEY, in_banana, {"x": 0.9, "y": 0.8}, max_evaluations=100_000)
    assert in_banana({"x": found.mean["x"], "y": found.mean["x"] ** 2})
    assert np.exp(found.log_volume) == pytest.approx(0.8, rel=0.04)


def in_two_intervals(x):
    return ((x > 0) & (x < 1)) | ((x > 1.1) & (x < 1.5))


@pytest.mark.parametrize("tolerance", [0.12, 0.5, 5.0])
def test_the_centre_of_greatest_yield_matches_a_closed_form(tolerance):
    def exact_yield(mean):
        return stats.norm.cdf([0, 1, 1.1, 1.5], mean, tolerance) @ [-1, 1, -1, 1]

    best = -optimize.minimize_scalar(lambda m: -exact_yield(m), bounds=(0, 1)).fun
    found = gaussian.center(KEY, in_two_intervals, 0.01, max_evaluations=1e5, deviation=tolerance)
    assert found.factor.tolist() == [[tolerance]]
    assert exact_yield(found.mean) > best - 0.02 * min(best, 1 - best) - 1e-4
    assert abs(found.hit_rate - exact_yield(found.mean)) < 4 * found.hit_rate_stderr


def test_tolerances_with_no_yield_are_an_error():
    with pytest.raises(SolveError, match="too few samples"):
        gaussian.center(KEY, in_two_intervals, 0.5, max_evaluations=1e4, deviation=1e9)


@pytest.mark.parametrize("open_sides", [1, 9, 10])
def test_an_unbounded_region_is_an_error(rng, dtype, open_sides):
    region = make_region("box", 10, rng)
    region.faces[:, :open_sides] = 0
    with pytest.raises(SolveError, match="bounded"):
        center(region, region.centre, 1e5, dtype)


def test_a_budget_too_small_for_an_estimate_is_an_error(rng):
    region = make_region("simplex", 10, rng)
    with pytest.raises(SolveError, match="raise max_evaluations"):
        center(region, region.centre, 4000)


def test_a_start_that_fails_is_an_error(rng):
    region = make_region("ball", 10, rng)
    with pytest.raises(ValueError, match="x0 fails the test"):
        center(region, region.centre + 100, 1e5)


def test_under_vmap_each_element_fails_alone():
    def solve(key, x0, radius):
        return gaussian.center(key, lambda x: jnp.abs(x) < radius, x0, max_evaluations=20_000)

    starts, radii = np.array([0.5, 0.5, 3, np.nan]), np.array([1, 50, 1, 1.0])
    found = jax.vmap(solve)(jax.random.split(KEY, 4), starts, radii)
    assert found.status[2:].tolist() == [Status.INFEASIBLE, Status.INVALID_INPUT]
    np.testing.assert_allclose(np.exp(found.log_volume), [2, 100, np.nan, np.nan], rtol=0.04)


def test_new_values_do_not_compile_again(rng, compilations):
    ball, box = make_region("ball", 10, rng), make_region("box", 10, rng)
    center(ball, ball.centre, 50_000)
    compilations.clear()
    center(box, box.centre, 60_000, scale=2, hit_rate=0.4)
    assert not compilations


def test_stepping_by_hand_finds_the_centre():
    state = gaussian.center_init(KEY, 0.01, scale=0.01)
    for batch in range(400):
        state = gaussian.center_step(state, in_two_intervals, age=max(batch - 100, 0))
    assert state.mean[0] == pytest.approx(0.73, abs=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_evaluations": 100}, "max_evaluations must be a whole number from 800"),
        ({"hit_rate": 1}, "hit_rate must be between 0 and 1"),
        ({"deviation": -1}, "deviation must be finite and not negative"),
        ({"deviation": 1, "method": "classic"}, "cannot take a deviation"),
        ({"population": 2}, "population must be"),
        ({"feasible": lambda x: 1 - x}, "feasible must return True or False"),
    ],
)
def test_bad_arguments_are_named(options, message):
    defaults = {"feasible": in_two_intervals, "x0": 0.5, "max_evaluations": 1e4}
    with pytest.raises(ValueError, match=message):
        gaussian.center(KEY, **{**defaults, **options})
