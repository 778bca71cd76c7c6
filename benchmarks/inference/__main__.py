"""Inference against published and closed-form answers, and beside loopy belief propagation."""

import json
from functools import partial

import jax
import numpy as np

import pdjax
from benchmarks.harness import data_folder, print_table, run_sections, time_once
from benchmarks.inference import layer
from benchmarks.inference.loopy import loopy_marginals
from benchmarks.inference.references import grid_couplings, kac_ward, read_marginals

KEY = jax.random.key(0)
# InferLO's published log₁₀ Z, as the model is too wide for the elimination behind exact.json.
PUBLISHED = {"linkage_16": {"lnZ": -38.5556 * np.log(10)}}
CAPPED = ("Grids", "DBN", "Segmentation", "Pedigree", "pedigree", "linkage")


def public_models(prefixes):
    """Each model's name, ln Z and marginals, which are NaN where none are published."""
    if (folder := data_folder("inference")) is not None:
        known = json.loads((folder / "exact.json").read_text()) | PUBLISHED
        for path in sorted(folder.glob("*.uai")):
            if path.stem.startswith(prefixes):
                answers = path.with_name(f"{path.name}.MAR")
                marginals = read_marginals(answers) if answers.exists() else np.nan
                yield path.stem, pdjax.read(path), known[path.stem]["lnZ"], marginals


def variation(found, marginals):
    return float(np.abs(np.asarray(found) - marginals).sum(1).mean() / 2)


def exact(names):
    def rows():
        for name, model, log_z, marginals in public_models(names or ""):

            def solve(model):
                result = pdjax.infer(KEY, model)
                return result.log_z, result

            seconds, (slopes, result) = time_once(partial(jax.grad(solve, has_aux=True), model))
            worst = float(np.abs(result.marginals - marginals).max())
            finite = all(np.isfinite(x).all() for x in (slopes.energies, result.marginals))
            error = float(result.log_z) - log_z
            yield name, result.exact, result.width, error, worst, finite, seconds

    print("\nDefaults: one first call for values and the gradient, with planning and compiling.")
    headers = ["model", "exact", "width", "ln Z error", "worst marginal", "finite", "seconds"]
    print_table(headers, rows())


def capped(names):
    def rows():
        for name, model, log_z, marginals in public_models(names or CAPPED):
            seconds, result = time_once(partial(pdjax.infer, KEY, model, max_parents=6))
            errors = [variation(x, marginals) for x in (result.marginals, loopy_marginals(model))]
            gaps = [float(x) - log_z for x in (result.log_z, result.lower_bound)]
            yield name, gaps[0], float(result.spread), gaps[1], *errors, seconds

    print("\nAt most 6 parents: one first call, with planning and compiling.")
    headers = ["model", "ln Z error", "spread", "bound's gap", "marginal error", "loopy BP's"]
    print_table([*headers, "seconds"], rows())


def wide(side=40, count=3):
    rng, edges = np.random.default_rng(0), 2 * side * (side - 1)
    grids = {
        "critical ferromagnet": np.full(edges, -0.4407),
        "Gaussian glass, β = 1": rng.normal(size=edges),
        "±J glass, β = 2": rng.choice([-2.0, 2.0], edges),
    }

    def rows():
        for name, values in list(grids.items())[:count]:
            couplings = grid_couplings(side, values)
            seconds, result = time_once(partial(pdjax.infer, KEY, pdjax.models.ising(couplings)))
            log_z = kac_ward(side, couplings)
            error = float(result.log_z) - log_z
            yield (
                name,
                f"{log_z:.2f}",
                error,
                abs(100 * error / log_z),
                float(result.spread),
                seconds,
            )

    print(f"\nDefaults on {side}x{side} Ising grids without fields: one first call.")
    print_table(["grid", "Kac-Ward ln Z", "error", "in %", "spread", "seconds"], rows())


def alone():
    wide(16, 1)
    wide(26, 1)
    layer.compare(64, [1.0])


SECTIONS = {
    "exact": exact,
    "capped": capped,
    "wide": wide,
    "layer": lambda: layer.compare(256, [0.5, 1.0]),
    "alone": alone,
}

if __name__ == "__main__":
    run_sections(SECTIONS)
