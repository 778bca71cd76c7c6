"""BiqMac's sparse matrices, read as a QUBO to minimise."""

from pathlib import Path

import numpy as np

from pdjax.formats.edge_list import read_entries
from pdjax.formats.text import first
from pdjax.models._quadratic import Qubo, qubo


def read(path: Path) -> Qubo:
    """The file holds one triangle of a symmetric Q, so an entry off the diagonal counts twice."""
    entries, rows = read_entries(path, "entries")
    row, column, size = entries.row, entries.col, np.int64(entries.shape[0])
    below, above = np.flatnonzero(row > column), row < column
    if len(below):
        mirrored = np.isin((column * size + row)[below], (row * size + column)[above])
        for k in below[first(mirrored)]:
            i, j = row[k] + 1, column[k] + 1
            rows.fail(k, f"both {i} {j} and {j} {i} are listed; give one triangle of Q")
    entries.data[row != column] *= 2
    return qubo(entries)
