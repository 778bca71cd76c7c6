"""QUBO, MaxSAT, colouring, constraints, and what a first call and a large model cost."""

import resource
import subprocess
import sys

import jax
import numpy as np

import pdjax
from benchmarks.annealing import instances
from benchmarks.annealing.cuts import public, run
from benchmarks.annealing.peer import Peer
from benchmarks.harness import measure, print_table, time_once
from pdjax import models

_FIRST_CALL = """
import sys, time, jax, pdjax
key, anneal = jax.random.key(0), pdjax.anneal
began = time.perf_counter()
energy = anneal(key, pdjax.read(sys.argv[1])).energy
print(time.perf_counter() - began, energy)
"""


def _against_listed(kind, names, seconds, listed, options=lambda record: {}):
    def rows():
        for path, record in public(kind, names):
            model = pdjax.read(path, **options(record))
            run(model, sweeps=32)
            target = listed(record)
            spent, energy = run(model, time_limit=seconds, target=target)
            yield path.name, record.get("best", "-"), f"{energy:.0f}", spent

    print_table([f"{kind}, {seconds} s at most", "listed", "energy", "seconds"], rows())


def qubo(names):
    _against_listed("qubo", names, 0.2, lambda record: record["best"])


def maxsat(names):
    _against_listed("sat", names, 2, lambda record: record.get("best"))


def coloring(names):
    """The conflicts that are left with the listed number of colours."""
    _against_listed("col", names, 5, lambda _: 0, lambda record: {"colors": record["best"]})


def constraints(count=10):
    """Ten instances of each kind, under the default budget. An infeasible end would raise."""
    rng = np.random.default_rng(2027)

    def tour():
        matrix, shortest = instances.tour(rng, 12)
        return models.constrained(models.qubo(matrix), one_hot=instances.one_hot_rows(12)), shortest

    def knapsack(correlated):
        values, weights, room, most = instances.knapsack(rng, 50, correlated)
        return models.constrained(models.qubo(-np.diag(values)), at_most=(weights, room)), -most

    def rows():
        kinds = {
            "12-city tour": tour,
            "50-item knapsack": lambda: knapsack(False),
            "correlated knapsack": lambda: knapsack(True),
        }
        for name, make in kinds.items():
            problems = [make() for _ in range(count)]
            seconds, energies = np.transpose([run(model) for model, _ in problems])
            optima = np.array([optimum for _, optimum in problems])
            gaps = 100 * (energies - optima) / np.abs(optima)
            yield (
                name,
                f"{np.sum(gaps < 1e-3)} of {count}",
                round(gaps.max(), 3),
                np.median(seconds),
            )

    print_table(["problem", "optimal", "worst gap %", "seconds"], rows())


def stiff(seconds=0.3):
    """QUBOs with a penalty 10,000 times the objective. The peer gets the best of four settings."""
    rng = np.random.default_rng(2027)
    problems = {
        f"choose {k} of {n}": (*instances.choose(rng, n, k), None) for n, k in [(30, 9), (200, 40)]
    }
    problems |= {f"assignment of {n}": instances.assignment(rng, n) for n in (6, 12, 25)}

    def rows():
        for name, (matrix, constant, optimum) in problems.items():
            model = models.qubo(matrix)
            run(model, sweeps=32)
            state = np.asarray(pdjax.anneal(jax.random.key(0), model, time_limit=seconds).state)
            peers = [Peer.for_qubo(matrix, betas) for betas in (None, (1e-4, 1e-3))]
            theirs = min(p.best_within(seconds, reads)[0][0] for p in peers for reads in (10, 300))
            ours = state @ matrix @ state
            yield (
                name,
                *(
                    "-" if x is None else f"{x:.3f}"
                    for x in (optimum, ours + constant, theirs + constant)
                ),
            )

    print_table([f"problem, {seconds} s", "optimum", "ours", "SA"], rows())


def first_call():
    """Reading G22, preparing, compiling and annealing, after the imports of a new process."""

    def rows():
        for path, _ in public("gset", ["G22"]):
            for _ in range(3):
                command = [sys.executable, "-c", _FIRST_CALL, str(path)]
                seconds, energy = subprocess.check_output(command, text=True).split()
                yield path.stem, float(seconds), energy

    print_table(["graph", "seconds", "energy"], rows())


def million():
    """Run this section alone, as it reports the peak memory of the process."""
    upper = instances.random_graph(np.random.default_rng(2027), 10**6, 6, signed=True)
    built, model = time_once(lambda: models.ising(upper))
    prepared, _ = run(model, sweeps=2)
    seconds, energy = run(model)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    headers = [
        "build s",
        "first call of 2 sweeps s",
        "default anneal s",
        "energy a spin",
        "peak GB",
    ]
    print_table(headers, [(built, prepared, seconds, f"{energy / 1e6:.4f}", peak)])


def alone():
    """The rate of each kernel, with no peer and no data."""
    rng = np.random.default_rng(2027)
    literals = rng.integers(1, 2001, (8400, 3)) * rng.choice([-1, 1], (8400, 3))
    lengths = instances.tour(rng, 12)[0]
    problems = {
        "sparse, 20,000 spins": models.maxcut(instances.random_graph(rng, 20_000, 20)),
        "dense, 2,000 spins": models.ising(instances.dense_glass(rng, 2000)),
        "3-SAT, 2,000 variables": models.maxsat(literals.tolist()),
        "5 colours, 2,000 vertices": models.coloring(instances.random_graph(rng, 2000, 16), 5),
        "12-city tour": models.constrained(
            models.qubo(lengths), one_hot=instances.one_hot_rows(12)
        ),
    }

    def rows():
        key = jax.random.key(0)
        for name, model in problems.items():
            first, warm, result = measure(
                lambda model=model: pdjax.anneal(key, model, sweeps=100), seconds=0, repeats=1
            )
            moves = int(result.sweeps) * result.states.size
            yield name, first, warm, moves / warm / 1e6, f"{float(result.energy):.6g}"

    print_table(
        ["100 sweeps", "first call s", "warm s", "million moves a second", "energy"], rows()
    )
