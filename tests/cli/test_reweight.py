"""`pdjax reweight` on tables as people save them."""

import csv
import gzip
import io
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pdjax import maxent
from tests.maxent.test_tables import CLEAN, TARGETS

OPTIONS = ["--total", "sex:f=60", "--total", "sex:m=40", "--mean", "age=45", "--weights", "design"]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def expected():
    _, sex, age, _, design = np.loadtxt(CLEAN.splitlines()[1:], str, delimiter=",").T
    features = np.column_stack([sex == "f", sex == "m", age.astype(float)])
    solution = maxent.solve(features, [0.6, 0.4, 45], measure=design.astype(float))
    return 100 * np.asarray(solution.probs)


@pytest.fixture
def reweight(command, tmp_path):
    def run(text, *options):
        (tmp_path / "in.csv").write_bytes(text.encode())
        return command("reweight", tmp_path / "in.csv", *options)

    return run


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.rstrip(),
        CLEAN.replace("\n0", "\n#0"),
        "# id, sex, age, pay, design\n" + CLEAN.replace("009", "# checked, twice\n009"),
        "Pay survey, wave 2\n\n" + CLEAN,
        "Pay survey, wave 2;;;;\nSource;HR;;;\n" + SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        CLEAN.replace("009", ",,,,\n  \n009") + "\n\n",
        CLEAN.replace("sex,age", " Sex ,AGE").replace("008,f", "008,F ").replace("9,m", "9, M"),
    ],
)
def test_saved_forms_give_the_same_weights(text, reweight, expected):
    code, output, _ = reweight(text, *OPTIONS, "--json")
    assert code == 0
    assert_allclose(json.loads(output)["weights"], expected)


def test_rows_come_back_as_they_went_in(reweight, tmp_path, expected):
    text = "\ufeff" + SEMICOLONS.replace("\n", "\r\n").replace("008", '"a;""b""\nc"')
    code, output, _ = reweight(text, *OPTIONS)
    assert code == 0
    assert "Effective sample size" in output
    written = (tmp_path / "in.weighted.csv").read_bytes().decode().split("\r\n")[:-1]
    rows, _, cells = zip(*(line.rpartition(";") for line in written), strict=True)
    assert list(rows) == text.split("\r\n")[:-1]
    assert cells[0] == "weight"
    assert_allclose([float(cell.replace(",", ".")) for cell in cells[1:]], expected)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "Census\nColumn;Category;Target\nsex;f;60\nsex;m;40\nage;;45,0\n"),
        ("t.csv", "variable,level,count,total\nsex,f,60,\nsex,m,40,\nage,,,4500\n"),
        ("t.json", json.dumps(TARGETS)),
    ],
)
def test_targets_in_a_file(name, text, reweight, tmp_path, expected):
    (tmp_path / name).write_text(text)
    _, output, _ = reweight(CLEAN, "--targets", tmp_path / name, "--weights", "design", "--json")
    assert_allclose(json.loads(output)["weights"], expected)


def test_resembling_a_file_with_an_audit(reweight, tmp_path):
    other, output = tmp_path / "other.csv.gz", tmp_path / "out.csv"
    other.write_bytes(gzip.compress(b"SEX,age,pay\nf,40,3000\nm,44,2000\n"))
    options = "--like", other, "--outcome", "pay", "--weights", "design", "-o", output
    code, report, _ = reweight(CLEAN, *options)
    rows = list(csv.DictReader(output.read_text().splitlines()))
    ages, pay, weights = ([float(row[name]) for row in rows] for name in ("age", "pay", "weight"))
    assert code == 0
    assert_allclose(np.average(ages, weights=weights), 42)
    assert "Verdict: ill-defined" in report
    assert f"difference of {2500 - np.average(pay, weights=weights):.6g}" in report


