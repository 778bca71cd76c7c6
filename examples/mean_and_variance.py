"""An ensemble with a set mean and variance of energy (Example 1 of Wolpert's Product Distribution
Field Theory).

With the Hamiltonians h and h², a spin's distribution is exp(-β₁ m - β₂ (m² + v)), where m and v
are the mean and variance of h given that spin. Raising β₂ with β₁ = -2 β₂ E pins h near E.
"""

import jax
import jax.numpy as jnp
import numpy as np

import pdjax

SPINS = 5
SPLITTINGS = np.linspace(0.4, 1.6, SPINS)
COUPLING, TARGET = 0.25, 2.0
BETAS = np.r_[np.geomspace(0.01, 1, 100), np.ones(200)]  # Cool slowly, and then come to rest.


def energy(state, power=1):
    spins = 2.0 * state.astype(float) - 1
    return (spins @ SPLITTINGS + COUPLING * spins @ jnp.roll(spins, 1)) ** power


@jax.jit
def settle(stiffness):
    first, second = (pdjax.models.enumerated(energy, [2] * SPINS, args=(k,)) for k in (1, 2))
    model = pdjax.models.weighted([first, second], [-2 * stiffness * TARGET, stiffness])
    probs = pdjax.probs(pdjax.iterate(pdjax.serial_step, model, model.uniform(), BETAS))
    return probs, first.expected_energy(probs), second.expected_energy(probs)


def ensemble(stiffness):
    """Each spin's probabilities, and the mean and variance of the energy."""
    probs, mean, mean_square = jax.device_get(settle(stiffness))
    return probs, mean, mean_square - mean**2


if __name__ == "__main__":
    print(f"The energy h, as it is pinned near {TARGET}:")
    print("beta_2   mean  variance")
    for stiffness in (0.0, 0.03, 0.1, 0.3, 1.0, 3.0):
        _, mean, variance = ensemble(stiffness)
        print(f"{stiffness:6} {mean:6.2f} {variance:9.2f}")
    assert abs(mean - TARGET) < 0.5
