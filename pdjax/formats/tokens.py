"""A model file's tokens, as arrays, and the checks that point to the line of a bad one."""

import dataclasses
import re
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from pdjax.formats.scanning import NUMBER, WORD, scan
from pdjax.formats.text import CUT_SHORT, FormatError, excerpt, first
from pdjax.models._packing import Integers

# Whole numbers are exact in float64 up to here.
_LARGEST_COUNT = 2**53
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(_STRING + rb'|[{}]|[^\s,;][^\s,;{}"]*', re.DOTALL)
_UP_TO_COMMENT = re.compile(rb'((?:[^"#]++|%s)*+(?:".*)?+)[^\n]*' % _STRING, re.DOTALL)


@dataclasses.dataclass(frozen=True)
class Tokens:
    """Some of a file's tokens. Indexing, as of an array, gives some of these.

    Attributes:
        text: the whole file, without its comments.
        starts: each token's offset in the text.
        kinds: as `scanning` names them.
        values: NaN where a token is not a number.
    """

    path: Path
    text: bytes
    starts: NDArray[np.intp]
    kinds: NDArray[np.uint8]
    values: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: Any) -> Self:
        arrays = self.starts[which], self.kinds[which], self.values[which]
        return type(self)(self.path, self.text, *arrays)

    def spelling(self, index: int) -> str:
        """A token as it is written, or nothing past the end."""
        token = _TOKEN.match(self.text, self.starts[index]) if index < len(self) else None
        return token[0].decode() if token else ""

    def fail(self, index: int, cause: str) -> NoReturn:
        """Blames a token's line. Past the end, that is the line of the last token."""
        offset = self.starts[min(index, len(self) - 1)] if len(self) else len(self.text.rstrip())
        raise FormatError(self.path, self.text.count(b"\n", 0, offset) + 1, cause)

    def unexpected(self, index: int, wanted: str) -> NoReturn:
        found = self.spelling(index)
        if not found or (found.startswith('"') and self.kinds[index] == WORD):
            self.fail(index, f"the text ends before {wanted}; {CUT_SHORT}")
        self.fail(index, f"expected {wanted}, but found {excerpt(found)}")

    def reject(self, bad: NDArray[np.bool_], cause: str) -> None:
        """Fails at the first bad token, which takes the place of `{}` in the cause."""
        for index in first(bad):
            self.fail(index, cause.format(excerpt(self.spelling(index)).strip("'")))

    def numbers(self) -> NDArray[np.float64]:
        self.reject(self.kinds != NUMBER, "'{}' is not a finite number")
        return self.values

    def integers(self, what: str, lowest: int = 0, highest: int = _LARGEST_COUNT) -> Integers:
        values = self.numbers()
        self.reject(values != np.floor(values), f"the {what} {{}} is not a whole number")
        self.reject(
            (values < lowest) | (values > highest),
            f"the {what} {{}} is out of range; it must be from {lowest:,} to {highest:,}",
        )
        return values.astype(np.int64)

    def integer(self, index: int, what: str, lowest: int = 0, highest: int = _LARGEST_COUNT) -> int:
        if index >= len(self):
            self.unexpected(index, f"the {what}")
        return int(self[index : index + 1].integers(what, lowest, highest)[0])

    def opens_line(self) -> NDArray[np.bool_]:
        """Which of these tokens, in file order, are the first of them on their line."""
        breaks = np.flatnonzero(np.frombuffer(self.text, np.uint8) == ord("\n"))
        opens = np.zeros(len(self) + 1, bool)
        opens[0] = opens[self.starts.searchsorted(breaks)] = True
        return opens[:-1]

    def split_line(self) -> tuple[Self, Self]:
        """The tokens on the first line, and the rest."""
        end = self.text.find(b"\n", self.starts[0])
        count = len(self) if end < 0 else self.starts.searchsorted(end)
        return self[:count], self[count:]

    def columns(self, widths: tuple[int, ...], form: str) -> list[Self]:
        """The columns of a table whose rows all have one of the `widths`, and the same one."""
        starts = np.flatnonzero(self.opens_line())
        counts = np.diff(starts, append=len(self))
        width = int(counts[0]) if len(counts) and counts[0] in widths else widths[0]
        for row in first(counts != width):
            self[starts[row] : starts[row] + counts[row]].numbers()
            hint = f"; {CUT_SHORT}" if 0 < row == len(counts) - 1 and counts[row] < width else ""
            self.fail(
                starts[row], f"expected {width} numbers ({form}), but found {counts[row]}{hint}"
            )
        return [self[column::width] for column in range(width)]

    def require_count(self, found: int, promised: int, what: str) -> None:
        if found != promised:
            hint = f"; {CUT_SHORT}" if found < promised else ""
            cause = f"the header promises {promised:,} {what}, but the file has {found:,}{hint}"
            self.fail(len(self), cause)


def plain_tokens(path: Path, text: str, comments: str = "cC%") -> Tokens:
    """Numbers and words. `#` starts a comment anywhere, and one of `comments` at a line's start."""
    data = re.sub(rb"#[^\n]*", b"", text.encode())
    data = re.sub(rb"\n[ \t]*+[%s][^\n]*" % comments.encode(), b"\n", b"\n" + data)[1:]
    tokens = _tokenize(path, data, quoted=False)
    if b"," in data:
        _refuse_decimal_commas(tokens)
    return tokens


def quoted_tokens(path: Path, text: str) -> Tokens:
    """Numbers, words, braces and strings. `#` starts a comment anywhere outside a string."""
    data = text.encode()
    if b"#" in data:
        data = b"".join(_UP_TO_COMMENT.findall(data))
    return _tokenize(path, data, quoted=True)


def _tokenize(path: Path, data: bytes, quoted: bool) -> Tokens:
    tokens = Tokens(path, data, *scan(data, quoted))
    if not len(tokens):
        raise FormatError(path, None, "the file is empty")
    return tokens


def _refuse_decimal_commas(tokens: Tokens) -> None:
    """A comma between digits parts two numbers only on a line where nothing else does."""
    codes, opens = np.frombuffer(b"  " + tokens.text, np.uint8), tokens.opens_line()
    after_digit = (codes[tokens.starts] >= ord("0")) & (codes[tokens.starts] <= ord("9"))
    after_comma = codes[tokens.starts + 1] == ord(",")
    rows = np.cumsum(opens)
    spaced = np.isin(rows, rows[~opens & ~after_comma])
    tokens.reject(
        spaced & after_digit & after_comma & (tokens.kinds == NUMBER),
        "the comma before {} may be part of a number; write a decimal point, and group no digits",
    )
