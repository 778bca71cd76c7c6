"""What the host prepares once for each model: its best form, and its landscape on the device."""

import weakref
from typing import Any, NamedTuple

import jax
import numpy as np

from pdjax.annealing import _tabu
from pdjax.annealing._arguments import require_finite_coefficients
from pdjax.annealing._glass import Elimination, Glass, eliminate, to_spins, to_states
from pdjax.annealing._landscape import Landscape
from pdjax.annealing._replicas import prepare
from pdjax.annealing._samples import Samples, score
from pdjax.annealing._spins import Spins
from pdjax.core.struct import PyTree
from pdjax.models._discrete import Discrete
from pdjax.models._graph import DenseGraph, SparseGraph
from pdjax.models._potts import Potts
from pdjax.models._quadratic import Quadratic
from pdjax.runtime.backend import on_cpu

# A model this small is annealed just as it came, and so just as it is under tracing.
_SMALL = 256
# Above this share of coupled pairs, a matrix product beats a list of edges.
_DENSE = 0.2
# Replicas of a graph of higher mean degree have too little in common to be combined.
_HIGHEST_DEGREE = 16
# Past this size, merely trying to combine costs seconds, so it is kept for lattices and the like.
_CHEAP_TO_COMBINE = 50_000
# Elimination means laying the model out again, which pays if it removes this share of the spins,
# and is not worth the wait and the memory past this size.
_WORTH_ELIMINATING, _MOST_ELIMINATED = 0.03, 250_000
# An accelerator's tile holds a whole colour. A glass of aggregated spins has more colours and
# longer rows than its model, so it fits the model's shapes only if they have some to spare.
_SPARE_TILES, _SPARE_SLABS = 16, 128

_plans: "weakref.WeakKeyDictionary[Discrete, Plan]" = weakref.WeakKeyDictionary()
_compiled_prepare = jax.jit(prepare)


class Plan(NamedTuple):
    """A model, made ready.

    Attributes:
        original: the user's model.
        model: the form of it that is annealed.
        landscape: of `model`.
        flips: `model` in whole numbers, if a tabu walk is worth trying.
        glass: `model` as a glass, if combining replicas is worth trying.
        elimination: what leads from `original` to `model`, if spins were removed.
        ground: a state of `model` that is known to be a minimum.
    """

    original: Any
    model: Any
    landscape: Landscape
    flips: _tabu.Flips | None = None
    glass: Glass | None = None
    elimination: Elimination | None = None
    ground: Any = None

    def restrict(self, state: PyTree) -> PyTree:
        """A state of `original` as one of `model`, which is no worse."""
        if self.elimination is None or state is None:
            return state
        return to_states(self.elimination.restrict(to_spins(np.asarray(state)[:, None])))[:, 0]

    def lift(self, samples: Samples) -> Samples:
        if self.elimination is None:
            return samples
        return score(self.original, to_states(self.elimination.lift(to_spins(samples.states))))

    def landscape_of(self, glass: Glass) -> Landscape | None:
        """A smaller glass padded to this landscape's shapes, so that nothing compiles for it."""
        assert isinstance(self.landscape, Spins)
        _, height, width = self.landscape.forces.sources.shape
        if glass.size > self.model.size:
            return None
        small = prepare(glass.model(np.dtype(np.float64), height, width))
        pairs = list(zip(jax.tree.leaves(small), jax.tree.leaves(self.landscape), strict=True))
        if any(leaf.size > room.size for leaf, room in pairs):
            return None
        padded: Landscape = jax.device_put(jax.tree.map(_pad_to, small, self.landscape))
        return padded


def plan_for(model: Any) -> Plan:
    """A model's plan, which is kept for as long as the model lives."""
    if not isinstance(model, Discrete) or not all(
        isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(model)
    ):
        return _plan(model)
    if model not in _plans:
        # A plan that held the model itself would keep it alive.
        _plans[model] = _plan(model.replace())
    return _plans[model]


def _plan(original: Any) -> Plan:
    require_finite_coefficients(original)
    if isinstance(original, Potts):
        return Plan(original, original, jax.device_put(prepare(jax.device_get(original))))
    if not isinstance(original, Quadratic):
        return Plan(original, original, _compiled_prepare(original))

    original = jax.device_get(original)
    model, glass, elimination = _best_storage(original), None, None
    sparse = isinstance(model.graph, SparseGraph)
    if sparse and model.size > _SMALL and 2 * len(model.couplings) <= _HIGHEST_DEGREE * model.size:
        glass = Glass.of(model.widened(), model.graph)  # type: ignore[arg-type]
        if model.size <= _MOST_ELIMINATED:
            attempt = eliminate(glass)
            if attempt.core.size < (1 - _WORTH_ELIMINATING) * glass.size:
                elimination, glass = attempt, attempt.core
                model = glass.model(model.linear.dtype)
        if glass.size > _CHEAP_TO_COMBINE and not glass.is_local():
            glass = None
    spins = None if glass is None else glass.unfrustrated_state()
    ground = None if spins is None else to_states(spins)[:, 0]
    walks = _tabu.may_walk(model) and _tabu.is_worth_walking(model)
    landscape = prepare(model) if glass is None or on_cpu() else _with_room(prepare(model))
    landscape, flips = jax.device_put((landscape, _tabu.Flips.of(model) if walks else None))
    return Plan(original, model, landscape, flips, glass, elimination, ground)


def _best_storage(model: Quadratic) -> Quadratic:
    if model.size <= _SMALL:
        return model
    symmetric = model.graph.symmetric(model.couplings)
    if isinstance(model.graph, DenseGraph):
        few = np.count_nonzero(symmetric) < _DENSE * model.size**2
        return jax.device_get(model.sparse()) if few else model
    if 2 * len(symmetric) < _DENSE * model.size**2:
        return model
    return model.replace(couplings=np.triu(model.graph.matrix(symmetric)), graph=DenseGraph())


def _with_room(landscape: Landscape) -> Landscape:
    assert isinstance(landscape, Spins)

    def extended(array: Any) -> Any:
        if not array.ndim:
            return array
        spare = _SPARE_SLABS if array.shape == landscape.forces.sources.shape else _SPARE_TILES
        return np.pad(array, [(0, spare)] + [(0, 0)] * (array.ndim - 1))

    return landscape.replace(forces=jax.tree.map(extended, landscape.forces))


def _pad_to(array: Any, like: jax.Array) -> Any:
    widths = [(0, room - size) for size, room in zip(array.shape, like.shape, strict=True)]
    return np.pad(array, widths).astype(like.dtype) if widths else array
