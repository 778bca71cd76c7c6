"""Annealing and inference."""

from functools import partial

import numpy as np

import pdjax
from benchmarks.interfaces.inputs import band, couplings, glass, key, normal
from benchmarks.interfaces.timing import Case
from pdjax import annealing, inference, models

SPINS = "spins", (6, 2000, 20_000)
CHAIN = "spins", (6, 300, 3000)
SYSTEM = "spins", (6, 60, 600)


def keyed(make):
    return lambda rng, size: (key(rng), make(rng, size))


def cooling(rng, size):
    return (annealing.init(key(rng), glass(rng, size), sweeps=100),)


def sizes(rng, size):
    return (np.full(size, 2),)


def pairs(sizes):
    return np.arange(len(sizes)).reshape(-1, 2).tolist()


def descent(system):
    def arguments(rng, size):
        return key(rng), system([2] * size), inference.as_factor_graph(band(rng, size))

    return arguments


def fitted(system):
    def arguments(rng, size):
        key, _, model = given = descent(system)(rng, size)
        return key, inference.minimize(*given), model

    return arguments


ANNEALING = [
    Case("anneal", partial(pdjax.anneal, sweeps=100), keyed(glass), *SPINS),
    Case(
        "anneal, from a sparse matrix",
        lambda key, matrix: pdjax.anneal(key, models.ising(matrix), sweeps=100),
        keyed(couplings),
        *SPINS,
        traced=False,
    ),
    Case(
        "anneal, from a dense matrix",
        lambda key, matrix: pdjax.anneal(key, models.ising(matrix), sweeps=100),
        keyed(lambda r, n: normal(r, *[round(n**0.5)] * 2)),
        "entries",
        (36, 90_000, 900_000),
    ),
    Case("init", partial(annealing.init, sweeps=100), keyed(glass), *SPINS),
    Case("step", annealing.step, cooling, *SPINS),
    Case("result", annealing.result, cooling, *SPINS),
]

INFERENCE = [
    Case("infer", pdjax.infer, keyed(lambda r, n: inference.as_factor_graph(band(r, n))), *CHAIN),
    Case("infer, from an Ising model", pdjax.infer, keyed(band), *CHAIN, traced=False),
    Case(
        "infer, sampled",
        partial(pdjax.infer, max_parents=1, rounds=8, particles=256),
        keyed(lambda r, n: inference.as_factor_graph(glass(r, n))),
        *SYSTEM,
    ),
    Case("plan", inference.plan, lambda r, n: (band(r, n),), *CHAIN, traced=False),
    Case(
        "as_factor_graph",
        inference.as_factor_graph,
        lambda r, n: (band(r, n),),
        *CHAIN,
        traced=False,
    ),
    Case("aggregate", lambda x: inference.aggregate(x, pairs(x)), sizes, *CHAIN, traced=False),
    Case(
        "shuffle",
        lambda x: inference.shuffle(x, {tuple(pair): [0, 1, 3, 2] for pair in pairs(x)}),
        sizes,
        *CHAIN,
        traced=False,
    ),
    Case(
        "conditional",
        lambda x: inference.conditional(x, {second: [first] for first, second in pairs(x)}),
        sizes,
        *CHAIN,
        traced=False,
    ),
    Case("mixture", partial(inference.mixture, components=3), sizes, *CHAIN, traced=False),
    Case("pull_back", inference.pull_back, lambda *x: descent(inference.aggregate)(*x)[1:], *CHAIN),
    Case(
        "free_energy",
        inference.free_energy,
        lambda r, n: (*descent(inference.aggregate)(r, n)[1:], normal(r, n, 2)),
        *CHAIN,
    ),
    Case("minimize", inference.minimize, descent(inference.aggregate), *SYSTEM),
    Case("join", inference.join, fitted(inference.aggregate), *SYSTEM, traced=False),
    Case("reshuffle", inference.reshuffle, fitted(inference.shuffle), *SYSTEM, traced=False),
]
