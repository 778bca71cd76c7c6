"""`minimize` as a method of `scipy.optimize.minimize`."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from numpy.typing import NDArray

from pdjax.core.status import Status
from pdjax.gaussian._function import as_function
from pdjax.gaussian._minimize import init, result, search_on_host
from pdjax.gaussian._search import Search

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

_MESSAGES = {
    Status.CONVERGED: "The last run stopped improving.",
    Status.TARGET_REACHED: "The target was reached.",
    Status.BUDGET_SPENT: "The evaluations or iterations ran out.",
    Status.INTERRUPTED: "The callback raised StopIteration.",
}


def scipy_method(
    fun: Callable[..., Any],
    x0: NDArray[Any],
    args: tuple[Any, ...] = (),
    *,
    bounds: Any = None,
    constraints: Any = (),
    callback: Callable[..., Any] | None = None,
    seed: int = 0,
    maxfev: int | None = None,
    maxiter: int | None = None,
    tol: float | None = None,
    disp: bool = False,
    jac: object = None,
    hess: object = None,
    hessp: object = None,
    **options: Any,
) -> "OptimizeResult":
    """Pass this as `method=` to `scipy.optimize.minimize`, which supplies the arguments.

    `fun` is called from Python on NumPy arrays. Bounds and callbacks take SciPy's forms, and
    derivatives are ignored, as is `tol`: a run goes on until rounding stops it.

    SciPy's `options` may hold `seed`, `maxfev`, `maxiter` (batches), `disp`, and the keywords of
    `init`, such as `scale`, `target` and `restarts`.

    Examples:
        >>> from scipy.optimize import minimize, rosen
        >>> from pdjax import gaussian
        >>> found = minimize(rosen, [0, 0], method=gaussian.scipy_method, bounds=[(-2, 0.5)] * 2)
        >>> found.x.round(3).tolist(), found.success
        ([0.5, 0.25], True)
    """
    from scipy.optimize import Bounds, OptimizeResult

    if constraints:
        raise ValueError("constraints are not supported; give bounds, or return inf from fun")
    if isinstance(bounds, Bounds):
        options.update(lower=bounds.lb, upper=bounds.ub)
    elif bounds is not None:
        options.update(
            lower=[-np.inf if low is None else low for low, _ in bounds],
            upper=[np.inf if high is None else high for _, high in bounds],
        )
    if maxfev is not None:
        options.update(max_evaluations=maxfev)

    def summary(state: Search) -> "OptimizeResult":
        report = OptimizeResult()
        report.update(x=np.array(state.best_point, np.float64), fun=float(state.best_value))
        report.update(nfev=int(state.evaluations), nit=int(state.batches))
        return report

    def after_batch(state: Search) -> bool:
        try:
            if callback is not None:
                _call_back(callback, summary(state))
        except StopIteration:
            return True
        return maxiter is not None and int(state.batches) >= maxiter

    def objective(x: NDArray[Any]) -> Any:
        return fun(x.astype(np.float64), *args)

    state = init(jax.random.key(seed), x0, **options)
    state = search_on_host(state, as_function("fun", objective, ()), after_batch)
    status, report = Status(int(result(state).status)), summary(state)
    if status == Status.INTERRUPTED and maxiter is not None and report.nit >= maxiter:
        status = Status.BUDGET_SPENT
    if status == Status.BUDGET_SPENT and state.schedule.restarts > 0 and "target" not in options:
        status = Status.CONVERGED
    success = status in (Status.CONVERGED, Status.TARGET_REACHED)
    report.update(success=success, status=0 if success else int(status), message=_MESSAGES[status])
    if disp:
        print(report)
    return report


def _call_back(callback: Callable[..., Any], report: "OptimizeResult") -> None:
    """SciPy tells its two kinds of callback apart by the name of their parameter."""
    if set(inspect.signature(callback).parameters) == {"intermediate_result"}:
        callback(intermediate_result=report)
    else:
        callback(report.x)
