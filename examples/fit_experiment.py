"""Fits beta to a simulated experiment, and plots the observed play on the branch."""

import numpy as np

import pdjax

# Matching pennies in which one match pays more. Nash says that the row player ignores the
# larger prize; people, and the logit equilibrium, do not.
game = np.array([[4.0, 0.0], [0.0, 1.0]]), np.array([[0.0, 1.0], [1.0, 0.0]])
rng = np.random.default_rng(0)
first_moves = [rng.binomial(400, float(probs[0])) for probs in pdjax.qre(game, 3.0).probs]
counts = tuple([first, 400 - first] for first in first_moves)

estimate = pdjax.games.fit([game], [counts])
print(f"Play was simulated at beta 3, and the fit is {estimate.beta:.2f} ± {estimate.stderr:.2f}.")
assert abs(estimate.beta - 3) < 3 * estimate.stderr

axes = pdjax.games.curve(game, 15.0).plot(observed=counts, beta=float(estimate.beta))
names = "Row: heads", "Row: tails", "Column: heads", "Column: tails", "Observed"
for text, name in zip(axes.get_legend().get_texts(), names, strict=True):
    text.set_text(name)
axes.set_title("Asymmetric matching pennies: the logit branch, and observed play")
axes.figure.savefig("fit_experiment.png", dpi=120)
print("Wrote fit_experiment.png")
