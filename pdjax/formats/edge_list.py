"""The table that Gset and BiqMac files share: `n m`, and then m lines of `i j weight`."""

from pathlib import Path

import numpy as np
from scipy import sparse

from pdjax.formats.text import read_text
from pdjax.formats.tokens import Tokens, plain_tokens
from pdjax.models._matrices import MOST_VARIABLES

# Any number of weights up to this can be added up without overflow.
_LARGEST_WEIGHT = 1e290


def read_entries(path: Path, what: str) -> tuple[sparse.coo_array, Tokens]:
    """The entries as they are listed, and the first token of each.

    Indices count from 1, and a table without weights has 1s.
    """
    tokens = plain_tokens(path, read_text(path))
    header, body = tokens.split_line()
    if len(header) != 2 or np.isnan(header.values).any():
        header.fail(0, f"the first line must hold two numbers: how many variables and {what}")
    size = header.integer(0, "number of variables", 0, MOST_VARIABLES)
    rows, columns, *weights = body.columns((3, 2), "i j weight")
    ends = tuple(end.integers("index", 1, size) - 1 for end in (rows, columns))
    values = weights[0].numbers().copy() if weights else np.ones(len(rows))
    for column in weights:
        cause = f"the weight {{}} is out of range; the limit is {_LARGEST_WEIGHT:g}"
        column.reject(np.abs(values) > _LARGEST_WEIGHT, cause)
    tokens.require_count(len(rows), header.integer(1, f"number of {what}"), what)
    return sparse.coo_array((values, ends), (size, size)), rows
