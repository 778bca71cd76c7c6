"""What is measured of one public function, and the table that reports it."""

import statistics
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from benchmarks.harness import compilations, measure, print_table, time_once
from pdjax.core.checks import is_key

HEADERS = [
    "function",
    "input",
    "first call, s",
    "NumPy, ms",
    "JAX, ms",
    "first under jit, s",
    "jit, ms",
    "eager adds, µs",
    "MB",
    "compiled again",
]


class Case(NamedTuple):
    """A call of a public function.

    Attributes:
        unit, sizes: what the job grows with, and its small, usual and ten-times values.
        inputs: `(rng, size)` gives the arguments of `call`. Another `rng` changes only values.
        traced: False for a function that works on the host.
    """

    name: str
    call: Callable
    inputs: Callable
    unit: str
    sizes: tuple[int, int, int]
    traced: bool = True


def report(cases, names=()):
    chosen = [case for case in cases if not names or case.name in names]
    print_table(HEADERS, (row(case, size) for case in chosen for size in case.sizes))


def row(case, size):
    given, others = (case.inputs(np.random.default_rng(seed), size) for seed in (2028, 2029))
    on_host, on_device = moved(np.asarray, given), moved(jax.device_put, given)
    jax.clear_caches()
    from_numpy = timed(case.call, on_host)
    from_jax = timed(case.call, on_device)
    others = moved(np.asarray, others), moved(jax.device_put, others)
    with compilations() as compiled:
        jax.block_until_ready([case.call(*arguments) for arguments in others])

    tracemalloc.start()
    case.call(*on_host)
    memory, under_jit = tracemalloc.get_traced_memory()[1], ["", "", ""]
    tracemalloc.stop()
    if case.traced:
        jitted = jax.jit(case.call)
        timing = timed(jitted, on_device)
        use = jitted.lower(*on_device).compile().memory_analysis()
        memory += use.temp_size_in_bytes + use.output_size_in_bytes
        tiny = size == case.sizes[0]
        added = [overhead(case.call, jitted, given) for given in (on_host, on_device) if tiny]
        under_jit = [timing.first, 1e3 * timing.warm, round(1e6 * max(added)) if tiny else ""]
    eager = from_numpy.first, 1e3 * from_numpy.warm, 1e3 * from_jax.warm
    return case.name, f"{size:,} {case.unit}", *eager, *under_jit, memory / 2**20, len(compiled)


def timed(call, arguments):
    return measure(lambda: call(*arguments), seconds=0.1, repeats=2)


def overhead(eager, jitted, arguments):
    """What an eager call adds. The two take turns, so that the machine's drift cancels."""

    def seconds(call):
        return time_once(lambda: call(*arguments))[0]

    return statistics.median(seconds(eager) - seconds(jitted) for _ in range(100))


def moved(move, arguments):
    """The arguments with each array of numbers moved. Keys and other objects stay as they are."""

    def is_numeric(leaf):
        return isinstance(leaf, np.ndarray | jax.Array) and not is_key(leaf)

    return jax.tree.map(lambda leaf: move(leaf) if is_numeric(leaf) else leaf, arguments)
