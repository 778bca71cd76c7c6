"""The logit quantal response equilibrium, as a differentiable layer."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from pdjax.core import linear
from pdjax.core.continuation import Path
from pdjax.core.homotopy import Homotopy
from pdjax.core.implicit import Inverse, Operator
from pdjax.core.logits import uniform_logits, uniform_probs
from pdjax.core.status import Result, Status, answer, raise_failures, void_failures
from pdjax.core.struct import PyTree, select
from pdjax.games import _network
from pdjax.games._arguments import BetaLike, GameLike, diagnose, pose
from pdjax.games._problem import Arrival, Prepared, Problem, follow
from pdjax.runtime.lanes import in_chunks

# How much more rational the first player is made than the last, to choose a side at a fork.
_ASYMMETRY = {4: 1e-2, 8: 1e-4}

# The numbers in the Jacobians of one chunk of a batch.
_SCRATCH = 2**22
ADVICE = {
    Status.INVALID_INPUT: "a chance probability is out of range, or beta times a payoff overflows",
    Status.STALLED: "the branch cannot be followed this far; lower beta",
}


class Equilibrium(Result):
    """An equilibrium. The first three fields are indexed by player, and then by any batch axes.

    Attributes:
        probs: each move's probability.
        logits: their logarithms, accurate even where a probability underflows.
        payoffs: the expected payoff.
        principal: whether the equilibrium is known to lie on the principal branch.
        folds: how often the branch turned back in beta on the way. Near a fold the answer jumps.
        bifurcations: how many other branches were seen to cross it, each a choice of equilibrium.
        steps: how many linear solves it took.
    """

    probs: PyTree = answer(uniform_probs)
    logits: PyTree = answer(uniform_logits)
    payoffs: PyTree = answer()
    principal: Array
    folds: Array
    bifurcations: Array
    steps: Array


def qre(
    game: GameLike,
    beta: BetaLike,
    *,
    prior: PyTree = None,
    mask: PyTree = None,
    start: PyTree = None,
    break_symmetry: bool = False,
    max_steps: int | None = None,
) -> Equilibrium:
    """The equilibrium qᵢ ∝ μᵢ exp(βᵢ E[payoffᵢ | move]) on the principal branch.

    That branch starts at the prior μ at β = 0, and the answer is where it first reaches `beta`.
    It is differentiable in the payoffs, `beta` and `prior`, in both modes and to any order, except
    at the folds of the branch, where it jumps.

    Args:
        game: a game from `pdjax.models` or `pdjax.read`, or a tuple of n payoff arrays whose axes
            before the last n index a batch.
        beta: a scalar, a tuple with an entry for each player, or an array with an entry for each
            player or each game of the batch.
        prior: the logits of μ for each player; uniform by default.
        mask: for each player, which moves exist. The payoffs of the others are never read, so
            games of different sizes can be padded into one batch.
        start: logits to start from, such as the last answer in a training loop. The equilibrium
            that they lead to is returned, or the principal one if they lead to none.
        break_symmetry: at a bifurcation, leave a symmetric branch as if the earlier players were
            slightly more rational. By default the path goes straight on.
        max_steps: the most linear solves to make; 20,000 by default.

    Examples:
        >>> row = jnp.array([[2.0, 0.0], [0.0, 1.0]])
        >>> column = jnp.array([[0.0, 1.0], [1.0, 0.0]])
        >>> print(qre((row, column), 10.0).probs[0].round(4))
        [0.5336 0.4664]
    """
    if break_symmetry and start is not None:
        raise ValueError("start chooses the branch, so break_symmetry cannot")
    problem = pose(game, beta, prior, mask, start, max_steps)
    result: Equilibrium = (_qre_asymmetric if break_symmetry else _qre)(problem)
    return raise_failures(result, "qre", ADVICE, partial(diagnose, problem))


def conclude(prepared: Prepared, arrival: Arrival, t: Array, principal: Array) -> Equilibrium:
    """The result, with its derivative, of a path that was to land on `t`."""
    logits = differentiable(prepared, jnp.where(arrival.landed, arrival.point, 0), t)
    probs = jax.tree.map(jnp.exp, logits)
    return Equilibrium(
        prepared.verdict(arrival.status),
        probs,
        logits,
        prepared.game.expected_payoffs(probs),
        principal,
        arrival.folds,
        arrival.bifurcations,
        arrival.steps,
    )


def differentiable(prepared: Prepared, point: Array, t: Array) -> PyTree:
    """An equilibrium's log-probabilities, with the derivative that suits the game's size."""
    homotopy, large = prepared.homotopy, _network.is_large(prepared.game)
    inverses = _network.inverses(homotopy, point) if large else _dense_inverses(homotopy, point, t)
    return homotopy.differentiable(point, t, inverses)


def _dense_inverses(homotopy: Homotopy, point: Array, t: Array) -> tuple[Inverse, Inverse]:
    """Each Jacobian is made where it is used, so that a batch never holds them all."""
    frozen = lax.stop_gradient((homotopy, point, t * homotopy.rates))

    def inverse(transposed: bool, _: Operator, rhs: Array) -> PyTree:
        def solve(arguments: PyTree) -> Array:
            homotopy, point, betas, rhs = arguments
            jacobian = homotopy.jacobian(point, betas)
            return linear.solve(jacobian.T if transposed else jacobian, rhs)

        return in_chunks(solve, _SCRATCH // len(rhs) ** 2)((*frozen, rhs))

    return partial(inverse, False), partial(inverse, True)


@jax.jit
def _qre(problem: Problem) -> Equilibrium:
    return void_failures(problem.for_each(_solve))


@jax.jit
def _qre_asymmetric(problem: Problem) -> Equilibrium:
    return void_failures(problem.for_each(_solve_asymmetric))


def _solve(problem: Problem) -> Equilibrium:
    prepared = problem.prepare()
    path, principal = prepared.principal_path(), jnp.bool(True)
    if _network.is_large(prepared.game):
        arrival, principal = _network.solve(lax.stop_gradient(prepared), problem.start)
    elif problem.start is None:
        arrival = follow(path)
    else:
        warm = _follow_guess(prepared, problem.start)
        cold = follow(path.replace(target=jnp.where(warm.landed, 0, path.target)))
        arrival, principal = select(warm.landed, warm, cold), ~warm.landed
    return conclude(prepared, arrival, path.target, principal)


def _solve_asymmetric(problem: Problem) -> Equilibrium:
    prepared = problem.prepare()
    if _network.is_large(prepared.game):
        raise ValueError("break_symmetry needs a game small enough to follow its branch")
    dtype = prepared.homotopy.end.dtype
    factors = 1 + _ASYMMETRY[dtype.itemsize] * jnp.linspace(1, 0, problem.game.players, dtype=dtype)
    tilted = problem.replace(beta=factors * jnp.asarray(problem.beta, dtype)).prepare()
    near = follow(tilted.principal_path())
    exact = _follow_guess(prepared, tilted.homotopy.log_probs(near.point))
    arrival = near.replace(point=exact.point, status=jnp.maximum(near.status, exact.status))
    return conclude(prepared, arrival, prepared.homotopy.end, jnp.bool(False))


def _follow_guess(prepared: Prepared, logits: PyTree) -> Arrival:
    logits = jax.tree.map(lambda x: x.astype(prepared.homotopy.end.dtype), logits)
    return follow(Path.upwards(*prepared.homotopy.from_guess(logits), prepared.max_steps))
