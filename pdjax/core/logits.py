"""Product distributions: any pytree of logits.

A leaf's last axis holds one coordinate's states, its leading axes index coordinates, and -inf
forbids a state. Logits need not be normalised.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pdjax.core.checks import (
    AnyArray,
    as_real,
    as_shape,
    float_dtype,
    is_traced,
    require,
    require_key,
)
from pdjax.core.struct import PyTree


def probs(logits: PyTree) -> PyTree:
    """Each coordinate's probabilities, in the layout of `logits`.

    Examples:
        >>> probs({"coin": jnp.zeros(2), "loaded": jnp.array([0.0, -jnp.inf])})["loaded"].tolist()
        [1.0, 0.0]
    """
    return _probs(as_logits("logits", logits))


def entropy(logits: PyTree) -> Array:
    """The entropy S(q) = -Σᵢ Σₐ qᵢ(a) ln qᵢ(a) of the whole product, in nats.

    Examples:
        >>> round(float(entropy(jnp.zeros((3, 2))) / jnp.log(2.0)), 6)
        3.0
    """
    result: Array = _entropy(as_logits("logits", logits))
    return result


def kl(p_logits: PyTree, q_logits: PyTree) -> Array:
    """KL(p‖q) between two products of one layout; infinite if q forbids a state that p allows."""
    p_logits, q_logits = as_logits("p_logits", p_logits), as_logits("q_logits", q_logits)
    require_layout("q_logits", q_logits, p_logits)
    result: Array = _kl(p_logits, q_logits)
    return result


def sample(key: Array, logits: PyTree, shape: int | tuple[int, ...] = ()) -> PyTree:
    """Draws joint states: an index for each coordinate, behind leading axes of `shape`."""
    require_key(key)
    return _sample(key, as_logits("logits", logits), as_shape(shape))


def as_logits(name: str, logits: PyTree) -> PyTree:
    """Checks a user's logits, and gives their leaves one float type."""
    leaves, structure = jax.tree.flatten(logits, is_leaf=_is_list_of_numbers)
    arrays = [as_real(name, leaf) for leaf in leaves]
    if not arrays or any(array.ndim == 0 or array.shape[-1] == 0 for array in arrays):
        raise ValueError(f"{name} must hold arrays whose last axis has at least one state")
    for array in arrays:
        if is_traced(array) or np.isfinite(array).all():
            continue
        require(name, array, lambda x: x < np.inf, "finite or -inf")
        require(name, array, lambda x: (x > -np.inf).any(-1), "above -inf on some state")
    dtype = float_dtype(*arrays)
    return jax.tree.unflatten(structure, [_narrow(array, dtype) for array in arrays])


def as_prior(prior: PyTree) -> PyTree:
    """Checks a prior's logits, and catches probabilities passed in their place."""
    prior = as_logits("prior", prior)
    leaves = jax.tree.leaves(prior)
    if not is_traced(leaves):
        arrays = [np.asarray(leaf) for leaf in leaves]
        sum_to_one = all((x >= 0).all() and (abs(x.sum(-1) - 1) < 1e-6).all() for x in arrays)
        if sum_to_one and any(((x > 0) & (x < x.max(-1, keepdims=True))).any() for x in arrays):
            raise ValueError(
                "prior takes logits, but these sum to 1 like probabilities; pass their logarithms "
                "(or, if they are logits, add any constant)"
            )
    return prior


def require_layout(name: str, tree: PyTree, like: PyTree) -> None:
    found, expected = (jax.tree.map(lambda leaf: str(leaf.shape), x) for x in (tree, like))
    if jax.tree.flatten(found) != jax.tree.flatten(expected):
        raise ValueError(f"{name} must have the layout {expected}, but has {found}")


def normalise(logits: PyTree) -> PyTree:
    return jax.tree.map(jax.nn.log_softmax, logits)


def finite(log_probs: Array) -> Array:
    """Zero in place of -inf, for a factor that meets a probability of zero."""
    return jnp.where(jnp.isneginf(log_probs), 0, log_probs)


def divergences(log_p: Array, log_q: Array) -> Array:
    """KL(pᵢ‖qᵢ) for each coordinate of a normalised leaf, with finite gradients at zero mass."""
    unreachable = jnp.any(jnp.isneginf(log_q) & ~jnp.isneginf(log_p), axis=-1)
    terms = jnp.exp(log_p) * (finite(log_p) - finite(log_q))
    return jnp.where(unreachable, jnp.inf, terms.sum(-1))


def total(tree: PyTree) -> Array:
    return jnp.sum(jnp.stack([jnp.sum(leaf) for leaf in jax.tree.leaves(tree)]))


def uniform_probs(like: Array) -> Array:
    return jnp.full_like(like, 1 / like.shape[-1])


def uniform_logits(like: Array) -> Array:
    return jnp.log(uniform_probs(like))


def _is_list_of_numbers(node: object) -> bool:
    return isinstance(node, list) and bool(node) and isinstance(node[0], int | float)


def _narrow(logits: AnyArray, dtype: np.dtype[np.floating]) -> AnyArray:
    if logits.dtype == dtype:
        return logits
    if isinstance(logits, np.ndarray) and logits.dtype == np.float64:
        logits = logits - logits.max(-1, keepdims=True)
    return logits.astype(dtype)


@jax.jit
def _probs(logits: PyTree) -> PyTree:
    return jax.tree.map(jax.nn.softmax, logits)


@jax.jit
def _entropy(logits: PyTree) -> Array:
    return -total(jax.tree.map(lambda x: jnp.exp(x) * finite(x), normalise(logits)))


@jax.jit
def _kl(p_logits: PyTree, q_logits: PyTree) -> Array:
    dtype = float_dtype(*jax.tree.leaves((p_logits, q_logits)))
    log_p, log_q = normalise(jax.tree.map(lambda x: x.astype(dtype), (p_logits, q_logits)))
    return total(jax.tree.map(divergences, log_p, log_q))


@jax.jit(static_argnames="shape")
def _sample(key: Array, logits: PyTree, shape: tuple[int, ...]) -> PyTree:
    leaves, structure = jax.tree.flatten(logits)
    keys = jax.random.split(key, len(leaves))
    return jax.tree.unflatten(
        structure,
        [
            jax.random.categorical(subkey, leaf, shape=shape + leaf.shape[:-1])
            for subkey, leaf in zip(keys, leaves, strict=True)
        ],
    )
