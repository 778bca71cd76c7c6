"""Every traced solver, with the choices that it makes for a GPU.

On a CPU those choices are forced, so that they are checked wherever the tests run.
"""

import itertools
import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit, logsumexp

import pdjax
from examples.kuhn_poker import kuhn_poker
from pdjax import gaussian, maxent, models
from tests.annealing import brute

RNG = np.random.default_rng(0)
KEY = jax.random.key(0)
COUPLINGS = np.triu(RNG.normal(size=(8, 8)), 1).astype(np.float32)
SPINS = np.array(list(itertools.product((-1, 1), repeat=8)))
ENERGIES = np.einsum("si,ij,sj->s", SPINS, COUPLINGS, SPINS)
PRIZES = np.linspace(1, 5, 64, dtype=np.float32)
DILEMMA = np.array([[3, 0], [4, 1]], np.float32)


def layer(prizes):
    """Thirty moves make the matrix large enough for the device's own LU."""

    def first_move(prize):
        gains = jnp.zeros((30, 30)).at[0].set(prize)
        return pdjax.qre((gains, gains.T), 1.0).probs[0][0]

    return jax.vmap(jax.grad(first_move))(prizes)


def nash(prizes):
    def left(prize):
        return pdjax.nash((jnp.diag(jnp.stack([prize, 1.0])), 1 - jnp.eye(2))).probs[1][0]

    return jax.vmap(left)(prizes)


def ring(beta):
    edges = np.c_[np.arange(200), np.roll(np.arange(200), 1)]
    tables = np.tile(DILEMMA, (200, 1, 1))
    return pdjax.qre(models.polymatrix(edges, (tables, tables.mT)), beta).probs[:, 1]


def magnetisation(beta):
    magnet = models.pairwise(np.zeros((2, 2)), [(0, 1)], 1 - 2 * np.eye(2))
    return jnp.abs(2 * pdjax.mean_field(magnet, magnet.uniform(), beta).probs[:, 0] - 1)


def log_z(beta, **options):
    pairs, signs = itertools.combinations(range(8), 2), np.array([[1, -1], [-1, 1]])
    factors = [(pair, np.exp(-COUPLINGS[pair] * signs)) for pair in pairs]
    return pdjax.infer(KEY, models.factor_graph([2] * 8, factors), beta=beta, **options).log_z


def bowl(x):
    return jnp.sum((x - 1) ** 2)


def ones(state):
    return state.sum().astype(float)


CASES = {
    "qre": (layer, PRIZES, expit(PRIZES - np.log(29)) * expit(np.log(29) - PRIZES), 1e-5),
    "nash": (nash, PRIZES, 1 / (1 + PRIZES), 1e-5),
    "branch": (
        lambda b: pdjax.games.branch((DILEMMA, DILEMMA.T), b).probs[0][:, 1],
        PRIZES,
        expit(PRIZES),
        1e-5,
    ),
    "tree": (lambda b: pdjax.qre(kuhn_poker(), b).payoffs[0], 2000.0, -1 / 18, 2e-3),
    "network": (ring, 0.5, expit(1.0), 1e-5),
    "mean_field": (magnetisation, 2.0, brentq(lambda m: m - np.tanh(2 * m), 0.1, 1), 1e-4),
    "anneal": (
        lambda j: pdjax.anneal(KEY, models.ising(j), sweeps=50).energy,
        COUPLINGS,
        ENERGIES.min(),
        1e-4,
    ),
    "infer": (log_z, 1.0, logsumexp(-ENERGIES), 1e-4),
    "sampled": (partial(log_z, max_parents=2, particles=256), 1.0, logsumexp(-ENERGIES), 0.1),
    "minimize": (
        lambda x: gaussian.minimize(KEY, bowl, x, target=1e-8).x,
        np.zeros(4, np.float32),
        1,
        1e-3,
    ),
    "center": (
        lambda x: gaussian.center(KEY, lambda x: bowl(x) < 1, x, max_evaluations=20_000).log_volume,
        np.full(2, 0.9, np.float32),
        np.log(np.pi),
        0.1,
    ),
    "sample": (
        lambda x: gaussian.sample(KEY, lambda x: -bowl(x), x, samples=5000).samples.mean(),
        np.zeros(2, np.float32),
        1,
        0.1,
    ),
    "maxent": (
        lambda t: maxent.solve(np.arange(1.0, 7)[:, None], t).multipliers,
        np.float32([4.5]),
        0.37105,
        1e-4,
    ),
    "search": (lambda k: pdjax.search(k, ones, [2] * 12, max_evaluations=2000).value, KEY, 0, 0),
    "expectation": (
        lambda x: jax.grad(lambda x: pdjax.expectation(KEY, ones, x, estimator="local"))(x)[:, 1],
        np.zeros((5, 2), np.float32),
        0.25,
        1e-5,
    ),
}


@pytest.fixture(autouse=True, scope="module")
def gpu_choices():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jax, "default_backend", lambda: "gpu")
        jax.clear_caches()
        yield
    jax.clear_caches()


@pytest.mark.parametrize("name", CASES)
def test_it_gives_the_right_answer_and_lowers_for_cuda(name, float32):
    function, argument, expected, tolerance = CASES[name]
    jitted = jax.jit(function)
    np.testing.assert_allclose(jitted(argument), expected, rtol=0, atol=tolerance)
    lowered = jax.export.export(jitted, platforms=["cuda"])(argument).mlir_module()
    assert "lapack" not in lowered
    assert "xla_cpu" not in lowered


def test_combining_replicas_gives_the_right_answer(rng):
    couplings, least = brute.strip(rng, 200)
    model = models.ising(couplings)
    runs = [pdjax.anneal(jax.random.key(k), model, sweeps=100, replicas=128) for k in range(4)]
    assert np.mean([run.energy for run in runs]) < least + 0.5


@pytest.mark.parametrize("chosen", [None, "bfloat16"])
def test_a_users_products_get_full_precision_unless_they_choose(chosen, float32):
    def step(matrix):
        def inside(x):
            return jnp.abs(matrix @ x).max() < 1

        return gaussian.center_step(gaussian.center_init(KEY, np.zeros(8)), inside)

    with jax.default_matmul_precision(chosen):
        products = re.findall("dot_general.*", jax.jit(step).lower(COUPLINGS).as_text())
    assert all("HIGHEST" in product for product in products) == (chosen is None)
