"""A model together with its beta, prior and fixed coordinates: all that defines a response."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pdjax.core.callables import as_args
from pdjax.core.checks import AnyArray, as_real, float_dtype, require_non_negative
from pdjax.core.function_model import FunctionModel, require_multilinear
from pdjax.core.logits import as_logits, as_prior, divergences, normalise, require_layout, total
from pdjax.core.model import Model
from pdjax.core.struct import PyTree, Struct

ModelLike: TypeAlias = Model | Callable[..., Array]


class System(Struct):
    """The settings of a Brouwer step, each written out in the layout of the logits.

    Attributes:
        model: gives the fields.
        beta: one for each coordinate.
        log_prior: ln μ, which is -inf on forbidden states and 0 elsewhere if there is no prior.
        fixed: for each coordinate, whether it stays as it is.
    """

    model: Any
    beta: PyTree
    log_prior: PyTree
    fixed: PyTree

    def response(self, log_probs: PyTree) -> PyTree:
        """ln r, where every coordinate answers the others' present distributions."""
        return self.respond_to(self.model.fields(log_probs), log_probs)

    def respond_to(self, fields: PyTree, log_probs: PyTree) -> PyTree:
        """ln r for fields from any source, exact or sampled."""
        return jax.tree.map(respond, fields, log_probs, self.beta, self.log_prior, self.fixed)

    def gaps(self, log_probs: PyTree) -> PyTree:
        return jax.tree.map(divergences, log_probs, self.response(log_probs))

    def free_energy(self, log_probs: PyTree) -> Array:
        energy = self.model.expected_energy(jax.tree.map(jnp.exp, log_probs))
        costs = jax.tree.map(divergences, log_probs, self.log_prior)
        costs = jax.tree.map(lambda c, fixed: jnp.where(fixed, 0, c), costs, self.fixed)
        entropic = total(jax.tree.map(jnp.multiply, self.entropy_weights(), costs))
        return self.mean_beta() * jnp.asarray(energy, entropic.dtype) + entropic

    def mean_beta(self) -> Array:
        count = sum(leaf.size for leaf in jax.tree.leaves(self.beta))
        return total(self.beta) / max(count, 1)

    def entropy_weights(self) -> PyTree:
        """β̄/βᵢ. A coordinate with βᵢ = 0 responds with its prior, whatever its weight."""
        mean = self.mean_beta()
        return jax.tree.map(lambda b: jnp.where(b > 0, mean / jnp.where(b > 0, b, 1), 1), self.beta)


class Settings(Struct):
    """A call's checked arguments, left as small as they came, for a jitted core to `expand`."""

    model: Any
    logits: PyTree
    beta: PyTree
    prior: PyTree
    fixed: PyTree

    def expand(self) -> tuple[System, PyTree]:
        """The system and the normalised logits. Both are NaN where a beta is out of range."""
        logits, measure = self.logits, self.model.uniform()
        require_layout("logits", logits, measure)
        dtype = float_dtype(*jax.tree.leaves((logits, measure)))

        def log_prior(start: Array, uniform: Array, prior: Array) -> Array:
            forbidden = jnp.isneginf(start) | jnp.isneginf(uniform)
            return jnp.where(forbidden, -jnp.inf, prior.astype(dtype))

        def restrict(start: Array, support: Array, beta: Array) -> Array:
            kept = jnp.where(jnp.isneginf(support), -jnp.inf, start.astype(dtype))
            return jnp.where(jnp.isnan(beta)[..., None], jnp.nan, kept)

        prior = (
            jax.tree.map(jnp.zeros_like, logits) if self.prior is None else normalise(self.prior)
        )
        support = jax.tree.map(log_prior, logits, measure, prior)
        beta = per_coordinate("beta", self.beta, logits, dtype)
        beta = jax.tree.map(lambda b: jnp.where((b >= 0) & (b < jnp.inf), b, jnp.nan), beta)
        fixed = per_coordinate("fixed", self.fixed, logits, np.dtype(bool))
        start = normalise(jax.tree.map(restrict, logits, support, beta))
        return System(self.model, beta, support, fixed), start


def check_settings(
    model: ModelLike,
    logits: PyTree,
    beta: PyTree,
    prior: PyTree,
    fixed: PyTree,
    args: tuple[PyTree, ...],
) -> Settings:
    logits = as_logits("logits", logits)
    if prior is not None:
        prior = as_prior(prior)
        require_layout("prior", prior, logits)
    for leaf in jax.tree.leaves(beta):
        require_non_negative("beta", as_real("beta", leaf))
    for leaf in jax.tree.leaves(fixed):
        if as_real("fixed", leaf).dtype != bool:
            raise ValueError("fixed must hold one boolean for each coordinate, not indices")
    if not hasattr(model, "fields"):
        if not callable(model):
            raise ValueError(f"model must be a model or a function, not {type(model).__name__}")
        model = FunctionModel(model, as_args(args), logits)
        require_multilinear(model)
    elif args:
        raise ValueError("args go with a function; a model holds its own data")
    return Settings(model, logits, beta, prior, False if fixed is None else fixed)


def respond(fields: Array, log_probs: Array, beta: Array, log_prior: Array, fixed: Array) -> Array:
    """The response r ∝ μ exp(-β u) of one leaf's coordinates; a fixed one keeps `log_probs`."""
    fields = jnp.where(jnp.isneginf(log_prior), 0, fields.astype(log_prior.dtype))
    response = jax.nn.log_softmax(log_prior - beta[..., None] * fields)
    return jnp.where(fixed[..., None], log_probs, response)


def per_coordinate(name: str, value: PyTree, logits: PyTree, dtype: np.dtype[Any]) -> PyTree:
    """Writes out one value for all, a pytree like the logits, or a flat vector of coordinates."""
    leaves = jax.tree.leaves(logits)
    structure: Any = jax.tree.structure(logits)
    shapes = [leaf.shape[:-1] for leaf in leaves]
    counts = [math.prod(shape) for shape in shapes]
    parts: list[AnyArray]
    try:
        if structure == jax.tree.structure(value) and len(leaves) > 1:
            parts = jax.tree.leaves(value)
        elif isinstance(value, dict):
            parts = structure.flatten_up_to(value)
        elif (array := jnp.asarray(value)).size == sum(counts) and array.ndim == 1:
            pieces = jnp.split(array, np.cumsum(counts[:-1], dtype=int))
            parts = [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
        else:
            parts = [array] * len(leaves)
        return jax.tree.unflatten(
            structure,
            [
                jnp.broadcast_to(jnp.asarray(part, dtype), shape)
                for part, shape in zip(parts, shapes, strict=True)
            ],
        )
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a scalar or have one entry for each coordinate, in shapes {shapes}"
        ) from error
