"""The landscape of a constrained model: its objective's pull, and that of adaptive multipliers.

A tile is one coordinate. Its rows are the members of a one-hot group, which share a simplex, or a
single bit. The pull on a row compares that bit being on with all of the tile being off.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pdjax.annealing._formulas import Literals
from pdjax.annealing._landscape import Forces, Landscape, at, onto_simplex, over_slabs, reduce_along
from pdjax.annealing._records import Records
from pdjax.annealing._schedule import Cooling, Preset, sampled
from pdjax.annealing._spins import Couplings
from pdjax.core import hashing
from pdjax.core.multipliers import Multipliers
from pdjax.core.struct import Struct
from pdjax.models._arrays import lookup, nonzero
from pdjax.models._clauses import Clauses
from pdjax.models._constrained import Constrained
from pdjax.models._graph import SparseGraph

# Knapsacks want the sampled limit, and tours and assignments do as well or better with inertia.
_PRESETS = (
    sampled(0.1, 0.02),
    Preset((3.45, 8.1), (0.59, 0.22), (0.87, 1.08), 0.02),
    sampled(0.3, 0.05),
    Preset((1.05, 2.4), (0.6, 0.18), (0.85, 1.07)),
    Preset((2.1, 5.2), (0.3, 0.1), (0.61, 1.08), 0.1),
    sampled(0.05, 0.01),
    sampled(1.0, 0.1),
    sampled(0.02, 0.002),
)
# The steps of the multipliers in one sweep: of the price, and of the logarithm of the stiffness.
# Replicas take turns at the latter, as an equality that is seldom met needs a slow one.
_PRICE_RATE, _RATES = 0.05, np.array([0.05, 0.01, 0.1, 0.02], np.float32)
# Far below any proposal, for the rows of a tile that hold no variable.
_ABSENT = -1e30


class Ledger(NamedTuple):
    """The residual of each constraint at the replicas' positions, and its multipliers."""

    residuals: Array
    multipliers: Multipliers


class Penalties(Forces):
    """Here a slab is one constraint that a tile is in, and `sources` says which.

    Attributes:
        objective: the forces of the model itself.
        coefficients: of each row of the tile in each slab's constraint.
        equalities: which slabs' constraints are equalities.
        present: which rows hold a variable.
        categorical: which tiles are one-hot groups.
    """

    objective: Forces
    coefficients: Array
    equalities: Array
    present: Array
    categorical: Array

    def pull(self, tile: Array, motion: Array, ledger: Ledger, total: Array) -> Array:
        height = self.warmth.shape[1]
        bits = (1 + lax.dynamic_slice_in_dim(motion[0], tile * height, height)) / 2

        def add(slab: Array, total: Array) -> Array:
            constraint, coefficients = at(self.sources, slab), at(self.coefficients, slab)[:, None]
            residual, prices, stiffness = (
                at(column, constraint)[None]
                for column in (
                    ledger.residuals,
                    ledger.multipliers.prices,
                    ledger.multipliers.stiffness,
                )
            )
            penalty, equality = Multipliers(prices, stiffness).penalty, at(self.equalities, slab)
            off = residual - reduce_along(jnp.add, coefficients * bits, 0)
            return total - (penalty(off + coefficients, equality) - penalty(off, equality)) / 2

        return over_slabs(self.starts, tile, add, self.objective.pull(tile, motion, None, total))

    def project(self, tile: Array, proposal: Array) -> Array:
        bits = jnp.where(at(self.present, tile)[:, None], (1 + proposal) / 2, _ABSENT)
        bits = jnp.where(at(self.categorical, tile), onto_simplex(bits, axis=0), bits)
        return super().project(tile, 2 * bits - 1)

    def record(self, tile: Array, change: Array, ledger: Ledger) -> Ledger:  # type: ignore[override]
        def enter(slab: Array, residuals: Array) -> Array:
            constraint = at(self.sources, slab)
            shift = reduce_along(jnp.add, at(self.coefficients, slab)[:, None] * change, 0)[0] / 2
            row = (at(residuals, constraint) + shift)[None]
            return lax.dynamic_update_slice_in_dim(residuals, row, constraint, 0)

        return ledger._replace(residuals=over_slabs(self.starts, tile, enter, ledger.residuals))


class Candidates(Struct):
    """The replicas of a constrained model."""

    motion: Array
    multipliers: Multipliers
    records: Records


