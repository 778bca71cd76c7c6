import gzip

import numpy as np
import pytest

import pdjax

TEXT = "BAYES\n2\n2 3\n2\n1 0\n2 0 1\n\n2\n0.8 0.2\n\n6\n0.5 0.5 0\n0.1 0.3 0.6\n"
JOINT = np.array([[0.4, 0.4, 0], [0.02, 0.06, 0.12]])


def save(folder, text=TEXT, evidence=None):
    path = folder / "weather.uai"
    path.write_bytes(text.encode())
    if evidence is not None:
        (folder / "weather.uai.evid").write_text(evidence)
    return path


def joint_of(model):
    first, second = model.split(np.exp(-np.asarray(model.energies)) * (1 - np.asarray(model.zeros)))
    return first[:, None] * second


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n").replace(" ", "\t"),
        TEXT.replace("BAYES", "markov").replace("\n", " "),
        "# weather\n" + TEXT.replace("2 3\n", "2 3 # states\n").replace("0.8", "8E-1"),
    ],
)
def test_the_last_variable_runs_fastest(text, tmp_path):
    np.testing.assert_allclose(joint_of(pdjax.read(save(tmp_path, text))), JOINT)


@pytest.mark.parametrize(
    ("text", "pairs"),
    [
        ("0", ()),
        ("1\n0\n", ()),
        ("1 1 2", ((1, 2),)),
        ("1\n1 1 2\n", ((1, 2),)),
        ("2\n1 0\n0 1\n", ((0, 1), (1, 0))),
        ("1\n2 1 0 0 1\n", ((0, 1), (1, 0))),
    ],
)
def test_evidence_with_and_without_a_sample_count(text, pairs, tmp_path):
    assert pdjax.read(save(tmp_path, evidence=text)).structure.evidence == pairs


def test_evidence_lies_beside_a_packed_model_and_can_be_replaced(tmp_path):
    save(tmp_path, evidence="1 1 2")
    (packed := tmp_path / "weather.uai.gz").write_bytes(gzip.compress(TEXT.encode()))
    assert pdjax.read(packed).structure.evidence == ((1, 2),)
    assert pdjax.read(packed, evidence=None).structure.evidence == ()
    assert pdjax.read(packed, evidence={0: 1}).structure.evidence == ((0, 1),)


@pytest.mark.parametrize(
    ("text", "evidence", "message"),
    [
        (TEXT.replace("BAYES", "NET"), None, "line 1: a UAI model must begin with MARKOV or BAYES"),
        (
            TEXT.replace("\n6\n", "\n5\n"),
            None,
            "line 11: .* factor 1 states 5 entries, but needs 6",
        ),
        (TEXT.replace("0.8 0.2", "0.8"), None, "the table before it has the wrong length"),
        (TEXT + "0.5\n", None, "line 14: more numbers follow the last table"),
        (TEXT.replace("0.3", "-0.3"), None, "line 13: .* factor 1 has the negative entry -0.3"),
        (TEXT.replace("0.3", "nan"), None, "line 13: 'nan' is not a finite number"),
        (TEXT.replace("2 0 1", "2 0 2"), None, "line 6: the variable 2 is out of range"),
        (TEXT.replace("2 0 1", "2 0 0"), None, "line 6: .* repeats a variable"),
        ("MARKOV 99999999999", None, "the number of variables 99999999999 is out of range"),
        ("MARKOV 1 2 99999999999 1 0", None, "cut short"),
        ("MARKOV 1 99999999999 0", None, "the number of states 99999999999 is out of range"),
        ("MARKOV 3 9999 9999 9999 1 3 0 1 2 999700029999 1", None, "cut short"),
        (TEXT.replace(".", ","), None, "line 9: the comma before 8 may be part of a number"),
        (TEXT, "", r"\.evid: the file is empty"),
        (TEXT, "1 1 3", r"\.evid, line 1: the state 3 of variable 1 is out of range"),
        (TEXT, "1 2 0", "the variable 2 is out of range"),
        (TEXT, "2 0 1", "promises 2 variables"),
        (TEXT, "2 0 1 0 0", "two different states"),
    ],
)
def test_bad_files_are_named(text, evidence, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        pdjax.read(save(tmp_path, text, evidence))


@pytest.mark.parametrize(
    ("model", "evidence"),
    [("A.UAI", "A.UAI.EVID"), ("a.uai.gz", "a.uai.evid.gz"), ("a.uai.GZ", "a.uai.GZ.evid")],
)
def test_evidence_is_found_in_any_case_and_packing(model, evidence, tmp_path):
    for name, data in ((model, TEXT.encode()), (evidence, b"1 1 2")):
        (tmp_path / name).write_bytes(gzip.compress(data) if name[-1] in "zZ" else data)
    assert pdjax.read(tmp_path / model).structure.evidence == ((1, 2),)
