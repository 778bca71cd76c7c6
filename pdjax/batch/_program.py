"""A user's function, compiled once for chunks that fit the local devices."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from pdjax.core.struct import PyTree
from pdjax.runtime import backend
from pdjax.runtime.cores import core_count

_AXIS = "elements"
# Without a `batch_size`, a run has about this many chunks for each worker, which evens out their
# loads and limits what a kill loses. A GPU wants few and large ones.
_CPU_CHUNKS, _GPU_CHUNKS = 32, 4
_LARGEST_CPU_CHUNK, _LARGEST_GPU_CHUNK, _SMALLEST_GPU_CHUNK = 2**12, 2**18, 2**13
# What one chunk may use: bytes on a CPU core, and a share of a GPU's memory.
_CPU_BYTES, _GPU_SHARE = 2**27, 0.25


class Program:
    """Runs `fn` on any elements of the inputs.

    Attributes:
        size: the elements in a chunk, over all local devices.
        workers: how many chunks to have under way at once.
        element: the shape and type of one element's output.
    """

    def __init__(
        self,
        fn: Callable[..., PyTree],
        inputs: PyTree,
        key: Array | None,
        args: tuple[PyTree, ...],
        batch_size: int | None,
    ) -> None:
        devices = jax.local_devices()
        mesh = Mesh(np.array(devices), (_AXIS,))
        self._split, everywhere = (NamedSharding(mesh, PartitionSpec(*x)) for x in ([_AXIS], []))
        self._inputs, self._shared = inputs, jax.device_put((key, args), everywhere)
        # Further chunks keep a GPU busy while others are copied to it and back.
        self.workers = max(core_count() // len(devices), 1) if backend.on_cpu() else 4
        count = len(jax.tree.leaves(inputs)[0])
        size = min(batch_size or _usual_size(count, self.workers, len(devices)), max(count, 1))
        while True:
            self.size = math.ceil(size / len(devices)) * len(devices)
            chunk = jax.tree.map(self._blank, (np.zeros(0, np.uint32), inputs))
            self._lowered = _run.lower(fn, mesh, *chunk, *self._shared)
            self._compiled = self._lowered.compile()
            excess = _bytes_used(self._compiled.runtime_executable()) / _bytes_allowed(devices[0])
            if batch_size or excess <= 1 or self.size == len(devices):
                break
            size = max(int(self.size / excess / 1.1), 1)
        self.element = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), self._lowered.out_info
        )

    def text(self) -> str:
        return str(self._lowered.as_text())

    def __call__(self, indices: NDArray[np.integer]) -> PyTree:
        """The outputs for up to `size` elements, followed by padding."""
        padded = np.pad(indices, (0, self.size - len(indices)), mode="edge").astype(np.uint32)
        # A slice spares the copy that indexing makes, which is most of a GPU's wait.
        whole = len(indices) == self.size == indices[-1] - indices[0] + 1
        rows = slice(indices[0], indices[-1] + 1) if whole else padded
        chunk = jax.device_put((padded, jax.tree.map(lambda x: x[rows], self._inputs)), self._split)
        return self._compiled(*chunk, *self._shared)

    def _blank(self, leaf: Any) -> jax.ShapeDtypeStruct:
        dtype = leaf.dtype if isinstance(leaf, Array) else jax.dtypes.canonicalize_dtype(leaf.dtype)
        return jax.ShapeDtypeStruct((self.size, *leaf.shape[1:]), dtype, sharding=self._split)


@jax.jit(static_argnames=("fn", "mesh"))
def _run(
    fn: Callable[..., PyTree],
    mesh: Mesh,
    indices: Array,
    elements: PyTree,
    key: Array | None,
    args: tuple[PyTree, ...],
) -> PyTree:
    def one(index: Array, element: PyTree, key: Array | None, args: tuple[PyTree, ...]) -> PyTree:
        keys = () if key is None else (jax.random.fold_in(key, index),)
        return fn(*keys, element, *args)

    each = jax.vmap(one, (0, 0, None, None))
    if mesh.size > 1:
        # Devices never communicate here, so there is nothing for JAX's check to protect.
        split, whole = PartitionSpec(_AXIS), PartitionSpec()
        specs = split, split, whole, whole
        each = jax.shard_map(each, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)
    return each(indices, elements, key, args)


def _usual_size(count: int, workers: int, devices: int) -> int:
    """A power of two for each device, so that runs of similar length share compiled code."""
    share = max(count / jax.process_count() / devices, 1)
    if backend.on_cpu():
        wanted = min(share / workers / _CPU_CHUNKS, _LARGEST_CPU_CHUNK)
    else:
        wanted = min(max(share / _GPU_CHUNKS, _SMALLEST_GPU_CHUNK), _LARGEST_GPU_CHUNK)
    return devices << max(math.ceil(math.log2(wanted)), 0)


@lru_cache(maxsize=8)  # Asking takes several times as long as a small run.
def _bytes_used(executable: Any) -> int:
    use = executable.get_compiled_memory_stats()
    return int(use.temp_size_in_bytes + use.output_size_in_bytes)


def _bytes_allowed(device: Any) -> float:
    limit = (device.memory_stats() or {}).get("bytes_limit")
    return float(_GPU_SHARE * limit if limit else _CPU_BYTES)
