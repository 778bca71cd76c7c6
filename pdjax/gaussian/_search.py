"""The state of a minimisation, and the traced steps that advance it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pdjax.core.status import Status, first_status
from pdjax.core.struct import PyTree, Struct, select, static
from pdjax.gaussian._box import Box
from pdjax.gaussian._classic import Classic
from pdjax.gaussian._function import Function, flatten, unflatten
from pdjax.gaussian._mirrored import Mirrored
from pdjax.gaussian._noise import Noise, Stream, cosine_basis, rows_of
from pdjax.gaussian._restarts import Run, Schedule
from pdjax.gaussian._setting import Batch, Setting, Strategy
from pdjax.gaussian._update import WIDTH_RANGE

METHODS: Mapping[str, type[Strategy]] = {
    "mirrored": Mirrored,
    "ranks": Mirrored,
    "classic": Classic,
}

# The first mean lies this share of the scale from the start. Mirrored pairs tie about a centre of
# symmetry, such as 0 or a corner of the box, and would never leave it.
_NUDGE = 0.01

# The first scale spans at least this many floats. On fewer, rounding would pass for convergence.
_FINEST = 64

# An objective with no finite value in this many runs is not worth the rest of the budget.
_MOST_BLIND_RUNS = 3

# Values this close to the most negative float have been stopped by overflow, not by a minimum.
_NEAR_OVERFLOW = 1e-3


class Search(Struct):
    """All that a minimisation needs to go on: a pytree of finite arrays whose shapes never change.

    Attributes:
        best_point: the best point so far, as a flat vector.
        best_value: its value, or the greatest float until one is finite.
        batches: the number of batches told.
    """

    setting: Setting
    strategy: Strategy
    run: Run
    schedule: Schedule
    best_point: Array
    best_value: Array
    batches: Array
    finished: Array  # Whether the last run allowed has ended.

    @property
    def evaluations(self) -> Array:
        """The number of values told."""
        return self.batches * self.setting.population

    @property
    def status(self) -> Array:
        """A `Status` code, which is `RUNNING` until a stopping rule is met."""
        status: Array = _status(self)
        return status

    @property
    def running(self) -> Array:
        """Whether no stopping rule has been met."""
        return self.status == int(Status.RUNNING)


@jax.jit
def _status(search: Search) -> Array:
    setting, batch = search.setting, search.batches.shape  # A state may have come out of `vmap`.
    leaves = [leaf.reshape(*batch, -1) for leaf in jax.tree.leaves(setting.start)]
    start = jnp.concatenate(leaves, axis=-1)
    far = jnp.any(jnp.abs(search.best_point - start) / setting.scale > WIDTH_RANGE, axis=-1)
    # Coordinates that do not matter drift as far while a value closes in on 0, which is no fault.
    far &= search.best_value < 0
    spent = search.batches >= setting.max_batches
    given_up = spent | search.finished | (search.schedule.restarts >= _MOST_BLIND_RUNS)
    rules = {
        Status.INVALID_INPUT: ~setting.valid,
        Status.TARGET_REACHED: search.best_value <= setting.target,
        Status.UNRELIABLE: far | (search.best_value < -_NEAR_OVERFLOW * setting.worst),
        Status.NOT_FINITE: (search.best_value == setting.worst) & given_up,
        Status.CONVERGED: search.finished,
        Status.BUDGET_SPENT: spent,
    }
    return first_status(rules, Status.RUNNING)


class Request(Struct):
    """The checked arguments of a minimisation: NumPy arrays, until `jit` traces them."""

    key: Array
    start: PyTree
    scale: Any
    bounds: tuple[Any, Any] | None
    target: Any
    max_evaluations: Any
    max_restarts: Any
    method: str = static()
    population: int = static()


@jax.jit
def begin(request: Request) -> Search:
    start, scale, box = flatten(request.start), request.scale, None
    valid = jnp.all(jnp.isfinite(start) & (scale > 0) & jnp.isfinite(scale))
    valid &= ~jnp.isnan(request.target) & (request.max_restarts >= 0)
    valid &= request.max_evaluations >= request.population
    scale = jnp.maximum(scale, _FINEST * np.finfo(start.dtype).eps * jnp.abs(start))
    if request.bounds is not None:
        lower, upper = request.bounds
        valid &= jnp.all((lower <= upper) & (lower < jnp.inf) & (upper > -jnp.inf))
        box = Box.around(lower, upper, scale)
        start, scale = box.clip(start), box.fit(scale)
    setting = Setting(
        start=unflatten(start, request.start),
        scale=scale,
        box=box,
        target=jnp.minimum(jnp.nan_to_num(request.target), np.finfo(start.dtype).max / 2),
        max_batches=request.max_evaluations // request.population,
        max_restarts=request.max_restarts,
        valid=valid,
        noise=Noise.from_key(request.key),
        basis=None if request.method == "classic" else cosine_basis(len(start), start.dtype),
        method=request.method,
        population=request.population,
    )
    schedule, worst = Schedule.start(), jnp.asarray(setting.worst, start.dtype)
    nudge = setting.noise.uniform(Stream.START, rows_of(0, 1), len(start), start.dtype)[0]
    mean = setting.unfold(start) + _NUDGE * scale * nudge
    strategy, run = _open_run(setting, schedule, mean, scale, start, worst)
    return Search(setting, strategy, run, schedule, start, worst, jnp.int32(0), jnp.bool(False))


@jax.jit
def next_points(search: Search) -> PyTree:
    return unflatten(_propose(search)[1], search.setting.start)


@jax.jit
def learn(search: Search, values: Array) -> Search:
    return _review_if_due(_absorb(search, *_propose(search), values))


@jax.jit
def one_step(search: Search, function: Function) -> Search:
    return _review_if_due(_generation(function, search))


def run_to_end(search: Search, function: Function) -> Search:
    """Steps until a stopping rule is met. Reviews have a loop of their own, because under `vmap` a
    branch in the inner loop would be paid for at every batch."""
    setting = search.setting

    def within_window(search: Search) -> Array:
        last = jnp.minimum(search.run.review_at, setting.max_batches)
        return (search.batches < last) & (search.best_value > setting.target)

    def one_window(search: Search) -> Search:
        search = lax.while_loop(within_window, partial(_generation, function), search)
        return _review_if_due(search)

    return lax.while_loop(lambda search: search.running, one_window, search)


def _generation(function: Function, search: Search) -> Search:
    batch, points = _propose(search)
    return _absorb(search, batch, points, function.on_rows(points, search.setting.start))


def _propose(search: Search) -> tuple[Batch, Array]:
    """The next batch and its points. The very first is the start, so the answer is never worse."""
    setting, start = search.setting, flatten(search.setting.start)
    batch = search.strategy.propose(setting, search.batches)
    first = (search.batches + jnp.arange(setting.population, dtype=jnp.int32) == 0)[:, None]
    positions = jnp.where(first, setting.unfold(start)[None], batch.positions)
    points = jnp.where(first, start[None], setting.fold(positions))
    return batch.replace(positions=positions), points


def _absorb(search: Search, batch: Batch, points: Array, values: Array) -> Search:
    setting = search.setting
    values = values.astype(points.dtype)
    values = jnp.where(jnp.isfinite(values), values, setting.worst)
    index, value = jnp.argmin(values), values.min()
    run = search.run.observe(setting, value, batch.positions[index])
    best_value = jnp.minimum(search.best_value, value)
    refuge = jnp.where(best_value < setting.worst, run.position, jnp.nan)
    return search.replace(
        strategy=search.strategy.update(setting, batch, values, value < search.run.best, refuge),
        run=run,
        best_point=jnp.where(value < search.best_value, points[index], search.best_point),
        best_value=best_value,
        batches=search.batches + 1,
    )


def _review_if_due(search: Search) -> Search:
    setting = search.setting
    due = search.batches >= search.run.review_at
    reviewed, over = search.run.review(setting, search.strategy, search.schedule.quick)
    over &= due
    again = over & (search.schedule.restarts < setting.max_restarts)

    def restart() -> tuple[Schedule, Strategy, Run]:
        schedule = search.schedule.advance(search.batches)
        best = search.best_point, search.best_value
        mean, scale = schedule.opening(setting, search.best_point)
        return schedule, *_open_run(setting, schedule, mean, scale, *best)

    going_on = search.schedule, search.strategy, select(due, reviewed, search.run)
    schedule, strategy, run = lax.cond(again, restart, lambda: going_on)
    finished = search.finished | (over & ~again)
    return search.replace(schedule=schedule, strategy=strategy, run=run, finished=finished)


def _open_run(
    setting: Setting, schedule: Schedule, mean: Array, scale: Array, best: Array, rival: Array
) -> tuple[Strategy, Run]:
    method, doublings = METHODS[setting.method], jnp.where(schedule.quick, 0, schedule.doublings)
    period = method.window(setting) << doublings
    run = Run.start(setting, schedule.run_began, period, setting.unfold(best), rival)
    return method.start(setting, mean, scale, doublings), run
