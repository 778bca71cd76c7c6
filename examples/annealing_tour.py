"""A shortest round trip, stated with one-hot groups in place of penalty weights."""

import jax
import matplotlib.pyplot as plt
import numpy as np

import pdjax
from pdjax.models import constrained, qubo

CITIES = 16
places = np.random.default_rng(0).random((CITIES, 2))
distances = np.linalg.norm(places[:, None] - places[None], axis=-1)

# Bit [stop, city] is on if the tour is in that city at that stop.
bits = np.arange(CITIES**2).reshape(CITIES, CITIES)
length = qubo(np.kron(np.roll(np.eye(CITIES), 1, axis=1), distances))
tour = constrained(length, one_hot=[*bits, *bits.T])

result = pdjax.anneal(jax.random.key(0), tour)
order = np.asarray(result.state).reshape(CITIES, CITIES).argmax(axis=1)
agreeing = np.isclose(result.energies, result.energy).sum()
print(f"Tour {order.tolist()}")
print(f"Length {result.energy:.4f}, found by {agreeing} of {len(result.energies)} replicas")
assert sorted(order) == list(range(CITIES))
assert np.isclose(result.energy, distances[order, np.roll(order, 1)].sum())

figure, axes = plt.subplots(figsize=(4.5, 4.5), layout="constrained")
axes.plot(*places[[*order, order[0]]].T, "o-")
axes.set(title=f"A tour of length {result.energy:.3f}", aspect="equal", xlabel="x", ylabel="y")
figure.savefig("annealing_tour.png", dpi=120)
print("Wrote annealing_tour.png")
