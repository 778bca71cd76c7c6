"""Edge lists and DIMACS files."""

import numpy as np
import pytest

import pdjax
from pdjax.formats import FormatError
from tests.annealing import brute

STATES = brute.every_state(4)
CLAUSES = [[1, -2], [2, 3, -4], [], [-1, 1]]
FALSE = brute.unsatisfied(CLAUSES, STATES)
GSET = "4 4 \n1 2 1\n2 1 2 \n2 3 -1.5\n3 3 7\n"
CUT = -3.0 * (STATES[:, 0] != STATES[:, 1]) + 1.5 * (STATES[:, 1] != STATES[:, 2])
FILES = {
    "G0": (GSET, CUT),
    "bare.txt": ("# no weights\n4 1\n1 4\n", -1.0 * (STATES[:, 0] != STATES[:, 3])),
    "typed.txt": ("4 2\n1,2,\u22123 # a note\n2;\u00a03;1.5\x1a", -CUT),
    "a.sparse": ("4 2\n1 1 -3\n2 4 5\n", -3 * STATES[:, 0] + 10 * STATES[:, 1] * STATES[:, 3]),
    "a.cnf": (
        "c é\np cnf 4  4\n 1 -2 0 2\n3\nc inside\n-4 0\n0\n-1 1 0\n%\n0\n\n",
        FALSE.sum(axis=1),
    ),
    "plain.wcnf": ("p wcnf 4 4\n0 1 -2 0\n3 2 3 -4 0\n0 0\n5 -1 1 0\n", FALSE @ [0, 3, 0, 5]),
    "top.wcnf": ("p wcnf 4 4 50\n50 1 -2 0\n3 2 3 -4 0\n2 0\n5 -1 1 0\n", FALSE @ [11, 3, 2, 5]),
    "new.wcnf": ("h 1 -2 0\n3 2 3 -4 0\n2 0\n5 -1 1 0\n", FALSE @ [11, 3, 2, 5]),
    "a.col": ("p edge 4 3 2\nn 1 5\ne 1 2\ne 2 1\ne 3 3\n", STATES[:, 0] == STATES[:, 1]),
    "greedy.col": ("p col 4 1\ne 1 2\ne 2 1\n", STATES[:, 0] == STATES[:, 1]),
}


@pytest.mark.parametrize("name", FILES)
def test_files_give_their_energies(name, save):
    text, exact = FILES[name]
    np.testing.assert_array_equal(pdjax.read(save(text, name)).column_energies(STATES.T), exact)


def test_a_graph_has_the_colours_asked_for_or_those_that_greedy_needs(save):
    path = save("p edge 4 4\ne 1 2\ne 2 3\ne 1 3\ne 3 4\n", "a.col")
    assert (pdjax.read(path).choices, pdjax.read(path, colors=5).choices) == (3, 5)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("G0", "", "empty"),
        (
            "G0",
            "3 2\n1 2 1\n",
            "line 2: the header promises 2 edges, but the file has 1; is the file cut",
        ),
        ("G0", "3 1\n1 2 1\n1 3 1\n", "promises 1 edges, but the file has 2"),
        ("G0", "3 2\n1 2 1\n1 3", "line 3: expected 3 numbers"),
        ("G0", "3 1\n\n0 2 1\n", "line 3: the index 0 is out of range"),
        ("G0", "3 1\n1.5 2 1\n", "line 2: the index 1.5 is not a whole number"),
        ("G0", "3 1\n1 2 nan\n", "line 2: 'nan' is not a finite number"),
        ("G0", "3 1\n1 2 1-1\n", "line 2: '1-1' is not"),
        ("G0", "3 1\n1 2 -\n", "line 2: '-' is not"),
        ("G0", "3 1\n1 2 1x", "line 2: '1x' is not"),
        ("G0", "99999999999 0\n", "line 1: the number of variables 99999999999 is out of range"),
        ("a.sparse", "2 2\n1 2 1\n2 1 1\n", "line 3: both 2 1 and 1 2 are listed"),
        ("G0", "My graph\n3 1\n1 2 1\n", "line 1: the first line must hold two numbers"),
        ("G0", "3 1\n1 2 1e308\n", "line 2: the weight 1e308 is out of range"),
        ("G0", "3 1\n1 2 1e-305\n", "G0: the coefficients .* out of range"),
        ("G0", "3 1\n1 2 1,5\n", "line 2: the comma before 5 may be part of a number"),
        ("a.wcnf", "h 2 0\n1,5 2 3 0\n", "line 2: the comma before 5"),
        ("a.wcnf", "1 2 0\nh 99999999 0\n", "line 2: the literal 99999999 is out of range"),
        ("a.wcnf", "1 2 h 0\n", "line 1: 'h' is not a finite number"),
        ("a.col", "p edge 3 1 99999999\ne 1 2\n", "line 1: the number of colours 99999999 is out"),
        ("a.cnf", "1 2 0\n", "no header"),
        ("a.cnf", "p cnf 2\n", "line 1: the header must be"),
        ("a.cnf", "p cnf 2 2\n1 0\n", "promises 2 clauses"),
        ("a.cnf", "p cnf 2 2\n1 0\n2", "line 3: the last clause does not end"),
        ("a.cnf", "p cnf 2 1\nc\n1 -3 0\n", "line 3: the literal -3 is out of range"),
        ("a.wcnf", "-1 1 0\n", "line 1: the weight -1 is negative"),
        ("a.col", "p edge 3 2\ne 1 2\n", "promises 2 edges"),
        ("a.col", "p edge 3 1\ne 1 4\n", "line 2: the vertex 4 is out of range"),
        ("a.col", "e 1 2\n", "no header"),
    ],
)
def test_faulty_files_are_refused_with_the_line_and_the_cause(name, text, message, save):
    with pytest.raises(FormatError, match=message):
        pdjax.read(save(text, name))
