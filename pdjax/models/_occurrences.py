"""Indexes a formula on the host: clauses by length, and by the variables that occur in them."""

from typing import Any

import numpy as np
from jax import Array

from pdjax.core.struct import Struct
from pdjax.models._packing import Integers, color, pack, ranges
from pdjax.models._tiles import Tiles

# A sweep reads, for every literal, the rest of its clause. This many reads take about 4 GB to lay
# out, and are one clause of 7,000 literals or 8 million clauses of 3.
_MOST_PAIRS = 50_000_000
# A kernel multiplies this many literals at once. Longer clauses take several chunks.
_WIDEST_CHUNK = 3


class Occurrences(Struct):
    """For each literal, the rest of its clause, cut into chunks that are the entries of `tiles`.

    Attributes:
        others: the other literals in each chunk, padded.
        own: on a literal's last chunk, the state that makes it false; -1 on the chunks before.
        clauses: the table row of each chunk's clause.
        owners: the variable that reads each chunk.
        colors: blocks of variables that share no clause.
        tiles: the layout, one chunk wide.
    """

    others: Array
    own: Array
    clauses: Array
    owners: Array
    colors: Array
    tiles: Tiles


def index_clauses(
    literals: Integers, lengths: Integers, variables: int
) -> tuple[tuple[Integers, ...], Integers, Occurrences]:
    """The `tables`, `order` and `occurrences` of a formula whose literals lie end to end."""
    literals, lengths, order = _tidy(literals, lengths, variables)
    if (pairs := int(np.sum(lengths * (lengths - 1)))) > _MOST_PAIRS:
        raise ValueError(
            f"the clauses hold {pairs:,} pairs of literals, and the limit is {_MOST_PAIRS:,}; "
            f"split the longest, of {lengths.max():,} literals, with new variables"
        )
    starts = np.cumsum(lengths) - lengths
    padded = np.append(literals, 2 * variables).astype(np.int32)

    def table(rows: Integers) -> Integers:
        places = np.arange(max(lengths[rows].max(initial=0), 1))
        return padded[np.where(places < lengths[rows, None], starts[rows, None] + places, -1)]

    # Clauses are in order of length. Lengths within a factor of two share a table.
    octaves = np.frexp(np.maximum(lengths - 1, 1))[1]
    groups = np.split(np.arange(len(lengths)), np.flatnonzero(np.diff(octaves)) + 1)
    occurrences = _occurrences(padded, lengths, variables)
    return tuple(map(table, groups)), order.astype(np.int32), occurrences


def _tidy(
    literals: Integers, lengths: Integers, variables: int
) -> tuple[Integers, Integers, Integers]:
    """Drops tautologies and repeated literals, and sorts the clauses by length."""
    keys = np.repeat(np.arange(len(lengths)), lengths) * 2 * variables + literals
    keys = np.sort(keys)
    keys = keys[np.diff(keys, prepend=-1) > 0]
    clauses, literals = np.divmod(keys, max(2 * variables, 1))
    tautologies = clauses[1:][keys[1:] // 2 == keys[:-1] // 2]
    lengths = np.bincount(clauses, minlength=len(lengths))
    kept = np.delete(np.arange(len(lengths)), tautologies)
    order = kept[np.argsort(lengths[kept], kind="stable")]
    starts = np.cumsum(lengths) - lengths
    return literals[ranges(starts[order], lengths[order])], lengths[order], order


def _occurrences(padded: Integers, lengths: Integers, variables: int) -> Occurrences:
    width = int(np.clip(lengths.max(initial=0) - 1, 1, _WIDEST_CHUNK))
    # Clauses of one length lie together, and share one pattern of chunks.
    counts = np.bincount(lengths, minlength=1)
    sizes = np.union1d(0, np.flatnonzero(counts))
    counts = counts[sizes]
    ends = np.cumsum(sizes * counts)
    blocks = (
        _chunks(padded[end - size * count : end].reshape(count, size), width, padded[-1])
        for size, count, end in zip(sizes, counts, ends, strict=True)
    )
    others, own, owners = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    chunk_counts = lengths * np.maximum(-(-(lengths - 1) // width), 1)
    clauses = np.repeat(np.arange(len(lengths), dtype=np.int32), chunk_counts)

    # Both literals of a pair read each other, and the colouring needs to hear of it only once.
    readers, neighbors = np.repeat(owners, width), others.ravel() >> 1
    once = np.flatnonzero(neighbors < readers)
    colors = color(variables, readers[once], neighbors[once])
    arrays: Any = others, own, clauses, owners, colors, pack(colors, owners, width=1)
    return Occurrences(*arrays)


def _chunks(clauses: Integers, width: int, padding: int) -> tuple[Integers, Integers, Integers]:
    """`others`, `own` and `owners` for a table of clauses that have one length."""
    length = clauses.shape[1]
    count = max(-(-(length - 1) // width), 1)
    places = np.arange(count * width)[None]
    places = np.minimum(places + (places >= np.arange(length)[:, None]), length)
    others = np.pad(clauses, ((0, 0), (0, 1)), constant_values=padding).take(places, axis=1)
    own = np.full((clauses.size, count), -1, np.int32)
    own[:, -1] = clauses.ravel() & 1
    return others.reshape(-1, width), own.ravel(), np.repeat(clauses.ravel() >> 1, count)
