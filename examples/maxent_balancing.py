"""Entropy balancing of a simulated control group, and an audit of what the balance proves."""

import numpy as np
import pandas as pd

from pdjax import maxent

EFFECT = 1500
rng = np.random.default_rng(0)
people = pd.DataFrame(
    {
        "age": rng.integers(18, 60, 4000),
        "schooling": rng.integers(8, 18, 4000),
        "region": rng.choice(["north", "south", "west"], 4000),
    }
)
# The young and the less schooled join the programme more often, and would earn less without it.
score = 1.5 - 0.05 * people.age - 0.15 * people.schooling + 0.5 * (people.region == "south")
joined = rng.random(4000) < 1 / (1 + np.exp(-score))
people["scale_pay"] = 200 * people.age + 900 * people.schooling
people["earnings"] = people.scale_pay + EFFECT * joined + rng.normal(0, 2000, 4000)
treated, controls = people[joined], people[~joined]

found = maxent.reweight(controls, treated[["age", "schooling", "region"]])
print(pd.DataFrame(found.balance).round(3).to_string(index=False))
print(f"Effective size: {found.effective_size:.0f} of {len(controls)} controls")

earnings, mean = found.audit("earnings"), treated.earnings.mean()
print(f"\nTrue effect {EFFECT}, raw difference {mean - controls.earnings.mean():.0f},", end=" ")
print(f"balanced difference {mean - earnings.guess:.0f}.")
print(f"Balance alone allows {mean - earnings.highest:.0f} to {mean - earnings.lowest:.0f}.")
assert abs(mean - earnings.guess - EFFECT) < 300
print("\nThe controls' earnings:", earnings, sep="\n")
print(
    "\nTheir scale pay, which is linear in what was balanced:", found.audit("scale_pay"), sep="\n"
)
