"""The benchmark of interfaces leaves out no public function."""

import inspect
from pkgutil import resolve_name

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
