"""Searches, against enumeration and known optima."""

import itertools
import pickle
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pdjax
from pdjax import Status, blackbox

KEY = jax.random.key(0)
SIZES = [2, 5, 1, 3, 4, 2]
TABLE = np.random.default_rng(0).normal(size=SIZES)


def lookup(state, table):
    return table[tuple(state)]


def search_table(table, key=KEY, max_evaluations=3000):
    return pdjax.search(key, lookup, SIZES, max_evaluations=max_evaluations, args=(table,))


def test_finds_the_minimum_of_a_table_at_any_scale_and_compiles_once(dtype, compilations):
    first = search_table(TABLE.astype(dtype))
    assert tuple(first.state.tolist()) == np.unravel_index(TABLE.argmin(), SIZES)
    assert (first.value, first.value.dtype) == (dtype(TABLE.min()), dtype)
    compilations.clear()
    scaled = [search_table((scale * TABLE).astype(dtype)) for scale in (1e-6, 1e6)]
    shorter = search_table(TABLE.astype(dtype), max_evaluations=1010.0)
    assert not compilations
    assert shorter.evaluations == 1000
    for found in scaled:
        np.testing.assert_array_equal(found.logits, first.logits)


def test_nan_ranks_last_and_fails_only_its_own_element():
    holed = np.where(TABLE < -1, np.nan, np.where(TABLE > 1, -np.inf, TABLE))
    found = jax.jit(jax.vmap(search_table))(np.stack([holed, TABLE * np.nan]))
    assert found.value[0] == TABLE[TABLE >= -1].min()
    assert found.status.tolist() == [Status.BUDGET_SPENT, Status.NOT_FINITE]
    assert np.isnan(found.value[1])
    assert (found.state[1] == -1).all()
    assert not np.isnan(found.logits).any()
    with pytest.raises(pdjax.SolveError, match="NaN or infinite at every state"):
        search_table(TABLE * np.nan)


def test_solves_leading_ones_and_stops_at_the_target():
    def leading(state):
        return -jnp.argmin(jnp.append(state, 0))

    found = pdjax.search(KEY, leading, [2] * 100, max_evaluations=20_000, target=-100)
    assert found.status == Status.TARGET_REACHED
    assert found.state.all()
    assert found.evaluations < 20_000


def test_pytrees_and_forbidden_states():
    sizes = {"grid": np.full((2, 2), 3), "mode": 4}
    logits = {"grid": np.zeros((2, 2, 3)), "mode": np.array([-np.inf, 0, 0, 0])}
    found = pdjax.search(
        KEY, lambda x: x["mode"] - x["grid"].sum(), sizes, max_evaluations=3000, start=logits
    )
    assert (found.state["grid"].tolist(), found.state["mode"]) == ([[2, 2], [2, 2]], 1)


@pytest.mark.parametrize(
    ("budget", "options"),
    [(7, {}), (333, {"estimator": "optimal"}), (50, {"noisy": True})],
)
def test_the_budget_covers_every_call(budget, options):
    calls = []

    def counted(state):
        calls.append(state)
        return lookup(state, TABLE)

    found = pdjax.search(KEY, counted, SIZES, max_evaluations=budget, traceable=False, **options)
    assert 0.8 * budget < len(calls) == found.evaluations <= budget
    assert (np.array(calls) < SIZES).all()
    np.testing.assert_allclose(found.value, lookup(found.state, TABLE))


def test_a_traced_function_is_called_no_more_than_is_reported():
    calls = []

    def counted(state):
        jax.debug.callback(calls.append, state)
        return state.sum()

    found = pdjax.search(KEY, counted, [2, 3], max_evaluations=70, estimator="aristocrat")
    jax.effects_barrier()
    assert len(calls) == found.evaluations == 64


def test_ask_tell_step_and_resume_follow_one_path():
    state = blackbox.init(KEY, SIZES, max_evaluations=3000)
    for _ in range(3):
        state = blackbox.tell(state, [lookup(x, TABLE) for x in np.asarray(blackbox.ask(state))])
    assert blackbox.result(state).status == Status.INTERRUPTED
    state = blackbox.step(pickle.loads(pickle.dumps(state)), lookup, args=(TABLE,))
    found = blackbox.resume(state, lookup, args=(TABLE,))
    np.testing.assert_allclose(found.logits, search_table(TABLE).logits)
    with pytest.raises(ValueError, match="has stopped"):
        blackbox.ask(found.search)
    assert blackbox.step(found.search, lookup, args=(TABLE,)).evaluations == 3000
    longer = blackbox.resume(found.search, lookup, max_evaluations=4000, args=(TABLE,))
    assert longer.evaluations == 4000


def test_float64_values_keep_their_order_in_float32(float32):
    found = pdjax.search(
        KEY, lambda x: 1e9 + 1e-3 * x.sum(), [2] * 20, max_evaluations=600, traceable=False
    )
    assert not found.state.any()


def test_under_noise_the_state_is_the_best_and_its_value_is_unbiased():
    def noisy(key, state):
        return state.sum(dtype=float) + 5 * jax.random.normal(key)

    def run(key):
        return pdjax.search(key, noisy, [2] * 30, max_evaluations=8000, noisy=True)

    found = jax.vmap(run)(jax.random.split(KEY, 20))
    assert found.state.sum() <= 2
    scores = (found.value - found.state.sum(axis=1).astype(float)) / found.stderr
    assert abs(scores.mean()) < 0.8
    assert 0.5 < scores.std() < 1.6


