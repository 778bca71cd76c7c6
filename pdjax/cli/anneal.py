"""`pdjax anneal FILE`."""

import sys
import time
from pathlib import Path
from typing import Annotated, Any

from pdjax.cli import options
from pdjax.cli.files import check_outputs, evidence_file, write_outputs
from pdjax.cli.options import argument, flag, option
from pdjax.cli.output import print_json, print_line, print_table

_FILES = ("", ".txt", ".gset", ".sparse", ".cnf", ".wcnf", ".col", ".uai")
_REASONS = {
    "CONVERGED": "no state can be better",
    "TARGET_REACHED": "target reached",
    "BUDGET_SPENT": "sweeps used up",
    "TIME_LIMIT": "time limit",
    "INTERRUPTED": "interrupted",
}
# A longer state would fill the terminal, and is left to --output or --json.
_LONGEST_SHOWN = 2000


def anneal(
    file: Annotated[
        Path, argument("A Gset edge list, or a .sparse, .cnf, .wcnf, .col or .uai file.")
    ],
    sweeps: Annotated[int | None, option("N", "Stop after this many sweeps.")] = None,
    time_limit: Annotated[float | None, option("SECONDS", "Stop after this long.")] = None,
    target: Annotated[
        float | None, option("X", "Stop at this energy, which is -cut for MaxCut.")
    ] = None,
    replicas: Annotated[int | None, option("N", "How many replicas; 32 a core by default.")] = None,
    colors: Annotated[int | None, option("N", "The number of colours, for a .col file.")] = None,
    evidence: options.Evidence = None,
    ignore_evidence: options.IgnoreEvidence = False,
    seed: options.Seed = 0,
    output: Annotated[Path | None, options.output("Write the best state, an index a line.")] = None,
    progress: Annotated[
        bool | None, flag("--progress/--no-progress", "Show a bar; by default, on a terminal.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Search for the best cut, QUBO state, assignment or colouring.

    Ctrl-C prints the best state so far.
    """
    import jax
    import numpy as np

    from pdjax.annealing._anneal import anneal as search
    from pdjax.core.status import Status
    from pdjax.formats import read, require_extension

    kind = require_extension(file, *_FILES)
    settings: dict[str, Any] = {} if colors is None else {"colors": colors}
    if kind == ".uai" or evidence or ignore_evidence:
        settings["evidence"] = evidence = evidence_file(file, evidence, ignore_evidence)
    check_outputs([output], [file, evidence])
    model = read(file, **settings)

    began = time.monotonic()
    result = search(
        jax.random.key(seed),
        model,
        sweeps=sweeps,
        time_limit=time_limit,
        target=target,
        replicas=replicas,
        progress=sys.stderr.isatty() if progress is None else progress,
    )
    seconds, state = time.monotonic() - began, np.asarray(result.state)
    facts = _facts(model, float(result.energy))
    if output is not None:
        write_outputs({output: "".join(map("{}\n".format, state.tolist())).encode()})
    if json:
        print_json(result, omit=(), **facts, seconds=seconds)
        return

    energies = np.asarray(result.energies)
    rows = {
        **{name.capitalize(): f"{value:.15g}" for name, value in facts.items()},
        "Energy": f"{float(result.energy) + 0:.15g}",
        "Variables": str(model.size),
        "Replicas at that energy": f"{np.sum(energies == energies[0])} of {len(energies)}",
        "Sweeps": str(int(result.sweeps)),
        "Seconds": f"{seconds:.2f}",
        "Stopped": _REASONS[Status(int(result.status)).name],
    }
    if evidence is not None:
        rows["Evidence"] = evidence.name
    print_table([file.name], [""], rows.items())
    print_line()
    if model.size <= _LONGEST_SHOWN:
        print_line("State: " + (" " if model.choices > 2 else "").join(map(str, state.tolist())))
    elif output is None:
        print_line("The state is too long to show; use --output or --json.")


def _facts(model: Any, energy: float) -> dict[str, float]:
    """The energy in the problem's own words."""
    from pdjax.models._clauses import Clauses
    from pdjax.models._potts import Potts
    from pdjax.models._quadratic import MaxCut

    if isinstance(model, MaxCut):
        return {"cut": 0 - energy}
    if isinstance(model, Potts):
        return {"colors": model.choices, "conflicts": energy}
    return {"cost": energy} if isinstance(model, Clauses) else {}
