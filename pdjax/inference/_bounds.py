"""Lower bounds on ln Z that hold for certain, whatever the particles missed."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from pdjax.core.checks import AnyArray
from pdjax.core.hashing import fold
from pdjax.core.logits import finite
from pdjax.inference._elimination import IMPOSSIBLE
from pdjax.inference._network import Network

# Serial sweeps of mean field. Later ones add little, as the start is already a likely state.
_SWEEPS = 16


def entry_probs(cells: AnyArray, probs: Array) -> Array:
    """The probability of meeting each entry under a product, from `entry_states`."""
    return jnp.prod(jnp.append(probs, 1)[cells], axis=0)


def product_bound(
    network: Network, energies: Array, zeros: Array, allowed: Array, state: Array
) -> Array:
    """-F of a product that spreads out from one possible state, and never meets a zero entry."""

    def fields(entries: Array, probs: Array) -> Array:
        slopes: Array = jax.grad(lambda q: jnp.sum(entries * entry_probs(network.cells, q)))(probs)
        return slopes

    colours = jnp.max(network.colours) + 1
    held = lax.stop_gradient(jnp.stack([energies, zeros]))

    def move(count: Array, log_q: Array) -> Array:
        support = (log_q > -jnp.inf).astype(log_q.dtype)
        costs, clashes = jax.vmap(fields)(held, jnp.stack([jnp.exp(log_q), support]))
        response = jax.nn.log_softmax(jnp.where(allowed & (clashes == 0), -costs, -jnp.inf))
        return jnp.where((network.colours == count % colours)[:, None], response, log_q)

    start = jnp.log(jax.nn.one_hot(state, allowed.shape[1], dtype=energies.dtype))
    log_q = lax.fori_loop(jnp.int32(0), _SWEEPS * colours, move, start)
    probs = jnp.exp(log_q)
    return -jnp.sum(energies * entry_probs(network.cells, probs)) - jnp.sum(probs * finite(log_q))


def visited_bound(states: Array, scores: Array) -> Array:
    """ln Σ exp(score) over the distinct columns of states: nearly ln Z when few states matter."""
    words = fold(jnp.uint32(0), jnp.arange(len(states)))
    hashes = jnp.sum(states.astype(jnp.uint32) * words[:, None], axis=0, dtype=jnp.uint32)
    # One column wins each slot. A collision of different states only loosens the bound.
    columns = jnp.arange(len(hashes), dtype=jnp.int32)
    slots = hashes % (16 * len(hashes) + 1)
    first = jnp.zeros(16 * len(hashes) + 1, jnp.int32).at[slots].max(columns)[slots] == columns
    return jax.nn.logsumexp(jnp.where(first, scores, IMPOSSIBLE))
