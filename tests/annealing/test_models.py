import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import pdjax
from pdjax import models
from pdjax.models._packing import color
from tests.annealing import brute

SIZE = 5
RNG = np.random.default_rng(0)
MATRIX = RNG.normal(size=(SIZE, SIZE)) * (RNG.random((SIZE, SIZE)) < 0.6)
UPPER, LINEAR, TABLE = np.triu(MATRIX, 1), RNG.normal(size=SIZE), RNG.normal(size=(SIZE, 3))
CLAUSES = [[1, -2], [], [3, -3], [2, 2, 4], [-1, 2, -3, 4, 5], [-5], [1, 3, 4]]
WEIGHTS = RNG.random(len(CLAUSES))

CASES = {
    "ising": lambda: (models.ising(MATRIX, LINEAR), lambda x: brute.ising(MATRIX, x, LINEAR)),
    "sparse ising": lambda: (
        models.ising(sparse.csr_matrix(MATRIX), LINEAR),
        lambda x: brute.ising(MATRIX, x, LINEAR),
    ),
    "qubo": lambda: (models.qubo(MATRIX, LINEAR), lambda x: brute.qubo(MATRIX, x, LINEAR)),
    "sparse qubo": lambda: (models.qubo(sparse.coo_array(MATRIX)), lambda x: brute.qubo(MATRIX, x)),
    "maxcut": lambda: (
        models.maxcut(UPPER + UPPER.T + np.eye(SIZE)),
        lambda x: -brute.cut(UPPER, x),
    ),
    "sparse maxcut": lambda: (
        models.maxcut(sparse.csc_array(UPPER.T)),
        lambda x: -brute.cut(UPPER, x),
    ),
    "potts": lambda: (
        models.potts(MATRIX, 3, TABLE),
        lambda x: brute.agreements(MATRIX, x) + TABLE[np.arange(SIZE), x].sum(axis=1),
    ),
    "coloring": lambda: (
        models.coloring(MATRIX, 3),
        lambda x: brute.agreements(np.triu((MATRIX != 0) | (MATRIX.T != 0), 1), x),
    ),
    "maxsat": lambda: (
        models.maxsat(CLAUSES, WEIGHTS),
        lambda x: brute.unsatisfied(CLAUSES, x) @ WEIGHTS,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_energies_and_fields_match_enumeration(name, rng):
    model, energy = CASES[name]()
    states = brute.every_state(SIZE, model.choices)
    probs = rng.dirichlet(np.ones(model.choices), SIZE)
    exact, chances = energy(states), probs[np.arange(SIZE), states].prod(axis=1)
    fields = np.stack([np.bincount(column, chances * exact) for column in states.T]) / probs

    @jax.jit
    def measure(model):
        local = jax.vmap(lambda i: model.local_field(jnp.asarray(probs), 0, i))(jnp.arange(SIZE))
        expected = model.expected_energy(jnp.asarray(probs))
        return jax.vmap(model.energy)(states), expected, model.fields(jnp.log(probs)), local

    energies, expected, *found = jax.device_get(measure(model))
    np.testing.assert_allclose(energies, exact, atol=1e-12)
    np.testing.assert_allclose(expected, chances @ exact)
    for field in found:
        np.testing.assert_allclose(field - field[:, :1], fields - fields[:, :1], atol=1e-12)


@pytest.mark.parametrize(
    ("build", "coefficients"),
    [
        (models.qubo, (MATRIX, LINEAR)),
        (
            lambda w: models.maxcut(sparse.csr_array(UPPER)).replace(couplings=w),
            (UPPER[UPPER != 0],),
        ),
        (lambda matrix, table: models.potts(matrix, 2, table), (MATRIX, TABLE[:, :2])),
        (lambda weights: models.maxsat(CLAUSES, weights), (WEIGHTS,)),
    ],
    ids=["qubo", "maxcut", "potts", "maxsat"],
)
def test_free_energy_and_fields_have_derivatives_in_the_coefficients(build, coefficients, rng):
    @jax.jit
    @jax.value_and_grad
    def loss(coefficients):
        model, logits = build(*coefficients), TABLE[:, :2]
        return pdjax.free_energy(model, logits, 0.7) + jnp.sum(jnp.sin(model.fields(logits)))

    direction = [rng.normal(size=x.shape) * (x != 0) for x in coefficients]
    up, down = (
        loss([x + step * d for x, d in zip(coefficients, direction, strict=True)])[0]
        for step in (1e-6, -1e-6)
    )
    slope = sum(map(np.vdot, loss(list(coefficients))[1], direction))
    np.testing.assert_allclose(slope, (up - down) / 2e-6, rtol=1e-6)


def test_mean_field_of_a_sparse_model_is_that_of_its_matrix():
    dense, listed = (models.ising(form(MATRIX), LINEAR) for form in (np.array, sparse.csr_array))
    found = pdjax.mean_field(listed, listed.uniform(), 0.3)
    np.testing.assert_allclose(pdjax.gaps(dense, found.logits, 0.3), 0, atol=1e-12)


def test_repeated_entries_add_up_and_a_hard_clause_outweighs_the_rest():
    repeated = sparse.coo_array(([1, 2, 4, 8], ([0, 0, 1, 1], [1, 1, 0, 1])), (2, 2))
    assert models.qubo(repeated).energy([1, 1]) == 15
    formula = models.maxsat([[1], [1], [-1]], [2, 3, np.inf])
    assert (formula.energy([0]), formula.energy([1]), formula.violations([1])) == (5, 6, 1)


def test_jit_can_tell_apart_models_with_like_arrays():
    """Its cache compares structures, and would run one's program on the other."""
    builders = models.ising, models.qubo, models.maxcut
    ising, qubo, maxcut = (jax.tree.structure(build(np.eye(2, k=1))) for build in builders)
    assert ising != qubo != maxcut != ising


def test_blocks_share_no_term(rng):
    first, second = rng.integers(300, size=(2, 4000))
    colors = color(300, first, second)
    assert np.all((colors[first] != colors[second]) | (first == second))
    blocks = np.asarray(models.maxsat(CLAUSES).blocks())
    assert len(set(blocks)) == SIZE


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: models.ising([[0, np.nan], [0, 0]]), r"J must be finite.*\[0, 1\]"),
        (
            lambda: models.qubo(sparse.csr_array([[0, 0], [np.inf, 0]])),
            r"Q must be finite.*\[1, 0\]",
        ),
        (lambda: models.ising(np.eye(2), [0, np.nan]), "h must be finite"),
        (lambda: models.ising(np.eye(2), [0]), r"h must have shape \(2,\)"),
        (lambda: models.qubo(np.ones((2, 3))), "Q must be square"),
        (lambda: models.qubo(np.eye(2) * 1j), "real numbers"),
        (lambda: models.qubo(sparse.coo_array((2**25, 2**25))), "the limit is"),
        (lambda: models.qubo(sparse.csr_array(([1], [5], [0, 1, 1]), (2, 2))), "index 5 exceeds"),
        (lambda: models.maxcut([[0, 1], [2, 0]]), "symmetric or list each edge once"),
        (lambda: models.coloring(np.eye(2), 0), "colors must be a whole number from 1"),
        (lambda: models.maxsat([[1, 0]]), "literal 0 in clause 0 is out of range"),
        (lambda: models.maxsat([[1], [-3]], variables=2), "literal -3 in clause 1 is out of range"),
        (lambda: models.maxsat([1, 2]), "sequences of literals"),
        (lambda: models.maxsat([[1]], [np.nan]), "weights must be zero or more"),
        (lambda: models.maxsat([range(1, 9000)]), "pairs of literals"),
        (lambda: models.ising(np.eye(2)).energy([-1, 1]), r"a spin s has the index"),
        (
            lambda: models.constrained(models.qubo(np.eye(2)), one_hot=[[0, 2]]),
            "index 2, out of range",
        ),
        (lambda: models.constrained(models.qubo(np.eye(2)), one_hot=[[0, 0]]), "twice"),
        (lambda: models.constrained(models.qubo(np.eye(2)), equal=([[1]], [1])), "2 columns"),
        (lambda: models.constrained(models.qubo(np.eye(2)), at_most=([1, 1], np.nan)), "finite"),
        (lambda: models.constrained(models.coloring(np.eye(2), 2)), "must come from qubo"),
    ],
)
def test_bad_models_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.usefixtures("float32")
def test_float32_refuses_what_it_cannot_hold():
    for scale in (1e-50, 1e50):
        with pytest.raises(ValueError, match="jax_enable_x64"):
            models.qubo(scale * MATRIX)
    with pytest.raises(ValueError, match="add up exactly"):
        models.constrained(models.qubo(np.eye(2)), at_most=([2**24, 1], 2**24))
