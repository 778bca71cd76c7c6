"""`pdjax reweight`: solve, write the rows back, and report."""

import itertools
import math
from pathlib import Path

import numpy as np

from pdjax import maxent
from pdjax.cli._reweight_input import Job, load
from pdjax.cli.files import check_outputs, write_outputs
from pdjax.cli.output import print_json, print_line, print_table
from pdjax.cli.reweight import Sources
from pdjax.formats.extended import with_column
from pdjax.formats.numerals import decimal_mark
from pdjax.formats.text import unpacked
from pdjax.maxent._columns import fold


def run(
    sources: Sources,
    population: float | None,
    cap: float | None,
    output: Path | None,
    weight_name: str | None,
    verbatim: bool,
    as_json: bool,
) -> None:
    sources.data.stat()  # A missing folder is to be blamed on the input, not on the output.
    output = output or _default_output(sources.data)
    check_outputs([output], [sources.data, sources.targets, sources.like])
    job = load(sources)
    name = _column_name(job, weight_name)
    if sources.treated and population is None:
        population = float(np.sum(~job.reweighted))  # As much as the treated, who count 1 each.
    found = maxent.reweight(
        job.table, **job.demands, weights=sources.weights, total=population, cap=cap
    )
    audit = found.audit(sources.outcome, given=sources.given) if sources.outcome else None
    reference = None
    if job.reference is not None and sources.given is None:
        reference = float(job.reference.numbers(sources.outcome).mean())

    weights = np.ones(len(job.reweighted))
    weights[job.reweighted] = found.weights
    mark = sources.decimal or decimal_mark(job.text) or "."
    cells = [f"{weight:.15g}".replace(".", mark) for weight in weights.tolist()]
    text, guarded = with_column(job.text, name, cells, verbatim=verbatim)
    write_outputs({output: text.encode()})

    if as_json:
        print_json(
            found.solution,
            weights=weights,
            balance=[entry._asdict() for entry in found.balance],
            effective_size=found.effective_size,
            effective_size_before=found.effective_size_before,
            audit=audit,
            reference_mean=reference,
            output=str(output),
            guarded_cells=guarded,
        )
        return
    _print_balance(found)
    if audit is not None:
        _print_audit(sources, audit, reference)
    print_line()
    if job.text.left_out:
        print_line(
            f"Took line {job.text.header_line} as the header. "
            f"Titles and comments left out: {job.text.left_out:,}."
        )
    if guarded:
        print_line(
            f"Cells that a spreadsheet would run, now with ' before them: {guarded:,}. "
            "--verbatim leaves them alone."
        )
    print_line(f"Wrote {len(weights):,} rows to {output}, with the new column {name!r}.")


def _default_output(data: Path) -> Path:
    stem = unpacked(data).stem
    return data.parent / f"{stem}.weighted{data.name.removeprefix(stem)}"


def _column_name(job: Job, wanted: str | None) -> str:
    taken = set(map(fold, job.text.names))
    if wanted is None:
        names = itertools.chain(["weight"], (f"weight_{i}" for i in itertools.count(2)))
        return next(name for name in names if name not in taken)
    if fold(wanted) in taken:
        raise ValueError(f"{job.text.path} has a column {wanted!r}; choose another --weight-name")
    return wanted


def _print_balance(found: maxent.Reweighting) -> None:
    def target(entry: maxent.Balance) -> str:
        if entry.lower == entry.upper:
            return f"{entry.lower:.6g}"
        sides = ((">=", entry.lower), ("<=", entry.upper))
        return ", ".join(f"{sign} {bound:.6g}" for sign, bound in sides if math.isfinite(bound))

    rows = [[x.name, target(x), f"{x.before:.6g}", f"{x.after:.6g}"] for x in found.balance]
    print_table(["Mean or share"], ["Target", "Before", "After"], rows)
    weights = found.weights
    print_line()
    print_line(
        f"Effective sample size: {found.effective_size:,.1f} of {len(weights):,} rows "
        f"({found.effective_size_before:,.1f} before)."
    )
    print_line(
        f"Weights run from {weights.min():.6g} to {weights.max():.6g}, and add up to "
        f"{weights.sum():.10g}."
    )
    if unused := int(np.sum(weights == 0)):
        print_line(f"Rows left with a weight of 0: {unused:,}.")


def _print_audit(sources: Sources, audit: maxent.Audit, reference: float | None) -> None:
    print_line()
    print_line(f"Mean of {sources.outcome}" + (f", by {sources.given}:" if sources.given else ":"))
    for line in audit.lines():
        print_line(line)
    if reference is not None:
        print_line()
        print_line(
            f"The rows to resemble have a mean of {reference:.7g}, a difference of "
            f"{reference - audit.guess:.6g};"
        )
        print_line(
            f"the constraints allow {reference - audit.highest:.6g} to "
            f"{reference - audit.lowest:.6g}."
        )
