"""Recovers payoffs from observed play, by training a small network through the equilibrium layer.

Each context gives a zero-sum game by a rule that the learner never sees. It sees only one move of
each player in each context.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import pdjax

MOVES, FEATURES, HIDDEN, BETA = 3, 2, 16, 2.0
rng = np.random.default_rng(0)
secret = rng.normal(size=(FEATURES, MOVES))


def true_payoffs(contexts):
    """Rock, paper and scissors, with the stakes of its three duels set by the context."""
    return duels(np.exp(np.tanh(contexts @ secret) / 2))


def duels(stakes):
    wins = stakes[:, :, None] * np.roll(np.eye(MOVES), 1, axis=0)[None]
    return wins - wins.mT


@jax.jit
def network(params, contexts):
    hidden = jnp.tanh(contexts @ params["first"] + params["bias"][None])
    return duels(jnp.exp(hidden @ params["second"]))


def loss(params, contexts, moves):
    payoffs = network(params, contexts)
    result = pdjax.qre((payoffs, -payoffs), BETA)
    # A game that fails is left out, and adds nothing to the gradient.
    logits = jnp.stack(result.filled().logits, axis=1)
    surprise = optax.softmax_cross_entropy_with_integer_labels(logits, moves).sum(axis=1)
    return jnp.mean(surprise, where=result.ok)


contexts = rng.normal(size=(30_000, FEATURES))
payoffs = true_payoffs(contexts)
logits = np.stack(pdjax.qre((payoffs, -payoffs), BETA).logits, axis=1)
moves = np.argmax(logits + rng.gumbel(size=logits.shape), axis=-1)

STEPS = 300
optimizer = optax.adam(optax.cosine_decay_schedule(0.03, STEPS))
params = {
    "first": jnp.asarray(rng.normal(size=(FEATURES, HIDDEN))),
    "bias": jnp.zeros(HIDDEN),
    "second": jnp.zeros((HIDDEN, MOVES)),
}


@jax.jit
def train(params, state, contexts, moves):
    updates, state = optimizer.update(jax.grad(loss)(params, contexts, moves), state)
    return optax.apply_updates(params, updates), state


def error(params):
    """Relative to the true payoffs, on contexts that training never saw."""
    fresh = np.random.default_rng(1).normal(size=(1000, FEATURES))
    guess, truth = np.asarray(network(params, fresh)), true_payoffs(fresh)
    return np.linalg.norm(guess - truth) / np.linalg.norm(truth)


state, before = optimizer.init(params), error(params)
for _ in range(STEPS):
    rows = rng.integers(len(contexts), size=256)
    params, state = train(params, state, contexts[rows], moves[rows])
print(f"Error in the payoffs: {before:.1%} before training, {error(params):.1%} after.")
assert error(params) < before / 2
