"""Packs variables into tiles, on the host and with no Python loop over variables."""

from typing import Any, TypeAlias

import jax
import numpy as np
from numpy.typing import NDArray

from pdjax.core.hashing import GOLDEN
from pdjax.core.struct import Tree
from pdjax.models._tiles import Tiles

Integers: TypeAlias = NDArray[Any]

# A CPU wants a tile to stay in its first cache. An accelerator pays for each launch, and wants a
# whole colour in a few tiles.
_CPU_HEIGHT, _CPU_WIDTH = 8, 4
_ACCELERATOR_HEIGHT, _ACCELERATOR_WIDTH = 16384, 32


def to_device(tree: Tree) -> Tree:
    """Moves a model to the device. Its structure stays readable even inside a `jit`."""
    leaves, structure = jax.tree.flatten(tree)
    with jax.ensure_compile_time_eval():
        sent = jax.device_put([None if isinstance(x, jax.Array) else x for x in leaves])
    moved: Tree = jax.tree.unflatten(
        structure, [leaf if new is None else new for leaf, new in zip(leaves, sent, strict=True)]
    )
    return moved


def ranges(starts: Integers, lengths: Integers) -> Integers:
    """The concatenation of `arange(start, start + length)` for each pair."""
    ends = np.cumsum(lengths)
    offsets = np.repeat(starts - ends + lengths, lengths)
    indices: Integers = offsets + np.arange(len(offsets))
    return indices


def rank_within(groups: Integers) -> Integers:
    """For each element, how many earlier ones belong to its group."""
    # Sorting keys that carry their index is several times as fast as a stable argsort.
    order = np.sort(groups.astype(np.int64) << 32 | np.arange(len(groups))) & 0xFFFFFFFF
    sizes = np.bincount(groups)
    ranks = np.empty(len(groups), np.int32)
    ranks[order] = ranges(np.zeros_like(sizes), sizes)
    return ranks


def break_ties(priorities: Integers) -> NDArray[np.float64]:
    """Makes integers distinct in a scattered order; in index order a path resolves end to end."""
    scatter = np.arange(len(priorities), dtype=np.uint32) * GOLDEN
    return np.asarray(priorities + scatter / 2.0**32)


def color(size: int, first: Integers, second: Integers) -> Integers:
    """Largest-first greedy colouring, done at once for all vertices whose seniors have theirs."""
    from scipy import sparse  # Games and factor graphs use this module, and never need SciPy.

    standing = break_ties(np.bincount(first, minlength=size) + np.bincount(second, minlength=size))
    leads, proper = standing[first] > standing[second], first != second
    senior, junior = np.where(leads, first, second)[proper], np.where(leads, second, first)[proper]
    juniors = sparse.csr_array((np.ones(len(senior), bool), (senior, junior)), (size, size))
    seniors = juniors.tocsc()
    senior_count, junior_count = np.diff(seniors.indptr), np.diff(juniors.indptr)

    colors, waiting, used = np.zeros(size, np.int32), senior_count.astype(np.int64), 0
    ready = np.flatnonzero(waiting == 0)
    while len(ready):
        neighbors = seniors.indices[ranges(seniors.indptr[ready], senior_count[ready])]
        # A vertex with k seniors finds a free colour among the first k + 1.
        reach = min(used, int(senior_count[ready].max())) + 1
        taken = np.zeros((len(ready), reach + 1), bool)
        vertices = np.repeat(np.arange(len(ready)), senior_count[ready])
        taken[vertices, np.minimum(colors[neighbors], reach)] = True
        colors[ready] = taken.argmin(axis=1)
        used = max(used, int(colors[ready].max()) + 1)
        released = juniors.indices[ranges(juniors.indptr[ready], junior_count[ready])]
        np.subtract.at(waiting, released, 1)
        ready = np.unique(released[waiting[released] == 0])
    return colors


def pack(
    colors: Integers, owners: Integers, *, height: int | None = None, width: int | None = None
) -> Tiles:
    """Packs variables of one colour and similar length into tiles.

    Args:
        colors: for each variable, its block of variables that share no term.
        owners: for each entry, the variable that reads it. A row keeps its entries in order.
        height: the rows of a tile; by default, what suits the device.
        width: the entries of one row in a slab; by default, what suits the device.
    """
    lengths, sizes = np.bincount(owners, minlength=len(colors)), np.bincount(colors)
    if jax.default_backend() == "cpu":
        # Tall tiles would be mostly padding where a colour has few variables.
        height = height or (_CPU_HEIGHT if len(colors) >= _CPU_HEIGHT * len(sizes) else 1)
        width = width or _CPU_WIDTH
    else:
        height = height or min(capacity(int(sizes.max(initial=0))), _ACCELERATOR_HEIGHT)
        width = width or min(capacity(int(lengths.max(initial=0))), _ACCELERATOR_WIDTH)
    tile_counts = -(-sizes // height)
    rows = np.empty(len(colors), np.int32)
    first_rows = (np.cumsum(tile_counts) - tile_counts) * height
    rows[np.lexsort((-lengths, colors))] = ranges(first_rows, sizes)
    return arrange(rows, owners, height, width)


def arrange(rows: Integers, owners: Integers, height: int, width: int) -> Tiles:
    """Lays out the entries of variables whose rows are already chosen."""
    count = int(rows.max(initial=-1)) // height + 1
    variables = np.full((capacity(count + 1), height), len(rows), np.int32)
    variables.flat[rows] = np.arange(len(rows))
    depths = -(-np.bincount(owners, minlength=len(rows) + 1)[variables].max(axis=1) // width)
    starts = np.cumsum(np.r_[0, depths])

    entries = np.full((capacity(int(starts[-1])), height, width), len(owners), np.int32)
    tiles, lines = np.divmod(rows[owners], height)
    slabs, places = np.divmod(rank_within(owners), width)
    entries[starts[tiles] + slabs, lines, places] = np.arange(len(owners))
    arrays: Any = {
        "variables": variables,
        "rows": rows.astype(np.int32),
        "starts": starts.astype(np.uint32),
        "entries": entries,
        "count": np.uint32(count),
    }
    return Tiles(**arrays, depth=capacity(int(depths.max())))


def capacity(count: int) -> int:
    """Rounds up to three binary digits, so that similar models share one compiled kernel."""
    unit = 1 << max(count.bit_length() - 3, 0)
    return max(-(-count // unit) * unit, 1)
