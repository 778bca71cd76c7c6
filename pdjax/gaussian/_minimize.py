"""Minimising a function: in one call, or a batch at a time by `ask` and `tell`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from pdjax.core.callables import one_number
from pdjax.core.checks import as_count, as_real, as_type, is_traced
from pdjax.core.status import Result, Status, answer, raise_failures, void_failures
from pdjax.core.struct import PyTree
from pdjax.gaussian import _search
from pdjax.gaussian._function import (
    Function,
    as_function,
    refuse_derivatives,
    unflatten,
)
from pdjax.gaussian._request import make_request
from pdjax.gaussian._saving import run_saving
from pdjax.gaussian._search import Request, Search
from pdjax.runtime.checkpoint import Location

_REMEDY = "call minimize with traceable=False"
_ADVICE = {
    Status.INVALID_INPUT: "x0, scale, target or a count is out of range, or the bounds are crossed",
    Status.NOT_FINITE: "fn was NaN or infinite at every point tried; start where it is finite",
    Status.UNRELIABLE: (
        "fn fell until it overflowed or was 1e16 scales from x0, so it seems to have no minimum; "
        "give bounds, or a larger scale"
    ),
}


class Minimum(Result):
    """The best point that a search evaluated.

    Attributes:
        status: `TARGET_REACHED`, `BUDGET_SPENT`, or `CONVERGED` once the last run has stopped
            improving.
        x: the point, with the structure of `x0`.
        value: the objective there.
        evaluations: the number of points evaluated.
        restarts: the number of runs after the first.
        search: the state from which `resume` goes on.
    """

    x: PyTree = answer()
    value: Array = answer()
    evaluations: Array
    restarts: Array
    search: Search


def minimize(
    key: Array,
    fn: Callable[..., Any],
    x0: PyTree,
    *,
    scale: PyTree = 1.0,
    target: ArrayLike | None = None,
    max_evaluations: ArrayLike | None = None,
    lower: PyTree = None,
    upper: PyTree = None,
    args: tuple[PyTree, ...] = (),
    restarts: ArrayLike | None = None,
    population: int | None = None,
    method: str = "mirrored",
    traceable: bool = True,
    checkpoint: Location | None = None,
) -> Minimum:
    """Minimises a function without derivatives, by adapting a Gaussian to its best samples.

    Each batch evaluates m ± W gₖ for orthogonal gₖ, moves m towards the better points, and reshapes
    the Gaussian by W ← a (W + Σₖ bₖ W gₖ gₖᵀ). A run that stops improving is followed by one that
    averages over twice as many samples.

    Args:
        key: a random key.
        fn: `fn(x, *args)` gives one number. NaN and both infinities rank as the worst values.
        x0: the start, an array or a pytree of arrays. It is moved inside the bounds.
        scale: about how far the minimum may be, in each coordinate. Like the bounds, it is one
            number or is shaped like `x0`.
        target: stop at a value this low.
        max_evaluations: never evaluate more points; by default 100,000 + 2,000 n².
        lower: no point below this is evaluated.
        upper: no point above this is evaluated.
        args: further arguments of `fn`. They are traced, so new values do not compile again.
        restarts: the most restarts. By default there is no limit if `target` or `max_evaluations`
            is given, and otherwise one.
        population: the even number of points in a batch; by default about 5 ln n. Thousands suit a
            GPU.
        method: "mirrored"; "ranks", which leaves out the curvature term and so is the same on any
            increasing function of `fn`; or "classic", Kjellström's rule, a point at a time.
        traceable: False calls `fn` from Python on NumPy arrays, as a simulator needs.
        checkpoint: a folder in which the state is saved every few seconds. The same call made
            again goes on from there, and may have a larger `max_evaluations`.

    Returns:
        The best point evaluated, its value, and why the search stopped.

    Raises:
        SolveError: if `fn` is never finite, or falls without end.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from pdjax import gaussian
        >>> def rosenbrock(x):
        ...     return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)
        >>> found = gaussian.minimize(jax.random.key(0), rosenbrock, jnp.zeros(3), target=1e-10)
        >>> found.x.round(3).tolist()
        [1.0, 1.0, 1.0]
    """
    function = as_function("fn", fn, args, _REMEDY)
    request = make_request(
        key, x0, scale, target, max_evaluations, lower, upper, restarts, population, method
    )
    if checkpoint is not None:
        return result(
            run_saving(request, function, checkpoint, None if traceable else search_on_host)
        )
    if traceable:
        return _checked(_minimize(request, function))
    return result(search_on_host(_search.begin(request), function))


def init(
    key: Array,
    x0: PyTree,
    *,
    scale: PyTree = 1.0,
    target: ArrayLike | None = None,
    max_evaluations: ArrayLike | None = None,
    lower: PyTree = None,
    upper: PyTree = None,
    restarts: ArrayLike | None = None,
    population: int | None = None,
    method: str = "mirrored",
) -> Search:
    """The state in which `minimize` begins, for `ask` and `tell`, `step` or `resume`.

    The arguments are those of `minimize`.

    Examples:
        >>> import jax, numpy as np
        >>> from pdjax import gaussian
        >>> state = gaussian.init(jax.random.key(0), np.zeros(2), target=1e-8)
        >>> while state.running:
        ...     points = np.asarray(gaussian.ask(state))
        ...     state = gaussian.tell(state, [np.abs(x - 3).sum() for x in points])
        >>> gaussian.result(state).x.round(4).tolist()
        [3.0, 3.0]
    """
    state: Search = _search.begin(
        make_request(
            key, x0, scale, target, max_evaluations, lower, upper, restarts, population, method
        )
    )
    return state


def ask(state: Search) -> PyTree:
    """The points to evaluate next: the structure of `x0`, with the population as a first axis.

    They depend on the state alone, so asking twice gives the same points.
    """
    return _search.next_points(state)


def tell(state: Search, values: ArrayLike | list[float]) -> Search:
    """The state after learning the values of `ask(state)`, in order. Give NaN for a failure."""
    told, population = as_real("values", values), state.setting.population
    if told.shape != (population,):
        raise ValueError(
            f"values must have shape ({population},), one for each point asked, not {told.shape}"
        )
    learned: Search = _search.learn(state, as_type(told, state.best_value.dtype))
    return learned


def step(state: Search, fn: Callable[..., Any], *, args: tuple[PyTree, ...] = ()) -> Search:
    """Asks, evaluates `fn(x, *args)` and tells, whether or not a stopping rule has been met."""
    stepped: Search = _search.one_step(state, as_function("fn", fn, args, "use ask and tell"))
    return stepped


def resume(
    state: Search,
    fn: Callable[..., Any],
    *,
    max_evaluations: ArrayLike | None = None,
    args: tuple[PyTree, ...] = (),
    traceable: bool = True,
) -> Minimum:
    """Goes on from a state until a stopping rule is met, just as if there had been no break.

    Args:
        state: from `init`, `tell`, `step` or a result's `.search`.
        fn: the objective, as for `minimize`.
        max_evaluations: a new budget, which counts the evaluations already made.
        args: as for `minimize`.
        traceable: as for `minimize`.
    """
    function = as_function("fn", fn, args, "call resume with traceable=False")
    if max_evaluations is not None:
        population = state.setting.population
        batches = as_count("max_evaluations", max_evaluations, population) // population
        state = state.replace(setting=state.setting.replace(max_batches=batches))
    return (
        _checked(_resume(state, function)) if traceable else result(search_on_host(state, function))
    )


def result(state: Search) -> Minimum:
    """The best point so far. A search that is still running counts as `INTERRUPTED`."""
    return _checked(_conclude(state))


def search_on_host(
    state: Search, function: Function, after_batch: Callable[[Search], bool] = lambda _: False
) -> Search:
    """Runs a function that JAX cannot trace, until `after_batch` or a stopping rule says stop."""
    if is_traced((state, function)):
        raise ValueError(
            "traceable=False cannot run under jit or vmap; use jax.pure_callback in fn"
        )
    while state.running:
        leaves, structure = jax.tree.flatten(ask(state))
        rows = zip(*(np.array(leaf) for leaf in leaves), strict=True)
        outputs = (
            function.call(jax.tree.unflatten(structure, row), *function.args) for row in rows
        )
        state = tell(state, [float(one_number("fn", output)) for output in outputs])
        if after_batch(state):
            break
    return state


def _checked(found: Minimum) -> Minimum:
    return raise_failures(found, "gaussian.minimize", _ADVICE)


@jax.jit
def _minimize(request: Request, function: Function) -> Minimum:
    found: Minimum = _resume(_search.begin(refuse_derivatives(request)), function)
    return found


@jax.jit
def _resume(state: Search, function: Function) -> Minimum:
    found: Minimum = _conclude(_search.run_to_end(state, function))
    return found


@jax.jit
def _conclude(state: Search) -> Minimum:
    unfinished = jnp.where(
        state.best_value < state.setting.worst, int(Status.INTERRUPTED), int(Status.NOT_FINITE)
    )
    return void_failures(
        Minimum(
            status=jnp.where(state.running, unfinished.astype(jnp.int32), state.status),
            x=unflatten(state.best_point, state.setting.start),
            value=state.best_value,
            evaluations=state.evaluations,
            restarts=state.schedule.restarts,
            search=state,
        )
    )
