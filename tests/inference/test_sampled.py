import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pdjax
from benchmarks.inference import references
from pdjax import inference, models
from pdjax.inference import _network, _plan
from pdjax.runtime import backend
from tests.inference import oracle

KEY = jax.random.key(0)
EVIDENCE = {6: 1}


@pytest.fixture(params=["cpu", "accelerator"])
def layout(request, monkeypatch):
    """Runs a test with each back end's schedule. Plans are cached, so it clears them."""
    monkeypatch.setattr(backend, "on_cpu", lambda: request.param == "cpu")
    monkeypatch.setitem(_network._LANES, False, 4)
    _plan._cached_network.cache_clear()
    yield
    _plan._cached_network.cache_clear()


@pytest.mark.usefixtures("layout")
def test_a_narrow_system_estimates_a_wider_model():
    model, joint = oracle.random_model(0, EVIDENCE)
    result, log_z = pdjax.infer(KEY, model, max_parents=1), np.log(joint.sum())
    assert (result.exact, result.width) == (False, 1)
    assert abs(result.log_z - log_z) < 3 * result.spread < 0.1
    assert log_z - 0.2 < result.lower_bound <= log_z + 1e-12
    np.testing.assert_allclose(result.marginals, oracle.marginals(joint), atol=0.02)
    samples = result.sample(KEY, 50_000)
    assert (joint[tuple(samples.T)] > 0).all()
    assert oracle.distance(oracle.frequencies(samples, oracle.SIZES), joint) < 0.05


def test_a_concrete_model_keeps_its_strongest_parents_under_jit():
    model = oracle.random_model(0, EVIDENCE)[0]

    def draws():
        return inference.plan(model, max_parents=1).work.draw

    jax.tree.map(np.testing.assert_array_equal, jax.jit(draws)(), draws())


def test_gradients_are_the_estimated_marginals_and_failures_are_flagged():
    model, joint = oracle.random_model(0, EVIDENCE)
    plan = inference.plan(model, max_parents=1)

    def log_z(model):
        result = pdjax.infer(KEY, model, plan=plan, rounds=6)
        return result.filled().log_z, result.status

    impossible = model.replace(zeros=jnp.ones_like(model.zeros))
    broken = model.replace(energies=model.energies.at[0].set(np.nan))
    batch = jax.tree.map(lambda *leaves: jnp.stack(leaves), model, impossible, broken)
    gradients, codes = jax.jit(jax.vmap(jax.grad(log_z, has_aux=True)))(batch)
    status = pdjax.Status
    assert codes.tolist() == [status.BUDGET_SPENT, status.UNRELIABLE, status.INVALID_INPUT]
    assert (gradients.energies[1:] == 0).all()
    for scope, table in zip(oracle.SCOPES, model.split(gradients.energies[0]), strict=True):
        np.testing.assert_allclose(-table, oracle.marginal(joint, scope), atol=0.02)


@pytest.mark.parametrize("beta", [0.3, 8.0])
def test_a_spin_glass_is_weighed_rightly_hot_and_cold(beta, float32):
    rng = np.random.default_rng(1)
    couplings = references.grid_couplings(9, rng.normal(size=144))
    model = models.ising(couplings, 0.05 * rng.normal(size=81))
    exact, found = (pdjax.infer(KEY, model, beta=beta, max_parents=most) for most in (None, 4))
    assert (exact.exact, found.exact) == (True, False)
    assert abs(found.log_z - exact.log_z) < min(3 * found.spread + 1e-3, 0.1)
    # When hot, no product does much better than the uniform one, whose mean energy is 0.
    assert (81 * np.log(2) if beta < 1 else exact.log_z - 4) < found.lower_bound
    assert found.lower_bound < exact.log_z + 1e-3
    assert np.abs(found.marginals - exact.marginals).max() < 0.03


def test_the_kac_ward_formula_agrees_with_elimination():
    couplings = references.grid_couplings(9, np.random.default_rng(1).normal(size=144))
    exact = pdjax.infer(KEY, models.ising(couplings))
    assert references.kac_ward(9, couplings) == pytest.approx(float(exact.log_z))
