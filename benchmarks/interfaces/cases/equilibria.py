"""Games, and batches of them."""

from functools import partial

import jax
import numpy as np

import pdjax
from benchmarks.interfaces import inputs
from benchmarks.interfaces.inputs import key, normal, plays
from benchmarks.interfaces.timing import Case
from pdjax import batch, games

MANY = "games", (1, 300, 3000)
FEW = "games", (1, 5, 50)


def some(rng, count):
    return (inputs.games(rng, count),)


def observed(rng, count):
    game = inputs.games(rng, count)
    return game, plays(rng, game)


def layer(game):
    return pdjax.qre(game, 5.0).logits[0][..., 0].sum()


def moves(rng, cells):
    return (tuple(normal(rng, 2, *[round(cells**0.5)] * 2)),)


GAMES = [
    Case("qre", partial(pdjax.qre, beta=5.0), some, *MANY),
    Case("qre, under grad", jax.grad(layer), some, *MANY),
    Case("nash", pdjax.nash, some, *MANY),
    Case("branch", partial(games.branch, betas=np.linspace(0, 5, 10)), some, *MANY),
    Case("rationality", games.rationality, observed, *MANY),
    Case("curve", partial(games.curve, beta=5.0), moves, "cells", (4, 100, 1000), traced=False),
    Case("fit", lambda game, seen: games.fit([game], [seen]), observed, *FEW, traced=False),
    Case(
        "bootstrap",
        lambda key, game, seen: games.bootstrap(key, [game], [seen], replicates=10),
        lambda r, n: (key(r), *observed(r, n)),
        *FEW,
        traced=False,
    ),
]

BATCH = [
    Case("map", partial(batch.map, layer), some, "games", (2, 3000, 30_000), traced=False),
    Case(
        "failed",
        batch.failed,
        lambda r, n: (normal(r, n, 8),),
        "rows",
        (2, 100_000, 1_000_000),
        traced=False,
    ),
]
