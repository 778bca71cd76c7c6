"""What the models that `anneal` has a kernel for share."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from pdjax.core.checks import AnyArray, as_real, is_traced
from pdjax.core.struct import Struct


class Discrete(Struct):
    """An energy of `size` variables, each with `choices` states.

    A subclass scores many states at once. They are the columns of an array, as a kernel keeps them.
    """

    @property
    def size(self) -> int:
        """The number of variables."""
        raise NotImplementedError

    @property
    def choices(self) -> int:
        """The number of states of each variable."""
        return 2

    def energy(self, state: ArrayLike) -> Array:
        """H of one state, given as indices, so that a spin is `2 * state - 1`."""
        return _energy(self, self.checked_state("state", state))  # type: ignore[no-any-return]

    def violations(self, state: ArrayLike) -> Array:
        """How many constraints or hard clauses one state breaks."""
        return _violations(self, self.checked_state("state", state))  # type: ignore[no-any-return]

    def column_energies(self, states: Array) -> Array:
        raise NotImplementedError

    def column_violations(self, states: Array) -> Array:
        return jnp.zeros(states.shape[1], jnp.int32)

    def checked_state(self, name: str, state: ArrayLike) -> AnyArray:
        """Checks a user's state."""
        values = as_real(name, state)
        values = values if is_traced(values) else np.asarray(values)
        if values.shape != (self.size,):
            raise ValueError(f"{name} must have shape {(self.size,)}, but has {values.shape}")
        if not is_traced(values):
            outside = (values < 0) | (values >= self.choices) | (values != np.floor(values))
            for bad in np.flatnonzero(outside)[:1]:
                raise ValueError(
                    f"{name} must hold indices from 0 to {self.choices - 1}, but is {values[bad]} "
                    f"at index {bad}; a spin s has the index (s + 1) // 2"
                )
        return values.astype(np.int32)


@jax.jit
def _energy(model: Discrete, state: Array) -> Array:
    return model.column_energies(state[:, None])[0]


@jax.jit
def _violations(model: Discrete, state: Array) -> Array:
    return model.column_violations(state[:, None])[0]
