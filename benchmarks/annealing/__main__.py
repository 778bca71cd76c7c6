"""Annealing beside dwave-samplers."""

from benchmarks.annealing import cuts, others
from benchmarks.harness import run_sections

SECTIONS = {
    section.__name__: section
    for section in (
        others.million,
        others.alone,
        others.first_call,
        cuts.equal_time,
        cuts.time_to_target,
        cuts.dense,
        cuts.ten_seconds,
        others.qubo,
        others.stiff,
        others.maxsat,
        others.coloring,
        others.constraints,
    )
}

if __name__ == "__main__":
    run_sections(SECTIONS)
