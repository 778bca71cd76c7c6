import itertools

import jax
import numpy as np
import pytest

import pdjax
from pdjax import models
from tests.core import oracle


def padded(logits):
    return np.array([np.pad(x, (0, 4 - len(x)), constant_values=-np.inf) for x in logits])


def test_tables_match_their_sum_written_out(rng):
    terms = [((0, 1, 2), (2, 3, 4)), ((2, 0), (4, 2)), ((2, 0), (4, 2)), ((1,), (3,))]
    terms = [(scope, rng.normal(size=shape)) for scope, shape in terms]
    model, whole = models.tables(oracle.SIZES, terms), np.zeros(oracle.SIZES)
    for state in np.ndindex(oracle.SIZES):
        whole[state] = sum(table[tuple(state[i] for i in scope)] for scope, table in terms)
    states = np.indices(oracle.SIZES).reshape(3, -1).T
    np.testing.assert_allclose(jax.vmap(model.energy)(states), whole.ravel())
    _, logits = oracle.random_system(0)
    for name in ("parallel_step", "serial_step"):
        expected = padded(getattr(oracle, name)(whole, logits, 1.5))
        np.testing.assert_allclose(getattr(pdjax, name)(model, padded(logits), 1.5), expected)


@pytest.mark.parametrize("edges", [[(0, 1), (2, 1), (0, 1)], [(0, k) for k in range(1, 80)], []])
def test_pairwise_sweeps_match_a_loop_over_edges(edges, rng):
    unary, coupling, logits = rng.normal(size=(80, 2)), rng.normal(size=(2, 2)), np.zeros((80, 2))
    probs = np.full((80, 2), 0.5)
    for variable in range(80):
        field = unary[variable] + sum(coupling @ probs[j] for i, j in edges if i == variable)
        weights = np.exp(-field - sum(probs[i] @ coupling for i, j in edges if j == variable))
        probs[variable] = weights / weights.sum()
    found = pdjax.serial_step(models.pairwise(unary, edges, coupling), logits, 1.0)
    np.testing.assert_allclose(np.exp(found), probs)


def test_enumerated_gets_a_square_right():
    model = models.enumerated(lambda x, wanted: (x.sum() - wanted) ** 2, [2, 3, 2], args=(2,))
    mean = np.mean([(sum(x) - 2) ** 2 for x in itertools.product(range(2), range(3), range(2))])
    assert model.expected_energy(np.exp(model.uniform())) == pytest.approx(mean)


def test_each_coordinate_weighs_several_hamiltonians_in_its_own_way():
    (first, logits), (second, _) = oracle.random_system(1), oracle.random_system(2)
    parts = [models.tables(oracle.SIZES, [((0, 1, 2), table)]) for table in (first, second)]
    weights = np.array([1.0, -2.0, 0.0])
    expected = [
        oracle.response(0.5 * first + w * second, logits, i, 1) for i, w in enumerate(weights)
    ]
    found = pdjax.parallel_step(models.weighted(parts, [0.5, weights]), padded(logits), 1.0)
    np.testing.assert_allclose(found, padded(expected))
    found = pdjax.free_energy(models.weighted(parts, [0.5, -2.0]), padded(logits), 1.0)
    assert found == pytest.approx(oracle.free_energy(0.5 * first - 2 * second, logits, 1))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: models.tables([2, 2], [((0, 2), np.eye(2))]), "from 0 to 1"),
        (lambda: models.tables([2, 3], [((0, 1), np.eye(2))]), r"must have shape \(2, 3\)"),
        (lambda: models.tables([2], [((0,), [0, np.nan])]), "term 0 must be finite"),
        (lambda: models.pairwise(np.eye(2), [(1, 1)], np.eye(2)), "must not repeat"),
        (lambda: models.enumerated(sum, [2] * 100), "the limit is"),
    ],
)
def test_bad_terms_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_enumerated_reads_its_function_afresh_each_time():
    setting = {}

    def energy(state):
        return setting["weight"] * state.sum().astype(float)

    for weight in (1.0, 2.0):
        setting["weight"] = weight
        assert models.enumerated(energy, [2, 2]).energy(np.array([1, 1])) == 2 * weight
