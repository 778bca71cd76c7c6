"""Maximum entropy beside its peers, in float64."""

import functools
import subprocess
import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import harness
from benchmarks.maxent import peers, problems
from pdjax import maxent

BATCH = "1,000 problems of 200 × 5"
# A peer this far behind the best after one call is not timed again.
HOPELESS = 2.5

MEMORY_PROBE = """
import pathlib, jax, numpy as np
jax.config.update("jax_enable_x64", True)
from pdjax import maxent
status = pathlib.Path("/proc/self/status")
peak = lambda: int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024
maxent.solve(np.random.default_rng(0).standard_normal((50_000, 20)), np.full(20, 0.1))
before = peak()
features = np.random.default_rng(0).standard_normal((1_000_000, 20))
maxent.solve(features, np.full(20, 0.1))
print((peak() - before) / features.nbytes)
"""


def instances(public=True):
    if public and (folder := harness.data_folder("maxent")):
        for width in (10, 52):
            yield f"LaLonde, 16k × {width}", *problems.lalonde(folder, width)[:2]
    yield "Gaussian, 16k × 50", *problems.gaussian(16_000, 50)
    yield "Gaussian, 1M × 20", *problems.gaussian(1_000_000, 20)
    yield BATCH, *problems.batch(1000, 200, 5)


def weights(features, targets):
    return maxent.solve(features, targets).probs


def one_by_one(solver, features, targets):
    return np.stack([solver(*problem).ravel() for problem in zip(features, targets, strict=True)])


def fastest_peers(name, features, targets):
    """(seconds, name, residual) of every peer at its better number of BLAS threads."""
    from threadpoolctl import threadpool_limits

    found = {}
    for threads in (1,) if name == BATCH else (1, None):
        for peer, solver in peers.SOLVERS.items():
            best = min(found.values(), default=(np.inf,))[0]
            if found.get(peer, (0,))[0] > HOPELESS * best:
                continue
            solver = functools.partial(one_by_one, solver) if name == BATCH else solver
            call = functools.partial(solver, features, targets)
            with threadpool_limits(threads), warnings.catch_warnings(action="ignore"):
                seconds, probs = harness.time_once(call)
                if seconds < 0.5:
                    seconds = harness.measure(call, seconds=0.2, repeats=2).warm
            timing = seconds, peer, problems.residual(features, targets, probs)
            found[peer] = min(found.get(peer, timing), timing)
    return sorted(found.values())


def solve():
    """From NumPy input to weights. The last column also admits peers that miss the residual."""
    import ebal  # noqa: F401  Importing is not the peers' work.
    import entropy_pooling  # noqa: F401

    def rows():
        for name, features, targets in instances():
            solver = jax.jit(jax.vmap(weights)) if name == BATCH else weights
            ours = harness.measure(functools.partial(solver, features, targets), seconds=0.7)
            ranked = fastest_peers(name, features, targets)
            seconds, peer, _ = next(entry for entry in ranked if entry[2] <= peers.RESIDUAL)
            residual = problems.residual(features, targets, ours.result)
            loose = f"{ranked[0][0] / ours.warm:.3g} ({ranked[0][1]}, {ranked[0][2]:.0e})"
            figures = 1e3 * ours.warm, residual, ours.first, peer, 1e3 * seconds
            yield name, *figures, seconds / ours.warm, loose

    headers = ["problem", "ms", "residual", "first call, s", "fastest peer at 1e-8", "its ms"]
    harness.print_table([*headers, "ratio", "ratio at any residual"], rows())


def gradient(public=True):
    """A weighted mean, alone and with its gradient in the targets, from features on the device."""

    def mean(targets, features):
        return weights(features, targets) @ features[:, 0] ** 2

    def rows():
        for name, features, targets in instances(public):
            over = jax.vmap if name == BATCH else lambda function: function
            arrays = jnp.asarray(targets), jnp.asarray(features)
            value, both = (
                harness.measure(functools.partial(jax.jit(over(function)), *arrays), seconds=0.5)
                for function in (mean, jax.value_and_grad(mean))
            )
            yield name, 1e3 * value.warm, value.first, 1e3 * both.warm, both.warm / value.warm

    harness.print_table(["problem", "solve, ms", "first call, s", "with gradient", "ratio"], rows())


def alone():
    gradient(public=False)


def memory():
    """The rise in a fresh process's peak memory, with the caller's array and compiling."""
    probe = subprocess.run([sys.executable, "-c", MEMORY_PROBE], capture_output=True, check=True)
    harness.print_table(["problem", "copies of the data"], [["1M × 20", float(probe.stdout)]])


def bounds():
    def questions():
        if folder := harness.data_folder("maxent"):
            for width in (10, 52):
                yield f"LaLonde, 16k × {width}", *problems.lalonde(folder, width)[:3]
        features, targets = problems.gaussian(16_000, 20)
        noise = np.random.default_rng(1).standard_normal(len(features))
        yield "Gaussian, 16k × 20", features, targets, features[:, 0] * features[:, 1] + noise

    def rows():
        for name, *question in questions():
            ours = harness.measure(functools.partial(maxent.bounds, *question), seconds=0.5)
            seconds, theirs = min(
                harness.time_once(functools.partial(peers.highs_bounds, *question, method))
                for method in ("highs-ds", "highs-ds", "highs-ipm")
            )
            gap = np.abs(np.subtract(ours.result, theirs)).max() / np.ptp(question[-1])
            yield name, 1e3 * ours.warm, 1e3 * seconds, seconds / ours.warm, float(gap)

    harness.print_table(["problem", "ms", "HiGHS, ms", "ratio", "difference / range"], rows())


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    harness.run_sections({f.__name__: f for f in (solve, gradient, memory, bounds, alone)})
