"""Energies written out from their definitions, and optima by trying every state."""

import itertools

import numpy as np
from scipy import sparse


def every_state(size, choices=2):
    return np.array(list(itertools.product(range(choices), repeat=size)))


def qubo(matrix, states, linear=0):
    states = np.asarray(states, float)
    return np.sum((states @ matrix + linear) * states, axis=-1)


def ising(matrix, states, linear=0):
    return qubo(matrix, 2 * np.asarray(states) - 1, linear)


def strip(rng, length=400):
    """The couplings of a tube 7 spins around, and its exact minimum by the transfer matrix."""
    rows = 2 * every_state(7) - 1
    across, along = rng.normal(size=(length, 7)), rng.normal(size=(length - 1, 7))
    own = (rows * np.roll(rows, 1, axis=1)) @ across.T
    least = own[:, 0]
    for k in range(length - 1):
        least = np.min(least[:, None] + (rows * along[k]) @ rows.T, axis=0) + own[:, k + 1]

    sites = np.arange(7 * length).reshape(length, 7)
    first = np.r_[sites.ravel(), sites[:-1].ravel()]
    second = np.r_[np.roll(sites, 1, axis=1).ravel(), sites[1:].ravel()]
    return sparse.coo_array((np.r_[across.ravel(), along.ravel()], (first, second))), least.min()


def agreements(matrix, states):
    states = np.asarray(states)
    return np.sum(matrix * (states[..., :, None] == states[..., None, :]), axis=(-2, -1))


def cut(upper, states):
    return upper.sum() - agreements(upper, states)


def unsatisfied(clauses, states):
    """Whether each clause is false, along a last axis."""
    states = np.atleast_2d(states)
    held = [[states[:, abs(k) - 1] == (k > 0) for k in clause] for clause in clauses]
    return ~np.stack([np.any([np.zeros(len(states), bool), *h], axis=0) for h in held], axis=-1)


def random_clauses(rng, variables, lengths):
    return [(rng.integers(1, variables + 1, k) * rng.choice([-1, 1], k)).tolist() for k in lengths]
