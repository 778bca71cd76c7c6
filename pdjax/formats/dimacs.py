"""The line `p FORMAT ...` that opens a DIMACS file."""

from collections.abc import Mapping

from pdjax.formats.tokens import Tokens


def split_header(
    tokens: Tokens, counts: Mapping[str, tuple[int, ...]], form: str
) -> tuple[str, Tokens, Tokens]:
    """The format's name, the header's numbers, and the tokens that follow.

    Args:
        tokens: the whole file.
        counts: for each format, how many numbers its header may hold.
        form: what a header looks like, for a message.
    """
    if tokens.kinds[0] != ord("p"):
        tokens.fail(0, f"there is no header of the form {form}")
    header, body = tokens.split_line()
    name = header.spelling(1).lower()
    if len(header) - 2 not in counts.get(name, ()):
        header.fail(0, f"the header must be {form}")
    return name, header[2:], body
