"""What all commands have in common."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import pdjax
from pdjax.runtime import programs
from tests.formats.samples import SAMPLES

# Each command with a file that it reads, and what else it needs.
COMMANDS = {
    "qre": ("payoffs.nfg",),
    "nash": ("tree.efg",),
    "fit": ("outcomes.nfg", "counts.csv"),
    "anneal": ("graph.txt",),
    "infer": ("weather.uai",),
    "reweight": ("people.csv", "--mean", "âge=30"),
}


@pytest.fixture
def folder(save, tmp_path, monkeypatch):
    for name, text in SAMPLES.items():
        save(text, name)
    save("1 0 1", "weather.uai.evid")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def refusal(outcome):
    code, output, error = outcome
    assert (code, output, error.count("\n")) == (2, "", 1)
    assert error[:-1].isprintable()
    return error


@pytest.mark.parametrize("name", COMMANDS)
def test_a_file_that_cannot_be_used_is_named_in_one_line(name, command, folder, save):
    good, *rest = COMMANDS[name]
    (folder / f"folder.{good}").mkdir()
    save("", f"empty.{good}")
    save(bytes(range(256)), f"binary.{good}")
    save("\x1b[2J\n\x1b[2J", f"escape.{good}")
    for file, cause in [
        (f"missing.{good}", "No such file"),
        (f"folder.{good}", "Is a directory"),
        (f"empty.{good}", "the file is empty"),
        (f"binary.{good}", "not UTF-8"),
        (f"escape.{good}", "line 1"),
        (
            "formula.cnf" if name != "anneal" else "tree.efg",
            "line 1" if name == "reweight" else "must end in",
        ),
    ]:
        error = refusal(command(name, file, *rest))
        assert error.startswith(f"pdjax: {file}")
        assert cause in error


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("solve", "No such command"),
        ("qre", "Missing argument"),
        ("qre payoffs.nfg --x", "No such option"),
        ("qre payoffs.nfg -b -1", "beta must be"),
        ("qre payoffs.nfg -b 1 -b 2 -b 3", "once for each of the 2 players"),
        ("qre payoffs.nfg --plot payoffs.nfg", "a picture's name must end in"),
        ("qre payoffs.nfg --plot nowhere/a.png", "no such folder"),
        ("fit payoffs.nfg outcomes.nfg", "needs a game and its counts"),
        ("fit outcomes.nfg counts.csv --separator ab", "give one character"),
        ("anneal graph.txt --time-limit -1", "--time-limit must be"),
        ("anneal graph.txt --seed -1", "from 0 to"),
        ("anneal graph.txt -o graph.txt", "is never written over"),
        ("anneal graph.txt -o .", "not an ordinary file"),
        ("anneal graph.txt --ignore-evidence", "only for .uai files"),
        ("anneal weather.uai -o weather.uai.evid", "is never written over"),
        ("infer weather.uai --mar weather.uai.evid", "is never written over"),
        ("infer weather.uai --mar out --pr ./out", "cannot share one file"),
        ("infer weather.uai --evidence seen.evid --ignore-evidence", "not both"),
        ("infer weather.uai --memory nan", "--memory must be"),
        ("reweight people.csv --targets targets.csv -o targets.csv", "is never written over"),
    ],
)
def test_bad_arguments_are_refused_and_change_no_file(line, cause, command, folder):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert cause in refusal(command(*line.split()))
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def launch(*arguments, **settings):
    environment = os.environ | {"PYTHONPATH": str(Path(pdjax.__file__).parent.parent)}
    environment |= settings.pop("env", {})
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, stderr=subprocess.PIPE, text=True, **settings)


def test_a_private_file_stays_private_when_it_is_replaced(command, folder, save):
    output = save("old", "weights.csv")
    output.chmod(0o600)
    assert command("reweight", *COMMANDS["reweight"], "--output", output)[0] == 0
    assert output.read_bytes() != b"old"
    assert output.stat().st_mode & 0o777 == 0o600


def test_help_loads_no_numerical_library():
    program = f"""
import sys, pdjax.cli.app as app
codes = [app.run([*name.split(), "--help"]) for name in {["", "demo", *COMMANDS]}]
sys.exit(any(codes) or "numpy" in sys.modules)"""
    finished = launch("-c", program, stdout=subprocess.PIPE)
    assert (finished.returncode, finished.stdout.count("Usage: pdjax")) == (0, 8)


@pytest.mark.skipif(os.name != "posix", reason="only POSIX has SIGPIPE")
def test_a_closed_pipe_and_a_cache_that_cannot_be_written_pass_in_silence(folder):
    reading, writing = os.pipe()
    os.close(reading)
    cache = {"JAX_COMPILATION_CACHE_DIR": str(folder / "graph.txt" / "cache")}
    finished = launch(
        "-m", "pdjax", "infer", "weather.uai", "--pr", "out", stdout=writing, env=cache
    )
    os.close(writing)
    assert (finished.returncode, finished.stderr) == (-13, "")
    assert float((folder / "out").read_text().split()[1]) == pytest.approx(np.log10(0.205))


def test_the_demo_gives_the_gradient_of_its_equilibrium(command):
    result = json.loads(command("demo", "--json")[1])
    goals, step = np.array([[0.55, 0.95], [0.9, 0.65]]), 1e-5 * np.eye(4)[1].reshape(2, 2)
    above, below = (pdjax.qre((x, 1 - x), 3.0).probs[0][0] for x in (goals + step, goals - step))
    assert result["gradient"][0][1] == pytest.approx(float(above - below) / 2e-5, rel=1e-5)


def test_a_stored_program_is_traced_once_for_each_shape_and_option(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "_folder", tmp_path)
    traces = []

    def power(values, exponent):
        traces.append(exponent)
        return jax.tree.map(lambda x: x**exponent, values)

    def run(values, exponent):
        return programs.call(power, {"x": np.array(values)}, exponent=exponent)["x"].tolist()

    assert [run([2.0], 2), run([3.0], 2), run([3.0], 3), run([3, 4], 2)] == [
        [4],
        [9],
        [27],
        [9, 16],
    ]
    assert traces == [2, 3, 2]
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    assert (run([5.0], 2), run([6.0], 2), traces) == ([25], [36], [2, 3, 2, 2])
