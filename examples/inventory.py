"""An ordinary NumPy env, wrapped in one line: find how much stock a shop should aim for.

Run it with `python examples/inventory.py`.
"""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import gymjax

MAX_ORDER = 20


class Inventory(gym.Env):
    """Order each day. Goods arrive `lead_time` days later, and unmet demand is lost."""

    def __init__(self, mean_demand=5.0, lead_time=3, days=60):
        self.mean_demand = mean_demand
        self.lead_time = lead_time
        self.days = days
        self.price, self.unit_cost, self.holding_cost = 3.0, 1.0, 0.2
        self.action_space = spaces.Discrete(MAX_ORDER + 1)
        self.observation_space = spaces.Dict(
            stock=spaces.Box(0, np.inf, (1,)), pipeline=spaces.Box(0, MAX_ORDER, (lead_time,))
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        self.stock = 15
        self.pipeline = [0] * self.lead_time
        return self.observe(), {}

    def step(self, action):
        self.stock += self.pipeline.pop(0)
        self.pipeline.append(int(action))
        demand = self.np_random.poisson(self.mean_demand)
        sold = min(self.stock, demand)
        self.stock -= sold
        self.day += 1
        profit = self.price * sold - self.unit_cost * action - self.holding_cost * self.stock
        return self.observe(), profit, False, self.day >= self.days, {"lost": demand - sold}

    def observe(self):
        return {
            "stock": np.array([self.stock], dtype=np.float32),
            "pipeline": np.array(self.pipeline, dtype=np.float32),
        }


def main():
    env = gymjax.wrap(Inventory(), backend="jax")
    print(env.explain())

    def evaluate(level):
        def order_up_to(key, obs):
            shortfall = level - obs["stock"].sum() - obs["pipeline"].sum()
            return jnp.clip(shortfall, 0, MAX_ORDER).astype(int)

        traj = gymjax.rollout(env, order_up_to, jax.random.key(0), num_steps=60, num_envs=256)
        return traj.reward.mean(), traj.info["lost"].mean()

    levels = np.arange(5, 45, 5)
    profits, lost = jax.jit(jax.vmap(evaluate))(levels)
    for level, profit, missed in zip(levels, profits.tolist(), lost.tolist(), strict=True):
        print(f"order up to {level:2}: profit {profit:5.2f} and {missed:.2f} lost sales a day")
    print(f"best level: {levels[np.argmax(profits)]}")


if __name__ == "__main__":
    main()
