import io
import pickle

import jax
import numpy as np
import pytest
from scipy import optimize

from pdjax import SolveError, Status, gaussian
from tests.gaussian.objectives import SIZE, height, landscape

KEY = jax.random.key(0)
START = np.full(SIZE, 3.0)


def test_resuming_from_saved_arrays_is_the_same_as_never_stopping():
    args = landscape(ripple=10)
    whole = gaussian.minimize(KEY, height, START, args=args, max_evaluations=6000)
    assert whole.restarts >= 2
    state = gaussian.init(KEY, START, max_evaluations=100)
    for budget in (100, 1234, 6000):
        file = io.BytesIO()
        np.savez(file, *jax.tree.leaves(state))
        file.seek(0)
        state = jax.tree.structure(state).unflatten(np.load(file).values())
        found = gaussian.resume(state, height, args=args, max_evaluations=budget)
        state = pickle.loads(pickle.dumps(found.search))
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(whole), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_ask_and_tell_follow_the_same_path_as_minimize():
    args, evaluate = landscape(100), jax.jit(jax.vmap(height, (0, None)))
    state = gaussian.init(KEY, START, max_evaluations=400)
    np.testing.assert_array_equal(gaussian.ask(state)[0], START)
    while state.running:
        state = gaussian.tell(state, evaluate(gaussian.ask(state), *args))
    whole = gaussian.minimize(KEY, height, START, args=args, max_evaluations=400)
    np.testing.assert_allclose(gaussian.result(state).x, whole.x, rtol=1e-9)


def test_a_result_can_be_read_at_any_time_once_a_value_is_finite():
    state = gaussian.tell(gaussian.init(KEY, START), [np.nan] * 8)
    with pytest.raises(SolveError, match="NaN or infinite"):
        gaussian.result(state)
    points = gaussian.ask(state)
    found = gaussian.result(gaussian.tell(state, [5, 4, 3, 2, 1, 2, 3, 4]))
    assert (found.status, found.value, found.evaluations) == (Status.INTERRUPTED, 1, 16)
    np.testing.assert_allclose(found.x, points[4], rtol=1e-14)


def test_tell_refuses_the_wrong_number_of_values():
    with pytest.raises(ValueError, match=r"values must have shape \(8,\)"):
        gaussian.tell(gaussian.init(KEY, START), [1.0, 2.0])


def test_a_simulator_may_change_its_input_and_its_errors_come_through():
    def simulate(x, goal):
        x -= goal
        return float(np.linalg.norm(x))

    found = gaussian.minimize(KEY, simulate, START, args=(2,), target=1e-6, traceable=False)
    np.testing.assert_allclose(found.x, 2, atol=1e-6)
    with pytest.raises(ZeroDivisionError):
        gaussian.minimize(KEY, lambda x: 1 / 0, START, traceable=False)


def scipy_minimize(fun=optimize.rosen, **options):
    return optimize.minimize(fun, np.zeros(SIZE), method=gaussian.scipy_method, **options)


@pytest.mark.parametrize("bounds", [[(None, 0.8)] * SIZE, optimize.Bounds(-5, 0.8)])
def test_scipy_method_agrees_with_scipy_under_bounds(bounds):
    expected = optimize.minimize(optimize.rosen, np.zeros(SIZE), bounds=bounds, tol=1e-14)
    found = scipy_minimize(bounds=bounds)
    assert found.success
    assert found.fun == optimize.rosen(found.x) <= expected.fun + 1e-10
    np.testing.assert_allclose(found.x, expected.x, atol=1e-5)


@pytest.mark.parametrize("options", [{"maxfev": 85}, {"maxiter": 10}])
def test_scipy_method_keeps_to_its_limits(options):
    seen = []
    found = scipy_minimize(
        lambda x, c: np.sum(x - c) ** 2, args=(1,), options=options, callback=seen.append
    )
    assert (found.success, found.nfev, found.nit, len(seen)) == (False, 80, 10, 10)
    np.testing.assert_array_equal(seen[-1], found.x)


def test_scipy_method_stops_when_its_callback_says_so():
    def stop(intermediate_result):
        if intermediate_result.fun < 1:
            raise StopIteration

    found = scipy_minimize(callback=stop)
    assert 0.1 < found.fun < 1
    assert "StopIteration" in found.message


def test_scipy_method_refuses_constraints():
    with pytest.raises(ValueError, match="constraints are not supported"):
        scipy_minimize(constraints={"type": "eq", "fun": np.sum})
