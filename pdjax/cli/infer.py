"""`pdjax infer FILE`."""

import math
from pathlib import Path
from typing import Annotated

from pdjax.cli import options
from pdjax.cli.files import check_outputs, evidence_file, write_outputs
from pdjax.cli.options import argument, option
from pdjax.cli.output import print_json, print_line, print_table

# A table of more states would not fit a terminal, so each row then shows its likeliest alone.
_MOST_COLUMNS = 6


def infer(
    file: Annotated[Path, argument("A .uai model, MARKOV or BAYES.")],
    evidence: options.Evidence = None,
    ignore_evidence: options.IgnoreEvidence = False,
    memory: Annotated[float, option("GIB", "The memory budget, in GiB.")] = 2.0,
    max_parents: Annotated[int | None, option("N", "The most parents of a variable.")] = None,
    runs: Annotated[int, option("N", "Independent runs, if the answer cannot be exact.")] = 2,
    rounds: Annotated[int | None, option("N", "Rounds in a run; more find more modes.")] = None,
    seed: options.Seed = 0,
    mar: Annotated[Path | None, option("FILE", "Write the marginals, as a MAR file.")] = None,
    pr: Annotated[Path | None, option("FILE", "Write log10 Z, as a PR file.")] = None,
    json: options.Json = False,
) -> None:
    """Find the marginals and ln Z of a graphical model.

    They are exact if that fits in memory, and otherwise estimates.
    """
    import jax

    from pdjax.formats import read, require_extension
    from pdjax.inference import infer as solve

    require_extension(file, ".uai")
    if not 0 < memory < math.inf:
        raise ValueError(f"--memory must be a positive number of GiB, but is {memory:g}")
    evidence = evidence_file(file, evidence, ignore_evidence)
    check_outputs([mar, pr], [file, evidence])
    model, key = read(file, evidence=evidence), jax.random.key(seed)
    budget = memory * 2**30
    result = solve(key, model, memory=budget, max_parents=max_parents, runs=runs, rounds=rounds)
    log_z, sizes = float(result.log_z), model.structure.sizes
    rows = [row[:size] for row, size in zip(result.marginals.tolist(), sizes, strict=True)]

    contents = {}
    if mar is not None:
        numbers = (f"{len(row)} " + " ".join(f"{p:.10g}" for p in row) for row in rows)
        contents[mar] = f"MAR\n{len(rows)} {' '.join(numbers)}\n".encode()
    if pr is not None:
        contents[pr] = f"PR\n{log_z / math.log(10):.12g}\n".encode()
    write_outputs(contents)
    if json:
        print_json(result, omit=["sampler"], marginals=rows)
        return
    _print_marginals(rows, dict(model.structure.evidence))
    print_line()
    if model.structure.evidence:
        print_line(f"The evidence is from {evidence}.")
    if result.exact:
        print_line(f"ln Z = {log_z:.10g}. It and the marginals are exact (width {result.width}).")
    else:
        print_line(
            f"ln Z = {log_z:.7g}, with a spread of {float(result.spread):.2g} over {runs} runs. "
            f"It and the marginals are estimates (width {result.width})."
        )
        print_line(f"It is certainly at least {float(result.lower_bound):.7g}.")


def _print_marginals(rows: list[list[float]], evidence: dict[int, int]) -> None:
    names = [f"{v} (observed)" if v in evidence else str(v) for v in range(len(rows))]
    if (width := max(map(len, rows))) <= _MOST_COLUMNS:
        headers = [f"P({state})" for state in range(width)]
        cells = [[f"{p:.6f}" for p in row] + [""] * (width - len(row)) for row in rows]
    else:
        headers = ["Likeliest state", "Probability"]
        cells = [[str(row.index(max(row))), f"{max(row):.6f}"] for row in rows]
    print_table(["Variable"], headers, ([n, *row] for n, row in zip(names, cells, strict=True)))
