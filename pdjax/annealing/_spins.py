"""Landscapes of quadratic models, sparse and dense."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pdjax.annealing._landscape import (
    Forces,
    Landscape,
    at,
    bits_at,
    by_row,
    gather,
    over_slabs,
)
from pdjax.annealing._scale import pair_scales
from pdjax.annealing._schedule import Cooling, Preset, sampled
from pdjax.core import hashing
from pdjax.models._arrays import lookup, namespace
from pdjax.models._graph import SparseGraph
from pdjax.models._quadratic import Quadratic
from pdjax.models._tiles import Tiles
from pdjax.runtime.backend import on_cpu

# The first four are refined by evolution strategies on generated graphs of each kind.
_PRESETS = (
    Preset((3.45, 8.1), (0.59, 0.22), (0.87, 1.08), 0.02),  # Hubs, and most else.
    Preset((2.05, 8.2), (0.66, 0.27), (0.91, 1.06), 0.03),  # Sparse random graphs.
    Preset((2.25, 11.5), (0.6, 0.16), (0.93, 1.04), 0.12),  # Higher degrees.
    Preset((2.1, 5.2), (0.77, 0.41), (0.61, 1.08), 0.01),  # Lattices.
    Preset((1.05, 2.4), (0.6, 0.18), (0.85, 1.07)),  # Stiff directions want short steps.
    sampled(0.16, 0.05),
    sampled(0.6, 0.02),  # Wide, for couplings of many sizes.
    Preset((0.2, 0.5), (0.6, 0.18), (0.85, 1.07)),
)
_DENSE_PRESETS = (
    Preset((6.1, 5.7), (0.55, 0.2), (0.8, 1.15), 0.02),
    Preset((2.0, 12.5), (0.66, 0.14), (1.09, 1.02)),
    *_PRESETS[0:3:2],
    *_PRESETS[4:],
)
# On a CPU, a dense block of this many rows keeps the matrix product near its peak rate, and the
# serial sweep inside the block costs a few percent of that.
_CPU_BLOCK, _DENSE_WIDTH = 96, 8
# An accelerator moves a whole block at once, which stays stable while it is this small a share.
_ACCELERATOR_BLOCKS = 64


class Couplings(Forces):
    """A pull that is linear in the neighbours' positions, with a weight for each source."""

    weights: Array

    @classmethod
    def of(
        cls,
        graph: SparseGraph,
        tiles: Tiles,
        weights: Array,
        bias: Array,
        scales: Array,
        warmth: Array,
    ) -> Self:
        """The forces of the energy ½ xᵀWx + bᵀx, given W on each edge."""
        ends = namespace(graph.first).stack([graph.first, graph.second], axis=1)
        pulls = (-weights[:, None] / lookup(scales, ends)).astype(jnp.float32)
        bias = by_row(tiles, -bias / scales.reshape(-1, *[1] * (bias.ndim - 1)))
        return cls(
            count=tiles.count,
            warmth=by_row(tiles, warmth),
            bias=bias[..., None],
            starts=tiles.starts,
            sources=lookup(lookup(tiles.rows, ends[:, ::-1]).ravel(), tiles.entries).astype(
                jnp.uint32
            ),
            weights=lookup(pulls.ravel(), tiles.entries),
        )

    def pull(self, tile: Array, motion: Array, ledger: None, total: Array) -> Array:
        def add(slab: Array, total: Array) -> Array:
            sources, weights = at(self.sources, slab), at(self.weights, slab)
            for place in range(sources.shape[1]):
                weight = jnp.expand_dims(weights[:, place], range(1, total.ndim))
                total += weight * gather(motion, 0, sources[:, place])
            return total

        return over_slabs(self.starts, tile, add, total)


