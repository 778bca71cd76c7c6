"""A conditional random field that cleans a noisy picture, trained through `mean_field`.

Optax learns how far to trust a pixel and how each pair of labels gets on as neighbours. The
gradient comes from the minimum itself, so no iteration is stored.
"""

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax

import pdjax

SIDE, LABELS, NOISE = 48, 4, 0.45
PIXELS = np.arange(SIDE**2).reshape(SIDE, SIDE)
EDGES = np.concatenate(
    [np.stack([grid[:-1].ravel(), grid[1:].ravel()], axis=1) for grid in (PIXELS, PIXELS.T)]
)


def picture(rng):
    """Overlapping discs, and a copy in which some pixels are drawn again at random."""
    rows, columns = np.divmod(PIXELS.ravel(), SIDE)
    clean = np.zeros(SIDE**2, int)
    for disc in range(7):
        row, column, radius = rng.uniform([0, 0, 7], [SIDE, SIDE, 14])
        clean[np.hypot(rows - row, columns - column) < radius] = 1 + disc % (LABELS - 1)
    redrawn = rng.random(clean.shape) < NOISE
    return clean, np.where(redrawn, rng.integers(LABELS, size=clean.shape), clean)


def denoise(weights, noisy):
    unary = -weights["trust"] * jax.nn.one_hot(noisy, LABELS)
    model = pdjax.models.pairwise(unary, EDGES, weights["couplings"] + weights["couplings"].T)
    return pdjax.mean_field(model, -unary, 1.0)


def loss(weights, clean, noisy):
    logits = denoise(weights, noisy).logits
    return optax.softmax_cross_entropy_with_integer_labels(logits, clean).mean(), logits


def train(rng, steps=50):
    """The learnt weights, and a further picture: clean, noisy and restored."""
    optimiser = optax.chain(optax.zero_nans(), optax.clip_by_global_norm(1), optax.adam(0.03))
    weights = {"trust": jnp.ones(()), "couplings": jnp.zeros((LABELS, LABELS))}

    @jax.jit
    def update(weights, state, clean, noisy):
        gradient, logits = jax.grad(loss, has_aux=True)(weights, clean, noisy)
        changes, state = optimiser.update(gradient, state)
        return optax.apply_updates(weights, changes), state, logits.argmax(1)

    state = optimiser.init(weights)
    for _ in range(steps):
        weights, state, _ = update(weights, state, *picture(rng))
    clean, noisy = picture(rng)
    return weights, clean, noisy, update(weights, state, clean, noisy)[2]


if __name__ == "__main__":
    weights, clean, noisy, restored = train(np.random.default_rng(0))
    print("The energy learnt for each pair of neighbouring labels:")
    print(np.round(np.asarray(weights["couplings"] + weights["couplings"].T), 2))
    figure, axes = plt.subplots(1, 3, figsize=(9, 3.3), layout="constrained")
    panels = {"Unseen picture": clean, "Noisy": noisy, "Restored": restored}
    for axis, (name, labels) in zip(axes, panels.items(), strict=True):
        title = (
            name if labels is clean else f"{name}: {np.mean(np.asarray(labels) != clean):.1%} wrong"
        )
        axis.imshow(np.reshape(labels, (SIDE, SIDE)), vmin=0, vmax=LABELS - 1)
        axis.set(title=title, xticks=[], yticks=[])
        if labels is not clean:
            print(title)
    figure.savefig("denoising_crf.png", dpi=100)
    print("Wrote denoising_crf.png")
    assert np.mean(np.asarray(restored) != clean) < np.mean(noisy != clean) / 2
