"""Several Hamiltonians at once: hᵢ = Σⱼ βᵢⱼ hᵢⱼ."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from pdjax.core.checks import require_finite
from pdjax.core.logits import normalise, require_layout
from pdjax.core.model import Model, TeamModel, layout_of
from pdjax.core.struct import PyTree, Struct
from pdjax.core.system import per_coordinate


class Weighted(Struct):
    """Each coordinate weighs the parts in its own way, so there is no shared energy."""

    parts: tuple[Any, ...]
    weights: tuple[PyTree, ...]

    def uniform(self) -> PyTree:
        return normalise(_add([part.uniform() for part in self.parts]))

    def fields(self, log_probs: PyTree) -> PyTree:
        def scaled(part: Model, weight: PyTree) -> PyTree:
            fields = part.fields(log_probs)
            factors = per_coordinate("weights", weight, fields, jax.tree.leaves(fields)[0].dtype)
            return jax.tree.map(lambda factor, field: factor[..., None] * field, factors, fields)

        return _add(list(map(scaled, self.parts, self.weights)))


class WeightedTeam(Weighted):
    """All coordinates weigh the parts alike."""

    def expected_energy(self, probs: PyTree) -> Array:
        return self._combine([part.expected_energy(probs) for part in self.parts])

    def energy(self, state: PyTree) -> Array:
        return self._combine([part.energy(state) for part in self.parts])

    def _combine(self, energies: list[Array]) -> Array:
        stacked = jnp.stack(energies)
        return jnp.sum(stacked * jnp.stack([jnp.asarray(w, stacked.dtype) for w in self.weights]))


def weighted(models: Sequence[Model], weights: Sequence[PyTree]) -> Weighted:
    """The sum of several models of one layout, each times its weight, which may be negative.

    Args:
        models: the parts.
        weights: for each part a scalar, or a value for each coordinate in the form of `beta`.
            Only team models with scalar weights add up to a team model.

    Examples:
        >>> from pdjax.models import enumerated
        >>> energy = enumerated(lambda x: x[0] * x[1], [2, 2])
        >>> particles = enumerated(lambda x: x.sum(), [2, 2])
        >>> float(weighted([energy, particles], [1.0, -0.25]).energy(jnp.array([1, 1])))
        0.5
    """
    if len(models) != len(weights) or not models:
        raise ValueError(
            f"weights must match models, but there are {len(weights)} for {len(models)}"
        )
    for model in models:
        if not isinstance(model, Model):
            raise ValueError(f"models must come from pdjax.models, but one is {model!r}")
    first, *others = map(layout_of, models)
    for layout in others:
        require_layout("models", layout, first)
    weights = tuple(weights)
    leaves = jax.tree.leaves(weights)
    for leaf in leaves:
        require_finite("weights", leaf)
    scalars = len(leaves) == len(models) and all(jnp.ndim(leaf) == 0 for leaf in leaves)
    if scalars and all(isinstance(model, TeamModel) for model in models):
        return WeightedTeam(tuple(models), tuple(leaves))
    return Weighted(tuple(models), weights)


def _add(trees: list[PyTree]) -> PyTree:
    return jax.tree.map(lambda *leaves: sum(leaves), *trees)
