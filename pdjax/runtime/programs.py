"""Keeps traced programs on disk. JAX's own cache spares a new process compiling, not tracing."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from pdjax.runtime.cores import core_count
from pdjax.runtime.files import replacing

_folder: Path | None = None


def keep_in(folder: Path | None) -> None:
    """Turns the store on, as the command does, or off."""
    global _folder
    _folder = folder


def call(function: Callable[..., Any], *arguments: Any, **static: Any) -> Any:
    """Calls a JAX function of this package, by way of its stored program if the store is on.

    The function closes over no value that varies, and returns arrays in built-in containers.
    Whatever is static, here or inside the arguments, has a `repr` that tells its value.
    """
    if _folder is None:
        return function(*arguments, **static)
    leaves, structure = jax.tree.flatten(arguments)
    types = [jax.typeof(leaf) for leaf in leaves]
    identity = function.__module__, function.__qualname__, structure, types, static, _setting()
    path = _folder / f"program-{hashlib.sha256(repr(identity).encode()).hexdigest()}"
    if (data := _load(path)) is None:
        flat = jax.jit(lambda *leaves: function(*jax.tree.unflatten(structure, leaves), **static))
        shapes = (jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in types)
        try:
            data = bytes(jax.export.export(flat)(*shapes).serialize())
        except (ValueError, NotImplementedError):  # JAX stores only calls that it keeps stable.
            return function(*arguments, **static)
        with contextlib.suppress(OSError), replacing(path) as file:
            file.write(hashlib.sha256(data).digest() + data)
    return jax.export.deserialize(bytearray(data)).call(*leaves)


def _load(path: Path) -> bytes | None:
    """A stored program, unless it is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    return stored[32:] if hashlib.sha256(stored[32:]).digest() == stored[:32] else None


def _setting() -> object:
    """Everything else that a trace depends on: the sources, JAX, its options and the machine."""
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    stamps = [(str(path), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in sources]
    devices = [(device.platform, device.device_kind) for device in jax.devices()]
    options = sorted(jax.config.values.items())
    return stamps, jax.__version__, options, os.environ.get("XLA_FLAGS"), devices, core_count()
