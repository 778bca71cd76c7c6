"""Semi-coordinate systems: a product distribution over other coordinates, and a map from them."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pdjax.core.checks import as_shape
from pdjax.core.logits import sample
from pdjax.core.model import team_fields
from pdjax.core.struct import PyTree, Struct, static
from pdjax.inference._conversion import as_factor_graph
from pdjax.inference._tables import entry_states
from pdjax.models._factor_graph import FactorGraph
from pdjax.models._structure import Scope, Structure

# The methods that a system does not supply enumerate at most this many joint states.
_MOST_ENUMERATED = 2**20


class SemiCoordinates(Struct):
    """Coordinates, with a map from their joint states onto those of a model's variables.

    A product over the coordinates induces a distribution over the variables, which can be
    correlated. A subclass needs only `uniform` and `decode`. The other methods then enumerate,
    and a system too large for that supplies its own `entropy` and `marginals`.

    Attributes:
        sizes: each variable's number of states.

    Examples:
        >>> class Parity(SemiCoordinates):
        ...     def uniform(self):
        ...         return jnp.zeros((2, 2))
        ...
        ...     def decode(self, coordinates):
        ...         return jnp.cumsum(coordinates) % 2
        >>> agreeing = jnp.array([[0.5, 0.5], [1.0, 0.0]])
        >>> Parity((2, 2)).marginals(agreeing, [(0, 1)]).tolist()
        [0.5, 0.0, 0.0, 0.5]
    """

    sizes: tuple[int, ...] = static()

    def uniform(self) -> PyTree:
        """Logits in the coordinates' layout, with -inf on the states that do not exist."""
        raise NotImplementedError

    def decode(self, coordinates: PyTree) -> Array:
        """The variables' states, from one state index for each coordinate."""
        raise NotImplementedError

    def entropy(self, probs: PyTree) -> Array:
        """The entropy of the induced distribution, or a lower bound on it."""
        states, weights = self._enumerate(probs)
        codes = _codes(states, range(len(self.sizes)), self.sizes)
        return surprise(jax.ops.segment_sum(weights, codes, _limited(math.prod(self.sizes))))

    def marginals(self, probs: PyTree, scopes: Sequence[Scope]) -> Array:
        """Each scope's induced joint distribution, flattened, and all of them end to end."""
        states, weights = self._enumerate(probs)
        parts = [
            jax.ops.segment_sum(
                weights, _codes(states, scope, self.sizes), math.prod(self.sizes[v] for v in scope)
            )
            for scope in scopes
        ]
        return jnp.concatenate([weights[:0], *parts])

    def usage(self, probs: PyTree) -> PyTree:
        """The probability that the map reads each coordinate. It only scales `minimize`'s steps."""
        return jax.tree.map(lambda leaf: jnp.ones_like(leaf[..., 0]), probs)

    def sample(self, key: Array, logits: PyTree, shape: int | tuple[int, ...] = ()) -> Array:
        """Draws from the induced distribution, behind leading axes of `shape`."""
        shape = as_shape(shape)
        states = jax.vmap(self.decode)(sample(key, logits, (math.prod(shape),)))
        return states.reshape(*shape, len(self.sizes))

    def variable_marginals(self, probs: PyTree) -> Array:
        """(variables, most states): each variable's induced distribution."""
        singles = Structure(self.sizes, tuple((v,) for v in range(len(self.sizes))))
        values = self.marginals(probs, singles.scopes)
        table = (
            jnp.zeros(singles.allowed.size, values.dtype).at[entry_states(singles)[0]].set(values)
        )
        return table.reshape(singles.allowed.shape)

    def _enumerate(self, probs: PyTree) -> tuple[Array, Array]:
        """The image and the probability of every joint state of the coordinates."""
        leaves, structure = jax.tree.flatten(probs)
        rows = [row for leaf in leaves for row in leaf.reshape(-1, leaf.shape[-1])]
        shape = [len(row) for row in rows]
        joint = jnp.stack(jnp.unravel_index(jnp.arange(_limited(math.prod(shape))), shape), axis=1)
        cuts = np.cumsum([leaf.size // leaf.shape[-1] for leaf in leaves[:-1]], dtype=int)
        parts = zip(jnp.split(joint, cuts, axis=1), leaves, strict=True)
        coordinates = jax.tree.unflatten(
            structure, [x.reshape(-1, *y.shape[:-1]) for x, y in parts]
        )
        weights = jnp.prod(jnp.stack([row[joint[:, k]] for k, row in enumerate(rows)]), axis=0)
        return jax.vmap(self.decode)(coordinates), weights


class PulledBack(Struct):
    """A model's energy as a function of a system's coordinates."""

    system: SemiCoordinates
    model: FactorGraph

    def uniform(self) -> PyTree:
        dtype = self.model.energies.dtype
        return jax.tree.map(lambda x: jax.nn.log_softmax(x.astype(dtype)), self.system.uniform())

    def expected_energy(self, probs: PyTree) -> Array:
        met = self.system.marginals(probs, self.model.structure.scopes)
        return jnp.sum(met * self.model.penalised().astype(met.dtype))

    def energy(self, state: PyTree) -> Array:
        return self.model.energy(self.system.decode(state))

    def fields(self, log_probs: PyTree) -> PyTree:
        return team_fields(self, log_probs)


def pull_back(system: SemiCoordinates, model: object) -> PulledBack:
    """The team model H(decode(x)) over a system's coordinates, for any solver of the core.

    Those solvers count the entropy of the coordinates. That is the induced entropy only if the
    map is one to one, as for `aggregate` and `shuffle`; `minimize` uses the induced one always.
    Evidence becomes a table with zeros, and zeros cost the model's `penalty`.
    """
    graph = as_factor_graph(model)
    sizes, scopes, evidence = (getattr(graph.structure, x) for x in ("sizes", "scopes", "evidence"))
    if not isinstance(system, SemiCoordinates):
        raise ValueError(f"system must be a SemiCoordinates, not a {type(system).__name__}")
    if tuple(system.sizes) != sizes:
        raise ValueError(f"system has variables of sizes {system.sizes}, but the model has {sizes}")
    if evidence:
        clashes = np.concatenate([np.arange(sizes[v]) != state for v, state in evidence])
        graph = graph.replace(
            energies=jnp.pad(graph.energies, (0, len(clashes))),
            zeros=jnp.append(graph.zeros, clashes.astype(graph.zeros.dtype)),
            structure=Structure(sizes, scopes + tuple((variable,) for variable, _ in evidence)),
        )
    return PulledBack(system, graph)


def surprise(probs: Array, weights: Array | float = 1.0) -> Array:
    """-Σ weights · p ln p, with finite derivatives at p = 0."""
    return -jnp.sum(weights * probs * jnp.log(jnp.where(probs > 0, probs, 1)))


def _codes(states: Array, scope: Sequence[int], sizes: Sequence[int]) -> Array:
    codes = jnp.zeros(len(states), states.dtype)
    for variable in scope:
        codes = codes * sizes[variable] + states[:, variable]
    return codes


def _limited(count: int) -> int:
    if count > _MOST_ENUMERATED:
        raise ValueError(
            f"the system has too many joint states to enumerate (the limit is "
            f"{_MOST_ENUMERATED:,}); give it its own entropy and marginals"
        )
    return count
