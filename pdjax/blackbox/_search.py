"""Minimising a function of discrete states: in one call, or a batch a time by `ask` and `tell`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from pdjax.blackbox import _host, _loop
from pdjax.blackbox._arguments import check_setting, check_start
from pdjax.blackbox._loop import Search
from pdjax.blackbox._problem import Function, Problem
from pdjax.blackbox._setting import Setting
from pdjax.blackbox._space import Space
from pdjax.core.checks import as_count, as_size, is_traced
from pdjax.core.status import Result, Status, answer, first_status, raise_failures, void_failures
from pdjax.core.struct import PyTree

_ADVICE = {
    Status.INVALID_INPUT: "start or target is out of range, or max_evaluations is under a batch",
    Status.NOT_FINITE: "fn or a constraint was NaN or infinite at every state tried",
    Status.INFEASIBLE: "no state tried meets the constraints; check them, or raise max_evaluations",
}


class Found(Result):
    """The answer of a search.

    Attributes:
        status: `BUDGET_SPENT` or `TARGET_REACHED`.
        state: the best feasible state evaluated; under noise, the one with the best mean.
        value: the objective there; under noise, a mean of draws that had no part in the choice.
        stderr: the standard error of that mean, and 0 without noise.
        logits: the distribution where the search ended.
        evaluations: how many were made, counterfactuals included.
        search: the state from which `resume` goes on.
    """

    state: PyTree = answer()
    value: Array = answer()
    stderr: Array = answer()
    logits: PyTree
    evaluations: Array
    search: Search


def search(
    key: Array,
    fn: Callable[..., Any],
    sizes: PyTree,
    *,
    max_evaluations: ArrayLike,
    target: ArrayLike | None = None,
    noisy: bool = False,
    equal: Function | None = None,
    at_most: Function | None = None,
    private: Function | None = None,
    start: PyTree = None,
    estimator: str | None = None,
    clamp: PyTree = None,
    population: int | None = None,
    args: tuple[PyTree, ...] = (),
    traceable: bool = True,
) -> Found:
    """Minimises a function of discrete states, by Brouwer updates on sampled fields.

    Args:
        key: a random key.
        fn: `fn(state, *args)` gives one number; or an objective from `local_terms` or
            `with_delta`. NaN and both infinities rank as the worst values.
        sizes: the number of states of each coordinate, such as `[2] * 100`: an array or a pytree
            of arrays. A state has the same layout, and holds indices from 0.
        max_evaluations: never evaluate more, counterfactuals included.
        target: stop at a feasible value this low.
        noisy: minimise the mean of `fn(key, state, *args)`. `private` then takes a key too.
        equal: `equal(state, *args)` gives residuals that must be 0.
        at_most: `at_most(state, *args)` gives residuals that must not exceed 0.
        private: `private(state, *args)` gives an energy for each coordinate, shaped like the
            state. Each coordinate then learns from its own alone, and `fn` only picks the answer.
        start: the logits to start from; -inf forbids a state.
        estimator: as for `blackbox.estimate_fields`. The default is "world" for a plain function,
            whose counterfactuals seldom repay their cost, and otherwise "local".
        clamp: as for `blackbox.estimate_fields`.
        population: the samples in a batch; by default 20, or 4 with counterfactuals.
        args: further arguments of the functions. They are traced, so new values compile nothing.
        traceable: False calls the functions from Python on NumPy arrays, and never with a key.

    Returns:
        The best state, its value, and why the search stopped.

    Raises:
        SolveError: if `fn` is never finite, or no state tried is feasible.

    Examples:
        >>> def distance(state):
        ...     return jnp.abs(state - jnp.array([1, 4, 2])).sum()
        >>> found = search(jax.random.key(0), distance, [2, 5, 3], max_evaluations=200)
        >>> found.state.tolist(), float(found.value)
        ([1, 4, 2], 0.0)
    """
    space = Space.from_sizes(sizes)
    problem = Problem.of(fn, args, noisy and traceable, private, equal, at_most)
    setting = check_setting(
        space,
        problem.objective if traceable else None,
        max_evaluations=max_evaluations,
        target=target,
        population=population,
        estimator=estimator,
        clamp=clamp,
        noisy=noisy,
        private=private is not None,
    )
    logits = check_start(start, space)
    if traceable:
        return _checked(_search(key, setting, logits, problem))
    return result(_host.search_in_python(key, setting, logits, problem))


def init(
    key: Array,
    sizes: PyTree,
    *,
    max_evaluations: ArrayLike,
    target: ArrayLike | None = None,
    noisy: bool = False,
    equal: int = 0,
    at_most: int = 0,
    private: bool = False,
    start: PyTree = None,
    estimator: str | None = None,
    clamp: PyTree = None,
    population: int | None = None,
) -> Search:
    """The state in which `search` begins, for `ask` and `tell`, `step` or `resume`.

    The arguments are those of `search`, but `equal` and `at_most` count the constraints, and
    `private` says whether there are private objectives.

    Examples:
        >>> import numpy as np
        >>> state = init(jax.random.key(0), [3, 3], max_evaluations=100)
        >>> while state.running:
        ...     state = tell(state, [abs(a - 2) + b for a, b in np.asarray(ask(state))])
        >>> result(state).state.tolist()
        [2, 0]
    """
    space = Space.from_sizes(sizes)
    setting = check_setting(
        space,
        None,
        max_evaluations=max_evaluations,
        target=target,
        population=population,
        estimator=estimator,
        clamp=clamp,
        noisy=noisy,
        private=bool(private),
    )
    counts = as_size("equal", equal, 0), as_size("at_most", at_most, 0)
    state: Search = _loop.begin(key, setting, check_start(start, space), *counts)
    return state


def ask(state: Search) -> PyTree:
    """The states to evaluate next, along a first axis; each sample precedes its counterfactuals.

    They depend on the search's state alone, so asking twice gives the same ones.
    """
    _require_running(state)
    return _host.asked_states(state)


def tell(
    state: Search,
    values: ArrayLike | list[float],
    *,
    equal: ArrayLike | None = None,
    at_most: ArrayLike | None = None,
    private: PyTree = None,
) -> Search:
    """The search after learning about `ask(state)`, in order. Give NaN for a failed evaluation.

    Residuals and private energies have a row for each state, like the values.
    """
    _require_running(state)
    return _host.learn_told(state, values, private, equal, at_most)


def step(
    state: Search,
    fn: Callable[..., Any],
    *,
    equal: Function | None = None,
    at_most: Function | None = None,
    private: Function | None = None,
    args: tuple[PyTree, ...] = (),
) -> Search:
    """Asks, evaluates and tells. A search that has stopped is returned as it is."""
    problem = Problem.of(fn, args, state.setting.noisy, private, equal, at_most)
    stepped: Search = _step(state, problem)
    return stepped


def resume(
    state: Search,
    fn: Callable[..., Any],
    *,
    max_evaluations: ArrayLike | None = None,
    equal: Function | None = None,
    at_most: Function | None = None,
    private: Function | None = None,
    args: tuple[PyTree, ...] = (),
) -> Found:
    """Goes on from `init`, `tell`, `step` or a result's `.search`, as if there had been no break.

    A new `max_evaluations` counts the evaluations already made, and stretches the schedules.
    """
    if max_evaluations is not None:
        budget = as_count("max_evaluations", max_evaluations, 1)
        state = _rebudget(state.replace(setting=state.setting.replace(max_evaluations=budget)))
    problem = Problem.of(fn, args, state.setting.noisy, private, equal, at_most)
    return _checked(_resume(state, problem))


def result(state: Search) -> Found:
    """The answer so far. A search that is still running counts as `INTERRUPTED`."""
    return _checked(_conclude(state))


def _require_running(state: Search) -> None:
    if not is_traced(state.status) and not state.running.any():
        raise ValueError("the search has stopped; loop `while state.running`, then call result")


def _checked(found: Found) -> Found:
    return raise_failures(found, "search", _ADVICE)


def _require_match(state: Search, problem: Problem) -> None:
    setting, penalties = state.setting, state.penalties
    begun = penalties.equalities, penalties.count - penalties.equalities, setting.private
    given = *problem.constraint_counts(setting.space), problem.private is not None
    if given != begun:
        raise ValueError(f"the search began with (equal, at_most, private) = {begun}, not {given}")
    cost = setting.estimator.batch_cost(setting.population, setting.space, problem.objective)
    if cost > setting.cost:
        raise ValueError("the search began with cheaper counterfactuals than this fn has")


@jax.jit
def _search(key: Array, setting: Setting, logits: PyTree, problem: Problem) -> Found:
    counts = problem.constraint_counts(setting.space)
    outcome = jax.eval_shape(_loop.measure, _loop.begin(key, setting, logits, *counts), problem)
    state = _loop.begin(key, setting, logits, *counts, outcome.values.dtype)
    found: Found = _conclude(_loop.run_to_end(state, problem))
    return found


@jax.jit
def _step(state: Search, problem: Problem) -> Search:
    _require_match(state, problem)
    stepped: Search = lax.cond(
        state.running, lambda: _loop.learn(state, _loop.measure(state, problem)), lambda: state
    )
    return stepped


@jax.jit
def _resume(state: Search, problem: Problem) -> Found:
    _require_match(state, problem)
    found: Found = _conclude(_loop.run_to_end(state, problem))
    return found


_rebudget = jax.jit(_loop.reviewed)


@jax.jit
def _conclude(state: Search) -> Found:
    best, space = state.best, state.setting.space
    value, stderr = best.value, jnp.zeros_like(best.value)
    if state.race is not None:
        measured = state.race.measured
        value = jnp.where(measured.count > 0, measured.mean, jnp.inf)
        stderr = jnp.sqrt(measured.variance() / measured.count)
    rules = {
        Status.INVALID_INPUT: state.status == int(Status.INVALID_INPUT),
        Status.NOT_FINITE: jnp.isinf(value),
        Status.INFEASIBLE: best.violation > 0,
        Status.INTERRUPTED: state.running,
    }
    return void_failures(
        Found(
            status=first_status(rules, state.status),
            state=space.unflatten(best.state),
            value=value,
            stderr=stderr,
            logits=space.unpack(state.log_probs),
            evaluations=state.evaluations,
            search=state,
        )
    )
