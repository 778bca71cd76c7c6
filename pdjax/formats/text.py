"""What every reader starts from: a file's text, and the error that points into it."""

import gzip
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# Reading takes about 30 times a file's size in memory. The largest models take a quarter of this.
_MOST_BYTES = 2**30
# Real files unpack to at most 20 times their size. A small one may be as repetitive as it likes.
_MOST_EXPANSION, _ALWAYS_UNPACKED = 200, 2**26
_BLOCK = 2**24

BYTE_ORDER_MARK = "\ufeff"
CUT_SHORT = "is the file cut short?"


class FormatError(ValueError):
    """A file does not hold what its format requires.

    Attributes:
        path: the file.
        line: counted from 1, or None if no one line is to blame.
        cause: what is wrong.
    """

    def __init__(self, path: Path, line: int | None, cause: str) -> None:
        super().__init__(path, line, cause)
        self.path, self.line, self.cause = path, line, cause

    def __str__(self) -> str:
        place = "" if self.line is None else f", line {self.line}"
        return f"{self.path}{place}: {self.cause}"


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def unpacked(path: Path) -> Path:
    """The path without a final .gz."""
    return path.with_suffix("") if is_compressed(path) else path


def extension(path: Path) -> str:
    """The part of a name that tells its format, in lower case."""
    return unpacked(path).suffix.lower()


def excerpt(text: str, length: int = 40) -> str:
    """A piece of a file, quoted and short enough for a message."""
    return repr(text if len(text) <= length else text[:length] + "...")


def listing(names: Sequence[str], most: int = 20) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(excerpt, names[:most])) + rest


def first(marked: NDArray[np.bool_]) -> list[int]:
    """The first marked index, if there is one."""
    return [int(marked.argmax())] if marked.any() else []


def read_text(path: Path, *, verbatim: bool = False) -> str:
    """A UTF-8 file's text, unpacked if its name ends in .gz.

    Unless `verbatim`, a byte-order mark is dropped and every line ends in a line feed.
    """
    data = _read_bytes(path)
    try:
        text = data.decode()
    except UnicodeDecodeError as error:
        cause = "this is not UTF-8 text; save it as UTF-8, or end its name in .gz if it is packed"
        raise FormatError(path, _line_of(data, error.start), cause) from error
    if "\0" in text:
        cause = "a NUL byte shows that this is not text, or is damaged; save it as UTF-8"
        raise FormatError(path, _line_of(data, data.index(0)), cause)
    if verbatim:
        return text
    text = text.removeprefix(BYTE_ORDER_MARK)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _read_bytes(path: Path) -> bytearray:
    size, limit = path.stat().st_size, _MOST_BYTES
    cause = f"the text is longer than the limit of {limit:,} bytes"
    if is_compressed(path) and _MOST_EXPANSION * size < limit:
        limit = max(_MOST_EXPANSION * size, _ALWAYS_UNPACKED)
        cause = f"it unpacks to over {_MOST_EXPANSION} times its size; if that is right, unpack it"
    data = bytearray()
    try:
        with gzip.open(path) if is_compressed(path) else path.open("rb") as file:
            while max(size, len(data)) <= limit:
                if not (block := file.read(_BLOCK)):
                    return data
                data += block
    except EOFError as error:
        raise FormatError(path, None, f"the gzip data ends too soon; {CUT_SHORT}") from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise FormatError(path, None, f"the gzip data is damaged ({error})") from error
    raise FormatError(path, None, cause)


def _line_of(data: bytearray, offset: int) -> int:
    return len(data[: offset + 1].splitlines())
