"""The solver against closed forms, worked figures and a general-purpose optimiser."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from pdjax import SolveError, Status, maxent

FACES = np.arange(1.0, 7.0)
DIE = [0.05435, 0.07877, 0.11416, 0.16545, 0.23977, 0.34749]


def test_the_die(dtype):
    die = maxent.solve(FACES, 4.5)
    assert die.probs.dtype == dtype
    assert_allclose(die.probs, DIE, atol=1e-5)
    assert_allclose([die.multipliers[0], die.entropy, die.means[0]], [0.37105, 1.61358, 4.5], 2e-5)


@pytest.mark.parametrize(
    ("bounds", "probs", "multiplier"),
    [
        ({"lower": 4.5}, DIE, 0.37105),
        ({"lower": 3}, [1 / 6] * 6, 0),
        ({"lower": 1.5, "upper": 2.5}, DIE[::-1], -0.37105),
        ({"lower": 6}, [0, 0, 0, 0, 0, 1], 0),
        ({}, [1 / 6] * 6, 0),
    ],
)
def test_inequalities_bind_only_when_they_must(bounds, probs, multiplier):
    die = maxent.solve(FACES, **bounds)
    assert_allclose(die.probs, probs, atol=1e-5)
    assert_allclose(die.multipliers, [multiplier], atol=1e-5)


@pytest.mark.parametrize("unit", [1e-200, 1e-6, 1e6, 1e200])
def test_units_change_nothing(unit, dtype):
    assert_allclose(maxent.solve(FACES * unit, 4.5 * unit).probs, DIE, atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_every_kind_of_constraint_together_matches_slsqp(seed):
    rng = np.random.default_rng(seed)
    features, measure = rng.standard_normal((25, 4)), rng.uniform(0.2, 3, 25)
    truth = rng.dirichlet(np.full(25, 2.0))
    means, cap = truth @ features, np.maximum(truth, 0.05)
    lower, upper = means - [0, 0.01, np.inf, 0.5], means + np.array([0, 0.01, 0, -0.5])
    softness = np.array([0, 0, 0, 0.4])

    def loss(probs):
        miss = (probs @ features[:, 3] - upper[3]) / softness[3]
        return probs @ np.log(probs / measure) + miss**2 / 2

    constraints = [
        optimize.LinearConstraint([np.ones(25), features[:, 0]], [1, means[0]], [1, means[0]]),
        optimize.LinearConstraint(features[:, 1:3].T, lower[1:3], upper[1:3]),
    ]
    box = optimize.Bounds(1e-9, cap)
    expected = optimize.minimize(loss, truth, bounds=box, constraints=constraints, tol=1e-14).x
    found = maxent.solve(
        features, lower=lower, upper=upper, measure=measure, softness=softness, cap=cap
    )
    assert_allclose(found.probs, expected, atol=2e-6)


def test_caps_fill_the_best_rows_first():
    assert_allclose(maxent.solve(FACES, 5, cap=1 / 3).probs, [0, 0, 0, *[1 / 3] * 3], atol=1e-8)
    assert_allclose(maxent.solve(FACES, 3.5, cap=1 / 6).probs, 1 / 6)
    with pytest.raises(SolveError, match=r"infeasible within the caps.*feature 0 = 5\.01"):
        maxent.solve(FACES, 5.01, cap=1 / 3)
    with pytest.raises(SolveError, match=r"room for only 0\.6 "):
        maxent.solve(FACES, 3.5, cap=0.1)


@pytest.mark.parametrize("seed", range(25))
def test_status_and_support_match_linear_programming(seed):
    rng = np.random.default_rng(seed)
    features = rng.integers(0, 3, (12, 4)).astype(float)
    targets = features[: rng.integers(1, 5)].mean(axis=0) + (seed % 3 == 0) * np.eye(4)[0] / 2
    equalities = {"A_eq": np.vstack([features.T, np.ones(12)]), "b_eq": [*targets, 1]}
    most = [optimize.linprog(-row, **equalities).fun for row in np.eye(12)]
    if most[0] is None:
        with pytest.raises(SolveError, match="infeasible") as failure:
            maxent.solve(features, targets)
        assert np.all((features - targets) @ np.asarray(failure.value.result.certificate) < 0)
        return
    found = maxent.solve(features, targets)
    assert found.support.tolist() == [-share > 1e-9 for share in most]
    assert_allclose(found.probs @ features, targets, atol=1e-8)
    tilt = (found.logits - features @ found.multipliers)[found.support]
    assert np.ptp(tilt) < 1e-6


def test_long_sorted_data_with_a_rare_category(rng, dtype):
    """A sampled Hessian misses rare rows, and sorted rows make sums drift in float32."""
    group = np.repeat([0, 1, 2, 3], [60_000, 39_000, 997, 3])
    features = np.column_stack([np.eye(4)[group], rng.standard_normal(len(group))])
    for shares in ([0.3, 0.3, 0.2, 0.2], [0.5, 0.5, 0, 0]):
        probs = np.asarray(maxent.solve(features, [*shares, 0.5]).probs, np.float64)
        assert_allclose(
            probs @ features, [*shares, 0.5], atol=3e-5 if dtype == np.float32 else 1e-8
        )
    assert not probs[group > 1].any()


def test_a_measure_can_forbid_outcomes_and_have_any_size(dtype):
    found = maxent.solve(FACES, 2.0, measure=1e-60 * np.array([1, 1, 1, 0, 0, 0]))
    assert_allclose(found.probs, [1 / 3] * 3 + [0] * 3, atol=1e-6)
    assert_allclose(found.entropy, np.log(3e-60), 1e-6)
    assert not found.on_boundary


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": [1, 2, np.nan, 4, 5, 6]}, r"features must be finite.*\[2, 0\]"),
        ({"features": np.ones((2, 2, 2))}, "features must have shape"),
        ({"features": []}, "at least one outcome"),
        ({"targets": [1, 2]}, "targets must have one entry a feature"),
        ({"targets": np.inf}, "targets must be finite"),
        ({"lower": 2}, "not both"),
        ({"targets": None, "lower": 3, "upper": 2}, "lower must be at most upper"),
        ({"measure": -FACES}, "measure must be finite and not negative"),
        ({"measure": 0 * FACES}, "measure must be positive somewhere"),
        ({"cap": np.nan}, "cap must be"),
        ({"softness": -1}, "softness must be"),
        ({"tolerance": 0}, "tolerance must be positive"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        maxent.solve(**{"features": FACES, "targets": 4.5} | arguments)


def test_new_values_compile_nothing(compilations):
    maxent.solve(FACES, 4.5)
    compilations.clear()
    maxent.solve(FACES**2, 20, tolerance=1e-6, max_steps=50)
    with pytest.raises(SolveError, match="raise max_steps"):
        maxent.solve(FACES, 5.9, max_steps=1)
    assert not compilations


def test_steps_resume_and_agree_with_solve():
    state = maxent.step(maxent.init(FACES, 6.0))
    with pytest.raises(SolveError, match="has not finished"):
        maxent.result(state)
    state = jax.tree.map(np.asarray, state)
    while state.running:
        state = maxent.step(state)
    assert maxent.result(maxent.step(state)).probs.tolist() == [0, 0, 0, 0, 0, 1]


def test_traced_targets_keep_an_offset_out_of_float32(float32):
    probs = jax.jit(lambda target: maxent.solve(FACES / 3 + 1e6, target).probs)(1e6 + 1.5)
    assert_allclose(probs, DIE, atol=2e-5)


def test_a_batch_keeps_its_failures_to_themselves():
    features = np.tile(FACES, (4, 1))
    features[3, 0] = np.nan

    def loss(shift, masked):
        targets = jnp.array([4.5, 6.0, 7.0, 4.5]) + shift
        found = jax.vmap(maxent.solve)(features, targets)
        entropy = jnp.where(masked, jnp.where(found.ok, found.filled().entropy, 0), found.entropy)
        return entropy.sum(), found

    gradient = jax.jit(jax.grad(loss, has_aux=True))
    slope, found = gradient(0.0, True)
    assert found.status.tolist() == [0, 0, Status.INFEASIBLE, Status.INVALID_INPUT]
    assert_allclose(found.probs[0], DIE, atol=1e-5)
    assert np.isnan(found.probs[2:]).all()
    assert_allclose(slope, -0.37105, atol=1e-5)
    assert np.isnan(gradient(0.0, False)[0])
