"""Black-box search and gradients, beside their peers."""

from benchmarks.blackbox import chain, objects, pbo, speed
from benchmarks.harness import run_sections

SECTIONS = {
    "alone": speed.alone,
    "variance": chain.variance,
    "objects": objects.compare,
    "speed": speed.against_nevergrad,
    "pbo": pbo.exact,
    "noise": pbo.noisy,
}

if __name__ == "__main__":
    run_sections(SECTIONS)
