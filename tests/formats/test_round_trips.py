"""Random problems, written as text here, read back and compared with their own definitions."""

import itertools
import math
import re
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pdjax
from pdjax.formats.numerals import read_numbers
from pdjax.formats.scanning import scan
from pdjax.formats.table import read_table

# Models of one size share their compiled programs.
SIZE, TERMS = 4, 6
STATES = np.array(list(itertools.product((0, 1), repeat=SIZE)))
seeds = pytest.mark.parametrize("seed", range(4))


def lines(*rows):
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def by_definition(token):
    decimal = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
    if not re.fullmatch(f"{decimal}(/{decimal})?", token):
        return math.nan
    top, bottom, *_ = *map(float, token.split("/")), 1.0
    value = top / bottom if 0 < abs(bottom) < math.inf else math.nan
    return value if math.isfinite(value) else math.nan


@given(
    st.lists(
        st.text("0019+-./eEx", min_size=1, max_size=5)
        | st.floats().map(repr)
        | st.integers(-(10**22), 10**22).map(str)
    )
)
def test_a_token_is_a_number_exactly_if_it_is_spelt_as_one(tokens):
    _, _, values = scan(" ".join(tokens).encode(), quoted=False)
    np.testing.assert_array_equal(values, list(map(by_definition, tokens)))


@seeds
def test_graphs_and_matrices(seed, save):
    rng = np.random.default_rng(seed)
    pairs = rng.permutation(list(itertools.combinations(range(SIZE), 2)))
    pairs = rng.permuted(np.r_[pairs, [[1, 1]]], axis=1)
    weights = rng.normal(size=len(pairs)) * 10.0 ** rng.integers(-9, 9)
    table = lines((SIZE, len(pairs)), *zip(*(pairs + 1).T, weights.tolist(), strict=True))
    graph = lines(("p edge", SIZE, len(pairs), 2), *(("e", *pair + 1) for pair in pairs))
    first, second = STATES[:, pairs[:, 0]], STATES[:, pairs[:, 1]]
    proper = pairs[:, 0] != pairs[:, 1]
    for text, name, energies in [
        (table, "a.gset", (first != second) @ -weights),
        (table, "a.sparse", (first * second) @ (weights * (1 + proper))),
        (graph, "a.col", ((first == second) & proper).sum(axis=1)),
    ]:
        found = pdjax.read(save(text, name)).column_energies(STATES.T)
        np.testing.assert_allclose(found, energies, atol=1e-14 * abs(energies).max())


@seeds
def test_formulas(seed, save):
    rng = np.random.default_rng(seed)
    clauses = [(rng.permutation(SIZE)[:n] + 1) * rng.choice([-1, 1], n) for n in (0, 1, 2, 3, 4, 4)]
    clauses = [clauses[k] for k in rng.permutation(TERMS)]
    false = np.transpose([(STATES[:, abs(c) - 1] != (c > 0)).all(axis=1) for c in clauses])
    weights, hard = rng.integers(0, 4, TERMS), np.arange(TERMS) == seed
    costs = np.where(hard, 1 + weights[~hard].sum(), weights)

    def listed(marks):
        return lines(*((mark, *clause, 0) for mark, clause in zip(marks, clauses, strict=True)))

    for text, energies in [
        (f"p cnf {SIZE} {TERMS}\n" + listed([""] * TERMS), false.sum(axis=1)),
        (f"p wcnf {SIZE} {TERMS}\n" + listed(weights), false @ weights),
        (f"p wcnf {SIZE} {TERMS} 99\n" + listed(np.where(hard, 99, weights)), false @ costs),
        (listed(np.where(hard, "h", weights.astype(str))), false @ costs),
    ]:
        found = pdjax.read(save(text, "a.wcnf")).column_energies(STATES.T)
        np.testing.assert_array_equal(found, energies)


@seeds
def test_factor_graphs(seed, save):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 4, SIZE)
    scopes = [rng.permutation(SIZE)[:n] for n in rng.permutation(SIZE + 1)]
    tables = [rng.random(sizes[scope]) * (rng.random(sizes[scope]) < 0.8) for scope in scopes]
    text = lines(["MARKOV"], [SIZE], sizes, [len(scopes)], *([len(x), *x] for x in scopes))
    text += lines(*([np.size(x), *np.ravel(x).tolist()] for x in tables))
    evidence = {int(v): int(rng.integers(sizes[v])) for v in rng.permutation(SIZE)[:seed]}
    save(lines([seed], *evidence.items()), "a.uai.evid")
    model = pdjax.read(save(text, "a.uai"))
    assert model.structure.scopes == tuple(map(tuple, scopes))
    assert dict(model.structure.evidence) == evidence
    entries = np.exp(-np.asarray(model.energies)) * (1 - np.asarray(model.zeros))
    for found, table in zip(model.split(entries), tables, strict=True):
        np.testing.assert_allclose(found, table)


