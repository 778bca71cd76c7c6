"""Settings and fixtures for the tests and the docstring examples."""

import gc
import os
import signal
from importlib.util import find_spec
from pathlib import Path

import jax
import numpy as np
import pytest

from benchmarks import harness

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")

# JAX's caches hold millions of objects, which the default threshold would scan again and again.
gc.set_threshold(100_000)

# The checks for a GPU run without Hypothesis.
if find_spec("hypothesis"):
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
    settings.load_profile("seeded")


@pytest.fixture
def float32():
    """Runs a test as JAX runs by default, with no float64 at all."""
    jax.config.update("jax_enable_x64", False)
    yield np.float32
    jax.config.update("jax_enable_x64", True)


@pytest.fixture(params=["float64", "float32"])
def dtype(request):
    """Runs a test once in each float width."""
    return np.float64 if request.param == "float64" else request.getfixturevalue("float32")


@pytest.fixture
def ctrl_c():
    """Gives Ctrl-C its usual handler, which a process that runs in the background lacks."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    """The folder of public instances and their reference answers."""
    if "PDJAX_DATA" not in os.environ:
        pytest.skip("PDJAX_DATA does not name the folder of public instances")
    return Path(os.environ["PDJAX_DATA"])


@pytest.fixture
def compilations():
    """A list that gains an entry whenever JAX compiles a program."""
    with harness.compilations() as seen:
        yield seen


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs `pdjax ARGUMENTS` in this process and returns (exit code, output, error output)."""
    from pdjax.cli import app

    # The command's own JAX settings would outlast the test.
    monkeypatch.setattr(app, "configure_jax", lambda: None)

    def run(*arguments):
        code = app.run([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return run
