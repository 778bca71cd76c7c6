"""Black-box search and Gaussian adaptation. Budgets are fixed, so a job grows with its space."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from scipy import optimize

import pdjax
from benchmarks.interfaces.inputs import bowl, chain, edges, in_ball, key, log_density, normal
from benchmarks.interfaces.timing import Case
from pdjax import blackbox, gaussian

BITS = "bits", (4, 300, 3000)
# A Gaussian's factor has an entry for each pair of coordinates.
ENTRIES = "entries of W", (4, 400, 4000)
BUDGET = {"max_evaluations": 2000}


def weighted(rng, size):
    return key(rng), normal(rng, size)


def product(rng, size):
    return key(rng), normal(rng, size, 2), normal(rng, size)


def begin_bits(key, weights):
    return blackbox.init(key, np.full(len(weights), 2), **BUDGET)


def amid_bits(rng, size):
    seed, weights = weighted(rng, size)
    return blackbox.step(begin_bits(seed, weights), chain, args=(weights,)), weights


def centred(rng, entries):
    size = round(entries**0.5)
    return key(rng), np.zeros(size, np.float32), normal(rng, size) / size


def amid(rng, entries):
    seed, start, centre = centred(rng, entries)
    return gaussian.step(gaussian.init(seed, start, **BUDGET), bowl, args=(centre,)), centre


def told(make):
    def arguments(rng, size):
        state, _ = make(rng, size)
        return state, normal(rng, state.setting.population)

    return arguments


def alone(make):
    return lambda rng, size: make(rng, size)[:1]


def on(solver, function, **options):
    """Calls `solver(first, function, *middle, args=(last,))`."""
    return lambda first, *rest: solver(first, function, *rest[:-1], args=rest[-1:], **options)


def begun(init):
    def arguments(rng, entries):
        seed, start, centre = centred(rng, entries)
        return init(seed, start, centre), centre

    return arguments


def factor(rng, entries):
    size = round(entries**0.5)
    return normal(rng, size, size), normal(rng, size), rng.random() / 10


def by_scipy(_, start, centre):
    def objective(x):
        return np.sum((x - np.asarray(centre)) ** 2)

    options = {"maxfev": 200}
    return optimize.minimize(objective, start, method=gaussian.scipy_method, options=options).x


BLACKBOX = [
    Case(
        "search",
        lambda key, x: pdjax.search(key, chain, np.full(len(x), 2), args=(x,), **BUDGET),
        weighted,
        *BITS,
    ),
    Case("expectation", on(pdjax.expectation, chain), product, *BITS),
    Case("estimate_fields", on(blackbox.estimate_fields, chain), product, *BITS),
    Case("empty_memory", blackbox.empty_memory, lambda r, n: (normal(r, n, 2),), *BITS),
    Case("init", begin_bits, weighted, *BITS),
    Case("ask", blackbox.ask, alone(amid_bits), *BITS),
    Case("tell", blackbox.tell, told(amid_bits), *BITS),
    Case("step", on(blackbox.step, chain), amid_bits, *BITS),
    Case("resume", on(blackbox.resume, chain), amid_bits, *BITS),
    Case("result", blackbox.result, alone(amid_bits), *BITS),
    Case(
        "local_terms",
        partial(blackbox.local_terms, chain),
        lambda r, n: (edges(n), normal(r, 2 * n)),
        *BITS,
        traced=False,
    ),
    Case(
        "with_delta",
        lambda state: blackbox.with_delta(jnp.sum, lambda x, i, a: a - x[i])(state),
        lambda r, n: (r.integers(2, size=n),),
        *BITS,
    ),
]

GAUSSIAN = [
    Case("minimize", on(gaussian.minimize, bowl, **BUDGET), centred, *ENTRIES),
    Case("init", gaussian.init, lambda r, n: centred(r, n)[:2], *ENTRIES),
    Case("ask", gaussian.ask, alone(amid), *ENTRIES),
    Case("tell", gaussian.tell, told(amid), *ENTRIES),
    Case("step", on(gaussian.step, bowl), amid, *ENTRIES),
    Case("resume", on(gaussian.resume, bowl), amid, *ENTRIES),
    Case("result", gaussian.result, alone(amid), *ENTRIES),
    Case("scipy_method", by_scipy, centred, *ENTRIES, traced=False),
    Case(
        "center",
        on(gaussian.center, in_ball, max_evaluations=50_000, volume=False),
        centred,
        *ENTRIES,
    ),
    Case("center_init", gaussian.center_init, lambda r, n: centred(r, n)[:2], *ENTRIES),
    Case(
        "center_step",
        on(gaussian.center_step, in_ball),
        begun(lambda key, start, _: gaussian.center_init(key, start)),
        *ENTRIES,
    ),
    Case("sample", on(gaussian.sample, log_density, samples=500, warmup=2000), centred, *ENTRIES),
    Case("sample_init", on(gaussian.sample_init, log_density), centred, *ENTRIES),
    Case(
        "sample_step",
        on(gaussian.sample_step, log_density),
        begun(on(gaussian.sample_init, log_density)),
        *ENTRIES,
    ),
    Case("exact_update", gaussian.exact_update, factor, *ENTRIES),
    Case("kjellstrom_update", gaussian.kjellstrom_update, factor, *ENTRIES),
]
