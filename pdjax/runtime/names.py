"""Shows a name from a user's file as text, in a terminal or a picture."""

import unicodedata

# Persian, Indic scripts and emoji are spelt with these.
_JOINERS = "\u200c\u200d"


def printable(text: str) -> str:
    """One line, with the control characters that a terminal would obey spelt out."""
    return text if text.isprintable() else "".join(map(_spelt, text))


def _spelt(character: str) -> str:
    harmless = character in _JOINERS or unicodedata.category(character) == "Zs"
    if harmless or character.isprintable():
        return character
    return character.encode("unicode_escape").decode()