class Spins(Landscape):
    """A sparse quadratic model. `rows` gives the row of each variable."""

    forces: Couplings
    rows: Array

    presets = _PRESETS

    @classmethod
    def of(cls, model: Quadratic, graph: SparseGraph) -> Self:
        weights, bias = model.spin_form()
        scales, warmth = pair_scales(graph, weights, abs(bias))
        return cls(
            Couplings.of(graph, graph.tiles, weights, bias, scales, warmth), graph.tiles.rows
        )

    def scatter(self, salt: Array, replicas: int, start: Array | None) -> Array:
        return self.forces.at_rest(salt, replicas, self.forces.spins(self.rows, start))

    def run(self, motion: Array, cooling: Cooling, sweeps: Array) -> Array:
        return self.forces.run(motion, None, cooling, sweeps)[0]

    def states(self, motion: Array) -> Array:
        return bits_at(self.rows, motion)


class DenseSpins(Spins):
    """A dense quadratic model, in blocks of rows. One matrix product gives the pull on a block
    from outside it, and then the block is swept as a small model of its own.

    Attributes:
        forces: of each block on itself, along a leading axis.
        outside: the weights between each block's rows and all rows, with zeros on the block.
    """

    outside: Array

    presets = _DENSE_PRESETS

    @classmethod
    def of_matrix(cls, model: Quadratic) -> Self:
        weights, bias = model.spin_form()
        scales, warmth = pair_scales(model.graph, weights, abs(bias))
        xp, (blocks, tiles, height) = namespace(weights), _block_shape(model.size)
        rows, each = tiles * height, np.arange(blocks)
        width = _DENSE_WIDTH if on_cpu() else min(rows, 4 * _DENSE_WIDTH)

        def padded(values: Array, *shape: int) -> Array:
            padding = 0, blocks * rows - model.size
            return xp.pad(values.astype(np.float32), padding).reshape(blocks, *shape)  # type: ignore[no-any-return]

        def slabs(matrices: Array) -> Array:
            cut = matrices.reshape(blocks, tiles, height, -1, width).swapaxes(2, 3)
            return cut.reshape(blocks, -1, height, width)

        weights = padded(-weights / scales[:, None], rows, blocks, rows)
        forces = Couplings(
            count=xp.full(blocks, tiles, np.uint32),
            warmth=padded(warmth, tiles, height),
            bias=padded(-bias / scales, tiles, height, 1),
            starts=xp.tile(xp.arange(tiles + 1, dtype=np.uint32) * (rows // width), (blocks, 1)),
            sources=slabs(xp.tile(xp.arange(rows, dtype=np.uint32), (blocks, rows, 1))),
            weights=slabs(weights[each, :, each]),
        )
        outside = xp.where(np.eye(blocks, dtype=bool)[:, None, :, None], 0, weights)
        return cls(forces, xp.arange(model.size, dtype=np.int32), outside.reshape(blocks, rows, -1))

    run = Landscape.run

    def sweep(self, motion: Array, cooling: Cooling) -> Array:
        blocks, rows, _ = self.outside.shape

        def sweep_block(block: Array, motion: Array) -> Array:
            forces = jax.tree.map(lambda leaf: leaf[block], self.forces)
            if blocks > 1:
                pull = (self.outside[block] @ motion[0]).reshape(*forces.warmth.shape, -1)
                forces = forces.replace(bias=forces.bias + pull)
            part = lax.dynamic_slice_in_dim(motion, block * rows, rows, 1)
            part, _ = forces.run(
                part, None, cooling.replace(salt=hashing.fold(cooling.salt, block))
            )
            return lax.dynamic_update_slice_in_dim(motion, part, block * rows, 1)

        swept: Array = lax.fori_loop(0, blocks, sweep_block, motion)
        return swept


def _block_shape(size: int) -> tuple[int, int, int]:
    """The number of blocks, the tiles in each, and their height."""
    if on_cpu():
        blocks = max(-(-size // _CPU_BLOCK), 1)
        return blocks, max(-(-size // (blocks * _DENSE_WIDTH)), 1) * _DENSE_WIDTH, 1
    height = 1 << int(np.log2(max(size // _ACCELERATOR_BLOCKS, 1)))
    return max(-(-size // (2 * height)), 1), 2, height
