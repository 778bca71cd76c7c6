"""The Nash equilibrium at the far end of the principal branch."""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from pdjax.core import continuation
from pdjax.core.checks import require_positive
from pdjax.core.continuation import PathState
from pdjax.core.status import Status, answer, raise_failures, void_failures
from pdjax.core.struct import PyTree, Struct, static
from pdjax.games import _network
from pdjax.games._arguments import GameLike, diagnose, pose
from pdjax.games._problem import Arrival, Prepared, Problem, follow_on
from pdjax.games._qre import Equilibrium, conclude
from pdjax.games._support import Indifference
from pdjax.models._normal_form import Losses, NormalForm

# By float width: how far to follow the branch, as beta times the range of payoffs, and the regret
# to accept, as a share of that range. Regret falls at least as 1/beta, and rounding grows as beta.
_FAR = {4: 1e5, 8: 1e9}
_TOLERANCE = {4: 2e-5, 8: 1e-8}
# With a tolerance from the user, regret is checked each time beta has grown by this factor.
_STRIDE = 2.0
# A shake is well above 1/beta at the far end, and well below the gaps between real payoffs.
_SHAKE, _ATTEMPTS = {4: 1e-2, 8: 1e-4}, 4

_ADVICE = {
    Status.INVALID_INPUT: "a chance probability is out of range, or the payoffs overflow",
    Status.IMPRECISE: "the regret stays above the tolerance; pass a larger one",
    Status.STEP_LIMIT: "it ran out of steps; raise max_steps or pass a tolerance",
}


class Nash(Equilibrium):
    """An `Equilibrium` in the limit of infinite beta.

    Attributes:
        regret: the most that any player could gain by changing its strategy alone.
    """

    regret: Array = answer()


def nash(
    game: GameLike,
    *,
    prior: PyTree = None,
    mask: PyTree = None,
    tolerance: float | None = None,
    max_steps: int | None = None,
) -> Nash:
    """The limit of `qre` as beta grows, with its regret checked.

    In normal form, the support is read off the branch and the equilibrium on it is solved exactly.
    Its derivative exists where that equilibrium is isolated and regular. Other games return the
    equilibrium at a very large beta.

    Args:
        game, prior, mask, max_steps: as for `qre`.
        tolerance: stop at the first profile whose regret is this small, in units of payoff. By
            default the branch is followed to its end, and each player's regret must be within
            1e-8 of the range of its payoffs, or 2e-5 in float32.

    Examples:
        >>> row = jnp.array([[2.0, 0.0], [0.0, 1.0]])
        >>> column = jnp.array([[0.0, 1.0], [1.0, 0.0]])
        >>> nash((row, column)).probs[1].round(6).tolist()
        [0.333333, 0.666667]
    """
    if tolerance is not None:
        require_positive("tolerance", tolerance)
    problem = pose(game, 1.0, prior, mask, None, max_steps)
    _network.require_small(problem.game, "nash")
    result: Nash = _nash(problem, tolerance)
    return raise_failures(result, "nash", _ADVICE, partial(diagnose, problem))


@jax.jit
def _nash(problem: Problem, tolerance: Array | None) -> Nash:
    return void_failures(problem.for_each(partial(_solve, tolerance=tolerance)))


class _Goal(Struct):
    """How far to follow a branch, and the regret at which each player is content."""

    allowed: PyTree
    far: Array
    limits: Array
    stop_early: bool = static()

    def is_met(self, prepared: Prepared, log_probs: PyTree) -> Array:
        return jnp.all(prepared.solved.regrets(log_probs, self.allowed) <= self.limits)


def _solve(problem: Problem, tolerance: Array | None) -> Nash:
    prepared = problem.prepare()
    game, homotopy = prepared.solved, prepared.homotopy
    end, width = homotopy.end, homotopy.end.dtype.itemsize
    spreads = lax.stop_gradient(game.by_player(jax.ops.segment_max, homotopy.model.spread()))
    spreads = jnp.maximum(spreads, 0)
    goal = _Goal(
        homotopy.layout.unflatten(jnp.isfinite(homotopy.log_prior)),
        # The player with the least at stake is the last to settle.
        _FAR[width] * end / jnp.min(jnp.where(spreads > 0, spreads, 2 * end)),
        _TOLERANCE[width] * spreads if tolerance is None else jnp.full_like(spreads, tolerance),
        tolerance is not None,
    )
    result = (_exact if isinstance(game, NormalForm) else _approximate)(prepared, goal)
    # A branch that stalls has often come close enough, so the regret alone decides.
    regrets = game.regrets(result.logits, goal.allowed)
    failure = jnp.where(
        result.status == int(Status.STEP_LIMIT), result.status, int(Status.IMPRECISE)
    )
    status = jnp.where((regrets <= goal.limits).all(), int(Status.CONVERGED), failure)
    return Nash(**vars(result) | {"status": prepared.verdict(status)}, regret=regrets.max())


