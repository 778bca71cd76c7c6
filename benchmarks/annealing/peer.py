"""Simulated annealing from dwave-samplers, on every core and with a tuned schedule."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse

from benchmarks.harness import time_once
from pdjax.runtime.cores import core_count

# Temperature falls linearly between these multiples of the root-mean-square norm of a row. On
# Gset that is several times better than the sampler's own schedule.
_HOT, _COLD = 0.8, 0.15


class Peer:
    """Calls the sampler's compiled core, so that no time goes to converting the model."""

    def __init__(self, upper, linear=None, offset=0.0, schedule=None):
        """For the energy Σ upper[i, j] sᵢsⱼ + linear · s + offset.

        `schedule` maps a number of sweeps to their betas, in place of the tuned line.
        """
        self.edges, self.offset = sparse.coo_array(upper), offset
        self.linear = np.zeros(upper.shape[0]) if linear is None else linear
        norm = np.sqrt(2 * np.sum(self.edges.data**2) / len(self.linear))
        self.schedule = schedule or (lambda sweeps: 1 / (norm * np.linspace(_HOT, _COLD, sweeps)))
        self.rng = np.random.default_rng(0)

    @classmethod
    def for_cut(cls, upper):
        return cls(upper / 2, offset=-upper.sum() / 2)

    @classmethod
    def for_qubo(cls, matrix, betas=None):
        """With a geometric schedule over a range of betas, by default the sampler's own."""
        import dimod
        from dwave.samplers.sa.sampler import default_beta_range

        bqm = dimod.BinaryQuadraticModel(matrix, "BINARY").change_vartype("SPIN", inplace=False)
        linear, (rows, columns, weights), offset = bqm.to_numpy_vectors(range(len(matrix)))
        hot, cold = betas or default_beta_range(bqm)
        upper = sparse.coo_array((weights, (rows, columns)), matrix.shape)
        return cls(upper, linear, offset, lambda sweeps: np.geomspace(hot, cold, sweeps))

    def sample(self, sweeps, reads):
        """The energies of `reads` anneals on each core, and the seconds that they took."""
        from dwave.samplers.sa.simulated_annealing import simulated_annealing

        betas, edges, cores = self.schedule(sweeps), self.edges, core_count()
        starts = self.rng.choice(np.int8([-1, 1]), (cores, reads, len(self.linear)))
        seeds = self.rng.integers(2**31, size=cores)

        def run(core):
            terms = self.linear, edges.row, edges.col, edges.data
            return simulated_annealing(reads, *terms, 1, betas, seeds[core], starts[core])[1]

        with ThreadPoolExecutor(cores) as pool:
            seconds, energies = time_once(lambda: list(pool.map(run, range(cores))))
        return np.concatenate(energies) + self.offset, seconds

    def costs(self):
        """The seconds of a call that does nothing, and of each sweep."""
        overhead, sweeps = min(self.sample(1, 1)[1] for _ in range(2)), 100
        while (spent := self.sample(sweeps, 1)[1] - overhead) < 0.05:
            sweeps *= 3
        return overhead, spent / sweeps

    def best_within(self, seconds, reads, repeats=1):
        """The lowest energy of each of some runs of about `seconds`, and their mean time."""
        sweeps, runs = seconds / self.costs()[1] / reads / 4, []
        while len(runs) < repeats:
            run = self.sample(max(int(sweeps), 1), reads)
            # A run that fell short of its time only calibrates the next.
            runs += [run] if run[1] > 0.95 * seconds else []
            sweeps *= 1.04 * seconds / run[1]
        return np.array([run[0].min() for run in runs]), np.mean([run[1] for run in runs])
