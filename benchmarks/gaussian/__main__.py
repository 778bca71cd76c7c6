"""Gaussian adaptation beside pycma, modcma and evosax, in float64."""

import jax

from benchmarks.gaussian import accuracy, alone, evaluations, speed
from benchmarks.harness import run_sections

SECTIONS = {
    "ellipsoid": evaluations.ellipsoid,
    "unimodal": evaluations.unimodal,
    "multimodal": evaluations.multimodal,
    "speed": speed.one_run,
    "batch": speed.many_runs,
    "volume": accuracy.volumes,
    "sampler": accuracy.sampler,
    "alone": alone.throughput,
}


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    run_sections(SECTIONS)
