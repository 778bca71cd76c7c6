"""Gset edge lists, read as MaxCut."""

from pathlib import Path

import numpy as np
from scipy import sparse

from pdjax.formats.edge_list import read_entries
from pdjax.models._quadratic import MaxCut, maxcut


def read(path: Path) -> MaxCut:
    """Every line is an edge, so a pair that is listed twice, in either order, weighs the sum."""
    edges, _ = read_entries(path, "edges")
    ends = np.minimum(edges.row, edges.col), np.maximum(edges.row, edges.col)
    return maxcut(sparse.coo_array((edges.data, ends), edges.shape))
