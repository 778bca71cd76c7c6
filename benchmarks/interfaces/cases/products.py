"""Product distributions, and the constructors of models."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import optax

import pdjax
from benchmarks.interfaces import inputs
from benchmarks.interfaces.inputs import couplings, edges, glass, key, normal, positive
from benchmarks.interfaces.timing import Case
from pdjax import models

SPINS = "spins", (5, 5000, 50_000)
ENTRIES = "entries", (4, 90_000, 900_000)
FACTORS = "factors", (10, 2000, 20_000)


def system(rng, size):
    return glass(rng, size), normal(rng, size, 2), float(rng.uniform(0.4, 0.5))


def of_function(solver):
    return lambda weights, logits: solver(inputs.expected_chain, logits, 0.5, args=(weights,))


def chain(rng, size):
    return normal(rng, size), normal(rng, size, 2)


def table(rng, entries):
    side = round(entries**0.5)
    return positive(rng, side, side), normal(rng, 2, side)


def square(rng, entries):
    return (np.triu(table(rng, entries)[0]),)


def graph(rng, size):
    return (abs(couplings(rng, size)),)


def terms(rng, count):
    return [2] * (count // 2), inputs.factors(rng, count // 2)


def parity(state, weight):
    return weight * (state.sum() % 2)


CORE = [
    Case("probs", pdjax.probs, lambda r, n: (normal(r, n, 2),), *SPINS),
    Case("entropy", pdjax.entropy, lambda r, n: (normal(r, n, 2),), *SPINS),
    Case("kl", pdjax.kl, lambda r, n: tuple(normal(r, 2, n, 2)), *SPINS),
    Case("sample", pdjax.sample, lambda r, n: (key(r), normal(r, n, 2)), *SPINS),
    Case("kl_from_table", pdjax.kl_from_table, table, *ENTRIES),
    Case(
        "cross_entropy",
        pdjax.cross_entropy,
        lambda r, n: (r.integers(2, size=(10, n)), normal(r, n, 2)),
        *SPINS,
    ),
    Case("free_energy", pdjax.free_energy, system, *SPINS),
    Case("free_energy, of a function", of_function(pdjax.free_energy), chain, *SPINS),
    Case("gaps", pdjax.gaps, system, *SPINS),
    Case("parallel_step", pdjax.parallel_step, system, *SPINS),
    Case("serial_step", pdjax.serial_step, system, *SPINS),
    Case("greedy_step", pdjax.greedy_step, system, *SPINS),
    Case(
        "iterate",
        partial(pdjax.iterate, pdjax.parallel_step),
        lambda r, n: (*system(r, n)[:2], positive(r, 10)),
        *SPINS,
    ),
    Case("descend", partial(pdjax.descend, optimizer=optax.adam(0.1), steps=10), system, *SPINS),
    Case("mean_field", pdjax.mean_field, system, *SPINS),
    Case("mean_field, of a function", of_function(pdjax.mean_field), chain, *SPINS),
]

MODELS = [
    Case("ising", models.ising, square, *ENTRIES),
    Case("ising, sparse", models.ising, graph, *SPINS, traced=False),
    Case("qubo", models.qubo, square, *ENTRIES),
    Case("maxcut", models.maxcut, square, *ENTRIES),
    Case("potts", partial(models.potts, states=3), graph, *SPINS, traced=False),
    Case("coloring", partial(models.coloring, colors=3), graph, *SPINS, traced=False),
    Case(
        "maxsat",
        models.maxsat,
        lambda r, n: (inputs.clauses(n), positive(r, n)),
        "clauses",
        (5, 20_000, 200_000),
        traced=False,
    ),
    Case(
        "constrained",
        lambda model, row: models.constrained(
            model, one_hot=np.arange(model.size).reshape(-1, 5), at_most=(row, model.size / 4)
        ),
        lambda r, n: (glass(r, n), positive(r, n)),
        *SPINS,
        traced=False,
    ),
    Case(
        "a model's energy",
        lambda model, state: model.energy(state),
        lambda r, n: (glass(r, n), r.integers(2, size=n)),
        *SPINS,
    ),
    Case("tables", models.tables, terms, *FACTORS, traced=False),
    Case("factor_graph", models.factor_graph, terms, *FACTORS, traced=False),
    Case(
        "pairwise",
        models.pairwise,
        lambda r, n: (normal(r, n, 3), edges(n), normal(r, 2 * n, 3, 3)),
        *SPINS,
        traced=False,
    ),
    Case(
        "enumerated",
        lambda scopes, x: models.enumerated(parity, [2] * (len(scopes) // 2), scopes, args=(x,)),
        lambda r, n: (edges(n // 2), jnp.float32(r.random())),
        *FACTORS,
        traced=False,
    ),
    Case(
        "weighted",
        models.weighted,
        lambda r, n: ([glass(r, n), glass(r, n)], list(positive(r, 2))),
        *SPINS,
    ),
    Case(
        "normal_form",
        models.normal_form,
        lambda r, n: (inputs.games(r, n),),
        "games",
        (1, 1000, 10_000),
    ),
    Case(
        "polymatrix",
        models.polymatrix,
        lambda r, n: (edges(n), tuple(normal(r, 2, 2 * n, 3, 3))),
        "players",
        SPINS[1],
        traced=False,
    ),
    Case(
        "extensive_form",
        models.extensive_form,
        lambda r, n: (inputs.tree(r, n),),
        "leaves",
        (4, 2000, 20_000),
        traced=False,
    ),
]
