"""Trains a neural policy to swing a pendulum up and hold it there, without derivatives.

The motor is too weak to lift the pendulum directly, so the policy must learn to pump. Each batch
tries 128 policies on 32 starts: 4,096 rollouts in one vectorised call.
"""

import jax
import jax.numpy as jnp
import numpy as np

from pdjax import gaussian

GRAVITY, MOST_TORQUE = 15.0, 6.0  # As angular accelerations.
TIME_STEP, STEPS = 0.05, 120
HIDDEN = 3


def torque(policy, angle, speed):
    senses = jnp.array([jnp.sin(angle), jnp.cos(angle), speed / 4, speed / 4 * jnp.cos(angle)])
    hidden = jnp.tanh(policy["inner"] @ senses + policy["bias"])
    return MOST_TORQUE * jnp.tanh(policy["outer"] @ hidden)


def rollout(policy, start):
    """The height of the bob at each step, from -1 when hanging to 1 when upright."""

    def advance(motion, _):
        angle, speed = motion
        speed += TIME_STEP * (GRAVITY * jnp.sin(angle) + torque(policy, angle, speed))
        angle += TIME_STEP * speed
        return (angle, speed), jnp.cos(angle)

    return jax.lax.scan(advance, (start[0], start[1]), length=STEPS)[1]


rollouts = jax.vmap(rollout, (None, 0))


def cost(policy, starts):
    return jnp.mean(1 - rollouts(policy, starts))


@jax.jit
def share_held_upright(policy, starts):
    return jnp.mean(rollouts(policy, starts)[:, -20:].min(axis=1) > 0.95)


def random_starts(rng, count):
    return rng.uniform([-np.pi, -1], [np.pi, 1], (count, 2))


def main():
    rng = np.random.default_rng(0)
    blank = {"inner": np.zeros((HIDDEN, 4)), "bias": np.zeros(HIDDEN), "outer": np.zeros(HIDDEN)}
    training, unseen = random_starts(rng, 32), random_starts(rng, 1000)
    state = gaussian.init(jax.random.key(0), blank, population=128, lower=-10, upper=10)
    for batches in (1, 3, 10, 20, 40):
        found = gaussian.resume(state, cost, max_evaluations=128 * batches, args=(training,))
        state = found.search
        upright = float(share_held_upright(found.x, unseen))
        print(
            f"{len(training) * int(found.evaluations):7,} rollouts: cost {found.value:.3f}, "
            f"held upright from {upright:.0%} of unseen starts"
        )
    assert upright > 0.5


if __name__ == "__main__":
    main()
