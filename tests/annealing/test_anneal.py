import os
import signal
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import pdjax
from benchmarks.annealing import instances
from pdjax import Status, annealing, models
from tests.annealing import brute

KEY = jax.random.key(0)
SIZE = 14
STATES = brute.every_state(SIZE)


@pytest.fixture
def terms(rng):
    return rng.normal(size=(SIZE, SIZE)), rng.normal(size=SIZE)


@pytest.fixture(scope="module")
def hard():
    """A glass that a few sweeps do not solve, and its couplings."""
    upper = instances.random_graph(np.random.default_rng(1), 250, 24, signed=True)
    return models.ising(upper), upper.toarray()


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("kind", ["ising", "qubo"])
def test_linear_terms_reach_the_optimum_and_states_match_their_energies(kind, form, terms):
    matrix, linear = terms
    result = pdjax.anneal(KEY, getattr(models, kind)(form(matrix), linear), sweeps=100)
    energy = getattr(brute, kind)
    np.testing.assert_allclose(result.energy, energy(matrix, STATES, linear).min())
    np.testing.assert_allclose(result.energies, energy(matrix, result.states, linear))
    assert (result.status, result.sweeps, result.feasible) == (Status.BUDGET_SPENT, 100, True)


def test_every_replica_has_its_own_energy_in_order(hard):
    model, matrix = hard
    result = pdjax.anneal(KEY, model, sweeps=5, replicas=70)
    energies = np.asarray(result.energies)
    np.testing.assert_array_equal(energies, brute.ising(matrix, result.states))
    assert len(energies) == 70
    assert len(set(energies)) > 10
    assert np.all(np.diff(energies) >= 0)
    np.testing.assert_array_equal(result.state, result.states[0])


def test_a_key_repeats_a_run_on_any_number_of_workers(hard):
    runs = [pdjax.anneal(KEY, hard[0], sweeps=300, replicas=64, workers=k) for k in (1, 2, 2)]
    chex.assert_trees_all_equal(*runs)
    other = pdjax.anneal(jax.random.PRNGKey(1), hard[0], sweeps=300, replicas=64)
    assert np.any(other.states != runs[0].states)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_scale_of_the_coefficients_changes_only_the_units(scale, hard):
    model, matrix = hard
    plain = pdjax.anneal(KEY, model, sweeps=200)
    scaled = pdjax.anneal(KEY, models.ising(sparse.csr_array(scale * matrix)), sweeps=200)
    np.testing.assert_allclose(scaled.energy, scale * plain.energy)


def test_a_hundred_tiny_fields_all_point_the_right_way(rng, dtype):
    fields = rng.choice([-0.001, 0.001], 100).astype(dtype)
    result = pdjax.anneal(KEY, models.ising(sparse.csr_array((100, 100), dtype=dtype), fields))
    np.testing.assert_array_equal(result.states, np.broadcast_to(fields < 0, result.states.shape))
    assert result.energy.dtype == dtype


def test_limits_stop_a_run_and_say_so(hard):
    model = hard[0]
    timed = pdjax.anneal(KEY, model, sweeps=10**9, time_limit=0.2)
    assert timed.status == Status.TIME_LIMIT
    assert 2 <= timed.sweeps < 10**9
    assert pdjax.anneal(KEY, model, sweeps=40, time_limit=500).status == Status.BUDGET_SPENT

    target = pdjax.anneal(KEY, model, sweeps=10).energy
    reached = pdjax.anneal(KEY, model, sweeps=10**9, target=target)
    assert reached.status == Status.TARGET_REACHED
    assert reached.energy <= target
    missed = pdjax.anneal(KEY, model, sweeps=500, target=-1e9)
    assert (missed.status, missed.sweeps) == (Status.BUDGET_SPENT, 500)


def test_ctrl_c_returns_the_best_so_far(hard, ctrl_c):
    model, matrix = hard
    seen = []

    def interrupt_once(fraction, best):
        seen.append(fraction)
        if len(seen) == 1:
            os.kill(os.getpid(), signal.SIGINT)

    result = pdjax.anneal(KEY, model, time_limit=500, progress=interrupt_once)
    assert result.status == Status.INTERRUPTED
    assert result.energy == brute.ising(matrix, result.state) < 0
    assert seen[-1] < 1
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_start_is_never_made_worse(hard):
    model = hard[0]
    good = pdjax.anneal(KEY, model, sweeps=500)
    assert pdjax.anneal(KEY, model, sweeps=3).energies[-1] > good.energy
    assert pdjax.anneal(KEY, model, sweeps=3, start=good.state).energies[-1] <= good.energy


