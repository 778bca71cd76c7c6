"""The timer, the table and the data folder that every benchmark uses."""

import argparse
import contextlib
import inspect
import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax


class Timing(NamedTuple):
    first: float  # Seconds for the first call, compiling included.
    warm: float  # Median seconds of the later calls.
    result: object


def time_once(call: Callable[[], object]) -> tuple[float, object]:
    start = time.perf_counter()
    result = jax.block_until_ready(call())
    return time.perf_counter() - start, result


def measure(call: Callable[[], object], *, seconds: float = 1.0, repeats: int = 3) -> Timing:
    """Times a first call, and then repeats it at least `repeats` times and for `seconds`."""
    first, result = time_once(call)
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < repeats or time.perf_counter() < deadline:
        times.append(time_once(call)[0])
    return Timing(first, statistics.median(times), result)


@contextlib.contextmanager
def compilations() -> Iterator[list[object]]:
    """A list that gains an entry whenever JAX compiles a program."""
    seen = []

    def listen(event, duration, **details):
        if event == "/jax/core/compile/backend_compile_duration":
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a Markdown table, each row as soon as it is measured."""
    print("\n| " + " | ".join(headers) + " |\n" + "|---" * len(headers) + "|")
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)


def print_machine() -> None:
    print(
        f"{jax.devices()[0].device_kind}, {os.cpu_count()} cores ({platform.machine()}), "
        f"Python {platform.python_version()}, jax {jax.__version__}"
    )


def data_folder(name: str) -> Path | None:
    """A folder of public instances, or None, with a line that says why."""
    if "PDJAX_DATA" not in os.environ:
        print(f"Skipping the public {name} instances: PDJAX_DATA is not set.")
        return None
    return Path(os.environ["PDJAX_DATA"]) / name


def run_sections(sections: dict[str, Callable[..., None]]) -> None:
    """Runs the sections named on the command line, or all of them. One with a parameter `names`
    gets the instances that follow `--only`."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; by default all")
    parser.add_argument("--only", nargs="+", default=(), metavar="NAME", help="these instances")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(sections):
        parser.error(f"there is no section {unknown.pop()}")
    print_machine()
    for name in options.sections or sections:
        print(f"\n## {name}")
        selective = "names" in inspect.signature(sections[name]).parameters
        sections[name](**{"names": tuple(options.only)} if selective else {})


def peak_megabytes(program: str) -> float:
    """The most memory that a Python program holds, in a process of its own."""
    probe = (
        "\nimport re; print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])"
    )
    output = subprocess.check_output([sys.executable, "-c", program + probe], text=True)
    return int(output.split()[-1]) / 1024
