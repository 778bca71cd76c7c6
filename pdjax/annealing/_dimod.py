"""`anneal` as a dimod sampler. It needs the `dimod` extra."""

import secrets
from typing import Any

import dimod
import jax
import numpy as np
from scipy import sparse

from pdjax.annealing._anneal import anneal, default_replicas
from pdjax.core.checks import as_size
from pdjax.core.status import Status
from pdjax.models._quadratic import ising, qubo

_PARAMETERS = "num_reads", "num_sweeps", "seed", "time_limit", "target", "initial_states"


class Sampler(dimod.Sampler):  # type: ignore[misc]
    """Stands in for Ocean's `SimulatedAnnealingSampler`. It finds low energies, and its reads are
    not Boltzmann samples.

    Examples:
        >>> reads = Sampler().sample_ising({"a": 1}, {("a", "b"): -1}, num_reads=4, seed=0)
        >>> float(reads.first.energy), int(reads.first.sample["b"]), len(reads)
        (-2.0, -1, 4)
    """

    @property
    def parameters(self) -> dict[str, list[str]]:
        """The keywords that `sample` takes."""
        return {name: [] for name in _PARAMETERS}

    @property
    def properties(self) -> dict[str, Any]:
        """Empty, as this sampler has none."""
        return {}

    def sample(
        self,
        bqm: dimod.BinaryQuadraticModel,
        *,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        seed: int | None = None,
        time_limit: float | None = None,
        target: float | None = None,
        initial_states: Any = None,
        **unknown: Any,
    ) -> dimod.SampleSet:
        """Anneals a binary quadratic model.

        Args:
            num_reads: how many states to return, best first; 1 by default. They are the best of at
                least as many replicas as `anneal` runs by default.
            num_sweeps, time_limit, target: the limits of `anneal`.
            seed: makes a run with no time limit repeatable.
            initial_states: dimod samples, of which the best is searched around.
            **unknown: another sampler's options, such as a beta range. dimod warns of them.
        """
        self.remove_unknown_kwargs(**unknown)
        reads = 1 if num_reads is None else as_size("num_reads", num_reads, 1)
        labels = list(bqm.variables)
        linear, (rows, columns, weights), offset = bqm.to_numpy_vectors(labels)
        couplings = sparse.coo_array((weights.astype(float), (rows, columns)), (len(labels),) * 2)
        spins = bqm.vartype is dimod.SPIN
        model = (ising if spins else qubo)(couplings, linear.astype(float))

        start = None
        if initial_states is not None:
            given = dimod.SampleSet.from_samples_bqm(initial_states, bqm).first.sample
            start = np.array([given[label] > 0 for label in labels], np.int32)
        result = anneal(
            jax.random.key(secrets.randbits(31) if seed is None else seed),
            model,
            sweeps=num_sweeps,
            time_limit=time_limit,
            target=None if target is None else target - float(offset),
            start=start,
            replicas=reads if reads > default_replicas(model) else None,
        )
        states = np.asarray(result.states)[:reads].astype(np.int8)
        info = {"status": Status(int(result.status)).name.lower(), "sweeps": int(result.sweeps)}
        # dimod scores the states itself, so their energies keep the model's float width.
        samples = 2 * states - 1 if spins else states, labels
        return dimod.SampleSet.from_samples_bqm(samples, bqm, info=info)
