"""A folder in which a long run keeps what it has done.

`checkpoint.json` says whose it is. Each entry is a NumPy .npz archive with an array for each leaf
of a pytree, named by the leaf's path. Files appear whole or not at all, and none holds a pickle.
"""

import hashlib
import json
import os
import time
import zipfile
from pathlib import Path
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from pdjax.core.checks import is_key
from pdjax.core.struct import PyTree
from pdjax.runtime.files import DRAFTS, replacing

Location: TypeAlias = str | os.PathLike[str]

FORMAT = 1
# Seconds between saves of an entry that keeps changing.
INTERVAL = 5.0
_MANIFEST = "checkpoint.json"
# Inputs are hashed this many bytes at a time, so that none is copied whole.
_BLOCK = 2**22


class CheckpointError(ValueError):
    """A checkpoint is damaged or belongs to another run. It has been left as it was."""


class Checkpoint:
    """Opens the checkpoint of one run, or begins it in a new or empty folder.

    Args:
        folder: where it lies.
        solver: the public name of what runs.
        inputs: all the arrays that determine the run.
        program: the text of the compiled function that it runs, if there is one.

    Attributes:
        same_program: False if the function, JAX or the device has changed since the run began.
    """

    def __init__(self, folder: Location, solver: str, inputs: PyTree, program: str = "") -> None:
        self.folder = Path(folder)
        mine = {
            "format": FORMAT,
            "solver": solver,
            "inputs": _digest(inputs),
            "program": hashlib.sha256(program.encode()).hexdigest(),
        }
        stored = self._manifest(mine)
        if stored["format"] != FORMAT:
            raise self.refusal(f"has format {stored['format']}, and this pdjax reads {FORMAT}")
        if stored["solver"] != solver:
            raise self.refusal(f"was made by {stored['solver']}, not {solver}")
        if stored["inputs"] != mine["inputs"]:
            raise self.refusal("was made from other inputs, options or key")
        self.same_program = stored["program"] == mine["program"]
        self._due: dict[str, float] = {}

    def refusal(self, cause: str) -> CheckpointError:
        return CheckpointError(f"the checkpoint in {self.folder} {cause}; choose another folder")

    def names(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("[!.]*.npz"))

    def is_due(self, name: str) -> bool:
        """Whether it is time to save a changing entry again."""
        return time.monotonic() >= self._due.setdefault(name, time.monotonic() + INTERVAL)

    def discard(self, name: str) -> None:
        (self.folder / f"{name}.npz").unlink(missing_ok=True)

    def save(self, name: str, tree: PyTree) -> None:
        arrays: dict[str, Any] = {path: to_host(leaf) for path, leaf in _named(tree).items()}
        with replacing(self.folder / f"{name}.npz") as file:
            np.savez(file, allow_pickle=False, **arrays)
        self._due.pop(name, None)

    def load(self, name: str, like: PyTree) -> PyTree:
        """An entry with the structure, shapes and types of `like`, as host arrays and keys."""
        path, wanted = self.folder / f"{name}.npz", _named(like)
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                arrays = dict(archive)
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise CheckpointError(f"{path} is damaged ({error}); delete it to redo it") from error
        found = {key: (array.shape, array.dtype) for key, array in arrays.items()}
        if found != {key: host_form(leaf) for key, leaf in wanted.items()}:
            raise self.refusal(
                "holds results of another form, from another function or float width"
            )
        leaves = (from_host(arrays[key], leaf) for key, leaf in wanted.items())
        return jax.tree.unflatten(jax.tree.structure(like), leaves)

    def tidy(self) -> None:
        """Removes the half-written files of killed runs. Nobody may be saving."""
        for draft in self.folder.glob(DRAFTS):
            draft.unlink(missing_ok=True)

    def _manifest(self, new: dict[str, Any]) -> dict[str, Any]:
        path = self.folder / _MANIFEST
        self.folder.mkdir(parents=True, exist_ok=True)
        occupied = any(self.folder.glob("[!.]*"))
        if not path.exists():
            if occupied:
                raise CheckpointError(f"{self.folder} holds other files; choose an empty folder")
            with replacing(path) as file:
                file.write(json.dumps(new, indent=2).encode() + b"\n")
        try:
            stored = json.loads(path.read_bytes())
            return stored if stored["format"] != FORMAT else {key: stored[key] for key in new}
        except (ValueError, KeyError, TypeError) as error:
            raise self.refusal(f"has a damaged {_MANIFEST}") from error


def to_host(leaf: Any) -> NDArray[Any]:
    """A leaf as NumPy can store it: a random key as its integers, bfloat16 as float32."""
    array = np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)
    return array.astype(np.float32) if array.dtype.kind == "V" else array


def from_host(array: NDArray[Any], like: Any) -> Any:
    if is_key(like):
        return jax.random.wrap_key_data(jnp.asarray(array), dtype=like.dtype)
    return array.astype(like.dtype, copy=False)


def host_form(like: Any) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The shape and type that `to_host` gives such a leaf."""
    like = jax.eval_shape(jax.random.key_data, like) if is_key(like) else like
    return like.shape, np.dtype(np.float32 if like.dtype.kind == "V" else like.dtype)


def _named(tree: PyTree) -> dict[str, Any]:
    return {f"leaf{jax.tree_util.keystr(path)}": x for path, x in jax.tree.leaves_with_path(tree)}


def _digest(tree: PyTree) -> str:
    digest = hashlib.sha256()
    for path, leaf in _named(tree).items():
        array = np.atleast_1d(to_host(leaf))
        if array.dtype.hasobject:  # Its bytes are addresses, which differ from run to run.
            continue
        digest.update(f"{path} {array.dtype.name} {array.shape}".encode())
        rows = max(1, _BLOCK * len(array) // max(array.nbytes, 1))
        for start in range(0, len(array), rows):
            digest.update(array[start : start + rows].tobytes())
    return digest.hexdigest()
