"""Maximum-likelihood estimates of beta and of payoff parameters, from observed play."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from pdjax.core.callables import as_args
from pdjax.core.checks import as_real, as_size, require_finite, require_key, require_positive
from pdjax.core.status import Result, SolveError, Status, answer, raise_failures, void_failures
from pdjax.core.struct import PyTree, static
from pdjax.games._arguments import GameLike
from pdjax.games._likelihood import Likelihood, maximise, with_limits
from pdjax.games._observations import as_counts, as_games, gather
from pdjax.runtime import programs

Games: TypeAlias = Sequence[GameLike] | Callable[..., Sequence[GameLike]]

_ADVICE = {Status.NOT_FINITE: "the games cannot be solved at any start; check the first params"}
# A maximum is not a smooth one if the slope there promises this much more log-likelihood.
_UNSETTLED = 1e-3


class Sample(Result):
    """Estimates from resampled data, along a leading axis.

    Attributes:
        beta: a scalar, or one for each player.
        params: in the structure of the first guess.
        log_likelihood: Σ counts · ln q.
    """

    beta: Array = answer()
    params: PyTree = answer()
    log_likelihood: Array = answer()


class Fit(Sample):
    """The estimates at the highest peak of the likelihood.

    Attributes:
        beta: a scalar, or one for each player. It is 0 or infinite if the maximum lies there.
        params: in the structure of the first guess.
        log_likelihood: Σ counts · ln q.
        stderr: beta's standard error, from the observed information. It is infinite if the data
            do not identify beta, and NaN at 0, at infinity or on a jump, where none applies.
        params_stderr: the same for `params`.
        covariance: of the betas and then the flattened parameters.
        notes: a sentence for each estimate that is not identified or not an ordinary maximum.
    """

    stderr: Array = answer()
    params_stderr: PyTree = answer()
    covariance: Array = answer()
    notes: tuple[str, ...] = static()


def fit(
    games: Games,
    counts: Sequence[PyTree],
    *,
    params: PyTree = None,
    per_player: bool = False,
    beta: float | None = None,
    args: tuple[PyTree, ...] = (),
    starts: int = 6,
) -> Fit:
    """Maximises Σ counts · ln q over the equilibria q that `qre` gives, pooled over games.

    For one beta alone the whole branch is searched. With more unknowns, each start searches the
    branch for the best scale of beta and then climbs in everything.

    Args:
        games: a list of games of any kinds and sizes, or a JAX function `(params, *args)` that
            returns one.
        counts: `counts[game][player]`, how often each move was seen; in extensive form,
            `counts[game][player][information set]`.
        params: the first guess for a function's parameters, as any pytree.
        per_player: estimate a beta for each player.
        beta: hold beta at this value, as is needed when `params` can scale the payoffs.
        args: further arguments of the function.
        starts: how many points to climb from, when there are several unknowns.

    Examples:
        >>> dilemma = jnp.array([[3.0, 0.0], [4.0, 1.0]])
        >>> estimate = fit([(dilemma, dilemma.T)], [([20, 80], [20, 80])])
        >>> round(float(jnp.exp(estimate.beta)), 4), round(float(estimate.stderr), 4)
        (4.0, 0.1768)
    """
    likelihood = _likelihood(games, counts, params, per_player, beta, args)
    found = programs.call(_fit, likelihood, starts=as_size("starts", starts, 1))
    return _report(likelihood, found, per_player)


def bootstrap(
    key: Array,
    games: Games,
    counts: Sequence[PyTree],
    *,
    replicates: int = 200,
    params: PyTree = None,
    per_player: bool = False,
    beta: float | None = None,
    args: tuple[PyTree, ...] = (),
    starts: int = 6,
) -> Sample:
    """Repeats `fit` under `vmap`, on counts drawn with replacement from each player's own.

    Each of the `replicates` climbs from the estimate on the real data. The other arguments are
    those of `fit`.

    Returns:
        A `Sample`, whose quantiles give intervals.
    """
    require_key(key)
    replicates = as_size("replicates", replicates, 1)
    likelihood = _likelihood(games, counts, params, per_player, beta, args)
    sample: Sample = _bootstrap(key, likelihood, as_size("starts", starts, 1), replicates)
    return raise_failures(sample, "bootstrap", _ADVICE)


def _likelihood(
    games: Games,
    counts: Sequence[PyTree],
    params: PyTree,
    per_player: bool,
    beta: float | None,
    args: tuple[PyTree, ...],
) -> Likelihood:
    args = as_args(args)
    build = games if callable(games) else None
    if (build is None) != (params is None):
        raise ValueError("params, the first guess, goes with a function that builds the games")
    if beta is not None:
        require_positive("beta", beta)
        if build is None or per_player:
            raise ValueError("a fixed beta needs params to estimate, and rules out per_player")
    params = jax.tree.map(lambda x: jnp.asarray(as_real("params", x), float), params)
    models = as_games(games(params, *args) if callable(games) else games)
    for leaf in jax.tree.leaves(models):
        require_finite("the games' payoffs", leaf)
    players = {game.players for game in models}
    if per_player and len(players) > 1:
        raise ValueError(
            f"per_player needs equally many players in all games, not {sorted(players)}"
        )
    profiles = as_counts(models, counts)
    betas = 0 if beta is not None else players.pop() if per_player else 1
    data = profiles if build else gather(models, profiles)
    return Likelihood(data, params, args, None if beta is None else jnp.asarray(beta), betas, build)


def _search(
    likelihood: Likelihood, betas: Array, params: Array, starts: int
) -> tuple[Sample, PyTree]:
    found = maximise(likelihood, betas, params, starts)

    def score(theta: Array) -> tuple[Array, tuple[Array, Array]]:
        gradient, information = likelihood.score(found, theta)
        return gradient, (gradient, information)

    hessian, (gradient, information) = jax.jacfwd(score, has_aux=True)(likelihood.theta(found))
    status = jnp.where(jnp.isfinite(found.value), int(Status.CONVERGED), int(Status.NOT_FINITE))
    beta = with_limits(likelihood, found, information)
    sample = Sample(status.astype(jnp.int32), beta, found.params, found.value)
    return sample, (gradient, information, -hessian, likelihood.stakes(found.params))


@jax.jit(static_argnames="starts")
def _fit(likelihood: Likelihood, starts: int) -> tuple[Array, Array]:
    """Two arrays, since each one that returns to the host costs as much as ten solver steps."""
    sample, (gradient, *informations, stakes) = _search(
        likelihood, *likelihood.first_guess(), starts
    )
    rows = (
        jnp.append(sample.beta, sample.params),
        jnp.pad(stakes, (0, len(sample.params))),
        gradient,
    )
    return sample.log_likelihood, jnp.vstack([*rows, *informations])


@jax.jit(static_argnames=("starts", "replicates"))
def _bootstrap(key: Array, likelihood: Likelihood, starts: int, replicates: int) -> Sample:
    betas, params = likelihood.first_guess()
    if not likelihood.is_one_dimensional:
        found = maximise(likelihood, betas, params, starts)
        betas, params = found.betas, found.params

    def replicate(key: Array) -> Sample:
        sample, _ = _search(likelihood.resampled(key), betas, params, 1)
        beta = likelihood.fixed_beta if likelihood.betas == 0 else sample.beta.squeeze()
        return sample.replace(beta=beta, params=likelihood.unravel(sample.params))

    return void_failures(jax.vmap(replicate)(jax.random.split(key, replicates)))


def _report(likelihood: Likelihood, found: tuple[Array, Array], per_player: bool) -> Fit:
    value, table = map(np.asarray, found)
    if not np.isfinite(value):
        raise SolveError(f"fit failed: {_ADVICE[Status.NOT_FINITE]}")
    (theta, stakes, gradient), (expected, observed) = table[:3], np.split(table[3:], 2)
    count, leaves = likelihood.betas, jax.tree.leaves_with_path(likelihood.params)
    names = [f"the beta of player {i}" if per_player else "beta" for i in range(count)]
    names += [
        f"params{jax.tree_util.keystr(path)}{list(index) or ''}"
        for path, leaf in leaves
        for index in np.ndindex(leaf.shape)
    ]
    covariance, notes = _uncertainty(theta[:count], names, gradient, expected, observed, stakes)
    errors = np.sqrt(np.diagonal(covariance))
    if not notes:
        # Slopes keep their digits where values have lost them, so float32 gains from a last step.
        theta = (theta + covariance @ gradient).astype(theta.dtype)

    def as_beta(values: NDArray[Any], fixed: Any) -> Any:
        return fixed if count == 0 else values[:count] if per_player else values[0]

    def as_params(values: NDArray[Any]) -> PyTree:
        return None if likelihood.build is None else likelihood.unravel(jnp.asarray(values))

    return Fit(
        np.int32(Status.CONVERGED),  # type: ignore[arg-type]
        as_beta(theta, likelihood.fixed_beta),
        as_params(theta[count:]),
        value[()],  # type: ignore[arg-type]
        as_beta(errors, np.zeros((), errors.dtype)),
        as_params(errors[count:]),
        covariance,
        notes,
    )


def _uncertainty(
    betas: NDArray[Any],
    names: list[str],
    gradient: NDArray[Any],
    expected: NDArray[Any],
    observed: NDArray[Any],
    stakes: NDArray[Any],
) -> tuple[Any, tuple[str, ...]]:
    """The covariance of the estimates, and what a reader must be told about them."""
    eps, count = np.finfo(expected.dtype).eps, len(betas)
    limits = np.append(betas, np.ones(len(names) - count))
    at_zero, at_infinity = limits == 0, limits == np.inf
    variances, floors = np.diagonal(expected).astype(float), eps**1.5 * stakes**2
    idle = ~at_infinity & ~(variances > floors)
    free = np.flatnonzero(~(idle | at_zero | at_infinity))
    block, scales = (free[:, None], free), variances[free] ** -0.5
    sizes, directions = np.linalg.eigh(expected[block] * np.outer(scales, scales))
    flat = sizes < eps**0.6
    idle[free] = (directions[:, flat] ** 2).sum(axis=1) > 1e-4
    basis = scales[:, None] * directions[:, ~flat]
    curvature = basis.T @ observed[block] @ basis
    smooth = np.sum((basis.T @ gradient[free]) ** 2 / sizes[~flat]) < _UNSETTLED + eps**0.5 * 100
    smooth = smooth and (np.linalg.eigvalsh(curvature) > 0).all()

    covariance = np.full(expected.shape, np.nan)
    if smooth:
        covariance[block] = basis @ np.linalg.solve(curvature, basis.T)
    covariance[idle] = covariance[:, idle] = np.nan
    covariance[idle, idle] = np.inf
    remarks = (
        (idle, "The data do not identify {}: other values fit as well."),
        (at_zero & ~idle, "The maximum lies where {} is 0: play is no better than random."),
        (at_infinity, "The maximum lies where {} is infinite: best replies explain the play."),
    )
    notes = [text.format(names[i]) for flags, text in remarks for i in np.flatnonzero(flags)]
    if not smooth:
        notes.append("The maximum is not smooth, as at a jump of the equilibrium; use bootstrap.")
    return covariance, tuple(notes)
