"""Maximum entropy as the safest forecast, and as the safest bet."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from pdjax.core import checks
from pdjax.core.logits import uniform_probs
from pdjax.core.status import Result, SolveError, Status, answer
from pdjax.maxent import _arguments, _bounds
from pdjax.maxent._arguments import Call
from pdjax.maxent._programme import Floats
from pdjax.maxent._solve import choose_limits, solve_call

_NAME = "maxent.game"
# Losses this many tolerances apart are equal, and a forecast's total may be as far from 1.
_EQUAL_PER_TOLERANCE = 1000


@dataclasses.dataclass(frozen=True)
class Game:
    """How a forecast fares when nature may pick any distribution that meets the constraints.

    Attributes:
        forecast: Q.
        value: the least worst case that any forecast has, which is the maximum entropy.
        best_case: the least expected loss of Q.
        worst_case: the greatest.
        equalises: whether Q loses the same whatever nature picks.
    """

    forecast: Floats
    value: float
    best_case: float
    worst_case: float
    equalises: bool


class Kelly(Result):
    """The bet with the best guaranteed growth.

    Attributes:
        stakes: the share of capital to put on each outcome.
        growth_rate: the expected gain in log capital a round: exactly, for every distribution
            that meets equalities, and at least, under inequalities.
    """

    stakes: Array = answer(uniform_probs)
    growth_rate: Array = answer()


def log_loss(forecast: ArrayLike, truth: ArrayLike, measure: ArrayLike | None = None) -> Array:
    """The expected loss -Σ P ln(Q / M) of a forecast Q when the truth is P.

    Examples:
        >>> from pdjax import maxent
        >>> round(float(maxent.log_loss([0.5, 0.5], [0.1, 0.9])), 5)
        0.69315
    """
    named = {"forecast": forecast, "truth": truth} | (
        {} if measure is None else {"measure": measure}
    )
    arrays = {name: checks.as_real(name, value) for name, value in named.items()}
    for name, array in arrays.items():
        _arguments.vector(name, array, arrays["forecast"].size, "outcome")
        checks.require_non_negative(name, array)
    loss: Array = _log_loss(*arrays.values())
    return loss


@jax.jit
def _log_loss(*arrays: Array) -> Array:
    q, p, *m = (array.astype(checks.float_dtype(*arrays)) for array in arrays)
    irrelevant = (p == 0) & (q * math.prod(m) == 0)
    ratio = jnp.where(irrelevant, 1, q) / jnp.where(irrelevant, 1, math.prod(m))
    return -jnp.sum(p * jnp.log(ratio))


def game(
    features: Any,
    targets: Any = None,
    *,
    forecast: Any = None,
    lower: Any = None,
    upper: Any = None,
    measure: Any = None,
) -> Game:
    """The best and worst expected log loss of a forecast, over all that the constraints allow.

    The maximum-entropy forecast, which is the default, has the least worst case. Under
    equalities it also equalises. The other arguments are those of `solve`.

    Examples:
        >>> from pdjax import maxent
        >>> played = maxent.game([1, 2, 3, 4, 5, 6], 4.5)
        >>> round(played.worst_case, 5), played.equalises
        (1.61358, True)
    """
    call = _arguments.gather(features, targets, lower, upper, measure)
    _bounds.require_concrete(_NAME, call.inputs, forecast)
    solution = solve_call(call, _NAME)
    slack = _EQUAL_PER_TOLERANCE * float(choose_limits(call).tolerance)
    logits = np.asarray(solution.logits, np.float64)
    if forecast is not None:
        probs = np.asarray(_arguments.vector("forecast", forecast, len(logits), "row"), np.float64)
        checks.require_non_negative("forecast", probs)
        checks.require("the sum of forecast", probs.sum(), lambda x: abs(x - 1) < 1e-3, "1")
        logits = np.log(probs / probs.sum(), out=np.full_like(probs, -np.inf), where=probs > 0)

    masses = (
        np.ones(len(logits)) if call.inputs.measure is None else np.asarray(call.inputs.measure)
    )
    finite = (logits > -np.inf) & (masses > 0)
    losses = np.where(finite, np.log(np.where(finite, masses, 1)) - logits, 0)
    if np.all(finite | ~np.asarray(solution.support)):
        best, worst = _bounds.feasible_set(call, solution).extent(losses, finite)
    else:
        best, worst = _best_avoiding(call, losses, finite), math.inf
    return Game(np.exp(logits), float(solution.entropy), best, worst, worst - best <= slack)


def _best_avoiding(call: Call, losses: Floats, finite: Any) -> float:
    """The best case when nature keeps off the outcomes that the forecast calls impossible."""
    if not finite.any():
        return math.inf
    call = call.with_measure(finite)
    try:
        return _bounds.feasible_set(call, solve_call(call, _NAME)).extent(losses, finite)[0]
    except SolveError as error:
        if error.result is None or error.result.status != int(Status.INFEASIBLE):
            raise
        return math.inf


def kelly(
    features: Any, targets: Any, odds: ArrayLike, *, lower: Any = None, upper: Any = None
) -> Kelly:
    """Stakes that maximise the worst-case growth of log capital, when all of it is bet each round.

    They are the maximum-entropy distribution for M = 1 / odds, and grow at minus its entropy.

    Args:
        features: as for `solve`.
        targets: the features' means, or None with `lower` and `upper`.
        odds: what a unit stake returns, itself included, on all outcomes or on each.
        lower: least means.
        upper: greatest means.

    Examples:
        >>> from pdjax import maxent
        >>> round(float(maxent.kelly([1, 2, 3, 4, 5, 6], 4.5, odds=6).growth_rate), 5)
        0.17818
    """
    call = _arguments.gather(features, targets, lower, upper)
    returns = _arguments.vector("odds", odds, len(call.inputs.features), "row", scalar_allowed=True)
    checks.require_positive("odds", returns)
    found = solve_call(call.with_measure(1 / returns), "maxent.kelly")
    return Kelly(found.status, found.probs, -found.entropy)
