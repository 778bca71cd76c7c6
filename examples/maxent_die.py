"""Bertrand's paradox on a loaded die: the answer depends on how the outcomes are counted."""

import numpy as np

from pdjax import maxent

# The die averages 4.5, and we can tell two kinds of six apart.
face_of = [0, 1, 2, 3, 4, 5, 5]
spots = np.arange(1.0, 7.0)[face_of]
measures = {
    "counting all seven outcomes alike": np.ones(7),
    "dividing the six's mass 3 to 7": maxent.split(np.ones(6), face_of, [1, 1, 1, 1, 1, 3, 7]),
    "counting each number of spots alike": maxent.range_uniform(spots),
}
print("By maximum entropy, the chance of either six is")
chances = []
for name, measure in measures.items():
    chances.append(np.asarray(maxent.solve(spots, 4.5, measure=measure).probs)[5:].sum())
    print(f"  {chances[-1]:.4f}, {name}")
# The last two measures are compatible with the plain die's, so they agree with it.
assert np.allclose(chances[1:], 0.34749, atol=1e-4)

questions = {"The chance of a six": spots == 6, "Winnings of 2 a spot, plus 1": 2 * spots + 1}
for name, values in questions.items():
    print(f"\n{name}:", maxent.audit(spots, 4.5, values, measure=np.ones(7)), sep="\n")
