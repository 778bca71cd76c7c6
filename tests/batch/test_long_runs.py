"""`minimize` and `anneal`, broken off at a save and then resumed."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import pdjax
from pdjax.batch import CheckpointError
from pdjax.runtime import budget, checkpoint

KEY = jax.random.key(0)


class Killed(Exception):
    pass


def run_in_pieces(call, saves, monkeypatch):
    """Repeats a call that dies after every so many saves, until it gets to its end."""
    save, made = checkpoint.Checkpoint.save, []

    def save_and_die(self, name, tree):
        save(self, name, tree)
        made.append(name)
        if len(made) % saves == 0:
            raise Killed

    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr(checkpoint.Checkpoint, "save", save_and_die)
    for deaths in range(100):
        try:
            return call(), deaths
        except Killed:
            continue
    raise AssertionError("the run makes no progress from one save to the next")


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


@pytest.mark.parametrize("traceable", [True, False])
def test_minimize_resumes_to_the_unbroken_answer(traceable, tmp_path, monkeypatch):
    def call(fn=rosenbrock, **options):
        options = {"max_evaluations": 300, "traceable": traceable} | options
        return pdjax.gaussian.minimize(KEY, fn, np.zeros(3), **options)

    resumed, deaths = run_in_pieces(lambda: call(checkpoint=tmp_path), 11, monkeypatch)
    assert deaths >= 2
    chex.assert_trees_all_close(resumed.answers(), call().answers(), rtol=1e-9)
    with pytest.raises(CheckpointError, match="another function"):
        call(lambda x: jnp.sum(x**2), checkpoint=tmp_path)
    with pytest.raises(CheckpointError, match="other inputs"):
        call(scale=2.0, checkpoint=tmp_path)


def test_anneal_resumes_to_the_unbroken_answer(tmp_path, monkeypatch, rng):
    couplings = scipy.sparse.random_array(
        (400, 400), density=0.01, rng=rng, data_sampler=rng.standard_normal
    )
    model = pdjax.models.ising(couplings)

    def call(key=KEY, **options):
        return pdjax.anneal(key, model, sweeps=400, replicas=64, workers=1, **options)

    unbroken = call()
    monkeypatch.setattr(budget.Pace, "stint", lambda self, most, deadline: int(min(most, 25)))
    resumed, deaths = run_in_pieces(lambda: call(checkpoint=tmp_path), 5, monkeypatch)
    assert deaths >= 4
    chex.assert_trees_all_equal(resumed, unbroken)
    with pytest.raises(CheckpointError, match="other inputs"):
        call(jax.random.key(1), checkpoint=tmp_path)
    with pytest.raises(ValueError, match="without a time_limit"):
        call(time_limit=1, checkpoint=tmp_path)


TABLES = [((0, 1), [[1.0, 2.0], [3.0, 4.0]])]


@pytest.mark.parametrize(
    "build",
    [
        lambda other: (pdjax.models.qubo if other else pdjax.models.ising)(np.eye(2, k=1)),
        lambda other: pdjax.models.factor_graph([2, 2], TABLES, {np.int64(0): np.int64(other)}),
    ],
    ids=["kind", "evidence"],
)
def test_anneal_refuses_the_checkpoint_of_another_model_with_equal_arrays(build, tmp_path):
    for _ in range(2):
        pdjax.anneal(KEY, build(0), sweeps=5, checkpoint=tmp_path)
    with pytest.raises(CheckpointError, match="other inputs"):
        pdjax.anneal(KEY, build(1), sweeps=5, checkpoint=tmp_path)
