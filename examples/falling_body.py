"""A native env: land a falling body softly, on any planet.

Run it with `python examples/falling_body.py`.
"""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import gymjax


@gymjax.struct
class World:
    gravity: float = 9.81
    thrust: float = 30.0
    dt: float = 0.05


@gymjax.struct
class Body:
    height: jax.Array
    velocity: jax.Array

    def accelerate(self, acceleration, dt):
        velocity = self.velocity + acceleration * dt
        return self.replace(height=jnp.maximum(self.height + velocity * dt, 0), velocity=velocity)

    def observe(self):
        return jnp.stack([self.height, self.velocity])


class FallingBody(gymjax.Env):
    """The action is the throttle. The landing costs its speed."""

    observation_space = spaces.Box(np.float32([0, -np.inf]), np.inf)
    action_space = spaces.Box(0.0, 1.0, ())
    params = World()

    def initial(self, key, params):
        body = Body(height=jax.random.uniform(key, minval=5, maxval=10), velocity=jnp.zeros(()))
        return body, gymjax.TimeStep(body.observe())

    def transition(self, key, state, action, params):
        push = params.thrust * jnp.clip(action, 0, 1)
        body = state.accelerate(push - params.gravity, params.dt)
        landed = body.height == 0
        reward = jnp.where(landed, -jnp.abs(body.velocity), 0)
        return body, gymjax.TimeStep(body.observe(), reward, terminated=landed)


def coast(key, obs):
    return 0.0


def brake(key, obs):
    height, velocity = obs
    return jnp.clip(-0.5 * (velocity + height + 0.3), 0, 1)


def main():
    env = gymjax.wrappers.TimeLimit(FallingBody(), 200)
    print(gymjax.check(env))
    for planet, gravity in [("Earth", 9.81), ("Moon", 1.62)]:
        params = env.params.replace(gravity=gravity)
        for policy in (coast, brake):
            traj = gymjax.rollout(env, policy, jax.random.key(0), 400, 256, params=params)
            speed = -traj.reward.sum() / traj.terminated.sum()
            print(f"{planet}, {policy.__name__}: lands at {speed:.1f} m/s")


if __name__ == "__main__":
    main()
