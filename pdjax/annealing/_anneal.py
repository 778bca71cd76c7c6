"""`anneal`, and the pure steps beneath it."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from pdjax.annealing import _traced
from pdjax.annealing._arguments import (
    as_model,
    as_seconds,
    as_seed,
    as_start,
    as_sweeps,
    as_target,
    require_finite_coefficients,
)
from pdjax.annealing._journal import Journal
from pdjax.annealing._landscape import Landscape
from pdjax.annealing._plan import plan_for
from pdjax.annealing._replicas import launch, prepare, run
from pdjax.annealing._rounds import default_sweeps, layout_of, sweep_cost
from pdjax.annealing._samples import AnnealResult, score
from pdjax.annealing._schedule import Cooling, first_ranking, share_out
from pdjax.annealing._search import Request, Search
from pdjax.core.checks import as_size, is_traced
from pdjax.core.status import Status, raise_failures, void_failures
from pdjax.core.struct import PyTree, Struct
from pdjax.runtime.backend import on_cpu
from pdjax.runtime.budget import Budget
from pdjax.runtime.checkpoint import Location
from pdjax.runtime.cores import core_count
from pdjax.runtime.progress import Report, reporter

# Replicas fill a CPU's vector registers in groups of this many. A narrower group is no faster.
_GROUP_WIDTH = 32
# An accelerator runs this many groups as one.
_ACCELERATOR_GROUPS = 8
# By default there are at least this many groups, and further ones only while all of them together
# read this many terms a sweep, which keeps their memory to a few gigabytes.
_FEWEST_GROUPS, _MOST_TERMS = 2, 5e7
# The states of all replicas together, which is the largest model in the fewest default replicas.
_MOST_VALUES = 2**31

_ADVICE = {
    Status.INFEASIBLE: "no state was found that meets the constraints and hard clauses; check that "
    "one exists, or raise sweeps or time_limit",
    Status.NOT_FINITE: "no state was found whose energy is finite",
}


def anneal(
    key: Array,
    model: Any,
    *,
    sweeps: ArrayLike | None = None,
    time_limit: float | None = None,
    target: ArrayLike | None = None,
    start: PyTree = None,
    replicas: int | None = None,
    workers: int | None = None,
    progress: bool | Report = False,
    checkpoint: Location | None = None,
    logits: PyTree = None,
    args: tuple[PyTree, ...] = (),
) -> AnnealResult:
    """Searches for a state of least energy by cooling many product distributions at once.

    Each variable's mean x takes, in turn, a step with inertia down the free energy:

        v ← γ v - a (∂E[H]/∂x / scale + T x),    x ← project(x + v)

    Several schedules of a, T and γ race, and the best get most of the budget. Temperatures come
    from the model's own scale. With `sweeps` alone, the same key and `replicas` give the same
    result. It works under `jit` and `vmap`, where there is no time limit or progress.

    Args:
        key: a JAX random key.
        model: from `pdjax.models` or `pdjax.read`; any other team model; or a function from
            probabilities to expected energy, with `logits`.
        sweeps: how often each replica moves each variable. With no limit given, it is from 100 to
            2,000 by the model's size, and 30 times that with a target.
        time_limit: in seconds. Preparing and compiling count, but leave half of it for the search.
        target: an energy at or below which to stop.
        start: a state to search around. The result is no worse.
        replicas: how many states to return. By default 32 for each core, and at least 64.
        workers: how many threads to use; by default one for each core.
        progress: True for a bar on standard error, or a function of the share that is done and
            the lowest energy so far.
        checkpoint: a folder in which the search is saved every few seconds. The same call made
            again gives what an unbroken one would. It rules out `time_limit`.
        logits: for a function, any logits in its layout, with -inf on forbidden states.
        args: further arguments of a function.

    Returns:
        The best `.state` and its `.energy`, all replicas as `.states` and `.energies`, and why it
        stopped as `.status`. Ctrl-C returns the best so far, with the status `INTERRUPTED`.

    Raises:
        SolveError: no feasible state was found.

    Examples:
        >>> from pdjax.models import maxcut
        >>> pentagon = np.roll(np.eye(5), 1, axis=1)
        >>> float(anneal(jax.random.key(0), maxcut(pentagon), sweeps=50).energy)
        -4.0
    """
    seed, model = as_seed(key), as_model(model, logits, args)
    start, goal = as_start(model, start), as_target(target)
    if sweeps is None and time_limit is None:
        sweeps = default_sweeps(model, target is not None)
    steps = None if sweeps is None else as_sweeps(sweeps)
    seconds = None if time_limit is None else as_seconds(time_limit)
    count, groups, width = _group_shape(model, replicas)

    if is_traced((seed, model, steps, seconds, goal, start)):
        if time_limit is not None or progress or checkpoint is not None:
            raise ValueError("time_limit, progress and checkpoint need the host, not jit or vmap")
        found: AnnealResult = _traced.search(model, seed, steps, goal, start, groups, width)
        return _keep(found, count)

    budget = Budget(
        None if steps is None else int(steps), None if seconds is None else float(seconds)
    )
    threads = core_count() if workers is None else as_size("workers", workers, 1)
    request = Request(np.asarray(seed), groups, width, None if goal is None else float(goal), start)
    journal = Journal.open(checkpoint, model, request, budget)
    with budget.interruptible(), reporter(progress, "Annealing") as report:
        plan = plan_for(model)
        found = Search(plan, request, budget, report, journal).run(min(threads, groups))
    failed, found = not found.ok, _on_device(_keep(found, count))
    return raise_failures(void_failures(found), "anneal", _ADVICE) if failed else found


class AnnealState(Struct):
    """One anneal of a group of replicas, part of the way through. It is enough to resume from."""

    model: Any
    landscape: Landscape
    motion: PyTree
    cooling: Cooling

    @property
    def running(self) -> Array:
        """Whether the schedule has sweeps left."""
        return self.cooling.left > 0


def init(
    key: Array,
    model: Any,
    *,
    sweeps: ArrayLike,
    start: PyTree = None,
    replicas: int = _GROUP_WIDTH,
    logits: PyTree = None,
    args: tuple[PyTree, ...] = (),
) -> AnnealState:
    """Begins a single anneal, with all presets side by side, for `step` to take through.

    The arguments are those of `anneal`.

    Examples:
        >>> from pdjax.models import ising
        >>> model = ising([[0, -1], [0, 0]], h=[0.5, 0])
        >>> state = init(jax.random.key(0), model, sweeps=20)
        >>> while state.running:
        ...     state = step(state)
        >>> result(state).state.tolist()
        [0, 0]
    """
    model = as_model(model, logits, args)
    require_finite_coefficients(model)
    presets = share_out(first_ranking(), as_size("replicas", replicas, 1))
    state: AnnealState = _init(
        model, as_seed(key), presets, as_sweeps(sweeps), as_start(model, start)
    )
    return state


def step(state: AnnealState) -> AnnealState:
    """One sweep. Once the schedule has ended, further sweeps are greedy."""
    return _step(state)  # type: ignore[no-any-return]


def result(state: AnnealState) -> AnnealResult:
    """Rounds the replicas as they stand, and scores them."""
    found: AnnealResult = _conclude(state)
    return raise_failures(found, "anneal", _ADVICE)


@jax.jit
def _on_device(result: AnnealResult) -> AnnealResult:
    """Moves all of a result's arrays in one call, which `jax.device_put` does one at a time."""
    return jax.tree.map(jnp.copy, result)  # type: ignore[no-any-return]


