"""Gambit's formats."""

import numpy as np
import pytest

import pdjax
from pdjax.formats import FormatError
from tests.formats.samples import OUTCOMES, PAYOFFS, TREE

DILEMMA = np.array([[3, 0], [4, 1]])


@pytest.mark.parametrize("text", [PAYOFFS, OUTCOMES])
def test_both_forms_give_the_same_game(save, text):
    np.testing.assert_array_equal(pdjax.read(save(text, "game.nfg")).payoffs, [DILEMMA, DILEMMA.T])


def test_a_tree_adds_inner_outcomes_and_keeps_the_files_numbering(save):
    game = pdjax.read(save(TREE, "game.efg"))
    assert game.payoffs.tolist() == [[0, 2], [2, 4], [0, 2], [-1, 0], [12, 14]]
    assert game.chance.tolist() == [0.25, 0.75]
    assert (game.sizes, game.labels.sets) == (((3, 2), (1,)), (("late", "2"), ("1",)))


def test_names_are_kept_as_they_are_written(save):
    labels = pdjax.read(save(OUTCOMES.replace('"talk"', '""'), "game.nfg")).labels
    assert (labels.title, labels.players) == ('"Hard"#1\\', ("Åsa", "[red]Bob"))
    assert labels.moves == ((("quiet", "2"),),) * 2


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (PAYOFFS, "0 4", "0 nan", "line 4: 'nan' is not a finite number"),
        (PAYOFFS, "0 4", "0 1e999", "line 4: '1e999' is not a finite number"),
        (PAYOFFS, "1 1\n", "1 1 7", "line 4: the header promises 8 payoffs, but the file has 9"),
        (PAYOFFS, "0 4 1 1", "", "line 3: .* has 4; is the file cut short"),
        (PAYOFFS, "{ 2 2 }", "{ 1000000 1000000 }", "line 1: .* the limit is"),
        (OUTCOMES, "1 3 2 4", "1 3 2 5", "line 13: the outcome 5 is out of range"),
        (OUTCOMES, "0, 4 }", "0 }", "line 9: an outcome has 1 payoffs for 2 players"),
        (PAYOFFS, "0 4", "0 1/0", "line 4: '1/0' is not a finite number"),
        (PAYOFFS, "{ 2 2 }", "{ 2 0 }", "line 1: the number of player 2's moves 0 is out"),
        (PAYOFFS, '"Bob"', '"Bob" ' * 24, "line 1: the game has 25 players"),
        (PAYOFFS, "3 3 4", "{" * 9999, "line 3: expected an outcome's name"),
        (OUTCOMES, "0, 4 }", "0, 4", "line 10: expected a payoff or }, but found '{'"),
        (TREE, 't "" 2\n', 't "" 9\n', "line 8: expected the payoffs of outcome 9"),
        (TREE, 't "" 0', 't "" 3 "" { 3 5 }', r"line 8: outcome 3 had the payoffs \[3.0, 4.0\]"),
        (TREE, 't "" 0', 'c "" 1 "" { "" 1/2 "" 1/2 } 0', "line 8: .* other probabilities"),
        (TREE, 'p "" 2', 'p "" 3', "line 9: the player 3 is out of range"),
        (TREE, ' "late" { "a" "b" "c" }', "", "line 6: information set 1 has no actions"),
        (TREE, "10 }", '10 }\nt "" 0', "line 11: expected nothing after the last node"),
        (TREE, 't "" 0\n', 'x "" 0\n', "line 8: expected a node"),
        (TREE, 't "" 0\n', 'c "" 7 "" { "" 1 } 0\n' * 8000 + 't "" 0\n', "depth² exceed"),
        (TREE, '"c" } 0\n', '"c" ' + '"" ' * 8192 + "} 0\n" + 't "" 0\n' * 8192, "8,198 actions"),
        (TREE, "0.75", "0.5", "line 2: .*sum to 0.75"),
        (
            TREE,
            '2 1 "" { "x" }',
            '1 2 "" { "x" }',
            "line 9: information set 2 had 2 actions, not 1",
        ),
        (TREE, 'p "" 2 1 "" { "x" } 3\n', 'p "" 1 2 0\nt "" 0\n', "line 9: imperfect recall"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_is_given_with_its_line(save, text, old, new, message):
    with pytest.raises(FormatError, match=message):
        pdjax.read(save(text.replace(old, new), f"bad.{text[:3]}"))
