"""Cuts a whole text into tokens and reads its numbers, in a few passes over an array of bytes."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A token's kind is one of these, a brace, or the lower case of a letter that stands alone.
NUMBER, STRING, WORD = b'0"?'
OPEN, CLOSE = b"{}"

_SPACE, _SLASH = b" /"
# Spreadsheets part numbers with commas and semicolons, and DOS ends a file with Ctrl-Z.
_SEPARATORS = b"\n\t\v\f\x1a,;"
_SPACES = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS))
_KINDS = np.full(256, WORD, np.uint8)
_KINDS[list(b"0123456789+-.")] = NUMBER
_KINDS[ord("a") : ord("z") + 1] = _KINDS[ord("A") : ord("Z") + 1] = range(ord("a"), ord("z") + 1)

_DECIMAL = rb"[+-]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][+-]?+\d++)?+"
_MALFORMED = re.compile(rb" (?!%s(?:/%s)? )([^ ]++)" % (_DECIMAL, _DECIMAL))
# NumPy clamps a whole number that overflows, and none under this has been clamped.
_SAFE_INTEGER = 10**18

Codes = NDArray[np.uint8]


def scan(text: bytes, quoted: bool) -> tuple[NDArray[np.intp], Codes, NDArray[np.float64]]:
    """Each token's offset, kind and value. Only a finite number is a `NUMBER`; the rest are NaN.

    Args:
        text: without comments.
        quoted: whether braces and strings are tokens. A string left open is a `WORD`.
    """
    codes = _as_codes(text, quoted)
    in_word, is_mark = codes != _SPACE, np.zeros(len(codes), bool)
    if quoted:
        is_quote = codes == STRING
        in_string = np.logical_xor.accumulate(is_quote)
        is_brace = (codes == OPEN) | (codes == CLOSE)
        is_mark = (is_brace & ~in_string) | (is_quote & in_string)
        in_word &= ~(in_string | is_quote | is_brace)
    starts = np.flatnonzero((in_word[1:] & ~in_word[:-1]) | is_mark[1:])

    initials = codes[1:][starts]
    kinds = np.where(is_mark[1:][starts], initials, _KINDS[initials])
    is_long_word = (kinds != NUMBER) & in_word[1:][starts] & in_word[2:][starts]
    kinds[is_long_word] = WORD
    if quoted and in_string[-1]:
        kinds[-1] = WORD

    is_number = kinds == NUMBER
    in_word[1:][starts[~is_number]] = False
    for index in np.flatnonzero(is_long_word).tolist():
        in_word[starts[index] + 1 : starts[index + 1] + 1 if index + 1 < len(starts) else None] = 0
    values = np.full(len(starts), np.nan)
    values[is_number] = _numbers((codes - _SPACE) * in_word + _SPACE, starts[is_number] + 1)
    unusable = is_number & ~np.isfinite(values)
    kinds[unusable], values[unusable] = WORD, np.nan
    return starts, kinds, values


def _as_codes(text: bytes, quoted: bool) -> Codes:
    """The text between two spaces, with one spelling for each thing. No byte changes its place."""
    if quoted and b"\\" in text:
        text = re.sub(rb'\\[\\"]', b"__", text)
    if not text.isascii():
        for space in map(str.encode, "\u00a0\u2009\u202f\ufeff"):
            text = text.replace(space, b" " * len(space))
        text = re.sub("\u2212(?=[0-9.])".encode(), b"-00", text)
    return np.frombuffer(b" %s " % text.translate(_SPACES), np.uint8)


def _numbers(codes: Any, starts: NDArray[np.intp]) -> NDArray[np.float64]:
    """The values of a text's tokens, which begin at `starts`, with NaN for malformed ones."""
    if (values := _fractions(codes, starts)) is not None:
        return values
    malformed = np.zeros(len(starts), bool)
    for token in _MALFORMED.finditer(codes.tobytes()):
        start, end = token.span(1)
        codes[start:end] = ord("0")
        malformed[starts.searchsorted(start)] = True
    values = _fractions(codes, starts)
    assert values is not None
    return np.where(malformed, np.nan, values)


def _fractions(codes: Codes, starts: NDArray[np.intp]) -> NDArray[np.float64] | None:
    """Decimals and their ratios, or None if any token is neither."""
    dividends = starts.searchsorted(np.flatnonzero(codes == _SLASH), "right") - 1
    parts = _decimals(codes.tobytes().replace(b"/", b" "))
    if len(parts) != len(starts) + len(dividends) or not np.diff(dividends).all():
        return None
    if not len(dividends):
        return parts
    divisors = dividends + np.arange(1, len(dividends) + 1)
    values = np.delete(parts, divisors)
    with np.errstate(all="ignore"):
        values[dividends] /= np.where(np.isfinite(parts[divisors]), parts[divisors], np.nan)
    return values


def _decimals(text: bytes) -> NDArray[np.float64]:
    """The numbers between spaces. Fewer come back if any is malformed."""
    # NumPy may stop at a fault without a word, which a last number of our own gives away.
    text += b"0"
    try:
        if not any(mark in text for mark in b".eEn"):  # Whole numbers are read much faster.
            whole = np.fromstring(text, np.int64, sep=" ")[:-1]
            if np.all((whole > -_SAFE_INTEGER) & (whole < _SAFE_INTEGER)):
                return whole.astype(np.float64)
        return np.fromstring(text, np.float64, sep=" ")[:-1]
    except (ValueError, DeprecationWarning):
        return np.zeros(0)
