"""Runs each optimiser on a NumPy objective, and counts evaluations until the first hit.

All start from one point with a step of 2. The peers restart with a doubled population (IPOP) from
a fresh uniform point in [-4, 4]ⁿ.
"""

import jax
import numpy as np

from pdjax import gaussian

SCALE = 2.0
PRECISION = 1e-8


class Tally:
    """An objective over a point or rows of points that notes when it first came within 1e-8."""

    def __init__(self, objective, optimum, budget):
        self.objective, self.target, self.budget = objective, optimum + PRECISION, budget
        self.spent, self.hit = 0, False

    def __call__(self, points):
        values = self.objective(points)
        if self.running:
            hits = np.atleast_1d(values <= self.target)
            self.hit = bool(hits.any())
            self.spent += int(hits.argmax()) + 1 if self.hit else len(hits)
        return values

    @property
    def running(self):
        return not self.hit and self.spent < self.budget


def uniform_start(rng, size):
    return rng.uniform(-4, 4, size)


def run_pdjax(tally, size, seed):
    x0 = uniform_start(np.random.default_rng(seed), size)
    state = gaussian.init(jax.random.key(seed), x0, scale=SCALE, max_evaluations=2 * tally.budget)
    while tally.running:
        state = gaussian.tell(state, tally(np.array(gaussian.ask(state))))


def run_pycma(tally, size, seed):
    import cma

    rng = np.random.default_rng(seed)
    options = {"verbose": -9, "seed": seed, "popsize": usual_population(size)}
    while tally.running:
        strategy = cma.CMAEvolutionStrategy(uniform_start(rng, size), SCALE, options)
        while tally.running and not strategy.stop():
            points = strategy.ask()
            strategy.tell(points, list(tally(np.array(points))))
        options = {**options, "seed": options["seed"] + 1000, "popsize": 2 * options["popsize"]}


def modcma_strategy(x0, seed, *, adaptation="COVARIANCE", **settings):
    from modcma import c_maes

    c_maes.utils.set_seed(seed)
    modules = c_maes.parameters.Modules()
    modules.active = True
    modules.matrix_adaptation = getattr(c_maes.options.MatrixAdaptationType, adaptation)
    modules.restart_strategy = c_maes.options.RestartStrategy.IPOP
    modules.center_placement = c_maes.options.CenterPlacement.UNIFORM
    box = {"lb": np.full(len(x0), -4.0), "ub": np.full(len(x0), 4.0)}  # For restarts alone.
    return c_maes.ModularCMAES(
        c_maes.parameters.Settings(len(x0), modules, sigma0=SCALE, x0=x0, **box, **settings)
    )


def run_modcma(tally, size, seed):
    x0 = uniform_start(np.random.default_rng(seed), size)
    strategy = modcma_strategy(x0, seed, budget=2 * tally.budget)
    while tally.running:
        strategy.step(tally)


def run_evosax(tally, size, seed):
    """It has no restarts, so it is run only where none are needed."""
    strategy, settings = evosax_strategy(size)
    key = jax.random.key(seed)
    state = strategy.init(key, uniform_start(np.random.default_rng(seed), size), settings)
    while tally.running:
        key, ask_key, tell_key = jax.random.split(key, 3)
        points, state = strategy.ask(ask_key, state, settings)
        state, _ = strategy.tell(tell_key, points, tally(np.array(points)), state, settings)


def evosax_strategy(size):
    from evosax.algorithms import CMA_ES

    strategy = CMA_ES(population_size=usual_population(size), solution=np.zeros(size))
    return strategy, strategy.default_params.replace(std_init=np.float64(SCALE))


def usual_population(size):
    return 4 + int(3 * np.log(size))


PEERS = {"pycma": run_pycma, "modcma": run_modcma, "evosax": run_evosax}


def count(solver, tally, size, seed):
    """The evaluations that a solver spent, and whether they reached the target."""
    (run_pdjax if solver == "pdjax" else PEERS[solver])(tally, size, seed)
    return tally.spent, tally.hit
