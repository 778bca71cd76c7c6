"""Combining imperfect objects: the experiment of Wolpert's *Product Distribution Field Theory*.

Each of m devices has an error aⱼ, and an agent who switches it on or off. The world wants the
subset with the least mean error, |Σ xⱼaⱼ| / Σ xⱼ. At each of 200 steps the agents draw one joint
state, and each makes a Brouwer step on the aged mean of its own utility.

    python examples/imperfect_objects.py [RUNS]
"""

import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import pdjax
from pdjax import blackbox

STEPS, RANDOM_STEPS, SWITCH_ON_STEPS = 200, 20, 25
DEVICES = np.array([30, 100, 300, 1000])
MOST = DEVICES[-1]  # Smaller systems leave devices out, so that one program serves all.
UTILITIES = {
    "World": "world",
    "Wonderful Life": "wonderful_life",
    "Aristocrat": "uniform_aristocrat",
    "Optimal difference": "optimal",
}


def mean_error(total, count):
    return jnp.abs(total) / count  # NaN for the empty set, which therefore ranks last.


def error(state, errors):
    return mean_error(state @ errors, state @ (errors != 0))


def change(state, device, switch, errors):
    """The two sums are the same for every device, so all counterfactuals share them."""
    total, count = state @ errors, state @ (errors != 0)
    step = (switch - state[device]) * (errors[device] != 0)
    return mean_error(total + step * errors[device], count + step) - mean_error(total, count)


def learn(estimator, key, errors):
    """The error of the state that the agents play at each step."""
    objective, devices = blackbox.with_delta(error, change), jnp.sum(errors != 0)
    starts = RANDOM_STEPS + jnp.arange(MOST) * SWITCH_ON_STEPS // devices

    def step(carry, time):
        logits, memory = carry
        estimate = blackbox.estimate_fields(
            jax.random.fold_in(key, time),
            objective,
            logits,
            estimator=estimator,
            samples=1,
            memory=memory,
            forgetting=0.9,
            args=(errors,),
        )
        logits = pdjax.parallel_step(estimate.model, logits, 500.0 * devices, fixed=time < starts)
        return (logits, estimate.memory), estimate.values[0]

    uniform = jnp.zeros((MOST, 2))
    return jax.lax.scan(step, (uniform, blackbox.empty_memory(uniform)), jnp.arange(STEPS))[1]


def greedy(rng, errors, one_flip):
    """The best error so far, for each row of errors: flip one switch, or draw all afresh."""
    runs, devices = errors.shape
    every, history = np.arange(runs), []
    state, best = rng.random(errors.shape) < 0.5, np.full(runs, np.inf)
    for _ in range(STEPS):
        trial = state.copy() if one_flip else rng.random(errors.shape) < 0.5
        trial[every, rng.integers(devices, size=runs)] ^= True
        value = np.abs((trial * errors).sum(1)) / trial.sum(1)
        state[value < best], best = trial[value < best], np.minimum(value, best)
        history.append(best)
    return np.transpose(history)


def experiment(runs, sizes=DEVICES):
    """For each method, the error by size of system, by run and by step."""
    rng, keys = np.random.default_rng(0), jax.random.split(jax.random.key(0), runs)
    errors = rng.normal(size=(runs, MOST)).astype(np.float32)
    curves = {}
    for name, estimator in UTILITIES.items():
        play = jax.jit(jax.vmap(partial(learn, estimator)))
        curves[name] = [play(keys, errors * (np.arange(MOST) < m)) for m in sizes]
    for name, one_flip in (("Greedy, resample all", False), ("Greedy, one flip", True)):
        curves[name] = [greedy(rng, errors[:, :m], one_flip) for m in sizes]
    return {name: np.array(curve) for name, curve in curves.items()}, errors


def plot(curves):
    import matplotlib.pyplot as plt  # The benchmarks use the experiment without it.

    _, (by_step, by_size) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
    for name, curve in curves.items():
        style = "-" if name in UTILITIES else "--"
        by_step.semilogy(curve[list(DEVICES).index(100)], style, label=name)
        by_size.loglog(DEVICES, curve[:, -1], style, marker="o")
    by_size.loglog(DEVICES, curves["World"][:, :RANDOM_STEPS].mean(1), ":", color="gray")
    by_step.plot([], ":", color="gray", label="Random")
    by_step.set(title="Convergence with 100 devices", xlabel="Step", ylabel="Median error")
    by_size.set(title=f"Scaling, after {STEPS} steps", xlabel="Devices", ylabel="Median error")
    by_step.figure.legend(loc="outside right center", frameon=False)
    plt.savefig("imperfect_objects.png", dpi=100)


if __name__ == "__main__":
    curves, errors = experiment(int(sys.argv[1]) if sys.argv[1:] else 10)
    # The mean of a few runs is ruled by the odd agent that wavers on the last step.
    curves = {name: np.median(curve, axis=1) for name, curve in curves.items()}
    print(f"Median error with {MOST} devices after {STEPS} steps, over {len(errors)} runs")
    for name, curve in curves.items():
        counterfactuals = MOST if UTILITIES.get(name, "world") != "world" else 0
        print(f"{name:22}{curve[-1, -1]:9.1e}{STEPS * (1 + counterfactuals):10,} evaluations")
    assert curves["Aristocrat"][-1, -1] < curves["World"][-1, -1] / 10
    plot(curves)
    print("Wrote imperfect_objects.png")
