"""DIMACS CNF and WCNF, read as MaxSAT."""

import re
from pathlib import Path

import numpy as np

from pdjax.core.checks import float_dtype
from pdjax.formats.dimacs import split_header
from pdjax.formats.text import CUT_SHORT, extension, read_text
from pdjax.formats.tokens import Tokens, plain_tokens
from pdjax.models._clauses import Clauses, from_literals
from pdjax.models._matrices import MOST_VARIABLES
from pdjax.models._packing import Integers

# The numbers that each format's header may hold: variables, clauses, and the weight of a hard one.
_HEADERS = {"cnf": (2,), "wcnf": (2, 3)}
_FORMS = "'p cnf VARIABLES CLAUSES' or 'p wcnf VARIABLES CLAUSES [TOP]'"
# SATLIB's files end with a line that holds a % and then one that holds a stray 0.
_STRAY_ZERO = re.compile(r"%(?<![^\s]%)[ \t]*+\n\s*+0(?=(?:\s++|[cC#%][^\n]*+)*+\Z)")
# The MaxSAT Evaluation's files have no header, but count their clauses in a comment.
_STATED_COUNT = re.compile(r'"ncls":[ \t]*(\d{1,15})')


def read(path: Path) -> Clauses:
    """Reads `p cnf`, `p wcnf` with or without a top weight, or WCNF with `h` lines and no header.

    A clause ends at its 0, not at the end of a line. Every clause of a CNF file has weight 1.
    """
    text = _STRAY_ZERO.sub(lambda match: match[0][:-1], read_text(path), count=1)
    tokens = body = plain_tokens(path, text)
    kind, variables, promised, top = "wcnf", None, None, np.inf
    if tokens.kinds[0] == ord("p") or extension(path) != ".wcnf":
        kind, header, body = split_header(tokens, _HEADERS, _FORMS)
        variables = header.integer(0, "number of variables", 0, MOST_VARIABLES)
        promised = header.integer(1, "number of clauses")
        top = header[2:].numbers().min(initial=top)

    weighted = kind == "wcnf"
    ends = _clause_ends(body, weighted)
    starts = np.r_[0, ends + 1][:-1]
    is_literal, weights = np.ones(len(body), bool), np.ones(len(ends))
    is_literal[ends] = False
    if weighted:
        is_literal[starts], weights = False, _weights(body[starts])
    limit = MOST_VARIABLES if variables is None else variables
    literals = body[is_literal].integers("literal", -limit, limit)
    if promised is None and (stated := _STATED_COUNT.search(text)):
        promised = max(int(stated[1]), len(ends))  # Clauses may have been added since.
    if promised is not None:
        tokens.require_count(len(ends), promised, "clauses")
    lengths, hard = ends - starts - weighted, weights >= top
    return from_literals(literals, lengths, weights, hard, variables, float_dtype(weights))


def _clause_ends(body: Tokens, weighted: bool) -> Integers:
    """The place of each clause's closing 0."""
    ends = np.flatnonzero(body.values == 0)
    if weighted:
        # A weight may be 0 too. In a run of zeros, ends and weights take turns.
        opens_run = np.diff(ends, prepend=-2) > 1
        run_start = np.maximum.accumulate(np.where(opens_run, ends, 0))
        ends = ends[(ends - run_start + (run_start == 0)) % 2 == 0]
    if len(body) and (not len(ends) or ends[-1] != len(body) - 1):
        body[body.kinds != ord("h")].numbers()
        body.fail(len(body), f"the last clause does not end with 0; {CUT_SHORT}")
    return ends


def _weights(tokens: Tokens) -> np.ndarray:
    """Each clause's weight, which is infinite where an `h` stands for it."""
    soft = tokens.kinds != ord("h")
    tokens[soft].reject(tokens[soft].numbers() < 0, "the weight {} is negative")
    return np.where(soft, tokens.values, np.inf)