class Constraints(Landscape):
    """A constrained model, with each constraint's typical coefficient and rounding error."""

    forces: Penalties
    model: Constrained
    units: Array
    slack: Array

    presets = _PRESETS

    @classmethod
    def of(cls, model: Constrained) -> Self:
        coordinates, tiles = model.coordinates, model.coordinates.tiles
        sizes = jnp.abs(model.values)
        units = nonzero(model.row_sums(sizes) / nonzero(model.row_sums(jnp.sign(sizes))))
        coefficients = (model.values / units[model.rows]).astype(jnp.float32)
        objective = _objective_forces(model)
        forces = Penalties(
            count=tiles.count,
            warmth=objective.warmth,
            bias=objective.bias,
            starts=coordinates.starts,
            sources=coordinates.constraints,
            objective=objective.replace(count=None, warmth=None, bias=None),
            coefficients=lookup(coefficients, coordinates.entries),
            equalities=lookup(model.equalities, coordinates.constraints, False),
            present=tiles.variables < model.size,
            categorical=coordinates.categorical,
        )
        return cls(forces, model, units, model.slack())

    def scatter(self, salt: Array, replicas: int, start: Array | None) -> Candidates:
        rows, present = self.model.coordinates.tiles.rows, self.forces.present
        positions = self.forces.spins(rows, start)
        if positions is None:
            choices = jnp.where(self.forces.categorical, present.sum(axis=1), 2).astype(jnp.float32)
            shares = jnp.where(present, 1 / choices[:, None], 0).reshape(-1, 1)
            positions = 2 * shares * (1 + self.forces.at_rest(salt, replicas, None)[0]) - 1
        motion = self.forces.at_rest(salt, replicas, positions)
        multipliers = Multipliers.init((len(self.units), replicas), jnp.float32)
        return Candidates(motion, multipliers, Records.none(self._round(motion), self.units.dtype))

    def sweep(self, motion: Candidates, cooling: Cooling) -> Candidates:
        model, multipliers = self.model, motion.multipliers
        bits = (1 + motion.motion[0, model.coordinates.tiles.rows]) / 2
        ledger = Ledger(self._in_units(model.residuals(bits)), multipliers)
        # A spare row gives the kernel something to index even if there are no constraints.
        ledger = jax.tree.map(lambda rows: jnp.pad(rows, ((0, 1), (0, 0))), ledger)
        moved, ledger = self.forces.run(motion.motion, ledger, cooling)

        states = self._round(moved)
        broken = model.broken(model.residuals(states), self.slack)
        multipliers = multipliers.update(
            ledger.residuals[:-1],
            model.equalities[:, None],
            broken,
            price_rate=_PRICE_RATE,
            rate=np.resize(_RATES, (1, states.shape[1])),
        )
        records = motion.records.update(states, model.column_energies(states), broken)
        return Candidates(moved, multipliers, records)

    def states(self, motion: Candidates) -> Array:
        return motion.records.states

    def _in_units(self, residuals: Array) -> Array:
        return (residuals / self.units[:, None]).astype(jnp.float32)

    def _round(self, motion: Array) -> Array:
        positions = motion[0].reshape(*self.forces.present.shape, -1)
        lines = lax.broadcasted_iota(jnp.int32, positions.shape, 1)
        highest = positions == positions.max(axis=1, keepdims=True)
        chosen = lines == jnp.where(highest, lines, lines.shape[1]).min(axis=1, keepdims=True)
        bits = jnp.where(self.forces.categorical[:, None, None], chosen, positions > 0)
        return bits.reshape(motion[0].shape)[self.model.coordinates.tiles.rows].astype(jnp.int8)


def _objective_forces(model: Constrained) -> Forces:
    """The objective's forces in the layout of the coordinates, on one scale for all variables."""
    objective, tiles = model.model, model.coordinates.tiles
    scales = jnp.full(model.size, _typical_change(model))
    forces: Forces
    if isinstance(objective, Clauses):
        forces = Literals.of(objective, tiles, objective.weights[objective.order], scales)
    else:
        assert isinstance(objective.graph, SparseGraph)
        ones = jnp.ones_like(scales)
        forces = Couplings.of(objective.graph, tiles, *objective.spin_form(), scales, ones)
    # Within its own tile a row reads the last row of all, which is spare and always off.
    slabs = jnp.arange(len(forces.sources), dtype=jnp.uint32)
    own_tiles = (jnp.searchsorted(tiles.starts, slabs, "right") - 1).astype(jnp.uint32)
    inside = forces.sources // tiles.variables.shape[1] == own_tiles[:, None, None]
    return forces.replace(sources=jnp.where(inside, tiles.variables.size - 1, forces.sources))


def _typical_change(model: Constrained) -> Array:
    """The mean size of the objective's change when one coordinate of a random state moves."""
    tiles, categorical = model.coordinates.tiles, model.coordinates.categorical[:, None]
    present = tiles.variables < model.size
    draws = jnp.where(present, hashing.uniform(jnp.uint32(0), present.shape), -1)
    on = jnp.where(categorical, draws == draws.max(axis=1, keepdims=True), draws > 0.5)
    state = jnp.stack([~on, on], axis=-1).reshape(-1, 2)[tiles.rows]
    fields = model.model.fields(jnp.log(state.astype(model.values.dtype)))
    slopes = lookup(fields[:, 1] - fields[:, 0], tiles.variables)
    counts = present.sum(axis=1, keepdims=True).astype(slopes.dtype)
    means = jnp.where(categorical, slopes.sum(axis=1, keepdims=True) / nonzero(counts), 0)
    return nonzero(jnp.sum(jnp.where(present, jnp.abs(slopes - means), 0)) / max(model.size, 1))
