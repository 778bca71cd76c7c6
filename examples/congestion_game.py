"""Drivers choose roads, and each sees only one number a day.

If that number is its own travel time, the drivers settle at the selfish equilibrium, which crowds
the fast roads. If it is its difference utility, the total time less what the total would be
without it, the same learning rule finds the best traffic for all.
"""

import itertools

import jax
import numpy as np

import pdjax

DRIVERS = 60
FREE_FLOW = np.array([10.0, 15.0, 24.0, 32.0])  # Minutes on each empty road.
CAPACITY = np.array([15.0, 20.0, 30.0, 60.0])  # The load that doubles them.


def minutes(loads):
    return FREE_FLOW * (1 + (loads / CAPACITY) ** 2)


def loads_of(roads):
    return jax.nn.one_hot(roads, len(CAPACITY)).sum(axis=0)


def total_time(roads, conscience):
    loads = loads_of(roads)
    return loads @ minutes(loads)


def daily_number(roads, conscience):
    """A driver's own time, plus `conscience` times the delay that it causes the others."""
    loads = loads_of(roads)
    delay = (loads - 1) * (minutes(loads) - minutes(loads - 1))
    return (minutes(loads) + conscience * delay)[roads]


def report(name, loads):
    mean_time = loads @ minutes(loads) / DRIVERS
    print(f"{name:20}", *(f"{load:3.0f}" for load in loads), f"{mean_time:14.2f}")
    return mean_time


print(f"{'Drivers learn from':20} {'Drivers by road':>15} {'Mean minutes':>14}")
times = []
for name, conscience in (("Own time", 0.0), ("Difference utility", 1.0)):
    found = pdjax.search(
        jax.random.key(0),
        total_time,
        [len(CAPACITY)] * DRIVERS,
        private=daily_number,
        args=(conscience,),
        max_evaluations=20_000,
    )
    # `found.state` is the best day that an observer saw. The drivers' habits are in the logits.
    habits = np.argmax(np.asarray(found.logits), axis=1)
    times.append(report(name, np.bincount(habits, minlength=len(CAPACITY))))

splits = np.array(list(itertools.combinations_with_replacement(range(DRIVERS + 1), 3)))
every_load = np.diff(splits, prepend=0, append=DRIVERS)
best_loads = every_load[(every_load * minutes(every_load)).sum(1).argmin()]
assert times[1] < min(times[0], 1.01 * report("(The best possible)", best_loads))
