"""The plan for approximate inference: a conditional system and the ways to sample near it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pdjax.core.struct import Struct, static
from pdjax.inference._rows import Reading, Rows, ancestral_stages, coloured_stages, schedule
from pdjax.inference._tables import Table, entry_states, free_tables, joined, volume
from pdjax.models._packing import Integers, capacity
from pdjax.models._structure import Structure
from pdjax.runtime import backend

# Variables that a step treats at once, on a CPU and elsewhere.
_LANES = {True: 1, False: 64}
# Small factors on a variable are added into tables of up to this many entries, read at one go.
_MERGED_ENTRIES = 2**8


class Merged(Struct):
    """Sums of a vector's tables, and a schedule that reads them.

    Attributes:
        sources, targets: pairs of an entry of the vector and an entry of the sums that has it.
        firsts: for each entry of the sums, the one that differs by its variable's being 0.
    """

    rows: Rows
    sources: Any
    targets: Any
    firsts: Any


class Network(Struct):
    """A plan for approximate inference. The system's logits have one row for each coordinate.

    The merged tables are made from the model's entries followed by the system's. Padding
    adds into an entry past the last, which drops it.

    Attributes:
        support: the system's uniform logits.
        starts, families, strides: where each free variable's conditional table lies in them.
        draw: samples the system.
        gibbs: for each variable, the model's tables on it, and as a second kind the system's.
        from_model: whether each entry of those tables is of the first kind.
        score: every table, once.
        local: the sum of the model's tables that fit within a conditional table, in its place.
        cells: `entry_states` of the model.
        owners: the factor of each of the model's entries, among `factors`.
        colours: of each variable, so that those of one colour share no factor.
    """

    support: Any
    starts: Any
    families: Any
    strides: Any
    draw: Rows
    gibbs: Merged
    from_model: Any
    score: Merged
    local: tuple[Any, Any]
    cells: Any
    owners: Any
    colours: Any
    factors: int = static()


def conditional_tables(
    sizes: Sequence[int], parents: Mapping[int, Sequence[int]]
) -> tuple[dict[int, Table], Integers]:
    """Each variable's table within logits that have a row for each setting of its parents, the
    last running fastest, and each row's number of states."""
    width, row, tables = max((sizes[variable] for variable in parents), default=1), 0, {}
    for variable, family in parents.items():
        settings = Table.packed(0, reversed(family), sizes).strides
        strides = {variable: 1} | {parent: width * step for parent, step in settings.items()}
        tables[variable] = Table(row * width, strides)
        row += volume(family, sizes)
    counts = [volume(family, sizes) for family in parents.values()]
    return tables, np.repeat(np.array([sizes[variable] for variable in parents], int), counts)


