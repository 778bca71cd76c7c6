"""Maximum entropy: a differentiable solver, and an audit of when to trust its answers."""

from pdjax.maxent._audit import audit
from pdjax.maxent._bounds import Bounds, bounds
from pdjax.maxent._design import Total, targets_like
from pdjax.maxent._disjunction import Minimax, minimax
from pdjax.maxent._game import Game, Kelly, game, kelly, log_loss
from pdjax.maxent._measures import compatible, expressible, fibres, merge, range_uniform, split
from pdjax.maxent._report import Audit
from pdjax.maxent._result import MaxEnt
from pdjax.maxent._reweight import Balance, Reweighting, reweight
from pdjax.maxent._solve import State, init, result, solve, step

__all__ = [
    "Audit",
    "Balance",
    "Bounds",
    "Game",
    "Kelly",
    "MaxEnt",
    "Minimax",
    "Reweighting",
    "State",
    "Total",
    "audit",
    "bounds",
    "compatible",
    "expressible",
    "fibres",
    "game",
    "init",
    "kelly",
    "log_loss",
    "merge",
    "minimax",
    "range_uniform",
    "result",
    "reweight",
    "solve",
    "split",
    "step",
    "targets_like",
]
