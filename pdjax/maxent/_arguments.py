"""From a call's arguments to checked arrays, and from those to the solver's problem."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pdjax.core import checks
from pdjax.core.checks import AnyArray, is_traced
from pdjax.core.status import Status
from pdjax.core.struct import Struct
from pdjax.maxent import _host, _problem
from pdjax.maxent._columns import Table, is_table
from pdjax.maxent._design import Design, encode
from pdjax.maxent._problem import Inputs, Problem


@dataclasses.dataclass(frozen=True)
class Call:
    """Checked arguments. `names` are the constraints' own, where a table gave them some."""

    inputs: Inputs
    dtype: np.dtype[Any]
    names: Sequence[str] | None = None

    def name(self, column: int) -> str:
        return f"feature {column}" if self.names is None else self.names[column]

    def with_measure(self, measure: object) -> "Call":
        checked = check_measure(measure, len(self.inputs.features))
        return dataclasses.replace(self, inputs=self.inputs.replace(measure=checked))


def gather(
    features: Any,
    targets: Any,
    lower: Any = None,
    upper: Any = None,
    measure: Any = None,
    cap: Any = None,
    softness: Any = None,
) -> Call:
    """Checks shapes, and all values but the features', which are read only after a failure."""
    if is_table(features):
        return gather_design(encode(Table(features), targets, lower, upper), measure, cap, softness)
    features = feature_matrix(features)
    size, width = features.shape
    lower, upper = _check_bounds(targets, lower, upper, width)
    measure = check_measure(measure, size)
    if cap is not None:
        cap = vector("cap", cap, size, "row", scalar_allowed=True)
        checks.require("cap", cap, lambda x: x >= 0, "a probability, not negative")
    if softness is not None:
        softness = vector("softness", softness, width, "feature", scalar_allowed=True)
        checks.require_non_negative("softness", softness)
    inputs = Inputs(features, lower, upper, measure, cap, softness)
    # Float features set the width. Other arguments often come as Python numbers, which have none.
    floats = features.dtype.kind not in "iub"
    deciders = [features] if floats else [x for x in jax.tree.leaves(inputs) if is_on_device(x)]
    return Call(inputs, checks.float_dtype(*deciders))


def gather_design(design: Design, measure: Any, cap: Any, softness: Any) -> Call:
    measure = design.table.weights(measure) if isinstance(measure, str) else measure
    lower, upper = design.lower, design.upper
    softness = design.per_constraint("softness", softness)
    if np.array_equal(lower, upper):
        call = gather(design.features, lower, None, None, measure, cap, softness)
    else:
        call = gather(design.features, None, lower, upper, measure, cap, softness)
    return dataclasses.replace(call, names=design.names)


def is_on_device(array: object) -> bool:
    return isinstance(array, jax.Array)


def feature_matrix(features: object) -> AnyArray:
    matrix = checks.as_real("features", features)
    if matrix.ndim not in (1, 2) or len(matrix) == 0:
        raise ValueError(
            f"features must have shape (outcomes, features) or (outcomes,), with at least one "
            f"outcome, not {matrix.shape}; solve a batch with jax.vmap"
        )
    return matrix[:, None] if matrix.ndim == 1 else matrix


def vector(
    name: str, value: object, size: int, each: str, scalar_allowed: bool = False
) -> AnyArray:
    array = checks.as_real(name, value)
    if array.shape != (size,) and not (array.ndim == 0 and (scalar_allowed or size == 1)):
        raise ValueError(f"{name} must have one entry a {each}, shape ({size},), not {array.shape}")
    if is_on_device(array):
        return array if array.ndim else jnp.broadcast_to(array, (size,))
    return np.full(size, array, np.float64) if array.ndim == 0 else np.asarray(array, np.float64)


def check_measure(measure: object, size: int, name: str = "measure") -> AnyArray | None:
    if measure is None:
        return None
    masses = vector(name, measure, size, "row")
    checks.require_non_negative(name, masses)
    if not is_traced(masses) and not np.asarray(masses).any():
        raise ValueError(f"{name} must be positive somewhere, but is 0 everywhere")
    return masses


def _check_bounds(
    targets: object, lower: object, upper: object, width: int
) -> tuple[AnyArray, AnyArray | None]:
    if targets is not None:
        if lower is not None or upper is not None:
            raise ValueError(
                "give targets, or lower and upper, but not both; to mix equalities with "
                "inequalities, set lower equal to upper for the equalities"
            )
        means = vector("targets", targets, width, "feature")
        checks.require_finite("targets", means)
        return means, None
    least = vector("lower", -np.inf if lower is None else lower, width, "feature", True)
    most = vector("upper", np.inf if upper is None else upper, width, "feature", True)
    checks.require("lower", least, lambda x: x < np.inf, "a number or -inf")
    checks.require("upper", most, lambda x: x > -np.inf, "a number or inf")
    if not is_traced((least, most)):
        checks.require("lower", least, lambda x: x <= np.asarray(most), "at most upper")
    return least, most


def with_a_feature(inputs: Inputs) -> Inputs:
    """Gives a problem without features one that constrains nothing."""
    size, width = inputs.features.shape
    if width:
        return inputs
    return Inputs(np.zeros((size, 1)), np.zeros(1), None, inputs.measure, inputs.cap, None)


def on_host(inputs: Inputs) -> Inputs:
    """Concrete inputs in NumPy, with all but the features in float64."""
    rest: Inputs = jax.tree.map(lambda x: np.asarray(x, np.float64), inputs.replace(features=None))
    return rest.replace(features=np.asarray(inputs.features))


class Deferred(Struct):
    """Inputs for the device to standardise, less an `origin` that the host has subtracted."""

    inputs: Inputs
    status: Any
    origin: Any = 0.0


def prepare(call: Call) -> Problem | Deferred:
    """Standardises NumPy features here, and leaves others to `as_problem` in the compiled call."""
    if is_on_device(call.inputs.features) or is_traced(call.inputs):
        return defer(call)
    return _host.standardise(on_host(with_a_feature(call.inputs)), call.dtype)


def defer(call: Call) -> Deferred:
    inputs, dtype = with_a_feature(call.inputs), call.dtype
    features, status, origin = inputs.features, np.int32(Status.RUNNING), dtype.type(0)
    if not is_on_device(features) and dtype == np.float32:
        status = _host.screen(features, dtype)
        # An offset must go before narrowing. This one leaves float32 bounds exact.
        origin = np.nan_to_num(np.median(features.astype(dtype), axis=0))
        lower, upper = (_shifted(bound, origin) for bound in (inputs.lower, inputs.upper))
        centred = features - origin.astype(np.float64)
        inputs = inputs.replace(features=centred, lower=lower, upper=upper)
    narrowed = jax.tree.map(lambda x: checks.as_type(x, dtype), inputs)
    return Deferred(narrowed, status, origin)


def _shifted(bound: AnyArray | None, origin: AnyArray) -> AnyArray | None:
    if bound is None:
        return None
    return (bound.astype(origin.dtype) if is_on_device(bound) else bound) - origin


def as_problem(prepared: Problem | Deferred) -> Problem:
    if isinstance(prepared, Problem):
        return prepared
    problem = _problem.standardise(prepared.inputs, prepared.status)
    units = problem.units
    return problem.replace(units=units.replace(origin=units.origin + prepared.origin))
