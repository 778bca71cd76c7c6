"""DataFrames in place of arrays."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pdjax import SolveError, maxent

CLEAN = """id,sex,age,pay,design
007,f,30.5,1200,1
008,f,41.5,2100,2
009,m,25.5,1500,1
010,m,52.5,3300,1.5
011,m,47.5,2800,1
012,f,60.5,1900,1
"""
TARGETS = {"sex": {"f": 60, "m": 40}, "age": 45}


@pytest.fixture
def people(tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN)
    return pd.read_csv(tmp_path / "clean.csv")


@pytest.fixture
def expected(people):
    features = np.column_stack([people.sex == "f", people.sex == "m", people.age])
    return 100 * np.asarray(maxent.solve(features, [0.6, 0.4, 45], measure=people.design).probs)


def test_data_frames_work_throughout(people, expected):
    people["sex"] = people.sex.astype("category")
    assert_allclose(100 * maxent.solve(people, TARGETS, measure="design").probs, expected)
    totals = {" SEX": {"F": 60, "m ": 40}, "Age": maxent.Total(4500)}
    found = maxent.reweight(people, totals, weights="design")
    assert_allclose(found.weights, expected)
    assert_allclose(found.effective_size, 100**2 / (expected @ expected))
    assert_allclose(found.balance[0][1:], [0.6, 0.6, 4 / 7.5, 0.6])
    assert found.audit("age").level == "correct"
    assert maxent.audit(people, TARGETS, "pay", given="sex").cells == ["f", "m"]
    with pytest.raises(SolveError, match=r"sex\[.\] = 0\.\d, age = 58; these conflict"):
        maxent.reweight(people, TARGETS | {"age": 58}, weights="design")


def test_resembling_another_frame(people):
    other = pd.DataFrame({"sex": ["f", "F", "m"], "age": [35, 45, 49]})
    found = maxent.reweight(people, other, weights="design")
    assert_allclose([entry.after for entry in found.balance], [2 / 3, 1 / 3, 43])


def test_a_missing_cell_in_a_frame_is_named(people):
    people.loc[3, "sex"] = None
    with pytest.raises(ValueError, match="column 'sex', row 3: the cell is missing"):
        maxent.solve(people, TARGETS)
