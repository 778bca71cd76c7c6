"""Sampled fields and gradients, against enumeration."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import pdjax
from benchmarks.blackbox import chain
from pdjax import blackbox

KEY = jax.random.key(0)
KEYS = jax.random.split(KEY, 4000)
# Ragged, with a forbidden state, and with every coordinate coupled to every other.
LOGITS = {"a": np.array([[0.3, -0.4], [0.0, 0.8]]), "b": np.array([-np.inf, 0.5, -0.2, 0.1])}
TABLE = np.random.default_rng(0).normal(size=(2, 2, 4)) + 3
TABLE[..., 0] = np.nan


def lookup(state, table):
    return table[state["a"][0], state["a"][1], state["b"]]


def exact_mean(probs, table):
    return jnp.einsum("i,j,k,ijk", *probs["a"], probs["b"][1:], table[..., 1:])


exact_fields = jax.jit(jax.grad(exact_mean))
exact_gradients = jax.jit(jax.value_and_grad(lambda x, t: exact_mean(pdjax.probs(x), t), (0, 1)))


def assert_unbiased(draws, exact):
    for found, expected in zip(jax.tree.leaves(draws), jax.tree.leaves(exact), strict=True):
        stderr = np.std(found, axis=0) / np.sqrt(len(found))
        assert stderr.max() < 0.05, "too noisy to show a bias"
        np.testing.assert_array_less(abs(np.mean(found, axis=0) - expected), 4.5 * stderr + 1e-12)


@pytest.mark.parametrize("estimator", blackbox.ESTIMATORS)
def test_fields_are_unbiased(estimator):
    def fields(key):
        options = {"estimator": estimator, "samples": 60, "args": (TABLE,)}
        return blackbox.estimate_fields(key, lookup, LOGITS, **options).fields

    exact = jax.tree.map(np.array, exact_fields(pdjax.probs(LOGITS), TABLE))
    exact["a"] -= exact["a"].mean(axis=1, keepdims=True)
    exact["b"][1:] -= exact["b"][1:].mean()
    assert_unbiased(jax.jit(jax.vmap(fields))(KEYS), exact)


@pytest.mark.parametrize("estimator", blackbox.ESTIMATORS)
def test_value_and_gradients_are_unbiased_with_two_samples(estimator):
    def estimate(logits, table, key):
        options = {"estimator": estimator, "samples": 2}
        return pdjax.expectation(key, lambda state: lookup(state, table), logits, **options)

    draws = jax.jit(jax.vmap(jax.value_and_grad(estimate, (0, 1)), (None, None, 0)))
    assert_unbiased(draws(LOGITS, TABLE, KEYS), exact_gradients(LOGITS, TABLE))


@pytest.mark.parametrize("estimator", ["world", "local"])
def test_second_derivatives_are_unbiased(estimator):
    table = np.nan_to_num(TABLE)

    def moved(shift):
        logits = {"a": LOGITS["a"] * shift[0], "b": LOGITS["b"] + np.arange(4.0) * shift[1]}
        return logits, table * shift[2]

    def estimate(shift, key):
        logits, scaled = moved(shift)
        return pdjax.expectation(key, lookup, logits, estimator=estimator, args=(scaled,))

    def exact(shift):
        logits, scaled = moved(shift)
        return exact_mean(pdjax.probs(logits), scaled)

    shift = jnp.array([1.0, 0.0, 1.0])
    draws = jax.jit(jax.vmap(jax.hessian(estimate), (None, 0)))(shift, KEYS)
    assert_unbiased(draws, jax.jit(jax.hessian(exact))(shift))


def test_local_terms_cut_the_variance_on_a_long_chain_500_fold(float32):
    objective, tables, logits = chain.make_chain(2)
    exact = jax.jit(jax.grad(chain.exact_energy))(logits, tables)

    def error(gradient):
        return np.sum((jax.jit(jax.vmap(gradient))(KEYS[:50]) - exact[None]) ** 2)

    ours = error(lambda key: jax.grad(pdjax.expectation, 2)(key, objective, logits))
    assert error(lambda key: chain.reinforce(key, logits, tables)) > 500 * ours


@pytest.mark.parametrize("estimator", ["wonderful_life", "local"])
def test_terms_and_deltas_agree_with_whole_evaluations_and_cost_less(estimator, rng):
    pairs = np.array([[0, 1], [1, 2], [2, 2], [3, 0]])  # One scope repeats a coordinate.
    terms = blackbox.local_terms(
        lambda x, table: table[x[0], x[1]], pairs, rng.normal(size=(4, 3, 3))
    ) + blackbox.local_terms(lambda x: x.prod(), [[0, 1, 3]])
    delta = blackbox.with_delta(terms, lambda x, i, a: terms(x.at[i].set(a)) - terms(x), cost=0.1)
    whole, *cheap = (
        blackbox.estimate_fields(KEY, fn, np.zeros((4, 3)), estimator=estimator, samples=10)
        for fn in (lambda x: terms(x), terms, delta)
    )
    for estimate in cheap:
        np.testing.assert_allclose(estimate.fields, whole.fields, atol=1e-12)
    costs = [int(estimate.evaluations) for estimate in (whole, *cheap)]
    assert costs == ([90, 54, 18] if estimator == "local" else [50, 32, 14])


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [("world", 1 / np.sqrt(5)), ("wonderful_life", 1 / np.sqrt(2)), ("optimal", 1), ("local", 1)],
)
def test_learnability_matches_a_closed_form(estimator, expected):
    def energy(state):
        spins = 2 * state - 1
        return spins[0] + spins[0] * spins[1] + 2 * spins[2]

    found = blackbox.estimate_fields(
        KEY, energy, np.zeros((3, 2)), estimator=estimator, samples=10**4
    )
    np.testing.assert_allclose(found.learnability[0], expected, rtol=0.05)
    assert found.learnability[1] < 0.05


def test_old_samples_lose_weight():
    def estimate(slope, **options):
        return blackbox.estimate_fields(
            KEY, jnp.dot, np.zeros((1, 2)), estimator="local", args=(np.array([slope]),), **options
        )

    later = estimate(7, memory=estimate(2).memory, forgetting=0.25)
    np.testing.assert_allclose(later.counts, 125)
    np.testing.assert_allclose(np.diff(later.fields), (0.25 * 2 + 7) / 1.25)


@pytest.mark.parametrize(("estimator", "gap"), [("world", 0), ("optimal", 1)])
def test_an_unsampled_state_is_neutral_unless_counterfactuals_know_it(estimator, gap):
    found = blackbox.estimate_fields(
        KEY, lambda x: x[0] + 100, np.array([[40.0, 0.0]]), estimator=estimator
    )
    assert found.counts[0, 1] == 0
    np.testing.assert_allclose(np.diff(found.fields), gap, atol=1e-12)
    assert np.isnan(found.learnability[0])


@pytest.mark.parametrize("estimator", ["world", "optimal", "local"])
def test_nan_ranks_last_and_does_not_spread(estimator):
    def energy(state):
        return jnp.where(state[0] == 0, jnp.nan, state[1].astype(float))

    found = blackbox.estimate_fields(
        KEY, energy, np.zeros((2, 2)), estimator=estimator, samples=400
    )
    assert found.fields.argmin(axis=1).tolist() == [1, 0]
    assert np.isfinite(found.fields).all()


def test_private_objectives_give_each_coordinate_its_own_field():
    found = blackbox.estimate_fields(
        KEY, jnp.sum, np.zeros((2, 2)), private=lambda x: x * np.array([3, -1])
    )
    np.testing.assert_allclose(np.diff(found.fields)[:, 0], [3, -1])


def test_estimates_feed_the_core_updates():
    costs, logits = np.log([1.0, 3.0]), np.zeros(2)
    model = blackbox.estimate_fields(KEY, lambda x: jnp.asarray(costs)[x], logits).model
    stepped = pdjax.parallel_step(model, logits, 1.0)
    descended = pdjax.descend(model, logits, 1.0, optax.sgd(1.0), steps=100)
    np.testing.assert_allclose(np.exp([stepped, descended]), [[0.75, 0.25]] * 2, atol=1e-6)


def test_counterfactuals_share_their_samples_noise(dtype):
    def energy(key, state):
        return state.sum().astype(dtype) + 10 * jax.random.normal(key, dtype=dtype)

    gradient = jax.grad(pdjax.expectation, 2)(
        KEY, energy, np.zeros((1, 2), dtype), estimator="local", noisy=True
    )
    assert gradient.dtype == dtype
    np.testing.assert_allclose(gradient, [[-0.25, 0.25]], atol=1e-5)


@pytest.mark.parametrize("call", [pdjax.expectation, blackbox.estimate_fields])
def test_an_objective_that_is_never_finite_fails(call):
    with pytest.raises(pdjax.SolveError, match=r"not finite|NaN or infinite"):
        call(KEY, lambda x: jnp.nan, np.zeros((2, 2)))


@pytest.mark.parametrize(
    ("fn", "options", "message"),
    [
        (jnp.negative, {}, r"one real number, not shape \(2,\)"),
        (jnp.sum, {"estimator": "best"}, "estimator must be one of"),
        (jnp.sum, {"samples": 0}, "samples must be a whole number from 1"),
        (jnp.sum, {"forgetting": 1.5}, "forgetting must be from 0 to 1"),
        (jnp.sum, {"clamp": 1}, "clamp goes with"),
        (jnp.sum, {"clamp": [0, 2], "estimator": "wonderful_life"}, "a state that exists"),
        (jnp.sum, {"memory": 3}, "memory must be"),
        (jnp.sum, {"private": jnp.sum}, "shaped like a state"),
        (blackbox.local_terms(jnp.sum, [[0, 2]]), {}, "scopes name coordinate 2"),
    ],
)
def test_bad_input_names_its_cause(fn, options, message):
    with pytest.raises(ValueError, match=message):
        blackbox.estimate_fields(KEY, fn, np.zeros((2, 2)), **options)


def test_every_allowed_state_is_drawn_at_its_probability():
    logits = np.array([[-np.inf, 0.0, -np.inf, 1.0, -np.inf], [0.0, 1.0, 2.0, -np.inf, 0.5]])
    states = np.asarray(blackbox.estimate_fields(KEY, jnp.sum, logits, samples=10**4).states)
    probs = np.asarray(pdjax.probs(logits))
    for a, b in itertools.product(range(5), repeat=2):
        expected, found = probs[0, a] * probs[1, b], np.mean((states == np.array([[a, b]])).all(1))
        assert abs(found - expected) <= 4.5 * np.sqrt(expected / len(states))