@jax.jit
def _step(state: AnnealState) -> AnnealState:
    motion = run(state.landscape, state.motion, state.cooling, 1)
    return state.replace(motion=motion, cooling=state.cooling.after(1))


@jax.jit
def _init(model: Any, seed: Array, presets: Array, sweeps: Array, start: PyTree) -> AnnealState:
    landscape = prepare(jax.lax.stop_gradient(model))
    return AnnealState(model, landscape, *launch(landscape, seed, 0, presets, sweeps, start))


@jax.jit
def _conclude(state: AnnealState) -> AnnealResult:
    samples = score(state.model, state.landscape.states(state.motion))
    return void_failures(samples.result(int(Status.BUDGET_SPENT), state.cooling.taken))


def default_replicas(model: Any) -> int:
    wanted = core_count() if on_cpu() else _ACCELERATOR_GROUPS
    affordable = min(wanted, int(_MOST_TERMS / max(sweep_cost(model), 1)))
    return _GROUP_WIDTH * max(affordable, _FEWEST_GROUPS)


def _group_shape(model: Any, replicas: int | None) -> tuple[int, int, int]:
    """The replicas to return, the groups to run, and their width."""
    replicas = default_replicas(model) if replicas is None else as_size("replicas", replicas, 1)
    groups = math.ceil(replicas / _GROUP_WIDTH)
    values = sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(layout_of(model)))
    if replicas * max(values, _GROUP_WIDTH) > _MOST_VALUES:
        raise ValueError(
            f"{replicas:,} replicas of this model would not fit in memory; ask for fewer"
        )
    return (replicas, groups, _GROUP_WIDTH) if on_cpu() else (replicas, 1, groups * _GROUP_WIDTH)


def _keep(result: AnnealResult, count: int) -> AnnealResult:
    states, energies = jax.tree.map(lambda leaf: leaf[:count], (result.states, result.energies))
    return result.replace(states=states, energies=energies)
