"""Batches as a caller outside JAX sees them: plain rows of states, and the numbers told back."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from pdjax.blackbox._loop import Search, begin, learn
from pdjax.blackbox._objectives import Counterfactuals
from pdjax.blackbox._problem import Outcome, Problem, as_residuals
from pdjax.blackbox._setting import Setting
from pdjax.core.callables import one_number
from pdjax.core.checks import as_real, is_traced, spells_array
from pdjax.core.struct import PyTree


@jax.jit
def asked_states(search: Search) -> PyTree:
    """Each sample, followed by its counterfactuals."""
    rows = search.states[:, None]
    if search.setting.estimator.name != "world":
        others = jax.vmap(lambda around: around.each_state(jnp.asarray))(search.counterfactuals())
        rows = jnp.concatenate([rows, others], axis=1)
    return search.setting.space.unflatten(rows.reshape(-1, rows.shape[-1]))


def learn_told(
    search: Search, values: object, private: PyTree, equal: object, at_most: object
) -> Search:
    """Checks what is told about `asked_states`, and learns from it."""
    setting, penalties = search.setting, search.penalties
    rows = setting.population * (1 + setting.estimator.extent(setting.space)[0])
    if rows != setting.cost:
        raise ValueError("this search was begun with local terms or a delta; use step or resume")
    told = as_real("values", values)
    if told.shape != (rows,):
        raise ValueError(
            f"values must have shape ({rows},), one for each state asked, not {told.shape}"
        )
    if setting.private != (private is not None):
        raise ValueError("private must be told if, and only if, the search began with private=True")
    if private is not None:
        structure = setting.space.structure
        private = structure.unflatten(
            as_real("private", x) for x in structure.flatten_up_to(private)
        )
    if any(leaf.shape[:1] != (rows,) for leaf in jax.tree.leaves(private)):
        raise ValueError(f"private must have a first axis of {rows}, one for each state asked")
    residuals = (
        _as_columns("equal", equal, rows, penalties.equalities),
        _as_columns("at_most", at_most, rows, penalties.count - penalties.equalities),
    )
    learned: Search = _learn(search, *_split(told, search.log_probs.dtype), private, residuals)
    return learned


def search_in_python(key: Array, setting: Setting, logits: PyTree, problem: Problem) -> Search:
    """A whole search, with functions that JAX cannot trace."""
    if is_traced((key, setting, logits, problem)):
        raise ValueError(
            "traceable=False cannot run under jit or vmap; use jax.pure_callback in fn"
        )
    search: Search = begin(key, setting, logits, 0, 0)
    if not search.running:
        return search
    # The first batch shows how many constraints there are, and does not depend on that.
    told = _evaluate(problem, asked_states(search))
    counts = (0 if told[name] is None else told[name][0].size for name in ("equal", "at_most"))
    search = learn_told(begin(key, setting, logits, *counts), **told)
    while search.running:
        search = learn_told(search, **_evaluate(problem, asked_states(search)))
    return search


def _evaluate(problem: Problem, states: PyTree) -> dict[str, Any]:
    """The arguments of `learn_told`, from functions that are called on one NumPy state a time."""
    arrays = jax.tree.map(np.asarray, states)
    rows = len(jax.tree.leaves(arrays)[0])

    def copy(row: int) -> PyTree:
        """Each call has its own state, which it may overwrite."""
        return jax.tree.map(lambda leaf: leaf[row].copy(), arrays)

    def each(function: Any) -> list[Any]:
        return [function(copy(row), *problem.args) for row in range(rows)]

    def stacked(function: Any) -> PyTree:
        if function is None:
            return None
        return jax.tree.map(lambda *rows: np.stack(rows), *each(function), is_leaf=spells_array)

    values = [float(one_number("fn", value)) for value in each(problem.objective)]
    others = {name: stacked(getattr(problem, name)) for name in ("private", "equal", "at_most")}
    return {"values": np.array(values), **others}


def _as_columns(name: str, told: object, rows: int, columns: int) -> Any:
    residuals = np.zeros((rows, 0)) if told is None else as_residuals(name, told)
    if residuals.shape[:1] != (rows,) or residuals.size != rows * columns:
        found = "nothing" if told is None else f"shape {residuals.shape}"
        raise ValueError(
            f"the search began with {name}={columns}, so {name} must be told with shape "
            f"({rows}, {columns}), not {found}"
        )
    return residuals.reshape(rows, columns)


def _split(values: Any, dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """The values in the working precision, and what that rounds away from NumPy's."""
    if is_traced(values):
        return values.astype(dtype), jnp.zeros(values.shape, dtype)
    exact: NDArray[np.float64] = np.asarray(values, np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = exact.astype(dtype)
        return rounded, np.where(np.isfinite(rounded), exact - rounded, 0).astype(dtype)


@jax.jit
def _learn(
    search: Search, values: Array, remainders: Array, private: PyTree, parts: tuple[Array, Array]
) -> Search:
    setting, dtype = search.setting, values.dtype
    residuals = jnp.concatenate([part.astype(dtype) for part in parts], axis=1)
    values, remainders, residuals = (
        x.reshape(setting.population, setting.cost // setting.population, *x.shape[1:])
        for x in (jnp.where(jnp.isfinite(values), values, jnp.inf), remainders, residuals)
    )
    changes = nearby = None
    if setting.estimator.name != "world":
        by_move = (values[:, 1:] - values[:, :1]) + (remainders[:, 1:] - remainders[:, :1])
        changes = jax.vmap(Counterfactuals.arrange)(search.counterfactuals(), by_move)
        nearby = residuals[:, 1:] if search.penalties.count else None
    if private is not None:
        private = jax.vmap(lambda own: setting.space.flatten("private", own, dtype))(private)
    outcome = Outcome(values[:, 0], remainders[:, 0], changes, private, residuals[:, 0], nearby)
    return learn(search, outcome)
