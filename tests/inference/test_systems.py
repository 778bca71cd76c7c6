import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import entr

import pdjax
from pdjax import inference, models
from tests.inference import oracle

KEY = jax.random.key(0)
SIZES, SCOPES = (2, 3, 2), [(2, 0), (1,), (), (0, 1, 2), (1, 2)]


class Differences(inference.SemiCoordinates):
    """A user's system, which supplies only its map."""

    def uniform(self):
        return {"first": jnp.zeros(2), "steps": jnp.zeros((2, 3))}

    def decode(self, coordinates):
        totals = jnp.cumsum(jnp.append(coordinates["first"], coordinates["steps"]))
        return totals % jnp.array(self.sizes, totals.dtype)


SYSTEMS = {
    "identity": inference.aggregate(SIZES),
    "aggregate": inference.aggregate(SIZES, [(2, 1)]),
    "shuffle": inference.shuffle(SIZES, {(1, 0): [3, 0, 4, 1, 5, 2]}),
    "conditional": inference.conditional(SIZES, {0: [2], 1: [2, 0]}),
    "mixture": inference.mixture(inference.aggregate(SIZES, [(0, 2)]), 2),
    "user": Differences(SIZES),
}


def induced(system, probs):
    """The induced joint table, by mapping every joint state of the coordinates."""
    leaves, structure = jax.tree.flatten(probs)
    rows = [row for leaf in leaves for row in np.reshape(leaf, (-1, leaf.shape[-1]))]
    states = np.array(list(itertools.product(*map(np.flatnonzero, rows))))
    cuts = np.cumsum([leaf[..., 0].size for leaf in leaves])[:-1]
    parts = zip(np.split(states, cuts, axis=1), leaves, strict=True)
    coordinates = structure.unflatten(x.reshape(-1, *leaf.shape[:-1]) for x, leaf in parts)
    joint, images = np.zeros(system.sizes), jax.jit(jax.vmap(system.decode))(coordinates)
    weights = np.prod([row[states[:, k]] for k, row in enumerate(rows)], axis=0)
    np.add.at(joint, tuple(np.transpose(images)), weights)
    return joint


def small_model(evidence=None):
    table = np.exp(1.5 * np.random.default_rng(3).normal(size=SIZES))
    return models.factor_graph(SIZES, [((0, 1, 2), table)], evidence), table


@pytest.mark.parametrize("name", SYSTEMS)
def test_marginals_entropy_and_samples_are_those_of_the_map(name, rng):
    system = SYSTEMS[name]
    logits = jax.tree.map(lambda x: np.asarray(x) + rng.normal(size=x.shape), system.uniform())
    probs = pdjax.probs(logits)
    joint = induced(system, probs)
    marginals, entropy, samples = jax.jit(
        lambda p, q: (
            system.marginals(p, SCOPES),
            system.entropy(p),
            system.sample(KEY, q, (20_000,)),
        )
    )(probs, logits)
    expected = np.concatenate([oracle.marginal(joint, scope).ravel() for scope in SCOPES])
    np.testing.assert_allclose(marginals, expected, atol=1e-12)
    slack = np.log(2) if name == "mixture" else 1e-12
    assert -1e-12 <= entr(joint).sum() - entropy <= slack
    assert oracle.distance(oracle.frequencies(samples, SIZES), joint) < 0.02


@pytest.mark.parametrize("name", SYSTEMS)
def test_minimize_ends_where_no_nudge_lowers_the_free_energy(name, rng):
    system, (model, table) = SYSTEMS[name], small_model()
    fit = inference.minimize(KEY, system, model)
    assert fit.status == pdjax.Status.CONVERGED
    assert -fit.free_energy <= np.log(table.sum()) + 1e-12
    joint = induced(system, pdjax.probs(fit.logits))
    np.testing.assert_allclose(fit.marginals, oracle.marginals(joint), atol=1e-12)
    for _ in range(10):
        nudged = jax.tree.map(lambda x: x + 0.01 * rng.normal(size=x.shape), fit.logits)
        assert inference.free_energy(system, model, nudged) > fit.free_energy - 1e-9
    if name == "conditional":
        assert oracle.distance(joint, table) < 1e-6


def test_evidence_and_the_envelope_derivative(float32):
    model, table = small_model({1: 2})

    def free_energy(beta):
        return inference.minimize(KEY, SYSTEMS["conditional"], model, beta).free_energy

    value, slope = jax.jit(jax.value_and_grad(free_energy))(1.0)
    kept = table[:, 2]
    assert float(value) == pytest.approx(-np.log(kept.sum()), abs=1e-4)
    assert float(slope) == pytest.approx(-np.sum(kept * np.log(kept)) / kept.sum(), abs=1e-3)


def test_a_mixture_holds_both_phases_of_a_magnet():
    magnet = models.ising(-np.triu(np.ones((4, 4)), 1))
    one, both = (
        inference.minimize(KEY, inference.mixture([2] * 4, k), magnet, 2.0) for k in (1, 6)
    )
    assert float(one.free_energy - both.free_energy) == pytest.approx(np.log(2), abs=1e-3)
    np.testing.assert_allclose(both.marginals, 0.5, atol=1e-3)


def trapped(system):
    """Two pairs, each tied so tightly that it stays in the worse of its two agreeing states."""
    factors = [(pair, np.log([[1, 1e-4], [1e-4, 9]])) for pair in ((0, 1), (2, 3))]
    model = models.factor_graph([2] * 4, [*factors, ((1, 2), np.eye(2) / 100)], log=True)
    fit = inference.minimize(KEY, system([2] * 4), model, start=np.tile([5.0, 0], (4, 1)))
    assert (fit.marginals[:, 0] > 0.99).all()
    return model, fit


def test_joining_leaves_a_local_minimum_and_ends_exact():
    model, fit = trapped(inference.aggregate)
    fit = inference.join(KEY, fit, model)
    assert fit.system.blocks == ((0, 1), (2, 3))
    np.testing.assert_allclose(fit.marginals[:, 1], 0.9, atol=0.01)
    exact = pdjax.infer(KEY, model).log_z
    assert float(-inference.join(KEY, fit, model).free_energy) == pytest.approx(float(exact))


def test_shuffling_leaves_a_local_minimum_with_no_more_states():
    model, fit = trapped(inference.shuffle)
    moved = inference.reshuffle(KEY, fit, model)
    assert moved.logits.shape == fit.logits.shape
    assert float(fit.free_energy - moved.free_energy) == pytest.approx(2 * np.log(10), abs=0.01)
    np.testing.assert_allclose(moved.marginals[:, 1], 0.9, atol=0.01)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: inference.aggregate(SIZES, [(0, 1), (1, 2)]), "variable 1 is in two"),
        (lambda: inference.aggregate([2] * 40, [range(40)]), "blocks are too large"),
        (lambda: inference.shuffle(SIZES, {(0, 2): [0, 1, 1, 2]}), "each of 0 to 3 once"),
        (lambda: inference.conditional(SIZES, {0: [1], 1: [0]}), "cycle"),
        (lambda: inference.conditional(SIZES, {0: [3]}), "from 0 to 2"),
        (lambda: inference.mixture(SIZES, 0), "components must be"),
        (lambda: inference.pull_back(inference.aggregate([2]), small_model()[0]), "sizes"),
    ],
)
def test_bad_systems_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
