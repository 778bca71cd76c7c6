"""`pdjax demo`."""

import time
from typing import TYPE_CHECKING

import pdjax
from pdjax.cli import options
from pdjax.cli.games import print_equilibrium
from pdjax.cli.output import print_json, print_line, print_table

if TYPE_CHECKING:
    from jax import Array

_BETA, _GAMES = 3.0, 10_000
_SIDES = ("left", "right")


def demo(json: options.Json = False) -> None:
    """Solve a built-in game, and differentiate its equilibrium.

    It then times a batch of such games, each with its gradient.
    """
    import jax
    import numpy as np

    from pdjax.models._game import Labels
    from pdjax.runtime import programs

    goals = np.array([[0.55, 0.95], [0.9, 0.65]])
    labels = Labels("Penalty kick", ("Kicker", "Keeper"), ((_SIDES,),) * 2)
    game = pdjax.models.normal_form((goals, 1 - goals)).replace(labels=labels)
    result = pdjax.qre(game, _BETA)

    batch = np.concatenate([goals[None], np.random.default_rng(0).random((_GAMES - 1, 2, 2))])
    slopes = jax.jit(lambda batch: programs.call(_slopes, batch))
    slope = np.asarray(slopes(batch))[0]
    start = time.perf_counter()
    slopes(batch).block_until_ready()
    seconds = time.perf_counter() - start
    if json:
        print_json(result, gradient=slope, games=_GAMES, seconds=seconds)
        return
    print_equilibrium(game, result, f"Logit equilibrium at beta {_BETA:g}")
    print_line()
    print_line("How the kicker's chance of going left moves with each chance of a goal:")
    print_line()
    rows = (
        [_SIDES[kick], _SIDES[dive], f"{goals[kick, dive]:.2f}", f"{slope[kick, dive]:+.4f}"]
        for kick, dive in np.ndindex(2, 2)
    )
    print_table(["Kick", "Dive"], ["Goal", "Derivative"], rows)
    print_line()
    milliseconds = 1000 * seconds
    print_line(
        f"{_GAMES:,} such games, each with its gradient, took {milliseconds:.0f} ms once compiled."
    )


def _slopes(batch: "Array") -> "Array":
    """For each table of goals, the gradient of the kicker's chance of going left."""
    import jax

    def left(goals: jax.Array) -> jax.Array:
        chance: jax.Array = pdjax.qre((goals, 1 - goals), _BETA).probs[0][0]
        return chance

    slopes: jax.Array = jax.vmap(jax.grad(left))(batch)
    return slopes
