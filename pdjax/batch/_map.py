"""`map`: one function over any number of problems, on every device."""

import itertools
import re
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.experimental import multihost_utils

from pdjax.batch._outputs import Outputs, failed
from pdjax.batch._program import Program
from pdjax.core.callables import as_args
from pdjax.core.checks import as_size, is_traced, require_key
from pdjax.core.status import Result
from pdjax.core.struct import PyTree
from pdjax.runtime.checkpoint import Checkpoint, Location, to_host
from pdjax.runtime.cores import workers
from pdjax.runtime.progress import Report, reporter

# Keys are folded from 32-bit indices.
_MOST_ELEMENTS = 2**32


def map(
    fn: Callable[..., PyTree],
    inputs: PyTree,
    *,
    key: Array | None = None,
    batch_size: int | None = None,
    checkpoint: Location | None = None,
    progress: bool | Report = False,
    args: tuple[PyTree, ...] = (),
) -> PyTree:
    """Applies a JAX function to each element of `inputs`, in chunks, on all cores and devices.

    A failed solve gives NaN in its own element and costs no other; `failed` finds those. After
    `jax.distributed.initialize`, every process must make the same call. They share the chunks,
    and each gets all of the outputs.

    Args:
        fn: `fn(element, *args)`, or with a key `fn(key, element, *args)`. It runs under `vmap`.
        inputs: a pytree of arrays with one leading length. Memory-mapped arrays stay on disk.
        key: each element gets `jax.random.fold_in(key, index)`, however the work is divided.
        batch_size: the elements in a chunk; by default it is fitted to the device's memory.
        checkpoint: a folder in which each chunk is saved as it finishes. The same call made again
            goes on from there.
        progress: True for a bar on standard error, or a function of the share that is done and
            the number of failed elements.
        args: further arguments of `fn`, shared by all elements.

    Returns:
        The pytree that `fn` returns, as NumPy arrays with a leading axis of elements.

    Raises:
        CheckpointError: the folder holds the work of other inputs or another function.

    Examples:
        >>> import pdjax
        >>> games = tuple(np.random.default_rng(0).normal(size=(2, 100, 3, 3)))
        >>> results = map(lambda game: pdjax.qre(game, 10.0), games)
        >>> results.probs[0].shape, int(failed(results).sum())
        ((100, 3), 0)
    """
    inputs, count = _as_inputs(inputs)
    if key is not None:
        require_key(key)
    args, size = as_args(args), None if batch_size is None else as_size("batch_size", batch_size, 1)
    program = Program(fn, inputs, key, args, size)
    if not jax.tree.leaves(program.element):
        raise ValueError("fn must return at least one array")
    outputs, store, done = Outputs(program.element, count), None, []
    if checkpoint is not None:
        store = Checkpoint(checkpoint, "batch.map", (inputs, key, args), program.text())
        done = _restore(store, program, outputs, count)
    pending, processes = _gaps(done, count, program.size), jax.process_count()
    if processes > 1:
        multihost_utils.assert_equal(
            np.array([count, program.size, len(pending)], np.uint32),
            "processes must have the same inputs and devices, and see the same checkpoint folder",
        )
    mine = pending[jax.process_index() :: processes]
    total = max(sum(len(span) for span in done + mine), 1)

    def compute(span: range) -> None:
        outputs.store(span, program(np.arange(span.start, span.stop)))
        if store is not None:
            store.save(f"{span.start}-{span.stop}", outputs[span.start : span.stop])

    with reporter(progress, "Mapping", "failed") as report:

        def tick() -> None:
            if progress:
                stored, bad = outputs.tally()
                report(stored / total, bad)

        with workers(program.workers, tick, lambda: None) as spread:
            spread(compute, mine)
        for start in range(0, len(pending) if processes > 1 else 0, processes):
            outputs.exchange(pending[start : start + processes])
        if progress:
            report(1.0, int(failed(outputs[:]).sum()))
    if store is not None:
        store.tidy()
    return outputs[:]


def _as_inputs(inputs: PyTree) -> tuple[PyTree, int]:
    if is_traced(inputs):
        raise ValueError("batch.map runs on the host; under jit, grad or vmap use jax.vmap")
    inputs = jax.tree.map(lambda x: x if isinstance(x, Array) else np.asarray(x), inputs)
    shapes = [leaf.shape for leaf in jax.tree.leaves(inputs)]
    if () in shapes or len({shape[0] for shape in shapes}) != 1:
        raise ValueError(
            f"inputs must be arrays with the same leading length, but have shapes {shapes[:8]}; "
            "stack a list of problems into arrays, and pass what all elements share in args"
        )
    if (count := shapes[0][0]) > _MOST_ELEMENTS:
        raise ValueError(f"inputs have {count:,} elements; the limit is {_MOST_ELEMENTS:,}")
    return inputs, count


def _restore(store: Checkpoint, program: Program, outputs: Outputs, count: int) -> list[range]:
    """Loads the finished chunks, and makes sure that this function would have given them."""
    matches = (re.fullmatch(r"(\d+)-(\d+)", name) for name in store.names())
    done = sorted((range(int(m[1]), int(m[2])) for m in matches if m), key=lambda span: span.start)
    for span in done:
        if not span.start < span.stop <= count:
            raise store.refusal(f"holds elements {span.start} to {span.stop}, of {count}")
        outputs.store(span, store.load(f"{span.start}-{span.stop}", outputs.like(len(span))))
    if done and not store.same_program:
        # Another release or device compiles the same function differently, so compare answers.
        finished = np.unique(np.concatenate([np.arange(span.start, span.stop) for span in done]))
        sample = finished[
            np.linspace(0, len(finished) - 1, min(program.size, len(finished))).astype(int)
        ]
        if not _agree(outputs[sample], program(sample), len(sample)):
            raise store.refusal("was made by another function")
    return done


def _agree(stored: PyTree, fresh: PyTree, count: int) -> bool:
    """Equal up to rounding. A result's diagnostics, such as its count of steps, may differ."""

    def answers(outputs: PyTree) -> list[Any]:
        parts = jax.tree.leaves(outputs, is_leaf=lambda node: isinstance(node, Result))
        kept = [part.answers() if isinstance(part, Result) else part for part in parts]
        return [to_host(leaf)[:count] for leaf in jax.tree.leaves(kept)]

    def close(old: Any, new: Any) -> bool:
        tolerance = np.finfo(old.dtype).eps ** 0.6 if old.dtype.kind in "fc" else 0
        size = np.abs(old[np.isfinite(old)]).max(initial=0)
        return np.allclose(old, new, rtol=0, atol=tolerance * float(size), equal_nan=True)

    return all(close(old, new) for old, new in zip(answers(stored), answers(fresh), strict=True))


def _gaps(done: list[range], count: int, size: int) -> list[range]:
    """What is left to do, in spans of up to `size` elements."""
    starts = itertools.accumulate((span.stop for span in done), max, initial=0)
    stops = [*(span.start for span in done), count]
    return [
        range(first, min(first + size, stop))
        for start, stop in zip(starts, stops, strict=True)
        for first in range(start, stop, size)
    ]
