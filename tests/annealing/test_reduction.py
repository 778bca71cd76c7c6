import json
import tracemalloc

import jax
import numpy as np
import pytest
from scipy import sparse

import pdjax
from benchmarks.annealing import instances
from pdjax import Status, models
from pdjax.annealing._glass import Glass, aggregate, eliminate, to_spins
from pdjax.annealing._plan import plan_for
from tests.annealing import brute

KEY = jax.random.key(0)


def glass_of(model):
    model = jax.device_get(model)
    return Glass.of(model, model.graph)


@pytest.mark.parametrize("degree", [2, 4, 6])
def test_elimination_keeps_the_minimum_and_lifts_energies_exactly(degree, rng):
    upper = instances.random_graph(rng, 14, degree)
    upper.data = rng.normal(size=upper.nnz)
    linear = rng.normal(size=14) * (rng.random(14) < 0.3)
    glass = glass_of(models.ising(upper, linear))
    elimination = eliminate(glass)
    core = elimination.core
    spins = to_spins(brute.every_state(core.size - 1).T)
    assert core.size < glass.size
    np.testing.assert_allclose(glass.energies(elimination.lift(spins)), core.energies(spins))
    exact = brute.ising(upper.toarray(), brute.every_state(14), linear)
    np.testing.assert_allclose(core.energies(spins).min(), exact.min())


def test_aggregated_spins_have_the_energy_differences_of_their_clusters(rng):
    glass = glass_of(models.qubo(instances.torus(rng, 6, gaussian=True)))
    group = to_spins(rng.integers(2, size=(36, 3)))
    small, labels = aggregate(glass, [group])
    clusters = to_spins(rng.integers(2, size=(small.size - 1, 20)))
    offsets = glass.energies(group[:, :1] * clusters[labels[:, 0]]) - small.energies(clusters)
    assert small.size < glass.size
    np.testing.assert_allclose(offsets, offsets[0])


def test_a_tree_is_solved_exactly_without_a_search(rng):
    weights, children = rng.normal(size=999), np.arange(1, 1000)
    tree = sparse.coo_array((weights, (rng.integers(children), children)), (1000, 1000))
    result = pdjax.anneal(KEY, models.ising(tree), time_limit=500, start=np.zeros(1000, int))
    np.testing.assert_allclose(result.energy, -np.abs(weights).sum())
    assert result.status == Status.CONVERGED


def test_a_lattice_without_frustration_needs_no_search(rng):
    signs, lattice = rng.choice([-1.0, 1.0], 400), abs(instances.torus(rng, 20))
    model = models.ising(-lattice * np.outer(signs, signs), 0.1 * signs)
    result = pdjax.anneal(KEY, model, time_limit=500)
    np.testing.assert_array_equal(result.state, signs < 0)
    assert (result.status, result.sweeps) == (Status.CONVERGED, 0)


def test_combining_finds_the_ground_state_of_a_strip(rng):
    couplings, least = brute.strip(rng)
    model = models.ising(couplings)
    result = pdjax.anneal(KEY, model, sweeps=300)
    np.testing.assert_allclose(result.energy, least)
    assert np.median(result.energies) > 0.997 * least
    np.testing.assert_array_equal(pdjax.anneal(KEY, model, sweeps=300).states, result.states)


def test_a_long_run_on_a_large_graph_selects_and_repeats(rng):
    upper = instances.random_graph(rng, 1200, 6)
    model = models.maxcut(upper.toarray())
    short, long, again = (pdjax.anneal(KEY, model, sweeps=sweeps) for sweeps in (100, 1200, 1200))
    assert -long.energy == brute.cut(upper.toarray(), long.state)
    assert np.median(long.energies) <= short.energy
    np.testing.assert_array_equal(long.states, again.states)


def test_memory_for_a_sparse_model_grows_with_its_edges(rng):
    upper = instances.random_graph(rng, 100_000, 6)
    tracemalloc.start()
    plan_for(models.maxcut(upper))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * upper.nnz


@pytest.mark.parametrize(
    "name",
    [
        "qubo/bqp500-1.sparse",
        "qubo/gka10b.sparse",
        "gset/G32.txt",
        "sat/uf250-01.cnf",
        "col/le450_5a.col",
    ],
)
def test_public_instances_reach_their_listed_values(name, data):
    record = json.loads((data / "combinatorial/best_known.json").read_text())[name]
    listed = {"maxcut": -1, "chromatic": 0}.get(record["kind"], 1) * record["best"]
    assert (
        pdjax.anneal(KEY, pdjax.read(data / "combinatorial" / name), target=listed).energy == listed
    )