def test_new_values_and_budgets_compile_nothing(terms, compilations):
    matrix, linear = terms
    other = jax.random.key(1)
    pdjax.anneal(KEY, models.ising(matrix, linear), sweeps=20)
    compilations.clear()
    pdjax.anneal(other, models.ising(2 * matrix.T), sweeps=700, target=-1e3)
    pdjax.anneal(other, models.qubo(matrix), time_limit=0.05)
    assert not compilations


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU rounds as NumPy does")
def test_jit_gives_the_same_run(hard):
    traced = jax.jit(lambda key, model, sweeps: pdjax.anneal(key, model, sweeps=sweeps))
    for sweeps in (7, 300):
        eager = pdjax.anneal(KEY, hard[0], sweeps=sweeps)
        chex.assert_trees_all_equal(traced(KEY, hard[0], sweeps), eager)


def test_vmap_and_grad_over_keys_and_coefficients_fail_one_element_alone(rng):
    matrices = rng.normal(size=(3, SIZE, SIZE))
    matrices[1, 0, 1] = np.nan

    def solve(matrix, key):
        result = pdjax.anneal(key, models.qubo(matrix), sweeps=60, replicas=8)
        return result.energy, result

    slopes, result = jax.jit(jax.vmap(jax.grad(solve, has_aux=True)))(
        matrices, jax.random.split(KEY, 3)
    )
    for k in (0, 2):
        np.testing.assert_allclose(result.energy[k], brute.qubo(matrices[k], STATES).min())
        np.testing.assert_allclose(slopes[k], np.outer(result.state[k], result.state[k]))
    assert result.status[1] == Status.INVALID_INPUT
    assert np.isnan(result.energy[1])
    assert np.all(result.state[1] == -1)


def test_steps_resume_from_a_copy_of_their_state(terms):
    model = models.ising(*terms)
    state = annealing.init(KEY, model, sweeps=40)
    for _ in range(15):
        state = annealing.step(state)
    resumed = jax.device_get(state)
    while state.running:
        state, resumed = annealing.step(state), annealing.step(resumed)
    result = annealing.result(state)
    chex.assert_trees_all_equal(result, annealing.result(resumed))
    np.testing.assert_allclose(result.energy, brute.ising(terms[0], STATES, terms[1]).min())
    assert result.sweeps == 40


def test_stiff_penalties_hide_nothing(rng, dtype):
    for _ in range(5):
        matrix = instances.choose(rng, SIZE, 6)[0].astype(dtype)
        result = pdjax.anneal(KEY, models.qubo(matrix), sweeps=200)
        exact = brute.qubo(matrix.astype(float), STATES)
        np.testing.assert_array_equal(result.state, STATES[exact.argmin()])


def test_an_assignment_with_a_stiff_penalty_is_solved(rng):
    matrix, constant, optimum = instances.assignment(rng, 8)
    np.testing.assert_allclose(pdjax.anneal(KEY, models.qubo(matrix)).energy + constant, optimum)


def test_a_dense_model_in_several_blocks_finds_a_planted_state(rng):
    planted = rng.choice([-1.0, 1.0], 200)
    matrix = np.triu(rng.normal(size=(200, 200)) - np.outer(planted, planted), 1)
    state = annealing.init(KEY, models.ising(matrix), sweeps=20)
    state = jax.lax.fori_loop(0, 20, lambda _, state: annealing.step(state), state)
    found = np.asarray(annealing.result(state).state)
    assert abs(planted @ (2 * found - 1)) == 200


