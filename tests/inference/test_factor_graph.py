import jax
import numpy as np
import pytest

import pdjax
from pdjax import inference, models
from tests.inference import oracle

EVIDENCE = {3: 2, 6: 1}


def test_energy_is_minus_the_log_weight():
    model, joint = oracle.random_model(0, EVIDENCE)
    energies = jax.jit(jax.vmap(model.energy))(np.array(list(np.ndindex(joint.shape))))
    np.testing.assert_allclose(np.exp(-energies), joint.ravel())


def test_converting_a_model_leaves_it_as_it_was():
    model = jax.tree.map(np.array, models.ising([[2.0, 1.0], [0.0, 3.0]]))
    for _ in range(2):
        assert inference.as_factor_graph(model).energy(np.array([1, 0])) == pytest.approx(4)


def test_it_is_a_core_model():
    model, joint = oracle.random_model(0, EVIDENCE, zeros=0)
    fit = pdjax.mean_field(model, model.uniform(), 1.0)
    rows = [row[:size] for row, size in zip(np.asarray(fit.probs), oracle.SIZES, strict=True)]
    product = oracle.weights(oracle.SIZES, [((v,), row) for v, row in enumerate(rows)])
    met = product > 0
    assert float(fit.free_energy) == pytest.approx(product[met] @ np.log(product[met] / joint[met]))
    np.testing.assert_allclose(pdjax.serial_step(model, fit.logits, 1.0), fit.logits, atol=1e-8)


def test_anneal_finds_the_most_probable_state(dtype):
    for seed in range(4):
        model, joint = oracle.random_model(seed, EVIDENCE, zeros=0.2)
        if joint.max() > 0:
            result = pdjax.anneal(jax.random.key(0), model)
            assert joint[tuple(result.state)] == joint.max()
            assert float(result.energy) == pytest.approx(-np.log(joint.max()), abs=1e-5)


@pytest.mark.parametrize(
    ("factors", "evidence", "message"),
    [
        ([((0, 1), np.ones(5))], None, r"factor 0 must have shape \(2, 3\)"),
        ([((1,), [1, -2, 1])], None, r"not negative, but is -2 at index \[1\]"),
        ([((0,), [1, np.nan])], None, "finite"),
        ([((0, 0), np.eye(2))], None, "must not repeat"),
        ([((2,), [1, 1])], None, "from 0 to 1"),
        ([], {1: 3}, "variable 1 the state 3, which is out of range"),
        ([], {-1: 0}, "variable -1, which is out of range"),
        ([], {0: 0.5}, "integer state"),
        ([], [0, 1], "must map variables"),
    ],
)
def test_bad_input_is_named(factors, evidence, message):
    with pytest.raises(ValueError, match=message):
        models.factor_graph([2, 3], factors, evidence)