@pytest.mark.parametrize("budget", [1000, 4000])
def test_a_gamble_that_usually_wins_loses_to_a_better_mean(budget):
    def gamble(key, state):
        return jnp.where(state[0] == 1, jnp.where(jax.random.uniform(key) < 0.1, 30, -1), 0)

    run = partial(pdjax.search, fn=gamble, sizes=[2], max_evaluations=budget, noisy=True)
    assert jax.vmap(run)(jax.random.split(KEY, 100)).state.mean() < 0.1


@pytest.mark.parametrize("form", ["plain", "terms", "noisy"])
def test_constraints_against_enumeration(form, rng):
    costs, weights = -rng.integers(1, 30, 12), rng.integers(1, 30, 12)
    every = np.array(list(itertools.product((0, 1), repeat=12)))
    fn = {
        "plain": lambda x: x @ costs,
        "terms": blackbox.local_terms(lambda x, c: x[0] * c, np.arange(12)[:, None], costs),
        "noisy": lambda key, x: (x @ costs).astype(float) + jax.random.normal(key),
    }[form]
    constraints = {"equal": lambda x: x.sum() - 4, "at_most": lambda x: x @ weights - 45}
    state = pdjax.search(
        KEY, fn, [2] * 12, max_evaluations=8000, noisy=form == "noisy", **constraints
    ).state
    assert state.sum() == 4
    assert state @ weights <= 45
    assert state @ costs == (every @ costs)[(every.sum(1) == 4) & (every @ weights <= 45)].min()


def test_constraints_in_python_allow_for_rounding_and_fail_if_impossible():
    def run(total):
        options = {"equal": lambda x: [x @ [0.1, 0.2, 0.7] - total], "traceable": False}
        return pdjax.search(KEY, np.sum, [2] * 3, max_evaluations=200, **options)

    assert run(0.3).state.tolist() == [1, 1, 0]
    with pytest.raises(pdjax.SolveError, match="no state tried meets the constraints"):
        run(0.31)


def test_private_objectives_reach_their_equilibrium_and_not_the_worlds_optimum():
    def dilemma(state):
        return 2 * state[::-1] - state

    found = pdjax.search(KEY, jnp.sum, [2, 2], max_evaluations=600, private=dilemma)
    assert found.logits.argmax(axis=1).tolist() == [1, 1]
    state = blackbox.init(KEY, [2, 2], max_evaluations=600, private=True)
    while state.running:
        asked = np.asarray(blackbox.ask(state))
        state = blackbox.tell(state, asked.sum(axis=1), private=[dilemma(x) for x in asked])
    np.testing.assert_allclose(blackbox.result(state).logits, found.logits)


def test_local_terms_come_close_to_dynamic_programming(rng):
    tables, least = rng.normal(size=(199, 3, 3)), np.zeros(3)
    for table in tables:
        least = (least[:, None] + table).min(axis=0)
    chain = blackbox.local_terms(lambda x, t: t[x[0], x[1]], np.c_[:199, 1:200], tables)
    found = pdjax.search(KEY, chain, [3] * 200, max_evaluations=5000)
    np.testing.assert_allclose(found.value, chain(found.state))
    assert found.value < 0.97 * least.min()


def test_coordinates_with_one_state():
    found = pdjax.search(KEY, jnp.sum, [1, 1], max_evaluations=200, estimator="local")
    assert found.state.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fn": jnp.negative}, r"one real number, not shape \(2,\)"),
        ({"fn": np.negative, "traceable": False}, r"one real number, not shape \(2,\)"),
        ({"fn": lambda x: None}, "not NoneType"),
        ({"fn": 3}, "fn must be a function"),
        ({"sizes": 10}, r"\[2\] \* 10"),
        ({"sizes": [2, 0]}, "at least 1"),
        ({"sizes": [2, 2.5]}, "whole numbers"),
        ({"sizes": []}, "at least one coordinate"),
        ({"sizes": [2, 10**12]}, "split large coordinates"),
        ({"max_evaluations": 0}, "max_evaluations must be a whole number"),
        ({"max_evaluations": 2, "estimator": "local"}, "at least 3"),
        ({"population": 500}, "at least 500"),
        ({"noisy": True, "fn": lambda x: 0}, r"\(key, state, \*args\)"),
        ({"noisy": True, "target": 0}, "lucky draw"),
        ({"equal": lambda x: x.sum() == 1}, "not True or False"),
        ({"start": np.zeros((2, 3))}, "start must have the layout"),
        ({"args": np.ones(2)}, "args must be a tuple"),
        ({"private": jnp.negative, "estimator": "local"}, "used as they are"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        pdjax.search(KEY, **{"fn": jnp.sum, "sizes": [2, 2], "max_evaluations": 100, **changes})


def test_an_untraceable_function_is_pointed_to_the_remedy():
    with pytest.raises(TypeError, match="traceable=False"):
        pdjax.search(KEY, lambda x: 1 if x[0] else 0, [2], max_evaluations=100)


def test_tell_checks_what_it_is_told():
    state = blackbox.init(KEY, SIZES, max_evaluations=3000)
    with pytest.raises(ValueError, match=r"shape \(20,\)"):
        blackbox.tell(state, np.zeros(3))
    with pytest.raises(ValueError, match="began with equal=0"):
        blackbox.tell(state, np.zeros(20), equal=np.zeros(20))
    with pytest.raises(ValueError, match="began with"):
        blackbox.step(state, jnp.sum, at_most=jnp.sum)
