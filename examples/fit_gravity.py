"""Watch a pendulum swing on Mars, and recover gravity by gradient descent through the env.

Run it with `python examples/fit_gravity.py`.
"""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

import gymjax

MARS = 3.71


def main():
    env = gymjax.make("Pendulum-v1", backend="jax")

    # The measurements come from Mars. The model takes the same start from an env with its gravity.
    real, earth = gym.make("Pendulum-v1", g=MARS), gym.make("Pendulum-v1")
    real.reset(seed=0)
    earth.reset(seed=0)
    start = env.state_from(earth, jax.random.key(0))
    torques = np.random.default_rng(0).uniform(-2, 2, (10, 1)).astype(np.float32)
    measured = np.stack([real.step(torque)[0] for torque in torques])

    @jax.jit
    @jax.value_and_grad
    def loss_and_slope(g):
        params = env.params.replace(g=g)
        _, steps = jax.lax.scan(lambda state, a: env.step(state, a, params), start, torques)
        return jnp.mean((steps.obs - measured) ** 2)

    g = env.params.g
    for iteration in range(50):
        loss, slope = loss_and_slope(g)
        if iteration % 10 == 0:
            print(f"iteration {iteration:2}: g = {g:.3f}, loss = {loss:.6f}")
        g -= 3.0 * float(slope)
    print(f"fitted g = {g:.3f}; true g = {MARS}")


if __name__ == "__main__":
    main()
