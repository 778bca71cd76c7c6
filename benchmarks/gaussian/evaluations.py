"""Evaluations to come within 1e-8 of the optimum, on the rotated ellipsoid and on BBOB.

A figure is the expected running time: the evaluations of all trials over the number that succeed.
Where none succeeds it is shown as a lower bound, which is what enters the ratio.
"""

import statistics
from typing import NamedTuple

import numpy as np

from benchmarks.gaussian.counting import Tally, count
from benchmarks.gaussian.speed import make_ellipsoid
from benchmarks.harness import print_table

UNIMODAL = (1, 2, *range(5, 15))
MULTIMODAL = (3, 4, *range(15, 25))

# At n = 40 the rest are left out: they would take most of the time, and at n = 10 the peers
# already solve them seldom or never.
MULTIMODAL_IN_REACH = (15, 16, 17, 18, 21)


class RunningTime(NamedTuple):
    evaluations: float
    hits: int
    trials: int

    @classmethod
    def of(cls, outcomes):
        spent, hits = np.sum(outcomes, axis=0)
        return cls(spent / max(hits, 1), hits, len(outcomes))

    def __str__(self):
        successes = "" if self.hits == self.trials else f" ({self.hits}/{self.trials})"
        return f"{'' if self.hits else '>'}{self.evaluations:,.0f}{successes}"


def ellipsoid():
    solvers = "pdjax", "pycma", "modcma", "evosax"

    def trial(solver, size, instance):
        matrix, _ = make_ellipsoid(size, instance)
        tally = Tally(lambda x: np.sum((x @ matrix.T) ** 2, axis=-1), 0.0, 1_000_000)
        return count(solver, tally, size, instance)

    def row(size, running, instances):
        times = [RunningTime.of([trial(s, size, i) for i in instances]) for s in running]
        absent = ["not run"] * (len(solvers) - len(running))
        return size, *times, *absent, times[0].evaluations / times[1].evaluations

    def rows():
        for size in (10, 40):
            yield row(size, solvers, (1, 2, 3))
        yield row(100, solvers[:-1], (1,))  # evosax would take a minute.

    print_table(["n", *solvers, "share of pycma's"], rows())


def bbob(functions, size, instances, budget, peers):
    import cocoex

    def trial(solver, function, instance):
        problem = cocoex.BareProblem("bbob", function, size, instance)
        tally = Tally(problem, problem.best_value(), budget)
        return count(solver, tally, size, 100 * function + instance)

    ratios = {peer: [] for peer in peers}

    def rows():
        for function in functions:
            ours, *theirs = (
                RunningTime.of([trial(solver, function, i + 1) for i in range(instances)])
                for solver in ("pdjax", *peers)
            )
            for peer, time in zip(peers, theirs, strict=True):
                if ours.hits or time.hits:
                    ratios[peer].append(time.evaluations / ours.evaluations)
            yield f"f{function}", ours, *theirs

    print_table([f"n = {size}", "pdjax", *peers], rows())
    for peer, found in ratios.items():
        mean = statistics.geometric_mean(found)
        print(f"{peer} takes {mean:.2f} times as many, on the {len(found)} that either solves")


def unimodal():
    bbob(UNIMODAL, 10, 5, 100_000, ("pycma", "modcma"))
    bbob(UNIMODAL, 40, 3, 400_000, ("pycma", "modcma"))


def multimodal():
    bbob(MULTIMODAL, 10, 5, 200_000, ("pycma", "modcma"))
    bbob(MULTIMODAL_IN_REACH, 40, 3, 1_000_000, ("modcma",))
