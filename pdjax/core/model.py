"""What the core asks of a model. A model is a pytree, and has as many of these as it can."""

from typing import Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jax import Array

from pdjax.core.struct import PyTree

# A Jacobian over the flattened leaves: one dense block or, where each leaf is one coordinate, a
# block for each pair of them, with None on the diagonal.
Blocks = list[list[Array | None]]


@runtime_checkable
class Model(Protocol):
    """Coordinates, each with an energy of its own to lower."""

    def uniform(self) -> PyTree:
        """Normalised logits in the model's layout, with -inf on states that do not exist."""

    def fields(self, log_probs: PyTree) -> PyTree:
        """E[hᵢ | xᵢ = a] in the same layout, up to a constant for each coordinate i."""


@runtime_checkable
class TeamModel(Model, Protocol):
    """A model whose coordinates all share one energy H."""

    def expected_energy(self, probs: PyTree) -> Array:
        """E[H], which is linear in each coordinate's probabilities."""

    def energy(self, state: PyTree) -> Array:
        """H of one joint state, given as state indices."""


@runtime_checkable
class HasLocalField(Protocol):
    """A model that gives one coordinate's field for less than the cost of all of them."""

    def local_field(self, probs: PyTree, leaf: int, index: Array) -> Array:
        """The field of the coordinate at a flat `index` in the layout's `leaf`-th array."""


@runtime_checkable
class HasBlocks(Protocol):
    """A team model that knows which coordinates can move together without raising F."""

    def blocks(self) -> PyTree:
        """A block number from 0 for each coordinate; those of one block share no term."""


@runtime_checkable
class HasJacobian(Protocol):
    """A model whose fields' derivatives cost less than they would by autodiff."""

    def linearise(self, log_probs: PyTree, probs: PyTree) -> tuple[PyTree, Blocks]:
        """The fields and their derivatives in the logits."""


def team_fields(model: TeamModel, log_probs: PyTree) -> PyTree:
    """The fields of any team model: E[H] is linear in each qᵢ, so they are its gradient."""
    return jax.grad(model.expected_energy)(jax.tree.map(jnp.exp, log_probs))


def require_team(model: Model, caller: str) -> None:
    if not isinstance(model, TeamModel):
        raise ValueError(
            f"{caller} needs a model whose coordinates share one energy. A game has no free "
            "energy: use pdjax.gaps or pdjax.qre"
        )


def layout_of(model: Model) -> PyTree:
    """The shapes of a model's logits, which cost nothing to learn a second time."""
    return _uniform.eval_shape(model)


@jax.jit
def _uniform(model: Model) -> PyTree:
    return model.uniform()