def test_the_layout_for_an_accelerator_gives_right_answers(rng, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    planted = rng.choice([-1.0, 1.0], 300)
    for density in (0.1, 1):
        matrix = -np.outer(planted, planted) * (rng.random((300, 300)) < density)
        result = pdjax.anneal(KEY, models.ising(matrix), sweeps=20)
        assert result.energy == -np.abs(matrix).sum()
        assert result.states.shape == (256, 300)


def test_potts_reaches_the_optimum(rng):
    matrix, table, states = (
        rng.normal(size=(8, 8)),
        rng.normal(size=(8, 3)),
        brute.every_state(8, 3),
    )
    exact = brute.agreements(matrix, states) + table[np.arange(8), states].sum(axis=1)
    result = pdjax.anneal(KEY, models.potts(matrix, 3, table), sweeps=100)
    np.testing.assert_array_equal(result.state, states[exact.argmin()])
    np.testing.assert_allclose(result.energy, exact.min())


def test_a_proper_coloring_ends_the_search(rng):
    """A tile of this many colours is past the size at which XLA moves sums out of a kernel."""
    planted = rng.integers(40, size=400)
    adjacency = (rng.random((400, 400)) < 0.1) & (planted[:, None] != planted)
    result = pdjax.anneal(KEY, models.coloring(adjacency, 40), sweeps=10**6, target=-1)
    assert brute.agreements(adjacency, result.state) == 0
    assert result.status == Status.CONVERGED


def test_a_function_anneals_through_the_plain_steps(rng):
    tables = rng.normal(size=(2, 3, 3))

    def expected(probs, tables):
        return probs["a"] @ tables[0] @ probs["b"][0] + probs["b"][0] @ tables[1] @ probs["b"][1]

    states = brute.every_state(3, 3)
    exact = tables[0][states[:, 0], states[:, 1]] + tables[1][states[:, 1], states[:, 2]]
    forbidden = states[exact.argmin(), 0]
    logits = {"a": jnp.zeros(3).at[forbidden].set(-jnp.inf), "b": jnp.zeros((2, 3))}
    result = pdjax.anneal(KEY, expected, logits=logits, args=(tables,), sweeps=50)
    best = np.where(states[:, 0] == forbidden, np.inf, exact).argmin()
    assert [result.state["a"], *result.state["b"]] == states[best].tolist()
    np.testing.assert_allclose(result.energy, exact[best])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sweeps": 0}, "sweeps must be a whole number"),
        ({"sweeps": 2.5}, "sweeps must be a whole number"),
        ({"time_limit": -1}, "time_limit must be positive"),
        ({"target": np.nan}, "target must be a number"),
        ({"replicas": 0}, "replicas must be a whole number from 1"),
        ({"replicas": 10**9}, "replicas"),
        ({"start": [0]}, "start must have shape"),
        ({"start": [0, 2]}, "start must hold indices from 0 to 1"),
        ({"key": 0}, "key must be a JAX random key"),
        ({"model": np.eye(2)}, "for a matrix use"),
        ({"model": lambda probs: 0.0}, "needs logits"),
        ({"model": models.normal_form((np.eye(2), np.eye(2)))}, "share one energy"),
        (
            {"model": models.qubo(np.eye(2)).replace(linear=np.array([0, np.nan]))},
            "linear must be finite",
        ),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        pdjax.anneal(**{"key": KEY, "model": models.qubo(np.eye(2))} | options)


def test_a_time_limit_is_refused_under_jit():
    with pytest.raises(ValueError, match="need the host"):
        jax.jit(lambda: pdjax.anneal(KEY, models.qubo(np.eye(2)), time_limit=1))()


DEGENERATE = """
import jax, numpy as np, pdjax
from scipy.sparse import coo_array
from pdjax.models import coloring, constrained, ising, maxcut, maxsat, qubo

loops_and_repeats = coo_array(([5, 1, 2, 1e9, 1e-9], ([0, 0, 0, 1, 3], [0, 1, 1, 2, 4])), (6, 6))
for model in [
    ising(np.zeros((0, 0))),
    maxcut(coo_array((0, 0))),
    ising([[3.0]], [-2.0]),
    qubo(coo_array([[-2.0]])),
    maxcut(coo_array((6, 6))),
    maxcut(loops_and_repeats),
    coloring([[1]], 1),
    maxsat([]),
    maxsat([[1]], hard=[[-1]]),
    constrained(qubo([[4.0]]), one_hot=[[0]]),
]:
    print(pdjax.anneal(jax.random.key(0), model, sweeps=10).energy)
"""


def test_degenerate_models_do_not_abort_the_process():
    printed = subprocess.check_output([sys.executable, "-c", DEGENERATE], text=True, timeout=500)
    np.testing.assert_allclose(np.array(printed.split(), float), [0, 0, 1, -2, 0, -1e9, 0, 0, 1, 4])
