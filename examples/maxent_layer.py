"""A last layer that makes a network's forecasts meet a known mean exactly, trained with Optax.

Each customer orders 0 to 9 items. Their mean order is known, and their taste for even numbers
must be learnt. The network proposes a measure, and the layer tilts it until its mean is right.
"""

import jax
import numpy as np
import optax

from pdjax import maxent

ITEMS = np.arange(10.0)
rng = np.random.default_rng(0)
tastes, means = rng.normal(size=(512, 2)), rng.uniform(2, 7, 512)
optimiser = optax.adam(0.05)


def layer(scores, mean):
    return maxent.solve(ITEMS, mean, measure=jax.nn.softmax(scores)).logits


def loss(weights, orders):
    logits = jax.vmap(layer)(tastes @ weights, means)
    return optax.softmax_cross_entropy_with_integer_labels(logits, orders).mean(), logits


@jax.jit
def train(weights, state, orders):
    (value, logits), gradient = jax.value_and_grad(loss, has_aux=True)(weights, orders)
    updates, state = optimiser.update(gradient, state)
    return optax.apply_updates(weights, updates), state, value, logits


weights = np.zeros((2, 10), np.float32)
state = optimiser.init(weights)

# The orders come from the same layer, at weights that the learner does not know.
true_weights = np.float32([np.cos(np.pi * ITEMS), 0 * ITEMS])
truth = np.asarray(train(true_weights, state, np.zeros(512, int))[3])
orders = np.argmax(truth + rng.gumbel(size=truth.shape), axis=1)
true_loss = train(true_weights, state, orders)[2]

for step in range(61):
    weights, state, value, logits = train(weights, state, orders)
    worst_miss = np.abs(np.exp(logits) @ ITEMS - means).max()
    if step % 15 == 0:
        print(f"Step {step:2}: loss {value:.4f}, worst miss of a mean {worst_miss:.0e}")
    assert worst_miss < 1e-3
print(f"The true weights have a loss of {true_loss:.4f}.")
assert value < true_loss + 0.01
