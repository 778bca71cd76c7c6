"""A resumable sweep: how often the principal branch of a random game has folded by a given beta.

Stop it and run it again, and it goes on from the folder `sweep_folds`.
"""

import jax
import matplotlib.pyplot as plt
import numpy as np

import pdjax

BETAS, MOVES, GAMES = np.geomspace(1, 100, 13), 6, 1500
SIZES = np.array([2, 4, 6])


def has_folded(key, size):
    """Games of every size share one shape, with a mask on the moves that they lack."""
    game = tuple(jax.random.normal(key, (2, MOVES, MOVES)))
    exists = np.arange(MOVES) < size
    return pdjax.games.branch(game, BETAS, mask=(exists, exists)).folds > 0


folded = pdjax.batch.map(
    has_folded,
    np.repeat(SIZES, GAMES),
    key=jax.random.key(0),
    checkpoint="sweep_folds",
    progress=True,
)
shares = folded.reshape(len(SIZES), GAMES, len(BETAS)).mean(axis=1)

figure, axes = plt.subplots(layout="constrained")
for size, share in zip(SIZES, shares, strict=True):
    axes.semilogx(BETAS, 100 * share, "o-", label=f"{size}×{size}")
    print(f"{size}×{size}: {share[-1]:.1%} of games have folded by beta {BETAS[-1]:g}")
axes.set(xlabel="beta", ylabel="Games whose branch has folded, %", title="Folds in random games")
axes.legend(title="Moves")
figure.savefig("sweep_folds.png", dpi=120)
print("Wrote sweep_folds.png")
assert shares[0, -1] < shares[-1, -1]
