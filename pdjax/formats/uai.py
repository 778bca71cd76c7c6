"""The UAI competition's files: MARKOV and BAYES models, and their evidence."""

import itertools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pdjax.core.checks import float_dtype
from pdjax.formats.text import CUT_SHORT, FormatError, first, read_text, unpacked
from pdjax.formats.tokens import Tokens, plain_tokens
from pdjax.models._factor_graph import FactorGraph, from_entries
from pdjax.models._packing import Integers, ranges
from pdjax.models._structure import Structure

# Marginals are a table of variables by most states, which may have this many entries.
_MOST_STATES = 2**27
_EVIDENCE_ENDINGS = (".evid", ".EVID", ".evid.gz", ".evid.GZ", ".EVID.gz", ".EVID.GZ")


def read(
    path: Path, evidence: Mapping[int, int] | str | os.PathLike[str] | Literal[True] | None = True
) -> FactorGraph:
    """Reads a model.

    Args:
        path: the model's file.
        evidence: a file or a mapping from variables to states, or None for no evidence. By
            default it is FILE.uai.evid, if that lies beside the model.
    """
    tokens = plain_tokens(path, read_text(path))
    if tokens.spelling(0).upper() not in ("MARKOV", "BAYES"):
        tokens.fail(0, "a UAI model must begin with MARKOV or BAYES")
    tokens[1:].numbers()
    count = tokens.integer(1, "number of variables", 1, _MOST_STATES)
    sizes = tokens[2 : 2 + count].integers("number of states", 1, _MOST_STATES // count)
    if len(sizes) < count:
        tokens.unexpected(len(tokens), f"all {count:,} variables have their numbers of states")
    variables, bounds, place = _scopes(tokens, 2 + count, count)
    entries = _entries(tokens, place, _table_sizes(sizes[variables], bounds))

    observed: tuple[tuple[int, int], ...] = ()
    if evidence is True:
        evidence = evidence_beside(path)
    if isinstance(evidence, str | os.PathLike):
        observed, evidence = _read_evidence(Path(evidence), sizes), None
    flat = tuple(variables.tolist())
    scopes = tuple(flat[start:end] for start, end in itertools.pairwise(bounds.tolist()))
    structure = Structure(tuple(sizes.tolist()), scopes, observed)
    model = from_entries(structure, entries, float_dtype(entries), log=False)
    return model.given(evidence) if evidence else model


def evidence_beside(path: Path) -> Path | None:
    """The file FILE.uai.evid, packed or not, if there is one."""
    names = dict.fromkeys([unpacked(path).name, path.name])
    beside = (path.with_name(name + ending) for name in names for ending in _EVIDENCE_ENDINGS)
    return next(filter(os.path.lexists, beside), None)


def _scopes(tokens: Tokens, place: int, count: int) -> tuple[Integers, Integers, int]:
    """The scopes' variables end to end, where each scope begins and ends, and the next place."""
    factors, values = tokens.integer(place, "number of factors"), tokens.values.data
    heads: list[int] = []
    place += 1
    # Only a scope's size tells where the next begins, so this much is serial.
    while len(heads) < factors and place < len(values):
        heads.append(place)
        place += 1 + abs(int(values[place]))
    starts = np.array(heads, np.intp)
    lengths = tokens[starts].integers("size of a scope", 0, count)
    if len(heads) < factors or place > len(tokens):
        tokens.unexpected(len(tokens), f"all {factors:,} factors have their scopes")
    variables = tokens[ranges(starts + 1, lengths)].integers("variable", 0, count - 1)
    pairs = np.sort(np.repeat(np.arange(factors), lengths) * count + variables)
    for factor in pairs[first(np.diff(pairs) == 0)] // count:
        tokens.fail(starts[factor], f"the scope of factor {factor} repeats a variable")
    return variables, np.r_[0, np.cumsum(lengths)], place


def _table_sizes(sizes: Integers, bounds: Integers) -> NDArray[np.float64]:
    """The product of each scope's sizes, in floats since a faulty one may be enormous."""
    with np.errstate(over="ignore"):
        products = np.multiply.reduceat(np.append(sizes, 1.0), bounds[:-1])
    return np.where(np.diff(bounds) > 0, products, 1)


def _entries(tokens: Tokens, place: int, needed: NDArray[np.float64]) -> NDArray[np.float64]:
    """The tables end to end. Each is listed after its number of entries."""
    lengths = np.minimum(needed, len(tokens)).astype(np.int64)
    bounds = place + np.r_[0, np.cumsum(lengths + 1)]
    heads = bounds[:-1][bounds[:-1] < len(tokens)]
    for factor in first(tokens.values[heads] != needed[: len(heads)]):
        hint = ", or the table before it has the wrong length" if factor else ""
        cause = (
            f"states {tokens.values[heads[factor]]:.15g} entries, but needs {needed[factor]:.15g}"
        )
        tokens.fail(heads[factor], f"the table of factor {factor} {cause}{hint}")
    for factor in first(bounds[1:] > len(tokens)):
        tokens.unexpected(len(tokens), f"the table of factor {factor} is complete")
    if bounds[-1] < len(tokens):
        tokens.fail(bounds[-1], "more numbers follow the last table; has it the wrong length?")
    places = ranges(heads + 1, lengths)
    entries: NDArray[np.float64] = tokens.values[places]
    for index in places[first(entries < 0)]:
        cause = f"has the negative entry {tokens.values[index]:g}"
        tokens.fail(index, f"the table of factor {heads.searchsorted(index) - 1} {cause}")
    return entries


def _read_evidence(path: Path, sizes: Integers) -> tuple[tuple[int, int], ...]:
    """Pairs of a variable and its state, in the order of the variables."""
    if not (text := read_text(path)).strip():
        raise FormatError(path, None, "the file is empty; if nothing is observed, it must hold a 0")
    tokens = plain_tokens(path, text)
    # The older form begins with a number of samples, which makes one sample's count even.
    start = int(tokens.numbers()[0] == 1 and len(tokens) % 2 == 0)
    promised, pairs = tokens.integer(start, "number of observed variables"), tokens[start + 1 :]
    if len(pairs) != 2 * promised:
        tokens.fail(
            len(tokens),
            f"the evidence promises {promised:,} variables with their states, but {len(pairs):,} "
            f"numbers follow; does it hold more than one sample, or {CUT_SHORT}",
        )
    variables = pairs[::2].integers("variable", 0, len(sizes) - 1)
    states = pairs[1::2].integers("state")
    for k in first(states >= sizes[variables]):
        cause = f"is out of range; it must be from 0 to {sizes[variables[k]] - 1:,}"
        pairs.fail(2 * k + 1, f"the state {states[k]} of variable {variables[k]} {cause}")
    known = np.full(len(sizes), -1)
    known[variables[::-1]] = states[::-1]
    pairs[::2].reject(known[variables] != states, "variable {} is given two different states")
    observed = np.flatnonzero(known >= 0)
    return tuple(zip(observed.tolist(), known[observed].tolist(), strict=True))
