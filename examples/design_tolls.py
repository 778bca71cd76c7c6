"""Sets road tolls by gradient descent through the drivers' equilibrium.

Three drivers each pick a route on Braess's network, where a shortcut tempts everyone onto both
roads that clog. Tolls are only transfers, so the planner minimises travel time alone.
"""

import itertools

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax

import pdjax

DRIVERS, BETA = 3, 8.0
ROUTES = "north", "south", "shortcut"
USES = np.array([[1, 0], [0, 1], [1, 1]])  # Which of the two clogging roads each route takes.
CLEAR_TIME = np.array([1.0, 1.0, 0.0])

choices = np.array(list(itertools.product(range(len(ROUTES)), repeat=DRIVERS)))
delays = USES[choices].sum(axis=1) / DRIVERS
times = CLEAR_TIME[choices] + np.einsum("cdr,cr->cd", USES[choices], delays)


def mean_time(tolls):
    """The mean travel time at the drivers' equilibrium, and the share of them on each route."""
    costs = (times + tolls[choices]).T.reshape(DRIVERS, *[len(ROUTES)] * DRIVERS)
    probs = jnp.stack(pdjax.qre(tuple(-costs), BETA).probs)
    chances = probs[np.arange(DRIVERS)[None], choices].prod(axis=1)
    return chances @ times.mean(axis=1), probs.mean(axis=0)


@jax.jit
def step(tolls, state):
    (time, shares), slopes = jax.value_and_grad(mean_time, has_aux=True)(tolls)
    updates, state = optimizer.update(slopes, state)
    return optax.apply_updates(tolls, updates), state, (tolls - tolls.min(), shares, time)


optimizer, tolls = optax.sgd(0.05), np.zeros(len(ROUTES), np.float32)
state, history = optimizer.init(tolls), []
for _ in range(60):
    tolls, state, record = step(tolls, state)
    history.append(record)
charged, shares, mean_times = map(np.array, zip(*history, strict=True))

print(f"Mean travel time: {mean_times[0]:.3f} without tolls, {mean_times[-1]:.3f} with them.")
for route, toll, before, after in zip(ROUTES, charged[-1], shares[0], shares[-1], strict=True):
    print(f"  {route:<8}  toll {toll:.2f}, share of drivers {before:.0%} -> {after:.0%}")
assert mean_times[-1] < mean_times[0]

figure, panels = plt.subplots(1, 3, figsize=(9, 2.7), layout="constrained")
for axes, values in zip(panels, (charged, shares), strict=False):
    axes.plot(values[:, 2], label="shortcut")
    axes.plot(values[:, 0], "--", label="each other route")
panels[0].legend(frameon=False)
panels[2].plot(mean_times, color="black")
for axes, title in zip(panels, ("Toll", "Share of drivers", "Mean travel time"), strict=True):
    axes.set(title=title, xlabel="Gradient step")
    axes.spines[["top", "right"]].set_visible(False)
figure.savefig("design_tolls.png", dpi=100)
print("Wrote design_tolls.png")