def plan_network(structure: Structure, parents: Mapping[int, Sequence[int]]) -> Network:
    sizes, lanes = structure.sizes, _LANES[backend.on_cpu()]
    conditionals, counts = conditional_tables(sizes, parents)
    shift = int(structure.starts[-1])
    own = {v: Table(shift + table.start, table.strides) for v, table in conditionals.items()}
    ranks = {variable: rank for rank, variable in enumerate(parents)}
    factors = free_tables(structure)
    ending: dict[int, list[Table]] = defaultdict(list)
    for table in factors:
        ending[max(table.strides, key=ranks.__getitem__, default=next(iter(parents)))].append(table)
    touching = _by_variable(factors), _by_variable(own.values())

    gibbs, score = _Merger(sizes), _Merger(sizes)
    drawn = ancestral_stages([Reading(v, [[table]]) for v, table in conditionals.items()])
    moves = [gibbs.reading(v, touching[0][v], touching[1][v]) for v in parents]
    scored = [score.reading(v, [own[v], *ending[v]]) for v in parents]
    colours = np.full(len(sizes), -1, np.int32)
    for colour, stage in enumerate(
        coloured_stages([Reading(v, [touching[0][v]]) for v in parents])
    ):
        colours[[reading.variable for reading in stage]] = colour

    sources, targets = [], []
    most = max(len(table.strides) for table in own.values())
    families, strides = np.zeros((2, most, len(own)), np.int32)
    for column, (variable, table) in enumerate(conditionals.items()):
        family = table.strides
        families[: len(family), column] = list(family)
        strides[: len(family), column] = list(family.values())
        for factor in ending[variable]:
            if factor.strides.keys() <= family.keys():
                sources.append(factor.start + factor.offsets(family, sizes))
                targets.append(table.start + table.offsets(family, sizes))
    merged = gibbs.finish(schedule(coloured_stages(moves), sizes, lanes, kinds=2), _roomy)
    from_model = np.zeros(len(merged.firsts) + 1, bool)
    from_model[merged.targets[merged.sources < shift]] = True
    support = np.arange(counts.max()) < _padded(counts, 1)[:, None]
    return Network(
        support=support,
        starts=np.array([table.start for table in conditionals.values()], np.int32),
        families=families,
        strides=strides,
        draw=schedule(drawn, sizes, lanes),
        gibbs=merged,
        from_model=from_model[:-1],
        score=score.finish(schedule([scored], sizes, lanes), capacity),
        local=(_padded(joined(sources), 0), _padded(joined(targets), support.size)),
        cells=entry_states(structure),
        colours=colours,
        owners=np.repeat(np.arange(len(factors), dtype=np.int32), np.diff(structure.starts)),
        factors=len(factors),
    )


def _roomy(count: int) -> int:
    return 1 << count.bit_length()


def _padded(array: Integers, spare: int, room: Callable[[int], int] = _roomy) -> Integers:
    """Parents follow the couplings' values. Padding lets new values share a compiled program."""
    widths = [(0, room(len(array)) - len(array))] + [(0, 0)] * (array.ndim - 1)
    return np.pad(array, widths, constant_values=spare)


def _by_variable(tables: Iterable[Table]) -> dict[int, list[Table]]:
    touching = defaultdict(list)
    for table in tables:
        for variable in table.strides:
            touching[variable].append(table)
    return touching


class _Merger:
    """Lays out sums of tables, each with one variable running fastest."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes, self.end = sizes, max(sizes)
        self.sources: list[Integers] = []
        self.targets: list[Integers] = []
        self.firsts = [np.zeros(self.end, int)]

    def reading(self, variable: int, *kinds: Sequence[Table]) -> Reading:
        return Reading(variable, [self._merge(variable, tables) for tables in kinds])

    def finish(self, rows: Rows, room: Callable[[int], int]) -> Merged:
        firsts, spare = _padded(joined(self.firsts), 0), len(self.sizes)
        rows = rows.replace(
            owners=_padded(rows.owners, spare, room),
            **{x: _padded(getattr(rows, x), 0, room) for x in ("starts", "parents", "strides")},
        )
        pairs = _padded(joined(self.sources), 0), _padded(joined(self.targets), len(firsts))
        return Merged(rows, *pairs, firsts)

    def _merge(self, variable: int, tables: Sequence[Table]) -> list[Table]:
        bins: list[tuple[set[int], list[Table]]] = []
        for table in sorted(tables, key=lambda table: -len(table.strides)):
            # Only the latest bins are tried, which keeps a variable with many factors cheap.
            for scope, members in bins[-8:]:
                union = scope | table.strides.keys()
                if union == scope or volume(union, self.sizes) <= _MERGED_ENTRIES:
                    scope |= union
                    members.append(table)
                    break
            else:
                bins.append(({variable, *table.strides}, [table]))
        return [self._store([variable, *scope - {variable}], members) for scope, members in bins]

    def _store(self, variables: list[int], members: list[Table]) -> Table:
        start, places = self.end, np.arange(volume(variables, self.sizes))
        self.end += len(places)
        self.firsts.append(start + places - places % self.sizes[variables[0]])
        for table in members:
            self.sources.append(table.start + table.offsets(variables, self.sizes))
            self.targets.append(start + places)
        return Table.packed(start, variables, self.sizes)
