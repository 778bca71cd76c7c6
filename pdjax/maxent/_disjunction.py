"""The minimax forecast when one of several sets of constraints holds, and nobody knows which.

It has maximum entropy over the convex hull of the sets. Each alternative j has multipliers of its
own, and the dual is ln Σ M exp(s) with s = max_j λ_j·(φ - t_j). Newton's method follows the
minimum as a soft maximum, of temperature τ, hardens.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from pdjax.core import checks
from pdjax.core.linear import matmul
from pdjax.core.logits import uniform_logits, uniform_probs
from pdjax.core.status import Result, Status, answer, raise_failures, void_failures
from pdjax.maxent import _arguments, _newton, _soft_maximum
from pdjax.maxent._arguments import Deferred
from pdjax.maxent._newton import Limits
from pdjax.maxent._solve import choose_limits

_ADVICE = {Status.INFEASIBLE: "every alternative is infeasible; maxent.solve on one says why"}


class Minimax(Result):
    """The forecast with the least worst-case log loss over several alternatives.

    Attributes:
        probs: Q.
        logits: ln Q.
        entropy: its entropy, which is also its worst expected loss.
        mixture: each alternative's weight in nature's worst case.
        feasible: whether any distribution meets each alternative. The others play no part.
    """

    probs: Array = answer(uniform_probs)
    logits: Array = answer(uniform_logits)
    entropy: Array = answer()
    mixture: Array = answer(uniform_probs)
    feasible: Array


def minimax(
    features: Any,
    targets: Any = None,
    *,
    lower: Any = None,
    upper: Any = None,
    measure: Any = None,
) -> Minimax:
    """The safest forecast given that E φ = targets[0], or E φ = targets[1], or ...

    This is neither the alternative of highest entropy, nor the answer for the interval between
    the targets. It is accurate to about the square root of the float's precision.

    Args:
        features: an array, as for `solve`.
        targets: the features' means, with a leading axis of alternatives.
        lower: least means with a leading axis of alternatives, in place of `targets`.
        upper: greatest means, likewise.
        measure: as for `solve`.

    Examples:
        >>> from pdjax import maxent
        >>> maxent.minimax([0, 1], [0.1, 0.95]).probs.round(6).tolist()
        [0.5, 0.5]
    """
    features = _arguments.feature_matrix(features)
    named = {"targets": targets, "lower": lower, "upper": upper}
    stacks = {name: checks.as_real(name, x) for name, x in named.items() if x is not None}
    counts = {stack.shape[:1] for stack in stacks.values()}
    if len(counts) != 1 or counts & {(), (0,)}:
        raise ValueError("targets, or lower and upper, must list the same one or more alternatives")
    calls = [
        _arguments.gather(
            features, measure=measure, **{"targets": None} | dict(zip(stacks, rows, strict=True))
        )
        for rows in zip(*stacks.values(), strict=True)
    ]
    alternatives = [_arguments.defer(call) for call in calls]
    result: Minimax = _minimax(alternatives, choose_limits(calls[0]))
    return raise_failures(
        result, "maxent.minimax", _ADVICE, lambda: checks.require_finite("features", features)
    )


@jax.jit
def _minimax(alternatives: list[Deferred], limits: Limits) -> Minimax:
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *alternatives)
    problems = jax.vmap(_arguments.as_problem)(stacked)
    # Solving each alone shows which are feasible, and on which outcomes.
    alone = lax.map(lambda p: _newton.run(p, limits), lax.stop_gradient(problems))
    feasible = alone.status == int(Status.CONVERGED)
    broken = jnp.max(jnp.where(alone.status == int(Status.INFEASIBLE), 0, alone.status))
    status = jnp.where(jnp.any(feasible), int(Status.RUNNING), int(Status.INFEASIBLE))
    status = jnp.where(broken > 0, broken, status)

    possible = feasible[:, None] & (alone.scores > -jnp.inf)
    hull = _soft_maximum.lift(problems, possible | (status != int(Status.RUNNING)), status)
    multipliers, status = _soft_maximum.minimise(hull)
    found = _soft_maximum.evaluate(hull, multipliers, _soft_maximum.coldest(hull))
    probs = jnp.exp(found.logits)
    mixture = matmul(found.shares, probs)
    return void_failures(Minimax(status, probs, found.logits, found.value, mixture, feasible))
