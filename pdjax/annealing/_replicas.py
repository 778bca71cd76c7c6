"""Prepares a landscape, and launches and runs a group of replicas on it."""

from functools import partial
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pdjax.annealing._colors import Colors
from pdjax.annealing._constraints import Constraints
from pdjax.annealing._formulas import Formula
from pdjax.annealing._landscape import Landscape
from pdjax.annealing._plain import Plain
from pdjax.annealing._schedule import GREEDY_SWEEPS, Cooling
from pdjax.annealing._spins import DenseSpins, Spins
from pdjax.core import hashing
from pdjax.core.checks import AnyArray
from pdjax.core.struct import PyTree
from pdjax.models._arrays import namespace
from pdjax.models._clauses import Clauses
from pdjax.models._constrained import Constrained
from pdjax.models._graph import SparseGraph
from pdjax.models._potts import Potts
from pdjax.models._quadratic import Quadratic

# From a given state, replicas are reheated to between this share of a full anneal and all of it.
_LEAST_REHEATING = 0.15


def prepare(model: Any) -> Landscape:
    """Scales a model's coefficients and lays them out for its kernel.

    A pairwise model that is on the host is prepared there, with no compiling.
    """
    if isinstance(model, Quadratic):
        sparse = isinstance(model.graph, SparseGraph)
        return Spins.of(model, model.graph) if sparse else DenseSpins.of_matrix(model)  # type: ignore[arg-type]
    if isinstance(model, Potts):
        return Colors.of(model)
    if isinstance(model, Clauses):
        return Formula.of(model)
    if isinstance(model, Constrained):
        return Constraints.of(model)
    return Plain.of(model)


def salt_of(seed: AnyArray, stream: AnyArray | int) -> Array:
    """Folds the words of a key, and the number of one use of it, into a salt."""
    salt: Any = np.uint32(0)
    for word in (*seed, stream):
        salt = hashing.fold(salt, word)
    return cast(Array, salt)


def launch(
    landscape: Landscape,
    seed: AnyArray,
    stream: AnyArray | int,
    presets: AnyArray,
    sweeps: AnyArray | int,
    start: PyTree,
) -> tuple[PyTree, Cooling]:
    """New replicas, one for each index in `presets`, with `sweeps` sweeps ahead of them."""
    salt, count = salt_of(seed, stream), len(presets)
    table = np.array([jax.tree.leaves(preset) for preset in landscape.presets], np.float32)
    reheating = 1 - (1 - _LEAST_REHEATING) * hashing.uniform(hashing.fold(salt, 1), (count,))
    xp = namespace(salt, presets, sweeps)
    left = xp.asarray(sweeps, np.int32)
    cooling = Cooling(
        presets=xp.asarray(table.T)[:, presets],
        reach=xp.ones(count, np.float32) if start is None else reheating,
        pace=1 / xp.maximum(left - GREEDY_SWEEPS, 1).astype(np.float32),
        left=left,
        taken=xp.zeros_like(left),
        salt=hashing.fold(salt, 2),
    )
    return _scatter(landscape, salt, count, start), cooling


@partial(jax.jit, static_argnames="count")
def _scatter(landscape: Landscape, salt: Array, count: int, start: PyTree) -> PyTree:
    return landscape.scatter(salt, count, start)


def run(landscape: Landscape, motion: PyTree, cooling: Cooling, sweeps: AnyArray | int) -> PyTree:
    """Takes some sweeps. How an anneal is cut into calls makes no difference to it."""
    return landscape.run(motion, cooling, jnp.asarray(sweeps).astype(jnp.uint32))


# The same, in place: it uses up the motion that it is given.
advance = jax.jit(run, donate_argnames="motion")


@jax.jit
def states_of(landscape: Landscape, motion: PyTree) -> PyTree:
    return landscape.states(motion)
