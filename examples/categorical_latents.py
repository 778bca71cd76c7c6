"""Trains an autoencoder with categorical latents by Optax, through `pdjax.expectation`.

Each 6 × 6 image is one of 6 rows plus one of 6 columns, in noise. The encoder gives logits for two
latents of 8 states, and the decoder adds one learned image for each. No relaxation is involved:
the decoder sees only discrete states, and the gradient of the ELBO is unbiased.
"""

from functools import partial

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax

import pdjax

SIDE, LATENTS, STATES, NOISE = 6, 2, 8, 0.25
STEPS, BATCH = 1000, 32
optimizer = optax.adam(0.02)


def make_images(rng, shape):
    rows, columns = np.eye(SIDE)[rng.integers(SIDE, size=(2, *shape))]
    clean = (rows[..., :, None] + columns[..., None, :]).reshape(*shape, -1)
    return jnp.asarray(clean + NOISE * rng.normal(size=clean.shape), jnp.float32)


def surprise(state, parts, image):
    """-ln p(image | state), up to a constant."""
    decoded = parts[jnp.arange(LATENTS), state].sum(axis=0)
    return jnp.sum((image - decoded) ** 2) / (2 * NOISE**2)


def negative_elbo(model, key, image, options):
    logits = model["encoder"] @ image
    cost = pdjax.expectation(key, surprise, logits, args=(model["parts"], image), **options)
    return cost + pdjax.kl(logits, jnp.zeros_like(logits))


def train(model, batches, **options):
    def loss(model, key, images):
        each = jax.vmap(partial(negative_elbo, model, options=options))
        return each(jax.random.split(key, BATCH), images).mean()

    def step(carry, batch):
        model, optimizer_state = carry
        value, gradient = jax.value_and_grad(loss)(model, *batch)
        updates, optimizer_state = optimizer.update(gradient, optimizer_state)
        return (optax.apply_updates(model, updates), optimizer_state), value

    keys = jax.random.split(jax.random.key(0), STEPS)
    (model, _), losses = jax.lax.scan(step, (model, optimizer.init(model)), (keys, batches))
    return model, np.asarray(losses)


rng = np.random.default_rng(0)
batches = make_images(rng, (STEPS, BATCH))
start = {
    name: jnp.asarray(0.1 * rng.normal(size=(LATENTS, STATES, SIDE**2)), jnp.float32)
    for name in ("encoder", "parts")
}
_, (curves, pictures) = plt.subplots(
    2, figsize=(7, 5.5), height_ratios=(2, 1), layout="constrained"
)
# Both take 15 evaluations of the decoder for each image.
for options in ({"estimator": "world", "samples": 15}, {"estimator": "local", "samples": 1}):
    model, losses = train(start, batches, **options)
    name, first, last = options["estimator"], losses[0], losses[-100:].mean()
    print(f"Estimator {name}: the negative ELBO falls from {first:.1f} to {last:.1f}.")
    assert last < first / 2
    smoothed = losses.reshape(-1, 10).mean(axis=1)
    curves.semilogy(np.arange(5, STEPS, 10), smoothed, label=f'estimator="{name}"')
floor = SIDE**2 / 2 + 2 * np.log(SIDE)
print(f"The model that made the data has {floor:.1f}.")

curves.axhline(floor, color="gray", linestyle=":", label="true model")
curves.set(xlabel="Step", ylabel="Negative ELBO, mean of 10 steps")
curves.set_yticks([20, 30, 50, 100], ["20", "30", "50", "100"])
curves.minorticks_off()
curves.legend(frameon=False)
parts = np.asarray(model["parts"]).reshape(LATENTS, STATES, SIDE, SIDE)
framed = np.pad(parts, ((0, 0), (0, 0), (0, 1), (0, 1)), constant_values=np.nan)
pictures.imshow(np.block([list(latent) for latent in framed]))
pictures.set_title('What each state of each latent draws, with "local"')
pictures.axis("off")
plt.savefig("categorical_latents.png", dpi=100)
print("Wrote categorical_latents.png")
