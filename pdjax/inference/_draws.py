"""Draws and scores many joint states at once. They are the columns of one array, whose last row
is spare."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from pdjax.core.hashing import fold, uniform
from pdjax.inference._fusion import apart
from pdjax.inference._rows import Rows


def blank_states(known: Array, count: int) -> Array:
    """Columns that hold the `known` state of each variable."""
    return jnp.broadcast_to(
        jnp.append(known, 0).astype(jnp.int32)[:, None], (len(known) + 1, count)
    )


def sweep(
    salt: Array,
    rows: Rows,
    tables: Array,
    states: Array,
    kinds: Array | int = 1,
    *,
    relative: bool = False,
) -> Array:
    """Draws each variable in turn, given the present states of those that it reads.

    Args:
        kinds: how many kinds of row count.
        relative: whether every table is 0 at its variable's first state, which saves reading it.
    """

    def choose(salt: Array, logits: Array) -> Array:
        noise = uniform(salt, logits.shape[1:]).astype(logits.dtype)
        if relative and rows.states == 2:
            return (noise * (1 + jnp.exp(-logits[0])) < 1).astype(jnp.int32)
        logits = jnp.pad(logits, [(int(relative), 0), (0, 0), (0, 0)])
        totals = lax.associative_scan(jnp.add, jnp.exp(logits - logits.max(0)[None]))
        # The exponential of an impossible state is exactly 0, so this never picks one.
        passed = (totals[:-1] <= (noise * totals[-1])[None]) & (totals[:-1] < totals[-1:])
        return jnp.sum(passed, axis=0, dtype=jnp.int32)

    def draw(states: Array, step: tuple[Array, ...]) -> tuple[Array, None]:
        variables, sizes, bounds = step
        logits = _logits(rows, tables, states, sizes, bounds[0], bounds[kinds], relative)
        drawn = apart(partial(choose, fold(salt, variables[0])), logits, bounds[0])
        return _put(states, variables, drawn), None

    return lax.scan(draw, states, (rows.variables, rows.sizes, rows.bounds))[0]


def score(rows: Rows, tables: Array, states: Array) -> Array:
    """For each column, the sum of the entries that it meets."""
    owners = jnp.asarray(rows.owners)

    @jax.checkpoint
    def entries(tables: Array, row: Array) -> Array:
        own = _take(states, owners[row]).astype(jnp.int32)
        return apart(partial(_read, tables), _settings(rows, states, row) + own, row)

    def add(total: Array, row: Array) -> tuple[Array, None]:
        return total + entries(tables, row), None

    nothing = jnp.zeros((owners.shape[1], states.shape[1]), tables.dtype)
    return lax.scan(add, nothing, jnp.arange(len(owners), dtype=jnp.int32))[0].sum(0)


def _logits(
    rows: Rows, tables: Array, states: Array, sizes: Array, first: Array, end: Array, relative: bool
) -> Array:
    """(states, lanes, columns), without the first state if `relative`."""
    choices = jnp.arange(int(relative), rows.states, dtype=jnp.int32)[:, None, None]
    exists = choices < sizes[None, :, None]

    def add(row: Array, total: Array) -> Array:
        places = _settings(rows, states, row)[None] + jnp.where(exists, choices, 0)
        return total + apart(partial(_read, tables), places, row)

    start = jnp.where(exists, jnp.zeros((1, 1, states.shape[1]), tables.dtype), -jnp.inf)
    total: Array = lax.fori_loop(first, end, add, start)
    return total


def _settings(rows: Rows, states: Array, row: Array) -> Array:
    """(lanes, columns): where each lane's table has the entry of its variable's first state."""
    places = jnp.asarray(rows.starts)[row][:, None]
    for parents, strides in zip(
        jnp.asarray(rows.parents)[row], jnp.asarray(rows.strides)[row], strict=True
    ):
        places += _take(states, parents).astype(jnp.int32) * strides[:, None]
    return places


def _read(array: Array, places: Array) -> Array:
    return array.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _take(states: Array, variables: Array) -> Array:
    # A CPU reads a slice with vector instructions, and a gather one element at a time.
    if len(variables) == 1:
        return lax.dynamic_slice_in_dim(states, variables[0], 1, allow_negative_indices=False)
    return _read(states, variables)


def _put(states: Array, variables: Array, drawn: Array) -> Array:
    if len(variables) == 1:
        return lax.dynamic_update_slice_in_dim(
            states, drawn.astype(states.dtype), variables[0], 0, allow_negative_indices=False
        )
    return states.at[variables].set(drawn.astype(states.dtype), mode="promise_in_bounds")
