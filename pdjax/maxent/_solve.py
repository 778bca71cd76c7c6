"""`solve`, and the same solver a step at a time."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from pdjax.core import checks
from pdjax.core.status import SolveError, Status, raise_failures
from pdjax.core.struct import Struct, select, static
from pdjax.maxent import _arguments, _conflict, _derivative, _newton
from pdjax.maxent._arguments import Call, Deferred
from pdjax.maxent._newton import Iterate, Limits
from pdjax.maxent._problem import Problem
from pdjax.maxent._result import MaxEnt, report

# By bytes in a float: about a hundred times float32's rounding, and past any use in float64.
_TOLERANCES = {4: 1e-5, 8: 1e-9}
# Interior targets take 5 to 30 steps. A boundary, or tight caps, can take a hundred.
_MAX_STEPS = 300
_NAME = "maxent.solve"
_ADVICE = {
    Status.IMPRECISE: "rounding error exceeds the tolerance; drop or centre nearly collinear "
    "features, or raise tolerance",
}


def solve(
    features: Any,
    targets: Any = None,
    *,
    lower: Any = None,
    upper: Any = None,
    measure: Any = None,
    softness: Any = None,
    cap: ArrayLike | None = None,
    tolerance: ArrayLike | None = None,
    max_steps: ArrayLike = _MAX_STEPS,
) -> MaxEnt:
    """The distribution closest to a measure among those whose features have the given means.

        maximise -Σ P ln(P / M) - Σ (miss / softness)² / 2
        subject to E φ = targets, or lower ≤ E φ ≤ upper, and P ≤ cap

    Features may be redundant. A target on the edge of what is possible is solved on the outcomes
    that it leaves possible. The result has derivatives of any order in every array.

    Args:
        features: φ, of shape (outcomes, features), or (outcomes,) for one. Or a table, such as a
            DataFrame, with targets by column name as `reweight` describes.
        targets: the mean of each feature.
        lower: least means, in place of `targets`; -inf for none. Equal to `upper`, an equality.
        upper: greatest means; inf for none.
        measure: M, a prior or design weights of any total; 1 by default, and 0 forbids an outcome.
        softness: in each feature's units, the miss that costs half a nat; 0 for a hard constraint.
        cap: the largest probability, for all outcomes or for each.
        tolerance: the miss to allow, in standard deviations: 1e-9, or 1e-5 in float32.
        max_steps: the most Newton steps to take.

    Raises:
        SolveError: the constraints conflict, and then it names which, or the solve failed.

    Examples:
        >>> from pdjax import maxent
        >>> die = maxent.solve([1, 2, 3, 4, 5, 6], 4.5)
        >>> [round(p, 3) for p in die.probs.tolist()]
        [0.054, 0.079, 0.114, 0.165, 0.24, 0.347]
    """
    call = _arguments.gather(features, targets, lower, upper, measure, cap, softness)
    return solve_call(call, _NAME, choose_limits(call, tolerance, max_steps))


def solve_call(call: Call, solver: str, limits: Limits | None = None) -> MaxEnt:
    """Solves checked arguments, and fails in the name of `solver`."""
    limits = limits or choose_limits(call)
    prepared, width = _arguments.prepare(call), call.inputs.features.shape[1]
    found: MaxEnt = _solve(prepared, limits, width)

    def diagnose() -> None:
        checks.require_finite("features", call.inputs.features)
        if int(found.status) == Status.INFEASIBLE:
            problem = prepared if isinstance(prepared, Problem) else _as_problem(prepared)
            cause = _conflict.explain(call, _find_conflict(problem, limits, found))
            raise SolveError(f"{solver} failed: {cause}", found)

    return raise_failures(found, solver, _ADVICE, diagnose)


def choose_limits(
    call: Call, tolerance: ArrayLike | None = None, max_steps: ArrayLike = _MAX_STEPS
) -> Limits:
    if tolerance is None:
        tolerance = _TOLERANCES[call.dtype.itemsize]
    else:
        checks.require_positive("tolerance", tolerance)
    miss: Any = checks.as_number("tolerance", tolerance).astype(call.dtype)
    steps: Any = checks.as_count("max_steps", max_steps, 1)
    return Limits(miss, steps)


_as_problem = jax.jit(_arguments.as_problem)


@partial(jax.jit, static_argnames="width")
def _solve(prepared: Problem | Deferred, limits: Limits, width: int) -> MaxEnt:
    problem = _arguments.as_problem(prepared)
    return report(problem, *_derivative.solution(problem, limits), width)


def _find_conflict(problem: Problem, limits: Limits, failed: MaxEnt) -> list[int]:
    width = len(failed.certificate)

    def infeasible(columns: Sequence[int]) -> bool:
        enabled = np.isin(np.arange(len(problem.columns)), columns)
        status = _solve(problem.replace(enabled=enabled), limits, width).status
        return int(status) == Status.INFEASIBLE

    least, most = (extreme(np.asarray(problem.columns), axis=1) for extreme in (np.min, np.max))
    sizes = np.maximum(-least, most) * np.asarray(problem.units.scale)
    blame = np.abs(np.asarray(failed.certificate, np.float64) * sizes)
    # A target beyond its own feature's range is the simplest cause there is.
    blame[(most < np.asarray(problem.lower)) | (least > np.asarray(problem.upper))] = np.inf
    return _conflict.smallest_conflict(blame, infeasible)


class State(Struct):
    """A solve in progress: all that is needed to resume it."""

    problem: Problem
    limits: Limits
    iterate: Iterate
    width: int = static()

    @property
    def running(self) -> Array:
        """Whether it has neither converged nor failed."""
        return self.iterate.status == int(Status.RUNNING)


def init(
    features: Any,
    targets: Any = None,
    *,
    lower: Any = None,
    upper: Any = None,
    measure: Any = None,
    softness: Any = None,
    cap: ArrayLike | None = None,
    tolerance: ArrayLike | None = None,
    max_steps: ArrayLike = _MAX_STEPS,
) -> State:
    """The state from which `step` does the work of `solve`, whose arguments it takes.

    Examples:
        >>> from pdjax import maxent
        >>> state = maxent.init([0.0, 1.0], 0.25)
        >>> while state.running:
        ...     state = maxent.step(state)
        >>> maxent.result(state).probs.round(6).tolist()
        [0.75, 0.25]
    """
    call = _arguments.gather(features, targets, lower, upper, measure, cap, softness)
    if not checks.is_traced(call.inputs.features):
        checks.require_finite("features", call.inputs.features)
    limits = choose_limits(call, tolerance, max_steps)
    state: State = _init(_arguments.prepare(call), limits, call.inputs.features.shape[1])
    return state


@partial(jax.jit, static_argnames="width")
def _init(prepared: Problem | Deferred, limits: Limits, width: int) -> State:
    problem = _arguments.as_problem(prepared)
    return State(problem, limits, _newton.start(problem), width)


def step(state: State) -> State:
    """One Newton step. A state that has stopped stays as it is."""
    stepped: State = _step(state)
    return stepped


@jax.jit
def _step(state: State) -> State:
    iterate = _newton.advance(state.problem, state.limits, state.iterate)
    iterate = _newton.restrict(state.problem, state.limits, iterate)
    return state.replace(iterate=select(state.running, iterate, state.iterate))


def result(state: State) -> MaxEnt:
    """The result of a state that has stopped. Only `solve` gives it derivatives."""
    found: MaxEnt = _conclude(state)
    return raise_failures(found, _NAME, _ADVICE)


@jax.jit
def _conclude(state: State) -> MaxEnt:
    solution = _derivative.read_off(state.problem, state.iterate)
    return report(state.problem, solution, state.iterate, state.width)