def test_treated_rows_keep_a_weight_of_one(reweight):
    _, output, _ = reweight(CLEAN, "--treated", "sex=F", "--on", "age", "--cap", 1.17, "--json")
    weights = np.array(json.loads(output)["weights"])
    assert weights[[0, 1, 5]].tolist() == [1, 1, 1]
    assert_allclose(weights[2:5] @ [25.5, 52.5, 47.5], 30.5 + 41.5 + 60.5)
    assert_allclose(weights.max(), 1.17)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN.replace("25.5", ""), [], "column 'age', line 4 (data row 3): the cell is missing"),
        (CLEAN.replace("25.5", "NA"), [], "column 'age', line 4 (data row 3): the cell is missing"),
        (CLEAN.replace("9,m", "9,"), [], "column 'sex', line 4 (data row 3): the cell is missing"),
        (CLEAN.replace("25.5", "25y"), [], "line 4: '25y' in column 'age' is not a number"),
        (CLEAN.replace("9,m", "9,x"), [], "line 4 (data row 3): category 'x' has no target"),
        (CLEAN.replace(",1.5", ",-1"), [], "line 5 (data row 4): -1 is not a weight"),
        (
            CLEAN,
            ["--total", "sex:x=5"],
            "category 'x' of column 'sex' has a target of 5 but no rows",
        ),
        (
            CLEAN,
            ["--total", "design:1=50", "--total", "design:2=30", "--total", "design:1.5=21"],
            "totals disagree: column 'sex' adds up to 100, column 'design' adds up to 101",
        ),
        (CLEAN, ["--mean", "height=2"], "no column is named 'height'"),
        (CLEAN, ["--mean", "age=40"], "already has such a target"),
        (CLEAN, ["--mean", "pay=2,000"], "plain number"),
        (CLEAN[:-9], [], "line 7: the row has 3 cells"),
        (CLEAN.replace("010", '"010'), [], "line 5: the quotes"),
        (CLEAN + "Total,f,258,12800,7.5\n", [], "line 8: the last row holds totals"),
        (CLEAN.replace(",", ";").replace(".5", ".500"), [], "decimal mark in doubt"),
        (CLEAN.replace("008", "0\0"), [], "line 3: a NUL byte"),
        (CLEAN.replace("009", "#009"), [], "line 4: this may be a comment or a row"),
        ("", [], "the file is empty"),
        (CLEAN.splitlines()[0], [], "no rows under it"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(text, options, message, reweight, tmp_path):
    code, _, error = reweight(text, *OPTIONS, *options)
    assert (code, error.count("\n")) == (2, 1)
    assert message in error
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_the_input_is_never_written_over(reweight, tmp_path):
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    code, _, error = reweight(CLEAN, *OPTIONS, "-o", tmp_path / "link.csv")
    assert (code, (tmp_path / "in.csv").read_text()) == (2, CLEAN)
    assert "never written over" in error


def test_a_failed_write_leaves_the_old_output(reweight, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    (tmp_path / "in.weighted.csv").write_text("old")
    assert reweight(CLEAN, *OPTIONS)[0] == 2
    assert (tmp_path / "in.weighted.csv").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


def test_no_written_cell_is_a_formula_and_nothing_else_changes(reweight, tmp_path):
    runs = ["=1+1", '=HYPERLINK("a","b")', "@SUM(A1)", "-2+3", "+cmd|x!A0", "\t=A1"]
    stays = ["007", "-1.5e-3", "-ve", "+44 20 7946", "@ann", "="]
    rows = [
        [*row, *cells]
        for row, *cells in zip(
            csv.reader(CLEAN.splitlines()), ["=note", *runs], ["more", *stays], strict=True
        )
    ]
    text = io.StringIO()
    csv.writer(text).writerows(rows)

    def written(*options):
        code, report, _ = reweight(text.getvalue(), *OPTIONS, "--weight-name", "=w", *options)
        assert code == 0
        with (tmp_path / "in.weighted.csv").open(newline="") as file:
            return report, list(csv.reader(file))

    report, guarded = written()
    assert "now with ' before them: 8." in report
    assert [row[:-1] for row in guarded] == [[*row[:5], "'" + row[5], row[6]] for row in rows]
    assert guarded[0][-1] == "'=w"
    assert [row[:-1] for row in written("--verbatim")[1]] == rows
