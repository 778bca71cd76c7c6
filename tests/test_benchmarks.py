"""What the benchmarks promise: to cover every function, and to run on a bare GPU machine."""

import inspect
import subprocess
import sys
from pkgutil import resolve_name

from benchmarks import gpu
from benchmarks.interfaces.cases import PACKAGES
from docs import build_reference


def test_every_public_function_is_timed():
    timed = {(package, case.name) for package, cases in PACKAGES.items() for case in cases}
    pages = build_reference.contents()
    del pages["protocols.md"]
    names = [name for *_, names in pages.values() for name in names]
    functions = [x for x in map(resolve_name, names) if inspect.isfunction(x)]
    public = {(function.__module__.split(".")[1], function.__name__) for function in functions}
    assert {package for package, _ in public - timed} == {"formats"}  # See `benchmarks.files`.


def test_the_gpu_benchmarks_load_without_peers_or_extras():
    absent = ["cma", "dimod", "evosax", "ioh", "matplotlib", "pandas", "pygambit", "rich", "typer"]
    program = f"""
import runpy, sys
sys.modules.update(dict.fromkeys({absent}))
for name in {gpu.PACKAGES}:
    runpy.run_module("benchmarks." + name)
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=build_reference.ROOT)
