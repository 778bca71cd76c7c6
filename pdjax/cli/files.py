"""A command's files. Outputs are checked before it solves, and written whole or not at all."""

import contextlib
import gzip
import os
from collections.abc import Iterable, Mapping
from pathlib import Path


def evidence_file(model: Path, named: Path | None, ignored: bool) -> Path | None:
    """What `--evidence` and `--ignore-evidence` come to."""
    from pdjax.formats.uai import evidence_beside

    if named and ignored:
        raise ValueError("give --evidence or --ignore-evidence, not both")
    return None if ignored else named or evidence_beside(model)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuses, before any time is spent, a file that cannot or must not be written."""
    sources = [path for path in inputs if path and path.exists()]
    taken = set()
    for path in filter(None, outputs):
        place = Path(os.path.realpath(path))
        if not place.parent.is_dir():
            raise ValueError(f"{path}: there is no such folder to write in")
        if path.exists() and not path.is_file():
            raise ValueError(f"{path}: this is not an ordinary file, so it cannot be written")
        if path.exists() and any(map(path.samefile, sources)):
            raise ValueError(f"{path}: this is an input, and is never written over")
        if not all(os.access(x, os.W_OK) for x in (place.parent, place) if x.exists()):
            raise ValueError(f"{path}: there is no permission to write this")
        if place in taken:
            raise ValueError(f"{path}: two outputs cannot share one file")
        taken.add(place)


def write_outputs(contents: Mapping[Path, bytes]) -> None:
    """Replaces no file until all are written. A name that ends in .gz is compressed."""
    from pdjax.formats.text import is_compressed
    from pdjax.runtime.files import replacing

    with contextlib.ExitStack() as drafts:
        for path, data in contents.items():
            file = drafts.enter_context(replacing(path))
            file.write(gzip.compress(data, 6, mtime=0) if is_compressed(path) else data)
            file.flush()
