"""The failure rule: a failed solve raises, or gives NaN where it is traced and cannot."""

import dataclasses
import enum
from collections.abc import Callable, Iterator, Mapping
from typing import Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from pdjax.core.checks import is_traced
from pdjax.core.struct import PyTree, Struct, Tree, select
from pdjax.core.struct import answer as answer


class Status(enum.IntEnum):
    """Why a solver stopped. Codes below `RUNNING` come with a usable answer.

    Attributes:
        CONVERGED: it met its tolerance, or can improve no further.
        TARGET_REACHED: it found a value as low as `target`.
        BUDGET_SPENT: it used up its sweeps, samples or evaluations.
        TIME_LIMIT: it used up its time.
        INTERRUPTED: Ctrl-C, or the caller, stopped it early.
        RUNNING: it has not finished.
        INVALID_INPUT: a traced argument was NaN or out of range.
        STEP_LIMIT: it had not converged within `max_steps`.
        STALLED: no step makes progress.
        IMPRECISE: rounding error exceeds the tolerance.
        INFEASIBLE: nothing was found that meets the constraints.
        NOT_FINITE: the objective was NaN or infinite.
        UNRELIABLE: the samples do not support an answer.
    """

    CONVERGED = 0
    TARGET_REACHED = 1
    BUDGET_SPENT = 2
    TIME_LIMIT = 3
    INTERRUPTED = 4

    RUNNING = 10
    INVALID_INPUT = 11
    STEP_LIMIT = 12
    STALLED = 13
    IMPRECISE = 14
    INFEASIBLE = 15
    NOT_FINITE = 16
    UNRELIABLE = 17


_ADVICE = {
    Status.RUNNING: "it has not finished; take more steps",
    Status.INVALID_INPUT: "an argument is NaN, infinite or out of range",
    Status.STEP_LIMIT: "it ran out of steps; raise max_steps",
    Status.STALLED: "no step makes progress",
    Status.IMPRECISE: "rounding error exceeds the tolerance",
    Status.INFEASIBLE: "nothing was found that meets the constraints",
    Status.NOT_FINITE: "the objective is not finite; check it at the starting point",
    Status.UNRELIABLE: "too few samples support the estimate; raise the budget",
}
_WIDER_FLOATS = (
    '; in float32, try float64 input with jax.config.update("jax_enable_x64", True) at start-up'
)


class Result(Struct):
    """What every solver returns. Fields not marked by `answer` are diagnostics, and always hold.

    Attributes:
        status: a `Status` code for each element of the batch.
    """

    status: Array

    @property
    def ok(self) -> Array:
        """Whether each element of the batch has an answer."""
        return self.status < int(Status.RUNNING)

    def answers(self) -> dict[str, PyTree]:
        """The fields that are not diagnostics, by name."""
        return {name: value for name, value, _ in _answers(self)}

    def filled(self) -> Self:
        """Gives failed elements finite values with zero derivative, to be masked by `ok`."""
        return self.replace(
            **{
                name: select(self.ok, value, jax.tree.map(fill, value))
                for name, value, fill in _answers(self)
            }
        )


AnyResult = TypeVar("AnyResult", bound=Result)


class SolveError(RuntimeError):
    """A solve failed.

    Attributes:
        result: what a traced call would have returned, with the rest of a batch intact.
    """

    def __init__(self, message: str, result: Result | None = None) -> None:
        super().__init__(message)
        self.result = result


def first_status(rules: Mapping[Status, ArrayLike], otherwise: Status | Array) -> Array:
    """The code of the first status whose condition holds."""
    status = jnp.asarray(int(otherwise) if isinstance(otherwise, Status) else otherwise, jnp.int32)
    for code, holds in reversed(list(rules.items())):
        status = jnp.where(holds, int(code), status)
    return status


def void_failures(result: AnyResult) -> AnyResult:
    """Gives failed elements NaN (integers -1) and NaN derivatives. A jitted core ends with it."""

    def void(leaf: Array) -> Array:
        if jnp.issubdtype(leaf.dtype, jnp.floating):
            return _poison(result.ok, leaf)
        return select(result.ok, leaf, jnp.full_like(leaf, False if leaf.dtype == bool else -1))

    return result.replace(**{name: jax.tree.map(void, v) for name, v, _ in _answers(result)})


def raise_failures(
    result: AnyResult,
    solver: str,
    advice: Mapping[Status, str] | None = None,
    diagnose: Callable[[], None] | None = None,
) -> AnyResult:
    """Returns a result that is traced or sound, and raises on any other.

    Args:
        result: the output of a jitted core.
        solver: the public name of the solver, for the message.
        advice: the cause and the next thing to try, for codes on which the solver knows better.
        diagnose: raises a more exact error if it can. It runs only after a failure, so checks
            that read all of the input cost a successful call nothing.
    """
    if is_traced(result):
        return result
    codes = np.asarray(result.status)
    if (codes.max(initial=0) if codes.ndim else codes.item()) < Status.RUNNING.value:
        return result
    if diagnose is not None:
        diagnose()
    failed = np.argwhere(codes >= Status.RUNNING)
    status = Status(codes[tuple(failed[0])])
    cause = {**_ADVICE, **(advice or {})}[status]
    narrow = any(getattr(leaf, "dtype", None) == np.float32 for leaf in jax.tree.leaves(result))
    if narrow and status in (Status.STALLED, Status.IMPRECISE):
        cause += _WIDER_FLOATS
    place = (
        f" on {len(failed)} of {codes.size}, first at {failed[0].tolist()}" if codes.ndim else ""
    )
    raise SolveError(f"{solver} failed{place}: {cause}", result)


@jax.custom_jvp
def stand_in(ok: ArrayLike, value: Tree, substitute: Tree) -> Tree:
    """Swaps a failed element's input for a harmless one, but keeps the input's derivative.

    NaN in the input would turn a masked element's zero cotangent into NaN, and a plain `where`
    would turn an unmasked element's NaN cotangent into zero.
    """
    return select(ok, value, substitute)


@stand_in.defjvp
def _stand_in_jvp(primals: PyTree, tangents: PyTree) -> tuple[PyTree, PyTree]:
    return stand_in(*primals), tangents[1]


def defused(ok: Array, inputs: Tree) -> Tree:
    """`stand_in` for a whole problem: every float of a failed one becomes 1."""

    def defuse(leaf: Array) -> Array:
        inexact = jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
        return stand_in(ok, leaf, jnp.ones_like(leaf)) if inexact else leaf

    harmless: Tree = jax.tree.map(defuse, inputs)
    return harmless


@jax.custom_jvp
def _poison(ok: Array, value: Array) -> Array:
    return select(ok, value, jnp.full_like(value, jnp.nan))


@_poison.defjvp
def _poison_jvp(primals: PyTree, tangents: PyTree) -> tuple[Array, Array]:
    ok, value = primals

    def forward(_: object, tangent: Array) -> Array:
        return _poison(ok, tangent)

    def backward(_: object, cotangent: Array) -> Array:
        return jnp.where(cotangent == 0, 0, _poison(ok, cotangent))

    # A linear solve is the one public way to give a linear map a transpose of our own, and ours
    # must keep zero as zero, so that a masked element adds nothing to a shared gradient.
    return _poison(ok, value), lax.custom_linear_solve(lambda x: x, tangents[1], forward, backward)


def _answers(result: Result) -> Iterator[tuple[str, PyTree, Callable[[Array], Array]]]:
    for field in dataclasses.fields(result):
        if "fill" in field.metadata:
            yield field.name, getattr(result, field.name), field.metadata["fill"]
