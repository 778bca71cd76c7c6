"""Batches of loops whose lengths differ. Plain `vmap` would run each as long as the longest."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from pdjax.core.struct import PyTree, select
from pdjax.runtime import backend

# Numbers of problem data that a GPU's lanes hold between them: enough to hide the cost of
# launching each small kernel, and few enough that the last stragglers do not idle many lanes.
_POOL_NUMBERS = 2**24
# Passes between refills. A finished lane idles for half of these.
_BURST = 4


def run_loop(
    init: Callable[[Any], Any],
    step: Callable[[Any, Any], Any],
    summarise: Callable[[Any], PyTree],
    problem: PyTree,
    *,
    plain: bool,
) -> PyTree:
    """Steps from `init(problem)` while `state.running`, and returns `summarise(state)`.

    Under `vmap` a CPU takes the problems in turn, and a GPU keeps a pool of lanes in which a
    finished problem makes way for the next. Nothing is differentiated.

    Args:
        init, step, summarise: pure functions that close over no array.
        plain: whether `step` is fit for `backend.one_kernel`.
    """

    def run_one(problem: PyTree) -> PyTree:
        return summarise(lax.while_loop(lambda s: s.running, partial(step, problem), init(problem)))

    def fuse(function: Callable[[PyTree], PyTree]) -> Callable[[PyTree], PyTree]:
        return backend.one_kernel(function) if plain and backend.on_cpu() else function

    single = custom_vmap(fuse(run_one))
    in_turn = fuse(partial(lax.map, run_one))
    batch = custom_vmap(in_turn if backend.on_cpu() else partial(_pool, init, step, summarise))

    @single.def_vmap
    def _(size: int, batched: PyTree, problems: PyTree) -> tuple[PyTree, PyTree]:
        outputs = batch(_broadcast(size, batched[0], problems))
        return outputs, jax.tree.map(lambda _: True, outputs)

    @batch.def_vmap
    def _(size: int, batched: PyTree, problems: PyTree) -> tuple[PyTree, PyTree]:
        problems = _broadcast(size, batched[0], problems)
        inner = jax.tree.leaves(problems)[0].shape[1]
        outputs = batch(jax.tree.map(lambda x: x.reshape(size * inner, *x.shape[2:]), problems))
        outputs = jax.tree.map(lambda x: x.reshape(size, inner, *x.shape[1:]), outputs)
        return outputs, jax.tree.map(lambda _: True, outputs)

    return single(lax.stop_gradient(problem))


def in_chunks(function: Callable[[PyTree], PyTree], most: int) -> Callable[[PyTree], PyTree]:
    """Has `vmap` on a CPU take a batch in turn, `most` elements at a time. A chunk needs scratch
    for itself alone, and waits only for its own slowest loop.

    The function must close over no array, and is not differentiated.
    """
    if not backend.on_cpu():
        return function
    chunked = custom_vmap(function)

    @chunked.def_vmap
    def _(size: int, batched: PyTree, batch: PyTree) -> tuple[PyTree, PyTree]:
        def of_row(row: PyTree) -> PyTree:
            return function(jax.tree.map(lambda x, own: x if own is None else own, batch, row))

        rows = jax.tree.map(lambda has, x: x if has else None, batched[0], batch)
        if size <= most:
            outputs = jax.vmap(of_row)(rows)
        elif most <= 1:
            outputs = lax.map(of_row, rows)
        else:
            # The last element fills out the last chunk, so that there is one shape to compile.
            count = -(-size // most)
            indices = jnp.minimum(jnp.arange(-(-size // count) * count), size - 1)
            outputs = lax.map(
                lambda chunk: jax.vmap(of_row)(jax.tree.map(lambda x: x[chunk], rows)),
                indices.reshape(count, -1),
            )
            outputs = jax.tree.map(lambda x: lax.collapse(x, 0, 2)[:size], outputs)
        return outputs, jax.tree.map(lambda _: True, outputs)

    return chunked


def _broadcast(size: int, batched: PyTree, tree: PyTree) -> PyTree:
    return jax.tree.map(lambda has, x: x if has else lax.broadcast(x, (size,)), batched, tree)


def _pool(
    init: Callable[[Any], Any],
    step: Callable[[Any, Any], Any],
    summarise: Callable[[Any], PyTree],
    problems: PyTree,
) -> PyTree:
    leaves = jax.tree.leaves(problems)
    count = len(leaves[0])
    blank = jax.eval_shape(jax.vmap(lambda problem: summarise(init(problem))), problems)
    outputs = jax.tree.map(jnp.zeros_like, blank)
    if count == 0:
        return outputs
    lanes = min(count, max(1, _POOL_NUMBERS * count // sum(leaf.size for leaf in leaves)))

    def take(indices: Array) -> PyTree:
        return jax.tree.map(lambda x: x[indices], problems)

    @jax.vmap
    def advance(problem: PyTree, state: Any) -> Any:
        return select(state.running, step(problem, state), state)

    def burst(carry: PyTree) -> PyTree:
        indices, held, states, waiting, outputs = carry
        states = lax.fori_loop(0, _BURST, lambda _, states: advance(held, states), states)
        latest = jax.vmap(summarise)(states)
        outputs = jax.tree.map(lambda x, new: x.at[indices].set(new), outputs, latest)
        offered = waiting + jnp.cumsum(~states.running, dtype=jnp.int32) - 1
        refill = ~states.running & (offered < count)
        indices = jnp.where(refill, offered, indices)
        held = take(indices)
        states = select(refill, jax.vmap(init)(held), states)
        return indices, held, states, waiting + refill.sum(dtype=jnp.int32), outputs

    indices = jnp.arange(lanes, dtype=jnp.int32)
    held = take(indices)
    start = indices, held, jax.vmap(init)(held), jnp.int32(lanes), outputs
    return lax.while_loop(lambda carry: carry[2].running.any(), burst, start)[-1]
