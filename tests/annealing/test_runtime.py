import os
import signal
import threading

import jax
import jax.numpy as jnp
import pytest

from pdjax import Status
from pdjax.runtime import cores
from pdjax.runtime.budget import Budget


def test_a_budget_gives_its_first_reason():
    budget = Budget(steps=10)
    assert (budget.status, budget.fraction(pending=5)) == (Status.RUNNING, 0.5)
    budget.spent = 10
    assert budget.status == Status.BUDGET_SPENT
    budget.stop(Status.TARGET_REACHED)
    budget.stop(Status.CONVERGED)
    assert budget.status == Status.TARGET_REACHED


def test_a_second_ctrl_c_raises(ctrl_c):
    budget = Budget()
    with budget.interruptible():
        os.kill(os.getpid(), signal.SIGINT)
        assert budget.status == Status.INTERRUPTED
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_workers_run_at_once_with_the_callers_float_width():
    meeting = threading.Barrier(2, timeout=60)

    def width(item):
        meeting.wait()
        return item, jnp.result_type(float).name

    with jax.enable_x64(False), cores.workers(2, lambda: None, meeting.abort) as spread:
        assert spread(width, "ab") == [("a", "float32"), ("b", "float32")]


def test_one_workers_error_cancels_the_others():
    cancelled = threading.Event()

    def work(item):
        return cancelled.wait(60) if item else 1 / item

    with pytest.raises(ZeroDivisionError), cores.workers(2, lambda: None, cancelled.set) as spread:
        spread(work, [1, 0])
    assert cancelled.is_set()
