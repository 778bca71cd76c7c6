"""One group of replicas, taken through a round by one thread: anneal, walk, combine."""

import math
import time
from typing import NamedTuple

import jax
import numpy as np

from pdjax.annealing import _tabu
from pdjax.annealing._combine import GROUP, combine
from pdjax.annealing._glass import Glass, Spins, to_spins, to_states
from pdjax.annealing._journal import Journal
from pdjax.annealing._plan import Plan
from pdjax.annealing._replicas import advance, launch, states_of
from pdjax.annealing._rounds import sweep_cost
from pdjax.annealing._samples import Samples, score
from pdjax.annealing._schedule import GREEDY_SWEEPS, Cooling, first_ranking, share_out
from pdjax.core.checks import AnyArray
from pdjax.core.struct import PyTree
from pdjax.runtime.budget import Budget, Pace

# First guesses, in seconds, that size the first stint: of a step, and of each term that it reads.
_STEP_SECONDS, _TERM_SECONDS = 5e-6, 3e-9
# A glass of aggregated spins gets the sweeps of its round, within these limits. More gain little,
# as its replicas are combined too.
_INNER_SWEEPS = 40, 150
# If this many of the best replicas cannot improve on each other, neither can the rest.
_PROBE = 4
# The most replicas to combine. The glasses of their groups together then fit the model's shapes.
_POOL = 4 * GROUP
# After a round shorter than this, only one group is combined, to keep the effort in proportion.
_BRIEF_SWEEPS = 64
# Combining is begun only with this many seconds left for each edge, which a probe may take.
_PROBE_SECONDS = 1e-6
# Where a round selects, at these shares of the anneal the best quarter of the replicas replace the
# rest. On large sparse graphs that is worth more than twice the sweeps.
_SELECTIONS, _OFFSPRING, _FORECAST_SWEEPS = np.linspace(0.2, 0.85, 10), 4, 12
# The noise of aggregated anneals is numbered from here, apart from that of the rounds.
_INNER_STREAMS = 2**30


class Shift(NamedTuple):
    """The allowance for one round, which ends with whichever of its limits comes first."""

    sweeps: int
    seconds: float
    walk_share: float
    combines: bool
    selects: bool


class Outcome(NamedTuple):
    annealed: Samples
    polished: Samples
    sweeps: int
    walk_won: bool
    afterwork: float  # Seconds that were spent on neither sweeps nor flips.


