"""The options that several commands share, so that each has one name and one meaning."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def argument(text: str) -> Any:
    return typer.Argument(metavar="FILE", help=text, show_default=False)


def option(metavar: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, **settings)


def flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


def output(text: str) -> Any:
    return option("FILE", text, "--output", "-o")


def _as_seed(seed: int) -> int:
    if not 0 <= seed < 2**63:
        raise typer.BadParameter("give a whole number from 0 to 2^63 - 1")
    return seed


def _as_separator(text: str | None) -> str | None:
    text = "\t" if text in ("tab", "\\t") else text
    if text is not None and (len(text) != 1 or text in '"\r\n'):
        raise typer.BadParameter("give one character that is not a quote, or 'tab'")
    return text


Json = Annotated[bool, flag("--json", "Print one JSON object, not a table.")]
Seed = Annotated[int, option("N", "The random seed.", callback=_as_seed)]
Evidence = Annotated[
    Path | None, option("FILE", "A UAI model's evidence; by default FILE.evid, if it exists.")
]
IgnoreEvidence = Annotated[bool, flag("--ignore-evidence", "Leave FILE.evid unread.")]
Separator = Annotated[
    str | None,
    option(
        "MARK", "What separates a table's cells, if in doubt; or 'tab'.", callback=_as_separator
    ),
]
Decimal = Annotated[
    Literal[".", ","] | None, option("MARK", "A table's decimal mark, if in doubt: '.' or ','.")
]
