"""The host side of a game solver's call: shapes are checked first, and values only on failure."""

from collections.abc import Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from pdjax.core.checks import (
    AnyArray,
    as_count,
    as_real,
    is_traced,
    require,
    require_finite,
    require_non_negative,
)
from pdjax.core.logits import as_logits, as_prior
from pdjax.core.struct import PyTree
from pdjax.games._problem import Problem
from pdjax.models._game import Game
from pdjax.models._normal_form import NormalForm, as_normal_form

GameLike: TypeAlias = Game | Sequence[ArrayLike]
BetaLike: TypeAlias = ArrayLike | Sequence[ArrayLike]


def as_game(game: GameLike) -> Game:
    """A game without its labels, so that games which differ only in them share compiled code."""
    if not isinstance(game, Game):
        return as_normal_form(game)
    return game if game.labels is None else game.replace(labels=None)


def pose(
    game: GameLike,
    beta: BetaLike,
    prior: PyTree = None,
    mask: PyTree = None,
    start: PyTree = None,
    max_steps: int | None = None,
) -> Problem:
    game = as_game(game)
    if prior is not None:
        prior = as_prior(game.as_profile("prior", prior))
    if start is not None:
        start = as_logits("start", game.as_profile("start", start))
    if mask is not None:
        mask = jax.tree.map(_as_mask, game.as_profile("mask", mask))
    steps = None if max_steps is None else as_count("max_steps", max_steps, 1)
    shifted = shifted_for_float32(game, mask)
    return Problem(game, shifted, _as_beta(beta, game), prior, mask, start, steps)


def shifted_for_float32(game: Game, mask: PyTree) -> Game | None:
    """The game without its offsets, if JAX is about to narrow NumPy's float64."""
    if jax.enable_x64.value or is_traced(mask):
        return None
    wide = (isinstance(x, np.ndarray) and x.itemsize == 8 for x in jax.tree.leaves(game))
    return game.shifted(mask) if any(wide) else None


def diagnose(problem: Problem) -> None:
    """Names the bad value, if there is one, behind a failure."""
    game = problem.game
    if isinstance(game, NormalForm):
        for player, table in enumerate(game.restricted(problem.mask).payoffs):
            require_finite(f"payoffs[{player}]", table)
    else:
        for leaf in jax.tree.leaves(game):
            require_finite("the game's numbers", leaf)
    require_non_negative("beta", problem.beta)
    if problem.prior is not None and problem.mask is not None:
        for logits, mask in zip(*map(jax.tree.leaves, (problem.prior, problem.mask)), strict=True):
            if not (np.isfinite(logits) & np.asarray(mask)).any(-1).all():
                raise ValueError("prior and mask together must leave each player a move")


def _as_mask(leaf: AnyArray) -> AnyArray:
    if leaf.dtype != bool:
        require("mask", leaf, lambda x: (x == 0) | (x == 1), "true (allowed) or false")
    require("mask", leaf, lambda x: x.any(-1), "true for at least one move of each player")
    return leaf.astype(bool)


def _as_beta(beta: BetaLike, game: Game) -> AnyArray | float:
    """A scalar, or an array with a last axis for the players that broadcasts over the batch."""
    if isinstance(beta, int | float):
        if not 0 <= beta < np.inf:
            require_non_negative("beta", beta)
        return float(beta)
    batch, players = game.batch_shape, game.players
    if isinstance(beta, tuple | list):
        if len(beta) != players:
            raise ValueError(
                f"beta must have one entry for each of {players} players, not {len(beta)}"
            )
        parts = [as_real("beta", part) for part in beta]
        if any(part.shape not in ((), batch) for part in parts):
            raise ValueError(
                f"each player's beta must be a scalar or have the batch's shape {batch}"
            )
        xp = jnp if is_traced(parts) else np
        stacked: AnyArray = xp.stack(
            xp.broadcast_arrays(*parts), axis=-1, dtype=xp.result_type(float)
        )
        return stacked
    array = as_real("beta", beta)
    if array.shape == batch == (players,):
        raise ValueError(
            f"beta of shape {batch} could mean one for each game or one for each player; pass "
            "beta[:, None] for the first, or tuple(beta) for the second"
        )
    if array.shape in ((), (players,), (*batch, 1), (*batch, players)):
        return array
    if array.shape == batch:
        return array[..., None]
    raise ValueError(
        f"beta must be a scalar or have one entry for each game {batch}, player {(players,)} or "
        f"both, but has shape {array.shape}; for one game at many betas, use pdjax.games.branch"
    )