class Crew:
    """One worker's share of a search.

    Attributes:
        sweeps: how far the round under way has come.
    """

    def __init__(
        self,
        plan: Plan,
        seed: AnyArray,
        width: int,
        start: PyTree,
        budget: Budget,
        journal: Journal,
    ) -> None:
        self.plan, self.seed, self.width, self.start, self.budget = plan, seed, width, start, budget
        self.sweep_pace = Pace(_STEP_SECONDS + _TERM_SECONDS * sweep_cost(plan.model))
        self.flip_pace = Pace(
            _STEP_SECONDS + _TERM_SECONDS * width * getattr(plan.model, "size", 0)
        )
        self.sweeps, self.inner_stream, self.journal = 0, _INNER_STREAMS, journal

    def warm_up(self) -> float:
        """Compiles all that a round calls, and returns the seconds of its work between sweeps."""
        landscape, flips = self.plan.landscape, self.plan.flips
        presets = share_out(first_ranking(), self.width)
        motion, cooling = launch(landscape, self.seed, 0, presets, 1, self.start)
        states = states_of(landscape, advance(landscape, motion, cooling, 0))
        if flips is not None:
            _tabu.walk(flips, _tabu.set_out(flips, states, self.seed, 0), 0)
        if self.plan.glass is not None and self.start is not None:
            launch(landscape, self.seed, 0, presets, 1, None)
        if self.plan.glass is None:
            self._score(states)
        return 4 * GREEDY_SWEEPS * self.sweep_pace.seconds

    def work(self, stream: int, presets: AnyArray, shift: Shift) -> Outcome:
        """One round, or its outcome from the journal if it was finished before."""
        landscape, name = self.plan.landscape, f"outcome-{stream}"
        if not self.journal.has(name):
            outcome = self._work(stream, presets, shift)
            self.journal.write(name, (outcome, self.inner_stream), replaces=f"motion-{stream}")
            return outcome
        motion, _ = launch(landscape, self.seed, stream, presets, 1, self.start)
        samples = self._score(states_of(landscape, motion))
        blank = Outcome(samples, samples, 0, False, 0.0), 0
        stored: tuple[Outcome, int] = self.journal.read(name, blank)
        self.sweeps, self.inner_stream = stored[0].sweeps, stored[1]
        return stored[0]

    def _work(self, stream: int, presets: AnyArray, shift: Shift) -> Outcome:
        began, landscape = time.monotonic(), self.plan.landscape
        walk_share = 0 if self.plan.flips is None else shift.walk_share
        motion, cooling = launch(landscape, self.seed, stream, presets, shift.sweeps, self.start)
        motion = self._anneal(
            motion,
            cooling,
            began + (1 - walk_share) * shift.seconds,
            shift.selects,
            f"motion-{stream}",
        )
        ended = time.monotonic()
        states = states_of(landscape, motion)
        del motion  # It is most of the memory that a large model takes.
        annealed = polished = self._score(states)

        afterwork, walk_won = time.monotonic() - ended, False
        if self.plan.flips is not None:
            if shift.seconds < math.inf:
                span = (ended - began) * walk_share / (1 - walk_share)
                steps, deadline = math.inf, min(ended + span, began + shift.seconds)
            else:
                steps, deadline = shift.sweeps, math.inf
            walked = self._walk(self.plan.flips, states, stream, steps, deadline)
            polished = annealed.or_better(walked)
            walk_won = bool(walked.best().beats(annealed.best())[0])

        ended = time.monotonic()
        if self.plan.glass is not None and shift.combines:
            self.inner_stream = _INNER_STREAMS + stream * 2**10 % _INNER_STREAMS
            polished = self._combine(self.plan.glass, polished)
        return Outcome(
            annealed, polished, self.sweeps, walk_won, afterwork + time.monotonic() - ended
        )

    def crown(self, pool: Samples, best: Samples) -> Samples:
        """Combines the leading states of all groups and rounds into one more of the best."""
        glass = self.plan.glass
        assert glass is not None
        leaders = to_spins(pool.take(pool.order()[:GROUP]).states)
        return self._promote(combine(glass, leaders, self._solve), best)

    def _anneal(
        self, motion: PyTree, cooling: Cooling, deadline: float, selects: bool, name: str
    ) -> PyTree:
        """Sweeps to the end of the schedule, which is stretched or squeezed to fit the time."""
        most, pace = int(cooling.left), self.sweep_pace
        stops = list(_SELECTIONS) if selects else []
        if self.journal.has(name):
            motion, cooling, self.sweeps, left = self.journal.read(name, (motion, cooling, 0, 0))
            stops = stops[len(stops) - left :]
        while cooling.left > 0:
            affordable = pace.affordable(deadline) if self.budget.verdict is None else 0
            fitting = int(max(min(most - self.sweeps, affordable), GREEDY_SWEEPS))
            if cooling.left > GREEDY_SWEEPS and fitting != cooling.left:
                cooling = cooling.retimed(fitting)
            if cooling.left < _FORECAST_SWEEPS:
                stops.clear()
            ahead = cooling.sweeps_until(stops[0]) if stops else int(cooling.left)
            if ahead <= 0:
                motion, stops = self._select(motion, cooling), stops[1:]
                continue
            count = pace.stint(ahead, deadline)
            with pace.timing(count):
                motion = jax.block_until_ready(advance(self.plan.landscape, motion, cooling, count))
            cooling, self.sweeps = cooling.after(count), self.sweeps + count
            self.journal.write_if_due(name, (motion, cooling, self.sweeps, len(stops)))
        return motion

    def _select(self, motion: jax.Array, cooling: Cooling) -> jax.Array:
        """Copies the most promising replicas over the rest. Cooling a copy quickly tells which."""
        landscape, every = self.plan.landscape, np.arange(self.width)
        forecast = cooling.retimed(_FORECAST_SWEEPS)
        quenched = advance(landscape, _replicate(motion, every), forecast, _FORECAST_SWEEPS)
        order = np.asarray(self._score(states_of(landscape, quenched)).order())
        return _replicate(motion, order[every // _OFFSPRING])  # type: ignore[no-any-return]

    def _walk(
        self, flips: _tabu.Flips, states: jax.Array, stream: int, steps: float, deadline: float
    ) -> Samples:
        walks, pace = _tabu.set_out(flips, states, self.seed, stream), self.flip_pace
        while steps > 0 and self.budget.verdict is None:
            count = pace.stint(steps, deadline)
            with pace.timing(count):
                walks = jax.block_until_ready(_tabu.walk(flips, walks, count))
            steps = steps - count if time.monotonic() < deadline else 0
        return self._score(np.asarray(walks.best).T.astype(np.int8))

    def _combine(self, glass: Glass, samples: Samples) -> Samples:
        if self.budget.halted or self.budget.seconds_left < _PROBE_SECONDS * len(glass.weights):
            return samples
        # The best few of an accelerator's wide group are too much alike to mend each other.
        stride = -(-self.width // _POOL)
        pool = samples.take(samples.order()[stride - 1 :: stride])
        spins, brief = to_spins(pool.states), self.sweeps < _BRIEF_SWEEPS
        champion = combine(glass, spins[:, : GROUP if brief else _PROBE], self._solve)
        gain = glass.energies(spins[:, :1])[0] - glass.energies(champion)[0]
        if gain <= 0:
            return samples
        slight = not is_worth_combining(gain, pool)
        if not (brief or slight or self.budget.halted):
            champion = combine(glass, np.hstack([champion, spins[:, 1:]]), self._solve)
        return self._promote(champion, samples)

    def _promote(self, champion: Spins, samples: Samples) -> Samples:
        """Puts a state in the place of the worst sample."""
        places = np.arange(len(samples.energies))
        places[samples.order()[-1]] = len(places)
        return Samples.join([samples, self._score(to_states(champion))]).take(places)

    def _solve(self, glass: Glass) -> Spins | None:
        sweeps = int(np.clip(self.sweeps, *_INNER_SWEEPS))
        seconds = sweeps * self.sweep_pace.seconds * glass.size / self.plan.model.size
        if self.budget.halted or seconds > self.budget.seconds_left:
            return None
        if (landscape := self.plan.landscape_of(glass)) is None:
            return None
        self.inner_stream += 1
        presets = share_out(first_ranking(), self.width)
        launched = launch(landscape, self.seed, self.inner_stream, presets, sweeps, None)
        states = states_of(landscape, advance(landscape, *launched, sweeps))
        return to_spins(np.asarray(states)[: glass.size - 1])

    def _score(self, states: PyTree) -> Samples:
        scored: Samples = jax.device_get(score(self.plan.model, jax.device_get(states)))
        return scored


def is_worth_combining(gain: float, samples: Samples) -> bool:
    """Whether a gain is large beside the luck of the draw, as it is on a lattice."""
    return bool(gain > (np.median(samples.energies) - samples.lowest()) / 2)


@jax.jit
def _replicate(motion: jax.Array, replicas: AnyArray) -> jax.Array:
    return motion[..., replicas]
