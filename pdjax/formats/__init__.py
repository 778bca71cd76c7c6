"""Text in, model out."""

import errno
import os
from importlib import import_module
from pathlib import Path
from typing import Any

from pdjax.formats.text import FormatError, extension

__all__ = ["FormatError", "read"]

# Each format has a module of its name with a `read(path, **options)`.
_FORMATS = {
    ".nfg": "nfg",
    ".efg": "efg",
    ".uai": "uai",
    ".cnf": "cnf",
    ".wcnf": "cnf",
    ".col": "col",
    ".sparse": "biqmac",
    ".gset": "gset",
    ".txt": "gset",
    "": "gset",
}
_OPTIONS = {"colors": ".col", "evidence": ".uai"}


def read(path: str | os.PathLike[str], **options: Any) -> Any:
    """Reads a model from a file, in the format that its extension names.

    Games come from Gambit's `.nfg` and `.efg`, a factor graph from `.uai`, MaxSAT from `.cnf` and
    `.wcnf`, a colouring from `.col`, a QUBO from BiqMac's `.sparse`, and MaxCut from a Gset edge
    list, whose name ends in `.gset`, `.txt` or no extension.

    Args:
        path: a UTF-8 file, which may be compressed with gzip and end in a further `.gz`.
        **options: `colors` for `.col`. `evidence` for `.uai`: a file, a mapping from variables to
            states, or None; by default FILE.uai.evid, if that lies beside the model.

    Raises:
        FormatError: a `ValueError` with the file, the line and the cause.
        OSError: the file cannot be opened.
    """
    path = Path(path)
    kind = require_extension(path, *_FORMATS)
    for option in options:
        if _OPTIONS.get(option) != kind:
            cause = f"only for {_OPTIONS[option]} files" if option in _OPTIONS else "not an option"
            raise ValueError(f"{path}: {option} is {cause}")
    try:
        return import_module(f"{__name__}.{_FORMATS[kind]}").read(path, **options)
    except FormatError:
        raise
    except ValueError as error:  # A model's own limits and checks know nothing of files.
        raise FormatError(path, None, str(error)) from error


def require_extension(path: Path, *known: str) -> str:
    """A file's extension, which must be one of those `known`."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if (kind := extension(path)) not in known:
        *others, last = filter(None, known)
        listed = " or ".join(filter(None, [", ".join(others), last]))
        raise FormatError(path, None, f"the name must end in {listed}, with or without .gz")
    return kind
