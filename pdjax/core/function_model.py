"""A user's function from probabilities to expected energy, as a team model."""

from collections import deque
from collections.abc import Callable, Hashable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pdjax.core import hashing
from pdjax.core.callables import one_number, tracing
from pdjax.core.checks import is_key, is_traced
from pdjax.core.logits import normalise, total
from pdjax.core.model import TeamModel, team_fields
from pdjax.core.struct import PyTree, Struct, static

# The check costs a few gradients, however many coordinates there are: this many random probes
# pick as many suspects, and each of those is then tested alone.
_PROBES = 8
# The last functions and `args` to pass it, which a loop of steps would otherwise check every time.
_sound: deque[Hashable] = deque(maxlen=16)


class FunctionModel(Struct):
    """`function(probs, *args)`, for logits in the layout of `like`."""

    function: Callable[..., Array] = static()
    args: tuple[PyTree, ...]
    like: PyTree

    def uniform(self) -> PyTree:
        return normalise(jax.tree.map(jnp.zeros_like, self.like))

    def expected_energy(self, probs: PyTree) -> Array:
        with tracing("model", "state it with pdjax.models.tables"):
            return jnp.asarray(one_number("model", self.function(probs, *self.args)))

    def energy(self, state: PyTree) -> Array:
        def one_hot(index: Array, like: Array) -> Array:
            return jax.nn.one_hot(index, like.shape[-1], dtype=like.dtype)

        return self.expected_energy(jax.tree.map(one_hot, state, self.like))

    def fields(self, log_probs: PyTree) -> PyTree:
        return team_fields(self, log_probs)


def require_multilinear(model: FunctionModel) -> None:
    """Raises if a concrete function is curved in some coordinate's own probabilities."""
    if is_traced(model) or (identity := _identity(model)) in _sound:
        return
    if is_traced(curved := _curved_coordinate(model)):
        return
    if (index := int(curved)) >= 0:
        raise ValueError(
            f"model is not linear in the probabilities of coordinate {index}, so it is no expected "
            "energy. A product of a coordinate with itself, as in p @ Q @ p with a diagonal, is "
            "the usual cause; pdjax.models.tables, pairwise and enumerated get this right"
        )
    _sound.append(identity)


def _identity(model: FunctionModel) -> Hashable:
    def digest(leaf: Array) -> Hashable:
        array = np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)
        return array.shape, hash(array.tobytes())

    shapes = [leaf.shape for leaf in jax.tree.leaves(model.like)]
    return jax.tree.structure(model), *shapes, *map(digest, jax.tree.leaves(model.args))


@jax.jit
def _curved_coordinate(model: TeamModel) -> Array:
    """The index of a coordinate whose field depends on its own probabilities, or -1."""
    leaves, structure = jax.tree.flatten(model.uniform())
    sizes = [leaf.size // leaf.shape[-1] for leaf in leaves]
    count, dtype = sum(sizes), leaves[0].dtype
    if count == 0:
        return jnp.array(-1)

    def noise(use: int, leaf: int, shape: tuple[int, ...]) -> Array:
        return hashing.uniform(hashing.fold(jnp.uint32(use), leaf), shape).astype(dtype)

    def random_probs(use: int) -> list[Array]:
        return [jax.nn.softmax(4 * noise(use, k, x.shape)) for k, x in enumerate(leaves)]

    point = random_probs(0)
    direction = [other - here for other, here in zip(random_probs(1), point, strict=True)]
    gradient, curvature = jax.linearize(
        jax.grad(lambda probs: model.expected_energy(jax.tree.unflatten(structure, probs))), point
    )

    def bend(weights: Array) -> tuple[Array, Array]:
        """How far each coordinate's field turns along its direction, and the scale of rounding."""
        parts = jnp.split(weights, np.cumsum(sizes[:-1], dtype=int))
        move = [d * w.reshape(*d.shape[:-1], 1) for d, w in zip(direction, parts, strict=True)]
        change = curvature(move)
        along = [jnp.sum(c * m, axis=-1).ravel() for c, m in zip(change, move, strict=True)]
        scale = [(abs(c) + abs(g)) * abs(m) for c, g, m in zip(change, gradient, move, strict=True)]
        return jnp.concatenate(along), total(scale)

    signs = jnp.sign(noise(2, 0, (_PROBES, count)) - 0.5)
    # Other coordinates' terms change sign from probe to probe; a coordinate's own do not.
    bends, _ = lax.map(bend, signs)
    evidence = jnp.abs(bends.mean(0)) / (bends.std(0) + jnp.finfo(dtype).tiny ** 0.5)
    suspects = lax.top_k(evidence, min(count, _PROBES))[1]
    own, scale = lax.map(lambda i: bend(jax.nn.one_hot(i, count, dtype=dtype)), suspects)
    curved = jnp.abs(own.sum(1)) > jnp.finfo(dtype).eps ** 0.5 * scale
    return jnp.where(curved.any(), suspects[jnp.argmax(curved)], -1)
