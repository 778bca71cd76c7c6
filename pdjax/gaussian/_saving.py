"""A minimisation that keeps its state in a checkpoint, and goes on from one."""

import math
import time
from collections.abc import Callable

import jax
import numpy as np

from pdjax.core.callables import one_number
from pdjax.core.checks import is_traced
from pdjax.gaussian import _search
from pdjax.gaussian._function import Function, unflatten
from pdjax.gaussian._search import Request, Search
from pdjax.runtime import checkpoint
from pdjax.runtime.checkpoint import Checkpoint, Location

_STATE = "state"
_run_to_end = jax.jit(_search.run_to_end)

# (state, function, after_batch) -> state, for an objective that runs in Python.
HostSearch = Callable[[Search, Function, Callable[[Search], bool]], Search]


def run_saving(
    request: Request, function: Function, folder: Location, on_host: HostSearch | None
) -> Search:
    """The final state. The budget is no part of a run's identity, so a later call may raise it."""
    if is_traced((request, function)):
        raise ValueError("checkpoint needs the host, so it cannot run under jit or vmap")
    state: Search = _search.begin(request)
    if on_host is None:
        program = _run_to_end.lower(state, function).as_text()
    else:
        program = getattr(function.call.func, "__qualname__", "")
    inputs = request.replace(max_evaluations=None), function
    store = Checkpoint(folder, f"gaussian.minimize ({request.method})", inputs, program)
    if _STATE in store.names():
        state = jax.device_put(store.load(_STATE, state)).replace(setting=state.setting)
        if not store.same_program and not _same_objective(state, function):
            raise store.refusal("was made by another function")

    def save_if_due(state: Search) -> bool:
        if store.is_due(_STATE):
            store.save(_STATE, state)
        return False

    state = (on_host or _in_stints)(state, function, save_if_due)
    store.save(_STATE, state)
    store.tidy()
    return state


def _in_stints(state: Search, function: Function, after_stint: Callable[[Search], bool]) -> Search:
    setting, batches = state.setting, 1
    while state.running:
        pause = np.minimum(int(state.batches) + batches, setting.max_batches)
        paused = state.replace(
            setting=setting.replace(max_batches=pause.astype(state.batches.dtype))
        )
        began = time.monotonic()
        state = jax.block_until_ready(_run_to_end(paused, function)).replace(setting=setting)
        if time.monotonic() - began < checkpoint.INTERVAL / 4:
            batches *= 2
        after_stint(state)
    return state


def _same_objective(state: Search, function: Function) -> bool:
    best, eps = float(state.best_value), np.finfo(state.best_value.dtype).eps
    if best == float(state.setting.worst):
        return True
    point = jax.device_get(unflatten(state.best_point, state.setting.start))
    value = float(one_number("fn", function.call(point, *function.args)))
    return math.isclose(value, best, rel_tol=eps**0.5, abs_tol=eps)
