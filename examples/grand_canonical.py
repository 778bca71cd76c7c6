"""The grand canonical ensemble (Example 4 of Wolpert's Product Distribution Field Theory).

Two gases share a ring of sites. A coordinate holds the whole state of one gas, and each gas has a
second Hamiltonian that counts its particles, weighted by its chemical potential. Mean field makes
the gases independent; joining their coordinates gives the ensemble itself.
"""

import jax
import numpy as np

import pdjax
from pdjax import inference

SITES, BETA = 4, 1.0
ATTRACTION, REPULSION = 0.8, 1.5  # Between like neighbours, and between the gases on one site.
SIZES = [2] * (2 * SITES)  # The first gas's occupations, then the second's.
GASES = [range(SITES), range(SITES, 2 * SITES)]


def hamiltonian(potentials):
    """H - μ₁N₁ - μ₂N₂."""
    both = np.array([[0, 0], [0, 1.0]])
    terms = [((site, SITES + site), REPULSION * both) for site in range(SITES)]
    for gas, potential in zip(GASES, potentials, strict=True):
        terms += [((gas[k - 1], gas[k]), -ATTRACTION * both) for k in range(SITES)]
        terms += [((site,), np.array([0, -potential])) for site in gas]
    return pdjax.models.tables(SIZES, terms)


def particle_numbers(potentials):
    """The mean number of each gas's particles, and -F, in mean field and after joining."""
    key, model = jax.random.key(0), hamiltonian(potentials)
    apart = inference.minimize(key, inference.aggregate(SIZES, GASES), model, BETA)
    together = inference.join(key, apart, model, BETA)
    return [
        (np.asarray(fit.marginals)[:, 1].reshape(2, SITES).sum(1), -float(fit.free_energy))
        for fit in (apart, together)
    ]


if __name__ == "__main__":
    print(f"{'':5} {'Mean field':>20} {'Joined, and so exact':>24}")
    print(f"{'mu_1':>5} {'N_1':>6} {'N_2':>6} {'-F':>6}     {'N_1':>6} {'N_2':>6} {'ln Z':>6}")
    for potential in (-2.0, -1.0, 0.0, 1.0, 2.0):
        apart, joined = particle_numbers([potential, -0.5])
        cells = (f"{n[0]:6.2f} {n[1]:6.2f} {bound:6.2f}" for n, bound in (apart, joined))
        print(f"{potential:5}", "     ".join(cells))
        assert apart[1] < joined[1]
