"""DIMACS graphs, read as colouring."""

from pathlib import Path

import numpy as np
from scipy import sparse

from pdjax.formats.dimacs import split_header
from pdjax.formats.text import read_text
from pdjax.formats.tokens import plain_tokens
from pdjax.models._matrices import MOST_VARIABLES, require_size
from pdjax.models._packing import Integers, to_device
from pdjax.models._potts import Potts, coloring

_HEADERS = dict.fromkeys(("edge", "edges", "col"), (2, 3))


def read(path: Path, *, colors: int | None = None) -> Potts:
    """Reads `p edge n m` and lines `e i j`. Repeats, self-loops and vertex weights are ignored.

    Args:
        path: the graph's file.
        colors: by default the header's third number, or else as many as greedy colouring needs.
    """
    tokens = plain_tokens(path, read_text(path), "cC%n")
    _, header, body = split_header(tokens, _HEADERS, "'p edge VERTICES EDGES'")
    size = header.integer(0, "number of vertices", 0, MOST_VARIABLES)
    promised = header.integer(1, "number of edges")
    if colors is None and len(header) > 2:
        colors = header.integer(2, "number of colours", 1, MOST_VARIABLES // max(size, 1))

    ends = body[body.kinds != ord("e")].columns((2,), "the ends of an edge")
    first, second = (end.integers("vertex", 1, size) - 1 for end in ends)
    # Some files that list each edge in both directions count it once.
    if len(first) != 2 * promised or not _is_mirrored(first, second, size):
        tokens.require_count(len(first), promised, "edges")
    adjacency = sparse.coo_array((np.ones(len(first)), (first, second)), (size, size))
    return _greedy_coloring(adjacency) if colors is None else coloring(adjacency, colors)


def _is_mirrored(first: Integers, second: Integers, size: int) -> bool:
    return np.array_equal(np.sort(first * size + second), np.sort(second * size + first))


def _greedy_coloring(adjacency: sparse.coo_array) -> Potts:
    """Preparing any model colours its graph greedily, so one preparation is enough."""
    model = coloring(adjacency, 1)
    colors = int(np.asarray(model.blocks()).max(initial=0)) + 1
    require_size(f"a model with {colors} colors, counting one for each,", model.size * colors)
    return to_device(model.replace(linear=np.zeros((model.size, colors), model.linear.dtype)))