@seeds
def test_normal_forms(seed, save):
    rng = np.random.default_rng(seed)
    moves = rng.integers(1, 4, seed + 1)
    tables = rng.normal(size=(len(moves), *moves)) * 10.0 ** rng.integers(-300, 300)
    cells = [tables[:, *cell[::-1]].tolist() for cell in np.ndindex(*moves[::-1])]
    header = lines(['NFG 1 R "" {', *['""'] * len(moves), "} {", *moves, "}"])
    order = rng.permutation(len(cells))
    outcomes = lines("{", *(['{ ""', *cells[k], "}"] for k in order), "}", np.argsort(order) + 1)
    for body in (lines(*cells), outcomes):
        np.testing.assert_array_equal(pdjax.read(save(header + body, "a.nfg")).payoffs, tables)


@seeds
def test_trees(seed, save):
    """Both players' expected payoffs, under random strategies, by recursion and by the model."""
    rng = np.random.default_rng(seed)
    rows, sets, strategies = [], [{}, {}], [{}, {}]

    def grow(depth, memories):
        gains = rng.integers(-9, 9, 2) * (depth == 0 or rng.random() < 0.4)
        outcome = [len(rows) + 1, '"" {', *gains, "}"] if gains.any() else [0]
        if depth == 0 or (depth < 4 and rng.random() < 0.2):
            rows.append(['t ""', *outcome])
            return gains
        if depth < 5 and rng.random() < 0.3:
            probs = [Fraction(1, 6), Fraction(1, 2), Fraction(1, 3)]
            actions = (f'"" {p}' for p in probs)
            rows.append(['c ""', len(rows) + 1, '"" {', *actions, "}", *outcome])
            return gains + sum(float(p) * grow(depth - 1, memories) for p in probs)
        # A player knows its own moves and nothing else.
        player = int(rng.integers(2))
        known = memories[player] in sets[player]
        number = sets[player].setdefault(memories[player], int(rng.integers(10**9)))
        probs = strategies[player].setdefault(number, rng.dirichlet(np.ones(rng.integers(1, 4))))
        actions = [] if known and rng.random() < 0.5 else ['"" {', *['""'] * len(probs), "}"]
        rows.append(['p ""', player + 1, number, *actions, *outcome])
        later = (
            [x + (k,) * (i == player) for i, x in enumerate(memories)] for k in range(len(probs))
        )
        return gains + sum(p * grow(depth - 1, x) for p, x in zip(probs, later, strict=True))

    expected = grow(5, [(), ()])
    game = pdjax.read(save(lines(['EFG 2 R "" { "" "" }'], *rows), "a.efg"))
    by_number = [[own[number] for number in sorted(own)] for own in strategies]
    assert game.sizes == tuple(tuple(map(len, own)) for own in by_number)
    profile = [probs for own in by_number for probs in sorted(own, key=len)]
    reach = np.concatenate([*profile, game.chance, [1]])[game.plays].prod(axis=1)
    np.testing.assert_allclose(reach @ game.payoffs, expected, atol=1e-12)


@seeds
@pytest.mark.parametrize(("separator", "mark"), [",.", ";,", "\t,", "|."])
def test_tables(seed, separator, mark, save):
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=TERMS) * 10.0 ** rng.integers(-9, 9, TERMS)
    names = ["".join(rng.choice(list('aé,;"\n#|'), 4)) + "z" for _ in numbers]
    cells = [
        ('"' + x.replace('"', '""') + '"', repr(y).replace(".", mark))
        for x, y in zip(names, numbers.tolist(), strict=True)
    ]
    text = "".join(separator.join(row) + "\n" for row in [("name", "size"), *cells])
    table = read_table(save(text, "a.csv"), is_name=("name", "size").__contains__)
    assert (table.column(0), read_numbers(table, 1).tolist()) == (names, numbers.tolist())