def _approximate(prepared: Prepared, goal: _Goal) -> Equilibrium:
    arrival = _follow_far(lax.stop_gradient(prepared), goal)
    reached = arrival.replace(status=jnp.zeros_like(arrival.status))
    result = conclude(prepared, reached, arrival.point[-1], jnp.bool(True))
    return result.replace(status=arrival.status)


def _exact(prepared: Prepared, goal: _Goal) -> Equilibrium:
    """Solves on the branch's support. Ties can make the branch too singular to follow, and then
    that of a slightly shaken game ends next to an equilibrium of this one."""
    frozen = lax.stop_gradient(prepared)
    homotopy, layout = frozen.homotopy, frozen.homotopy.layout

    def attempt(carry: tuple[Array, Arrival, Array, Array]) -> tuple[Array, Arrival, Array, Array]:
        _, _, count, unmet = carry

        def shake(player: int, table: Array) -> Array:
            key = jax.random.fold_in(jax.random.fold_in(jax.random.key(0), player), count)
            size = jnp.where(count > 0, _SHAKE[table.dtype.itemsize] * table.max(), 0)
            return table + size * jax.random.uniform(key, table.shape, table.dtype)

        shaken = Losses(tuple(itertools.starmap(shake, enumerate(homotopy.model.tables))))
        # Under vmap the games that are done come along, and must have nowhere to go.
        own = goal.replace(far=jnp.where(unmet, goal.far, 0))
        arrival = _follow_far(frozen.replace(homotopy=homotopy.replace(model=shaken)), own)
        near = jnp.exp(layout.flatten(homotopy.log_probs(arrival.point)))
        flat = Indifference.of(homotopy.model, goal.allowed).polish(near)
        met = goal.is_met(frozen, layout.unflatten(jnp.log(flat)))
        return flat, arrival, count + 1, ~met & (count + 1 < _ATTEMPTS)

    blank = Arrival.of(continuation.init(frozen.principal_path()))
    start = jnp.exp(homotopy.log_prior), blank, jnp.int32(0), jnp.bool(True)
    flat, arrival, attempts, _ = lax.while_loop(lambda carry: carry[3], attempt, start)
    probs = Indifference.of(prepared.homotopy.model, goal.allowed).differentiable(flat)
    logits = tuple(jnp.where(p > 0, jnp.log(jnp.where(p > 0, p, 1)), -jnp.inf) for p in probs)
    path = arrival.folds, arrival.bifurcations, arrival.steps
    return Equilibrium(
        arrival.status, probs, logits, prepared.game.expected_payoffs(probs), attempts == 1, *path
    )


def _follow_far(prepared: Prepared, goal: _Goal) -> Arrival:
    path, midway = prepared.principal_path(), jnp.sqrt(goal.far)

    def unfinished(carry: tuple[PathState, Array]) -> Array:
        state, point = carry[0], carry[0].anchor.point
        going = (state.running | (state.status == int(Status.CONVERGED))) & (
            point[-1] < 0.99 * goal.far
        )
        if goal.stop_early:
            going &= ~goal.is_met(prepared, prepared.homotopy.log_probs(point))
        return going

    def go_further(carry: tuple[PathState, Array]) -> tuple[PathState, Array]:
        stride = _STRIDE if goal.stop_early else midway
        target = jnp.minimum(stride * jnp.maximum(carry[0].anchor.point[-1], 1), goal.far)
        state = follow_on(path, carry[0], target)
        # Further out, a degenerate game's determinant changes sign by rounding alone.
        return state, jnp.where(target <= midway, state.anchor.bifurcations, carry[1])

    start = continuation.init(path)
    state, bifurcations = lax.while_loop(unfinished, go_further, (start, start.anchor.bifurcations))
    return Arrival.of(state).replace(bifurcations=bifurcations)
