"""The search as one JAX function, for `jit` and `vmap`. It plays the same rounds as the host does,
without the elimination and combining of spins, whose shapes depend on values."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from pdjax.annealing import _rounds, _tabu
from pdjax.annealing._replicas import launch, prepare, run
from pdjax.annealing._samples import AnnealResult, Samples, score, score_start, state_dtype
from pdjax.annealing._schedule import first_ranking, rank_presets, share_out
from pdjax.core.status import Status, first_status, void_failures
from pdjax.core.struct import PyTree, select
from pdjax.models._discrete import Discrete


class _Progress(NamedTuple):
    best: Samples
    ranking: Array
    number: Array
    length: Array
    spent: Array


@partial(jax.jit, static_argnames=("groups", "width"))
def search(
    model: Any,
    seed: Array,
    sweeps: Array,
    target: Array | None,
    start: PyTree,
    groups: int,
    width: int,
) -> AnnealResult:
    fixed = lax.stop_gradient(model)
    valid = _is_valid(fixed, sweeps, target, start)
    sweeps = jnp.where(valid, sweeps, 1).astype(jnp.int32)
    landscape, longest = prepare(fixed), _rounds.longest_round(fixed)
    flips = _tabu.Flips.of(fixed) if _tabu.may_walk(fixed) else None

    def work(stream: Array, presets: Array, length: Array) -> tuple[Samples, Samples]:
        launched = launch(landscape, seed, stream, presets, length, start)
        # With constants folded into it, the kernel would round otherwise than it does for the host.
        motion, cooling = lax.optimization_barrier(launched)
        annealed = score(fixed, landscape.states(run(landscape, motion, cooling, length)))
        if flips is None:
            return annealed, annealed
        steps = jnp.where(_tabu.is_worth_walking(fixed), length, 0)
        walks = _tabu.walk(flips, _tabu.set_out(flips, annealed.states, seed, stream), steps)
        return annealed, annealed.or_better(score(fixed, walks.best.T.astype(jnp.int8)))

    def play(progress: _Progress) -> _Progress:
        best, ranking, number, length, spent = progress
        presets = jnp.asarray(share_out(ranking, width))
        streams = number * groups + jnp.arange(groups, dtype=jnp.int32)
        outcomes = lax.map(lambda stream: work(stream, presets, length), streams)
        annealed, polished = jax.tree.map(lambda x: jnp.concatenate(list(x), axis=-1), outcomes)
        best = select((number == 0) & (start is None), polished, best.or_better(polished))
        ranking = jnp.asarray(rank_presets(jnp.tile(presets, groups), annealed.order()))
        left, growth = sweeps - spent - length, _rounds.growth(target is not None)
        following = _rounds.next_round(length, left, longest, growth)
        return _Progress(best, ranking, number + 1, following, spent + length)

    def status(progress: _Progress) -> Array:
        best = progress.best
        reached = False if target is None else best.reaches(lax.stop_gradient(target))
        floor = jnp.asarray(_rounds.known_floor(fixed), best.energies.dtype)
        verdicts = {
            Status.RUNNING: progress.number == 0,
            Status.INVALID_INPUT: ~valid,
            Status.TARGET_REACHED: reached,
            Status.CONVERGED: (best.lowest() <= floor) | (getattr(fixed, "size", None) == 0),
            Status.BUDGET_SPENT: progress.spent >= sweeps,
        }
        return first_status(verdicts, Status.RUNNING)

    layout, dtype = _rounds.layout_of(fixed), state_dtype(fixed)
    first = jax.tree.map(lambda like: jnp.zeros(like.shape[:-1], dtype), layout)
    zero = jnp.int32(0)
    progress = _Progress(
        score_start(fixed, first if start is None else start, groups * width),
        jnp.asarray(first_ranking()),
        zero,
        jnp.asarray(_rounds.first_round(sweeps, longest, target is not None), jnp.int32),
        zero,
    )
    progress = lax.while_loop(lambda p: status(p) == int(Status.RUNNING), play, progress)
    # Scoring again gives the energies their derivatives, which are those at a fixed state.
    result = score(model, progress.best.states).result(status(progress), progress.spent)
    return void_failures(
        result.replace(status=jnp.where(valid, result.status, int(Status.INVALID_INPUT)))
    )


def _is_valid(model: Any, sweeps: Array, target: Array | None, start: PyTree) -> Array:
    checks = [sweeps >= 1, target is None or ~jnp.isnan(target)]
    if isinstance(model, Discrete):
        checks += [jnp.isfinite(x).all() for x in jax.tree.leaves(model) if x.dtype.kind == "f"]
    if start is not None:
        pairs = zip(jax.tree.leaves(start), jax.tree.leaves(_rounds.layout_of(model)), strict=True)
        checks += [((state >= 0) & (state < like.shape[-1])).all() for state, like in pairs]
    return jnp.all(jnp.stack([jnp.asarray(check) for check in checks]))
