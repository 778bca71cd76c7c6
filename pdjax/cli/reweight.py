"""`pdjax reweight`: its options."""

import dataclasses
from pathlib import Path
from typing import Annotated

from pdjax.cli import options
from pdjax.cli.options import argument, flag, option


@dataclasses.dataclass(frozen=True)
class Sources:
    """Where the rows and the targets come from, and how to read them."""

    data: Path
    options: list[tuple[str, str]]
    targets: Path | None
    like: Path | None
    treated: str | None
    on: list[str]
    categorical: list[str]
    weights: str | None
    outcome: str | None
    given: str | None
    separator: str | None
    decimal: str | None


def reweight(
    data: Annotated[Path, argument("The table of rows to weight.")],
    mean: Annotated[
        list[str] | None, option("COLUMN=X", "A column's mean; >= and <= work too. Repeatable.")
    ] = None,
    share: Annotated[
        list[str] | None, option("COLUMN:CATEGORY=X", "A category's share, as 0.52 or 52%.")
    ] = None,
    total: Annotated[
        list[str] | None, option("COLUMN[:CATEGORY]=X", "A column's total, or a category's count.")
    ] = None,
    targets: Annotated[
        Path | None, option("FILE", "A table headed column,category,target, or a JSON object.")
    ] = None,
    like: Annotated[Path | None, option("FILE", "Another table to resemble.")] = None,
    treated: Annotated[
        str | None, option("COLUMN=VALUE", "Make the other rows resemble those with this value.")
    ] = None,
    on: Annotated[
        list[str] | None,
        option("A,B", "The columns to match; by default all that are shared."),
    ] = None,
    categorical: Annotated[
        list[str] | None, option("A,B", "Columns of numbers to match as categories.")
    ] = None,
    weights: Annotated[str | None, option("COLUMN", "Design weights to start from.")] = None,
    population: Annotated[float | None, option("X", "What the weights add up to.")] = None,
    cap: Annotated[float | None, option("X", "The largest weight that a row may get.")] = None,
    outcome: Annotated[str | None, option("COLUMN", "A column whose mean to audit.")] = None,
    given: Annotated[str | None, option("COLUMN", "Audit within each category of this.")] = None,
    output: Annotated[
        Path | None, options.output("Where to write; by default beside FILE, as NAME.weighted.csv.")
    ] = None,
    weight_name: Annotated[str | None, option("NAME", "The new column's name.")] = None,
    verbatim: Annotated[
        bool, flag("--verbatim", "Write even the cells that a spreadsheet would run as they are.")
    ] = False,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    json: options.Json = False,
) -> None:
    """Weight a table's rows to meet targets.

    This rakes a survey, or balances a control group. The rows are written out again with one more
    column.
    """
    from pdjax.cli._reweight_run import run

    typed = {"mean": mean, "share": share, "total": total}
    if given and not outcome:
        raise ValueError("--given needs an --outcome to audit")
    if like and treated:
        raise ValueError("give --like or --treated, but not both")
    if treated and weights:
        raise ValueError("--treated counts each treated row once, so it cannot take --weights")
    if (on or categorical) and not (like or treated):
        raise ValueError("--on and --categorical need --like or --treated")
    if not (any(typed.values()) or targets or like or treated):
        raise ValueError(
            "give targets with --mean, --share, --total, --targets, --like or --treated"
        )
    sources = Sources(
        data=data,
        options=[(kind, text) for kind, texts in typed.items() for text in texts or []],
        targets=targets,
        like=like,
        treated=treated,
        on=[name for names in on or [] for name in names.split(",")],
        categorical=[name for names in categorical or [] for name in names.split(",")],
        weights=weights,
        outcome=outcome,
        given=given,
        separator=separator,
        decimal=decimal,
    )
    run(sources, population, cap, output, weight_name, verbatim, json)
