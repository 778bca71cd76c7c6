import jax
import numpy as np
import pytest

import pdjax
from tests.games import oracle
from tests.games.oracle import pick, random_games


@pytest.mark.parametrize("moves", [(5, 4), (3, 2, 3)])
def test_regret_is_at_rounding_level_on_generic_and_degenerate_games(moves, rng, dtype):
    generic = random_games(rng, moves, (100,))
    games = tuple(np.concatenate([x, np.round(x)]).astype(dtype) for x in generic)
    result = jax.device_get(pdjax.nash(games))
    regrets = [oracle.regret(pick(games, i), pick(result.probs, i)) for i in range(200)]
    assert max(regrets[:100]) < 100 * np.finfo(dtype).eps
    assert max(regrets) < (1e-7 if dtype == np.float64 else 2e-4)
    np.testing.assert_allclose(result.regret, regrets, atol=100 * np.finfo(dtype).eps)


def test_a_path_that_float32_cannot_follow_ends_without_crawling(rng, float32):
    result = pdjax.nash(tuple(rng.normal(size=(2, 1000, 8, 8)).astype(float32)))
    assert result.steps.max() < 3000
    assert result.regret.max() < 2e-4


def test_it_is_the_limit_of_qre_whatever_the_units(rng):
    games = random_games(rng, (5, 4), (200,))
    limit = pdjax.nash(tuple(1e-6 * x + 1 for x in games))
    for ours, near in zip(limit.probs, pdjax.qre(games, 1e6).probs, strict=True):
        np.testing.assert_allclose(ours, near, atol=2e-3)


def test_a_mixed_equilibrium_has_the_derivative_of_its_closed_form():
    def column_plays_left(prize):
        rows = prize * np.array([[1.0, 0], [0, 0], [0, 0]]) + np.array([[0.0, 0], [0, 1], [-1, -1]])
        return pdjax.nash((rows, np.array([[0.0, 1], [1, 0], [0, 0]]))).probs[1][0]

    value, slope = jax.jit(jax.value_and_grad(column_plays_left))(2.0)
    assert (value, slope) == pytest.approx((1 / 3, -1 / 9), abs=1e-14)
