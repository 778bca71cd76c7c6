import json
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from tests.formats.samples import OUTCOMES, PAYOFFS


def test_qre_prints_a_table_or_json(save, command, tmp_path):
    code, output, _ = command(
        "qre", save(OUTCOMES, "game.nfg"), "--beta", 2, "--plot", tmp_path / "branch.png"
    )
    assert code == 0
    assert all(text in output for text in ('"Hard"#1', "[red]Bob", "0.880797"))
    assert (tmp_path / "branch.png").stat().st_size > 0
    result = json.loads(command("qre", save(PAYOFFS, "game.nfg"), "--json")[1])
    assert (result["ok"], result["status"]) == (True, "converged")
    assert result["probs"][0][1] == pytest.approx(1 / (1 + np.exp(-1)))


def test_nash_prints_json_without_infinities(save, command):
    result = json.loads(command("nash", save(PAYOFFS, "game.nfg"), "--json")[1])
    assert (result["probs"], result["logits"][0], result["regret"]) == ([[0, 1]] * 2, [None, 0], 0)


def test_fit_reads_counts_by_name_or_number(save, command):
    table = "Monday\nPlayer;Move;Count\n"
    table += "Åsa;Quiet;2.000\n1; talk ;7.970\nÅsa;2;30,0\n2;1;10\n2;talk;40\n"
    result = json.loads(
        command("fit", save(OUTCOMES, "game.nfg"), save(table, "seen.csv"), "--json")[1]
    )
    assert result["beta"] == pytest.approx(np.log(4))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("Ann,3,5", "line 3: the move '3' is not one of"),
        ("Cat,1,5", "line 3: the player 'Cat' is not one of"),
        ("Ann,1,-5", "line 3: the count '-5'"),
        ('Ann,1,"1,200"', "line 3: '1,200' in column 'count' leaves the decimal mark in doubt"),
    ],
)
def test_bad_counts_exit_with_one_line(save, command, row, message):
    counts = save(f"player,move,count\nBob,1,4\n{row}\n", "seen.csv")
    code, output, error = command("fit", save(PAYOFFS, "game.nfg"), "--counts", counts)
    assert (code, output, error.count("\n")) == (2, "", 1)
    assert message in error


def test_a_failed_solve_exits_with_one_line(save, command):
    code, _, error = command("qre", save(PAYOFFS, "game.nfg"), "--beta", 1e308)
    assert (code, error.count("\n")) == (1, 1)


def test_names_stay_text_in_a_table_and_a_picture(save, command, tmp_path):
    names = ["_$\\frac$", "\x1b[2J:smile:", "数据"]
    text = OUTCOMES.replace("Åsa", names[0]).replace("quiet", names[1]).replace("talk", names[2])
    game, picture = save(text.replace("#1", "$^$\x07"), "game.nfg"), tmp_path / "branch.svg"
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        code, output, error = command("qre", game, "--plot", picture)
    assert (code, error.count("\n")) in [(0, 0), (0, 1)]  # The font may lack Chinese.
    assert output.splitlines()[3:7] == [
        "Player     Move             Probability    Payoff",
        "-------------------------------------------------",
        "_$\\frac$   \\x1b[2J:smile:      0.268941   1.53788",
        "           数据                0.731059",
    ]
    drawn = set(ElementTree.parse(picture).getroot().itertext())
    assert {'"Hard"$^$\\x07\\', "_$\\frac$: \\x1b[2J:smile:", "[red]Bob: 数据"} <= drawn
