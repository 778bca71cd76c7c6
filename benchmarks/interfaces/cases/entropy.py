"""Maximum entropy."""

import jax
import numpy as np

from benchmarks.interfaces.inputs import moments, normal, positive, survey
from benchmarks.interfaces.timing import Case
from pdjax import maxent

ROWS = "rows", (6, 20_000, 200_000)
HOST = {"unit": ROWS[0], "sizes": ROWS[1], "traced": False}


def question(rng, rows):
    return *moments(rng, rows), normal(rng, rows)


def alternatives(rng, rows):
    features, targets = moments(rng, rows)
    return features, np.stack([targets, (positive(rng, rows) @ features + targets) / (2 * rows)])


def state(steps):
    def arguments(rng, rows):
        state = maxent.init(*moments(rng, rows))
        for _ in range(steps):
            state = maxent.step(state)
        return (state,)

    return arguments


def grouped(rng, rows):
    return positive(rng, rows), np.arange(rows) // 2


def refinement(rng, rows):
    masses, groups = positive(rng, rows), (np.arange(rows) % 2, np.arange(rows) % 3)
    return tuple(x for group in groups for x in (np.bincount(group, masses), group))


def forecasts(rng, rows):
    weights = positive(rng, 2, rows)
    return tuple(weights / weights.sum(1, keepdims=True))


def values(rng, rows):
    return (np.round(normal(rng, rows, 2)),)


MAXENT = [
    Case("solve", maxent.solve, moments, *ROWS),
    Case("solve, under grad", jax.grad(lambda *x: maxent.solve(*x).probs[0], 1), moments, *ROWS),
    Case("init", maxent.init, moments, *ROWS),
    Case("step", maxent.step, state(1), *ROWS),
    Case("result", maxent.result, state(30), *ROWS),
    Case("kelly", maxent.kelly, lambda r, n: (*moments(r, n), n * positive(r, n)), *ROWS),
    Case("minimax", maxent.minimax, alternatives, "rows", (6, 2000, 20_000)),
    Case("log_loss", maxent.log_loss, forecasts, *ROWS),
    Case("bounds", maxent.bounds, question, **HOST),
    Case("audit", maxent.audit, question, **HOST),
    Case("game", maxent.game, moments, **HOST),
    Case("reweight", maxent.reweight, survey, **HOST),
    Case("targets_like", maxent.targets_like, lambda r, n: (survey(r, n)[0],) * 2, **HOST),
    Case("merge", maxent.merge, grouped, **HOST),
    Case("split", maxent.split, lambda r, n: (positive(r, n // 2), np.arange(n) // 2), **HOST),
    Case("compatible", maxent.compatible, refinement, **HOST),
    Case("expressible", maxent.expressible, grouped, **HOST),
    Case("fibres", maxent.fibres, values, **HOST),
    Case("range_uniform", maxent.range_uniform, values, **HOST),
]
