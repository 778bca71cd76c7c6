"""MaxCut: quality at equal time, time to a target, and long runs."""

import itertools
import json
import math

import jax
import numpy as np
from scipy import sparse

import pdjax
from benchmarks.annealing import instances
from benchmarks.annealing.peer import Peer
from benchmarks.harness import data_folder, print_table, time_once
from pdjax.runtime.cores import core_count

_KEYS = (jax.random.key(seed) for seed in itertools.count())
_ONE_OF_EACH = ["G1", "G6", "G11", "G14", "G18", "G22", "G32", "G43", "G48", "G55", "G70"]
_GENERATED = {
    "random-4": lambda rng: instances.random_graph(rng, 8000, 4, signed=True),
    "random-30": lambda rng: instances.random_graph(rng, 3000, 30),
    "hubs": lambda rng: instances.hubs(rng, 4000),
    "gaussian-torus": lambda rng: instances.torus(rng, 90, gaussian=True),
    "cubic-lattice": lambda rng: instances.torus(rng, 16, dimensions=3),
}


def public(kind, names=()):
    """The path and the reference record of each public instance of a kind."""
    folder = data_folder("combinatorial")
    known = {} if folder is None else json.loads((folder / "best_known.json").read_text())
    paths = sorted(folder.glob(f"{kind}/*"), key=lambda p: (len(p.name), p.name)) if folder else []
    for path in paths:
        if not names or path.stem in names:
            yield path, known.get(f"{kind}/{path.name}", {})


def run(model, **limits):
    """The seconds and the energy of one search with a new key."""
    key = next(_KEYS)
    seconds, result = time_once(lambda: pdjax.anneal(key, model, **limits))
    return seconds, float(result.energy)


def _graphs(names, generated):
    """Each graph's name, model, peer and best known cut."""
    for path, record in public("gset", names):
        model = pdjax.read(path)
        ends = np.asarray(model.graph.first), np.asarray(model.graph.second)
        upper = sparse.coo_array((np.asarray(model.couplings, float), ends), (model.size,) * 2)
        yield f"{path.stem} ({record['family']})", model, Peer.for_cut(upper), record["best"]
    for name, make in generated.items():
        if not names or name in names:
            upper = make(np.random.default_rng(2027))
            yield name, pdjax.models.maxcut(upper), Peer.for_cut(upper), None


def equal_time(names, repeats=2):
    """1 s of ours against 2 s of the peer. Gaps are from the best known cut, or the best seen."""

    def rows():
        for name, model, peer, best in _graphs(names, _GENERATED):
            run(model, sweeps=32)
            seconds, ours = np.transpose([run(model, time_limit=1) for _ in range(repeats)])
            theirs, spent = peer.best_within(2, max(4000 // model.size, 1), repeats)
            best = best or -min(*ours, *theirs)
            gaps = [100 * (1 + energies.mean() / best) for energies in (ours, theirs)]
            yield name, f"{best:.0f}", gaps[0], gaps[1], seconds.mean(), spent

    print_table(["graph", "best", "gap % in 1 s", "SA gap % in 2 s", "our s", "SA s"], rows())


def ten_seconds(names):
    """Up to 10 s, stopping at the best known cut."""

    def rows():
        for name, model, _, best in _graphs(names, {}):
            run(model, sweeps=32)
            seconds, energy = run(model, time_limit=10, target=-best)
            yield name, best, f"{-energy:.0f}", 100 * (1 + energy / best), seconds

    print_table(["graph", "best known", "cut", "gap %", "seconds"], rows())


def _to_confidence(seconds, hits, trials, parallel=1):
    """The time for 99% confidence of a hit, by independent runs that take `seconds` each."""
    chance = min(hits, trials - 0.5) / trials
    runs = math.log(0.01) / math.log1p(-chance) if hits else math.inf
    return seconds * (1 if hits == trials else max(runs / parallel, 1))


def _search_lengths(trial, sweeps, patience):
    """The least time to confidence over growing numbers of sweeps, and the number that gives it."""
    least, chosen = math.inf, None
    while True:
        seconds, needed = trial(sweeps)
        least, chosen = min((least, chosen), (needed, sweeps), key=lambda pair: pair[0])
        if seconds > min(least / 2, patience):
            return least, chosen
        sweeps *= 2


def time_to_target(names):
    """The time to 99.9% of the best known cut, with the best number of sweeps for each solver."""

    def rows():
        for name, model, peer, best in _graphs(names or _ONE_OF_EACH, {}):
            run(model, sweeps=32)
            goal = -0.999 * best
            overhead, per_sweep = peer.costs()

            def ours(sweeps, model=model, goal=goal):
                runs = [run(model, sweeps=sweeps)]
                runs += [
                    run(model, sweeps=sweeps) for _ in range(int(np.clip(0.5 / runs[0][0], 3, 40)))
                ]
                seconds, energies = np.transpose(runs)
                typical = np.median(seconds)
                return typical, _to_confidence(typical, np.sum(energies <= goal), len(runs))

            def theirs(sweeps, peer=peer, goal=goal, overhead=overhead, per_sweep=per_sweep):
                reads = int(np.clip(1.5 / (per_sweep * sweeps), 3, 300))
                energies, seconds = peer.sample(sweeps, reads)
                each, hits = (seconds - overhead) / reads, np.sum(energies <= goal)
                return each, _to_confidence(each, hits, len(energies), core_count())

            (mine, sweeps), (other, peer_sweeps) = (
                _search_lengths(ours, 12, 1.0),
                _search_lengths(theirs, 200, 1.5),
            )
            yield name, f"{1e3 * mine:.0f}", sweeps, f"{1e3 * other:.0f}", peer_sweeps, other / mine

    print_table(["graph", "ms", "sweeps", "SA ms", "SA sweeps", "times faster"], rows())


def dense():
    """The time to 99.9% of the best cut seen, on a complete graph of 2,000 with weights of ±1.

    Runs are too long to repeat often, so each replica and each read counts as a trial. Where there
    is no hit, the time is a bound that supposes one.
    """
    upper = instances.dense_glass(np.random.default_rng(2027), 2000)
    model, peer = pdjax.models.maxcut(upper), Peer.for_cut(sparse.coo_array(upper))
    run(model, sweeps=4)
    goal = 0.999 * run(model, sweeps=2000)[1]

    def row(solver, sweeps, energies, seconds, parallel):
        hits = int(np.sum(energies <= goal))
        needed = _to_confidence(seconds, max(hits, 1), len(energies), parallel)
        return solver, sweeps, f"{hits} of {len(energies)}", f"{'' if hits else '> '}{needed:.1f}"

    def rows():
        for sweeps in (250, 700):
            calls = [
                time_once(lambda n=sweeps: pdjax.anneal(next(_KEYS), model, sweeps=n)) for _ in "ab"
            ]
            energies = np.concatenate([result.energies for _, result in calls])
            yield row("pdjax", sweeps, energies, calls[1][0], len(energies) / 2)
        for sweeps, reads in [(3000, 16), (15000, 4)]:
            energies, seconds = peer.sample(sweeps, reads)
            yield row("SA", sweeps, energies, seconds / reads, core_count())

    print_table(["solver", "sweeps", f"hits of {-goal:.0f}", "seconds"], rows())
