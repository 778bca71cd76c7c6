"""Optimal control as mean field (Example 5 of Wolpert's Product Distribution Field Theory).

A controller picks a heater setting, and the room then reaches a temperature by chance. In
conditional coordinates the plant has one coordinate for each setting. Those are fixed at the
plant's own probabilities, so only the control moves, and cooling makes it the best one.
"""

import jax
import jax.numpy as jnp
import numpy as np

import pdjax
from pdjax import inference

SETTINGS, TEMPERATURES = ["off", "low", "high", "boost"], np.array([14, 17, 20, 23, 26])
PLANT = np.array(
    [
        [0.60, 0.30, 0.08, 0.01, 0.01],
        [0.10, 0.45, 0.35, 0.08, 0.02],
        [0.02, 0.13, 0.50, 0.30, 0.05],
        [0.01, 0.02, 0.52, 0.05, 0.40],
    ]
)
DISCOMFORT = (TEMPERATURES - 20.0) ** 2
system = inference.conditional(PLANT.shape, {1: [0]})
cost = inference.pull_back(system, pdjax.models.tables(PLANT.shape, [((1,), DISCOMFORT)]))


@jax.jit
def control(beta):
    """The log-probability of each setting. With the plant fixed, one Brouwer step is exact."""
    logits = system.uniform().at[system.rows(1)].set(jnp.log(PLANT))
    is_plant = np.arange(len(logits)) >= system.rows(1).start
    return pdjax.parallel_step(cost, logits, beta, fixed=is_plant)[0, : len(SETTINGS)]


if __name__ == "__main__":
    print("The chance of each setting, and its expected discomfort:")
    print("beta  ", *(f"{name:>6}" for name in SETTINGS))
    for beta in (0.01, 0.1, 1.0, 10.0):
        print(f"{beta:<6}", *(f"{p:6.3f}" for p in np.exp(control(beta))))
    print("cost  ", *(f"{mean:6.2f}" for mean in PLANT @ DISCOMFORT))
    assert np.exp(control(10.0)).argmax() == np.argmin(PLANT @ DISCOMFORT)
