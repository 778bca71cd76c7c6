"""Tolerance design of an RLC band-pass filter, from nothing but a pass/fail test.

The filter must pass 9.5 to 10.5 kHz with at most 3 dB of loss, and reject 7 kHz and 14 kHz by 9 dB.
Its load is fixed; the coil and the capacitor are ours to choose, and are made with 4% spread.
"""

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

from pdjax import gaussian

LOAD = 100.0  # Ω
PASS_BAND, STOP_BAND = np.array([9.5e3, 10.5e3]), np.array([7e3, 14e3])  # Hz
SPREAD = 0.04
FIRST_DESIGN = np.log([6.6, 39.5])  # mH and nF, in logs so that a spread is a percentage.


def loss_db(design, frequencies):
    coil, capacitor = 1e-3 * jnp.exp(design[0]), 1e-9 * jnp.exp(design[1])
    omega = 2 * np.pi * frequencies
    reactance = omega * coil - 1 / (omega * capacitor)
    return 10 * jnp.log10(1 + (reactance / LOAD) ** 2)


def meets_specification(design):
    return jnp.all(loss_db(design, PASS_BAND) < 3) & jnp.all(loss_db(design, STOP_BAND) > 9)


each_meets_specification = jax.jit(jax.vmap(meets_specification))


def describe(design):
    coil, capacitor = np.exp(design)
    return f"L = {coil:.2f} mH, C = {capacitor:.1f} nF"


def draw_ellipse(axes, mean, factor, **style):
    angles = np.linspace(0, 2 * np.pi, 200)
    outline = np.asarray(mean)[:, None] + factor @ np.array([np.cos(angles), np.sin(angles)])
    axes.plot(*np.exp(outline), **style)


def plot(key, region, best):
    figure, axes = plt.subplots(figsize=(7, 5.5), layout="constrained")
    grid = np.stack(np.meshgrid(np.linspace(1.7, 2.9, 600), np.linspace(2.6, 3.85, 600)), axis=-1)
    passes = np.reshape(each_meets_specification(grid.reshape(-1, 2)), grid.shape[:2])
    axes.contourf(*np.exp(grid.transpose(2, 0, 1)), passes, [0.5, 1.5], colors=["0.87"])

    state = gaussian.center_init(key, FIRST_DESIGN, scale=0.01)
    for batch in range(1, 25):
        state = gaussian.center_step(state, meets_specification)
        if batch in (2, 8, 16, 24):
            colour, label = plt.cm.viridis_r(batch / 28), f"after {32 * batch} tests"
            draw_ellipse(axes, state.mean, state.factor, color=colour, label=label)
    draw_ellipse(axes, region.mean, region.factor, color="black", linewidth=2, label="settled")
    axes.plot(*np.exp(FIRST_DESIGN), "x", color="black", label="first design")
    axes.plot(*np.exp(best.mean), "*", color="crimson", markersize=12, label="greatest yield")
    axes.set(xscale="log", yscale="log", xlabel="L, mH", ylabel="C, nF")
    axes.set_title("Designs that pass (grey), and the adapting Gaussian at 1σ")
    for axis, ticks in ((axes.xaxis, [6, 8, 10, 13, 16]), (axes.yaxis, [15, 20, 30, 40])):
        axis.set_ticks(ticks, [str(tick) for tick in ticks])
    axes.minorticks_off()
    axes.legend()
    figure.savefig("filter_tolerance.png", dpi=120)


def main():
    keys = jax.random.split(jax.random.key(0), 3)
    region = gaussian.center(keys[0], meets_specification, FIRST_DESIGN, max_evaluations=50_000)
    area, error = np.exp(region.log_volume), region.log_volume_stderr
    print(f"Centre of the region: {describe(region.mean)}")
    print(f"Its area in logs: {area:.4f} ± {error:.1%}")

    parts = FIRST_DESIGN + SPREAD * np.random.default_rng(0).normal(size=(20_000, 2))
    first_yield = np.mean(np.asarray(each_meets_specification(parts)))
    best = gaussian.center(
        keys[1], meets_specification, region.mean, max_evaluations=200_000, deviation=SPREAD
    )
    best_yield = f"{best.hit_rate:.1%} ± {best.hit_rate_stderr:.1%}"
    print(f"First design:   {describe(FIRST_DESIGN)}, yield {first_yield:.1%}")
    print(f"Greatest yield: {describe(best.mean)}, yield {best_yield}")
    assert best.hit_rate > first_yield
    plot(keys[2], region, best)
    print("Wrote filter_tolerance.png")


if __name__ == "__main__":
    main()
