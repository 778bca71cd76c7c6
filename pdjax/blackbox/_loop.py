"""The state of a search, and its pure steps: propose a batch, and learn from what was measured."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pdjax.blackbox._constraints import Candidate, Penalties
from pdjax.blackbox._learners import Annealing, learn_from_ranks
from pdjax.blackbox._moments import Moments
from pdjax.blackbox._noise import Noise, Use
from pdjax.blackbox._objectives import Counterfactuals, worst_if_broken
from pdjax.blackbox._problem import Outcome, Problem
from pdjax.blackbox._race import Race
from pdjax.blackbox._runs import Run, widened
from pdjax.blackbox._setting import FEWEST_NOISY_BATCHES, Setting
from pdjax.blackbox._space import quantiles
from pdjax.core.checks import is_traced, require_key
from pdjax.core.status import Status, first_status
from pdjax.core.struct import Struct, select


class Search(Struct):
    """All that is needed to go on with a search. Its leaves are plain arrays.

    Attributes:
        status: a `Status` code.
        seed: two random words.
        batch: how many batches have been told.
        log_probs: the distribution, with a row for each coordinate.
        states: the flat samples of the next batch.
        best: the answer so far.
    """

    setting: Setting
    status: Array
    seed: Array
    batch: Array
    log_probs: Array
    states: Array
    best: Candidate
    penalties: Penalties
    scatter: Moments
    run: Run | None
    annealing: Annealing | None
    race: Race | None

    @property
    def running(self) -> Any:
        """Whether the budget allows another batch, and no target has been reached."""
        # A Python loop asks at every batch, and NumPy answers without a trip to the device.
        status = self.status if is_traced(self.status) else np.asarray(self.status)
        return status == int(Status.RUNNING)

    @property
    def evaluations(self) -> Array:
        """How many have been told, counterfactuals included."""
        return self.batch * self.setting.cost

    @property
    def noise(self) -> Noise:
        """The random numbers of the next batch."""
        return Noise(self.seed, self.batch)

    def counterfactuals(self) -> Counterfactuals:
        """Those of the next batch, with a first axis of samples."""
        setting = self.setting
        around = partial(setting.estimator.around, setting.space, setting.allowed)
        return jax.vmap(around)(self.states)


@partial(jax.jit, static_argnames=("equalities", "inequalities", "dtype"))
def begin(
    key: Array,
    setting: Setting,
    logits: Any,
    equalities: int,
    inequalities: int,
    dtype: Any = float,
) -> Search:
    require_key(key)
    space = setting.space
    table = jnp.zeros((), dtype) if logits is None else space.pack(logits).astype(dtype)
    log_probs = jax.nn.log_softmax(jnp.where(space.exists(), table, -jnp.inf))
    setting = setting.replace(allowed=log_probs > -jnp.inf, target=setting.target.astype(dtype))
    nothing = Candidate.worst(space.count, equalities + inequalities, dtype)
    fewest = FEWEST_NOISY_BATCHES if setting.noisy else 1
    invalid = jnp.isnan(log_probs).any() | jnp.isnan(setting.target) | (setting.batches < fewest)
    search = Search(
        setting=setting,
        status=first_status({Status.INVALID_INPUT: invalid}, Status.RUNNING),
        seed=jax.random.bits(key, (2,), jnp.uint32),
        batch=jnp.int32(0),
        log_probs=log_probs,
        states=jnp.zeros((setting.population, space.count), jnp.int32),
        best=nothing,
        penalties=Penalties.init(equalities, inequalities, dtype),
        scatter=Moments.empty((), dtype),
        run=Run.begin(nothing) if setting.ranks and not setting.noisy else None,
        annealing=None if setting.ranks else Annealing.init(log_probs.shape, dtype),
        race=Race.init(jnp.exp(log_probs), setting.population) if setting.noisy else None,
    )
    return _propose(search)


def learn(search: Search, outcome: Outcome) -> Search:
    """The search after the outcome of its batch."""
    setting, outcome = search.setting, outcome.astype(search.log_probs.dtype)
    penalties = search.penalties.calibrated(outcome, setting.space.count)
    told = penalties.assess(search.states, outcome)
    origin = jnp.where(jnp.isfinite(told.value.min()), told.value.min(), 0)
    merits = penalties.merit(told, origin)
    # The last of equals, which in polishing has moved the furthest.
    leading = setting.population - 1 - jnp.argmin(merits[::-1])
    leader, champion = told.at(leading), told.best()
    best = select(champion.beats(search.best), champion, search.best)

    scatter, run, annealing, race = search.scatter, search.run, search.annealing, search.race
    if annealing is None:
        log_probs, scatter = learn_from_ranks(
            setting, search.log_probs, scatter, search.batch, told.state, merits
        )
    else:
        annealing, log_probs = annealing.learn(
            search.noise,
            setting,
            search.log_probs,
            search.batch,
            told.state,
            *_penalised(search, penalties, outcome),
        )
    if run is not None:
        accepted = merits[leading] <= penalties.merit(run.anchor, origin)
        log_probs = jnp.where(run.polishing, search.log_probs, log_probs)
        run, over = run.advance(setting, champion, leader, accepted)
        log_probs = jnp.where(over, widened(setting, best), log_probs)
        # Every neighbour of a feasible anchor may break an equality, and yet all is well.
        leader = select(run.polishing, run.anchor, leader)
    if race is not None:
        log_probs = jnp.where(race.learning(setting, search.batch), log_probs, search.log_probs)
        race, best = race.advance(setting, search.batch, jnp.exp(log_probs), told, search.best)

    learned = search.replace(
        batch=search.batch + 1,
        log_probs=log_probs,
        best=best,
        penalties=penalties.updated(leader),
        scatter=scatter,
        run=run,
        annealing=annealing,
        race=race,
    )
    return reviewed(learned)


def reviewed(search: Search) -> Search:
    """Applies the stopping rules, and draws the next batch."""
    setting, best = search.setting, search.best
    stops = {
        Status.INVALID_INPUT: search.status == int(Status.INVALID_INPUT),
        Status.TARGET_REACHED: (best.violation == 0) & (best.value <= setting.target),
        Status.BUDGET_SPENT: search.batch >= setting.batches,
    }
    return _propose(search.replace(status=first_status(stops, Status.RUNNING)))


def measure(search: Search, problem: Problem) -> Outcome:
    setting = search.setting
    key = search.noise.key(Use.OBJECTIVE)
    return problem.measure(key, setting.space, setting.estimator, setting.allowed, search.states)


def run_to_end(search: Search, problem: Problem) -> Search:
    return lax.while_loop(lambda s: s.running, lambda s: learn(s, measure(s, problem)), search)


def _propose(search: Search) -> Search:
    setting, noise = search.setting, search.noise

    def samples() -> Array:
        return quantiles(noise.uniform(Use.STATES, search.states.shape), jnp.exp(search.log_probs))

    if search.run is not None:
        states = lax.cond(
            search.run.polishing, partial(search.run.neighbours, noise, setting), samples
        )
    elif search.race is not None:
        states = search.race.propose(setting, search.batch, samples())
    elif setting.estimator.name == "local":
        states = samples()
    else:  # Exploration never ends, so the likeliest state might otherwise never be drawn.
        states = samples().at[0].set(jnp.argmax(search.log_probs, axis=1).astype(jnp.int32))
    return search.replace(states=states)


def _penalised(
    search: Search, penalties: Penalties, outcome: Outcome
) -> tuple[Array, Array | None]:
    """The private energies or the changes, with the constraints' penalties in them."""
    charges = penalties.charge(outcome.residuals)[:, None]
    if outcome.private is not None:
        # A penalty's level drifts between batches, and would be mistaken for a field.
        level = jnp.nan_to_num(jnp.mean(charges, where=jnp.isfinite(charges)))
        return outcome.private + (charges - level), None
    if outcome.changes is None or outcome.nearby is None:
        return outcome.values, outcome.changes
    extra = worst_if_broken(penalties.charge(outcome.nearby)) - worst_if_broken(charges)
    arranged = jax.vmap(Counterfactuals.arrange)(search.counterfactuals(), extra)
    return outcome.values, outcome.changes + arranged
