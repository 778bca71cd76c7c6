import json

import numpy as np
import pytest

from benchmarks.inference.references import read_marginals
from tests.formats.test_uai import JOINT, save


def test_the_command_prints_and_writes_the_competitions_files(command, tmp_path):
    path, mar, pr = save(tmp_path, evidence="1 1 1"), tmp_path / "out.MAR", tmp_path / "out.PR"
    code, output, _ = command("infer", path, "--mar", mar, "--pr", pr)
    assert code == 0
    assert "are exact" in output
    assert "0.869565" in output
    np.testing.assert_allclose(read_marginals(mar), [[0.4 / 0.46, 0.06 / 0.46, 0], [0, 1, 0]])
    assert float(pr.read_text().removeprefix("PR\n")) == pytest.approx(np.log10(0.46))
    result = json.loads(command("infer", path, "--json", "--ignore-evidence")[1])
    assert "sampler" not in result
    assert result["exact"] is True
    assert result["log_z"] == pytest.approx(0, abs=1e-12)
    assert result["marginals"] == [pytest.approx(JOINT.sum(1)), pytest.approx(JOINT.sum(0))]


def test_the_command_names_impossible_evidence(command, tmp_path):
    code, output, error = command("infer", save(tmp_path, evidence="2 0 0 1 2"))
    assert (code, output) == (2, "")
    assert "the evidence is impossible" in error


def test_one_failed_write_replaces_neither_file(command, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("gzip.compress", full)
    (mar := tmp_path / "out.MAR").write_text("old")
    code, _, error = command("infer", save(tmp_path), "--mar", mar, "--pr", tmp_path / "out.PR.gz")
    assert (code, mar.read_text(), len(list(tmp_path.iterdir()))) == (2, "old", 2)
    assert "No space left" in error
