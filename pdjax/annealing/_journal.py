"""What a search keeps in a checkpoint: each finished round of each group, and those under way.

With a budget of sweeps the search is deterministic, so a later call replays the finished rounds
from their outcomes and arrives at the same place.
"""

import dataclasses
import json
import math
from typing import Any, Self

import jax
import numpy as np

from pdjax.core.struct import PyTree
from pdjax.models._discrete import Discrete
from pdjax.runtime.budget import Budget
from pdjax.runtime.checkpoint import Checkpoint, Location


class Journal:
    """Without a checkpoint it holds nothing and writes nothing."""

    def __init__(self, store: Checkpoint | None, budget: Budget) -> None:
        self.store, self.budget = store, budget
        self.entries = set() if store is None else set(store.names())

    @classmethod
    def open(cls, folder: Location | None, model: Any, request: PyTree, budget: Budget) -> Self:
        if folder is None:
            return cls(None, budget)
        if budget.seconds < math.inf:
            raise ValueError("checkpoint needs a budget of sweeps, without a time_limit")
        # Equal arrays do not make equal models: one may be a QUBO, or have other evidence or code.
        mark = _form(jax.tree.structure(model)) if isinstance(model, Discrete) else _probe(model)
        store = Checkpoint(folder, "anneal", (model, mark, request, budget.steps))
        store.tidy()
        return cls(store, budget)

    def has(self, name: str) -> bool:
        return name in self.entries

    def read(self, name: str, like: PyTree) -> PyTree:
        """An entry, with Python's own numbers wherever `like` has them."""
        assert self.store is not None
        stored = self.store.load(name, jax.tree.map(np.asarray, like))
        return jax.tree.map(lambda x, old: x if hasattr(old, "dtype") else x.item(), stored, like)

    def write(self, name: str, entry: PyTree, replaces: str | None = None) -> None:
        # A search that has been told to stop cuts its rounds short, which must not be replayed.
        if self.store is not None and self.budget.verdict is None:
            self.store.save(name, entry)
            if replaces is not None:
                self.store.discard(replaces)

    def write_if_due(self, name: str, entry: PyTree) -> None:
        if self.store is not None and self.store.is_due(name):
            self.write(name, entry)


def _form(structure: Any) -> str:
    """The classes and static fields of a pytree, in words that owe nothing to JAX's version."""
    if (node := structure.node_data()) is None:
        return ""
    fixed = json.dumps(node[1], default=dataclasses.astuple)
    return f"{node[0].__name__}{fixed}({','.join(map(_form, structure.children()))})"


def _probe(model: Any) -> PyTree:
    """A model's fields at one point."""
    if not hasattr(model, "fields"):
        return None
    noise = np.random.default_rng(0)
    logits = jax.tree.map(lambda x: x + noise.random(x.shape).astype(x.dtype), model.uniform())
    fields = model.fields(jax.tree.map(jax.nn.log_softmax, logits))
    # Few digits, so that another device's rounding changes none.
    return jax.tree.map(lambda x: np.format_float_scientific(np.abs(x).sum(), 3), fields)
