"""Times every public function on a small, a usual and a ten-times input, in JAX's default float32.

`benchmarks.files` does the same for the readers and the commands.
"""

from functools import partial

from benchmarks.harness import run_sections
from benchmarks.interfaces.cases import PACKAGES
from benchmarks.interfaces.timing import report

if __name__ == "__main__":
    run_sections({package: partial(report, cases) for package, cases in PACKAGES.items()})
