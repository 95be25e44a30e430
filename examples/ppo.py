"""Proximal policy optimisation on any gymjax env, with several seeds at once.

    pip install ".[examples]"
    python examples/ppo.py examples/ppo_cartpole.yaml

Acting, estimating advantages and learning are one jitted program, vmapped over the seeds. Python
only takes a turn between stretches of it, to move the progress bar and to raise an env's failure.
"""

import argparse
import importlib
import itertools
import math
import pkgutil
import sys
from pathlib import Path
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pydantic
from gymnasium import spaces
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from tqdm import tqdm

import gymjax
from gymjax import wrappers


class Config(pydantic.BaseModel):
    env: str  # an id, "module:id" or "module:Class"
    env_kwargs: dict[str, Any] = {}
    register_with: str | None = None  # "module:function", if importing does not register the env
    backend: Literal["auto", "jax", "host"] = "auto"
    normalize_reward: bool = False

    seed: int = 0
    num_seeds: PositiveInt = 4
    total_steps: PositiveInt = 200_000  # for each seed, rounded up to whole stretches
    stretches: PositiveInt = 20  # with 1, all of training is a single call
    num_envs: PositiveInt = 32
    num_steps: PositiveInt = 64  # in each env, between updates

    hidden: tuple[PositiveInt, ...] = (64, 64)
    activation: Literal["tanh", "relu"] = "tanh"
    epochs: PositiveInt = 4
    minibatches: PositiveInt = 4
    learning_rate: PositiveFloat = 2.5e-3  # falls linearly to 0
    max_grad_norm: PositiveFloat = 0.5
    gamma: float = Field(0.99, ge=0, le=1)
    gae_lambda: float = Field(0.95, ge=0, le=1)
    clip: PositiveFloat = 0.2
    value_weight: NonNegativeFloat = 0.5
    entropy_weight: NonNegativeFloat = 0.0

    @pydantic.model_validator(mode="after")
    def minibatches_divide_the_batch(self):
        if self.num_envs * self.num_steps % self.minibatches:
            raise ValueError("minibatches must divide num_envs * num_steps")
        return self


def make_env(config):
    if config.register_with:
        pkgutil.resolve_name(config.register_with)()
    kwargs = config.env_kwargs.get_keys()
    module, _, name = config.env.rpartition(":")
    if module and (cls := getattr(importlib.import_module(module), name, None)):
        return gymjax.wrap(lambda: cls(**kwargs), backend=config.backend)
    return gymjax.make(config.env, backend=config.backend, **kwargs)


def prepare(env):
    """`env` as the agent sees it: one vector in, any action out, and episode returns in `info`."""
    env = wrappers.RecordEpisodeStatistics(wrappers.FlattenObservation(env), stats_key="score")
    return wrappers.ClipAction(env) if isinstance(env.action_space, spaces.Box) else env


class Categorical(NamedTuple):
    logits: jax.Array
    start: int

    def sample(self, key):
        return self.start + jax.random.categorical(key, self.logits)

    def mode(self):
        return self.start + self.logits.argmax()

    def log_prob(self, action):
        return jax.nn.log_softmax(self.logits)[action - self.start]

    def entropy(self):
        return -jnp.sum(jax.nn.softmax(self.logits) * jax.nn.log_softmax(self.logits))


class MultiCategorical(NamedTuple):
    parts: list[Categorical]

    def sample(self, key):
        keys = jax.random.split(key, len(self.parts))
        return jnp.stack([part.sample(key) for part, key in zip(self.parts, keys, strict=True)])

    def mode(self):
        return jnp.stack([part.mode() for part in self.parts])

    def log_prob(self, action):
        return sum(part.log_prob(each) for part, each in zip(self.parts, action, strict=True))

    def entropy(self):
        return sum(part.entropy() for part in self.parts)


class Gaussian(NamedTuple):
    mean: jax.Array
    log_std: jax.Array

    def sample(self, key):
        return self.mean + jnp.exp(self.log_std) * jax.random.normal(key, self.mean.shape)

    def mode(self):
        return self.mean

    def log_prob(self, action):
        return jax.scipy.stats.norm.logpdf(action, self.mean, jnp.exp(self.log_std)).sum()

    def entropy(self):
        return jnp.sum(self.log_std + 0.5 * math.log(2 * math.pi * math.e))


class Network(eqx.Module):
    weights: list[jax.Array]
    biases: list[jax.Array]
    activation: str = eqx.field(static=True)

    def __init__(self, sizes, activation, last_scale, key):
        shapes = list(itertools.pairwise(sizes))
        scales = [math.sqrt(2)] * (len(shapes) - 1) + [last_scale]
        layers = zip(scales, jax.random.split(key, len(shapes)), shapes, strict=True)
        self.weights = [jax.nn.initializers.orthogonal(s)(key, shape) for s, key, shape in layers]
        self.biases = [jnp.zeros(size) for size in sizes[1:]]
        self.activation = activation

    def __call__(self, x):
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            x = getattr(jax.nn, self.activation)(x @ weight + bias)
        return x @ self.weights[-1] + self.biases[-1]


class Agent(eqx.Module):
    """An actor and a critic, for one observation. Calling it samples an action."""

    actor: Network
    critic: Network
    log_std: jax.Array | None
    choices: range | tuple[range, ...] | None = eqx.field(static=True)

    def __init__(self, env, config, key):
        match env.action_space:
            case spaces.Discrete(n=count, start=start):
                outputs, self.choices, self.log_std = int(count), range(start, start + count), None
            case spaces.MultiDiscrete(nvec=counts, start=starts) if counts.ndim == 1:
                choices = tuple(map(range, starts.tolist(), (starts + counts).tolist()))
                outputs, self.choices, self.log_std = int(counts.sum()), choices, None
            case spaces.Box(shape=shape):
                outputs, self.choices, self.log_std = math.prod(shape), None, jnp.zeros(shape)
            case space:
                raise TypeError(
                    f"This PPO needs Discrete, flat MultiDiscrete or Box actions, got {space}."
                )
        sizes = *env.observation_space.shape, *config.hidden
        actor_key, critic_key = jax.random.split(key)
        self.actor = Network((*sizes, outputs), config.activation, 0.01, actor_key)
        self.critic = Network((*sizes, 1), config.activation, 1.0, critic_key)

    def policy(self, obs):
        output = self.actor(obs.astype(float))
        if self.choices is None:
            return Gaussian(output.reshape(self.log_std.shape), self.log_std)
        if isinstance(self.choices, range):
            return Categorical(output, self.choices.start)
        logits = jnp.split(output, np.cumsum([len(each) for each in self.choices[:-1]], dtype=int))
        starts = [each.start for each in self.choices]
        return MultiCategorical(list(map(Categorical, logits, starts)))

    def value(self, obs):
        return self.critic(obs.astype(float))[0]

    def __call__(self, key, obs):
        return self.policy(obs).sample(key)


class Sample(NamedTuple):
    obs: jax.Array
    action: jax.Array
    log_prob: jax.Array
    advantage: jax.Array
    target: jax.Array


def samples_from(trajectory, agent, config):
    """The steps of a trajectory as one batch, with generalised advantage estimates."""

    def each_step(function):
        return jax.vmap(jax.vmap(function))

    obs, action = trajectory.obs, trajectory.action
    log_prob = each_step(lambda obs, action: agent.policy(obs).log_prob(action))(obs, action)
    value = each_step(agent.value)(obs)
    # next_obs is the true successor, so an episode that is only cut short keeps its future value.
    future = jnp.where(trajectory.terminated, 0, each_step(agent.value)(trajectory.next_obs))
    surprise = trajectory.reward + config.gamma * future - value

    def look_back(later, step):
        surprise, done = step
        advantage = surprise + config.gamma * config.gae_lambda * jnp.where(done, 0, later)
        return advantage, advantage

    last = jnp.zeros_like(surprise[0])
    _, advantage = jax.lax.scan(look_back, last, (surprise, trajectory.done), reverse=True)
    samples = Sample(obs, action, log_prob, advantage, advantage + value)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), samples)


def loss(agent, batch, config):
    def sample_loss(sample):
        policy = agent.policy(sample.obs)
        ratio = jnp.exp(policy.log_prob(sample.action) - sample.log_prob)
        clipped = jnp.clip(ratio, 1 - config.clip, 1 + config.clip)
        gain = jnp.minimum(ratio * sample.advantage, clipped * sample.advantage)
        error = 0.5 * (agent.value(sample.obs) - sample.target) ** 2
        return config.value_weight * error - gain - config.entropy_weight * policy.entropy()

    advantage = (batch.advantage - batch.advantage.mean()) / (batch.advantage.std() + 1e-8)
    return jax.vmap(sample_loss)(batch._replace(advantage=advantage)).mean()


class Run(NamedTuple):
    """All that one seed carries from update to update."""

    agent: Agent
    optimizer_state: optax.OptState
    envs: Any
    key: jax.Array


class Trainer:
    """`begin` and `advance` are jitted, and take and return a leading axis of seeds."""

    def __init__(self, env, config):
        self.env, self.config = prepare(env), config
        if config.normalize_reward:
            self.env = wrappers.NormalizeReward(self.env, config.gamma)
        self.steps_per_update = config.num_envs * config.num_steps
        needed = math.ceil(config.total_steps / self.steps_per_update)
        self.updates_per_stretch = math.ceil(needed / config.stretches)
        self.stretches = math.ceil(needed / self.updates_per_stretch)
        descents = self.stretches * self.updates_per_stretch * config.epochs * config.minibatches
        self.optimizer = optax.chain(
            optax.clip_by_global_norm(config.max_grad_norm),
            optax.adam(optax.linear_schedule(config.learning_rate, 0, descents), eps=1e-5),
        )
        self.begin = jax.jit(jax.vmap(self._begin))
        self.advance = jax.jit(jax.vmap(self._advance))

    def train(self, keys):
        """After each stretch, yield the runs and the mean returns, of shape (seed, update)."""
        runs = self.begin(keys)
        for _ in range(self.stretches):
            runs, returns = self.advance(runs)
            self.env.raise_if_failed(runs.envs.state)
            yield runs, np.asarray(returns)

    def _begin(self, key):
        key, agent_key, env_key = jax.random.split(key, 3)
        agent = Agent(self.env, self.config, agent_key)
        envs = gymjax.rollout(self.env, None, env_key, 0, self.config.num_envs).end
        return Run(agent, self.optimizer.init(agent), envs, key)

    def _advance(self, run):
        return jax.lax.scan(self._update, run, length=self.updates_per_stretch)

    def _update(self, run, _):
        config = self.config
        key, acting_key, shuffle_key = jax.random.split(run.key, 3)
        steps = gymjax.rollout(self.env, run.agent, acting_key, config.num_steps, resume=run.envs)
        samples = samples_from(steps, run.agent, config)

        def descend(learner, indices):
            agent, state = learner
            batch = jax.tree.map(lambda x: x[indices], samples)
            changes, state = self.optimizer.update(jax.grad(loss)(agent, batch, config), state)
            return (optax.apply_updates(agent, changes), state), None

        def shuffled(key):
            return jax.random.permutation(key, self.steps_per_update)

        epochs = jax.vmap(shuffled)(jax.random.split(shuffle_key, config.epochs))
        minibatches = epochs.reshape(config.epochs * config.minibatches, -1)
        learner, _ = jax.lax.scan(descend, (run.agent, run.optimizer_state), minibatches)
        # NaN if no episode has ended.
        mean_return = jnp.mean(steps.info["score"]["r"], where=steps.done)
        return Run(*learner, steps.end, key), mean_return


def latest(returns):
    """Each seed's last mean return, or NaN while it has none."""
    return np.array([next((x for x in row[::-1] if not np.isnan(x)), np.nan) for row in returns])


def plot(returns, steps_per_update, title, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    steps = steps_per_update * np.arange(1, returns.shape[1] + 1)
    for seed, curve in enumerate(returns):
        known = ~np.isnan(curve)
        axes.plot(steps[known], curve[known], linewidth=1, label=f"run {seed}")
    axes.set(title=title, xlabel="env steps", ylabel="mean return in training")
    axes.ticklabel_format(axis="x", scilimits=(0, 4))
    axes.legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("config", type=Path, help="a YAML file with the fields of Config")
    parser.add_argument("--plot", type=Path, help="by default, the config's name with .png")
    options = parser.parse_args(arguments)
    try:
        config = gymjax.config.load(options.config, Config)
    except (OSError, gymjax.config.ConfigError) as error:
        parser.error(str(error))

    trainer = Trainer(make_env(config), config)
    keys = jax.random.split(jax.random.key(config.seed), config.num_seeds)
    stretch = trainer.updates_per_stretch * trainer.steps_per_update
    curves = np.zeros((config.num_seeds, 0))
    with tqdm(total=trainer.stretches * stretch, unit="step", unit_scale=True) as bar:
        for _, returns in trainer.train(keys):
            curves = np.hstack([curves, returns])
            bar.set_postfix_str(f"return {latest(curves).mean():.1f}", refresh=False)
            bar.update(stretch)

    path = options.plot or Path(options.config.stem + ".png")
    plot(curves, trainer.steps_per_update, f"PPO on {config.env}", path)
    print("Last return of each run:", ", ".join(f"{x:.1f}" for x in latest(curves)))
    print(f"Learning curves: {path}")


if __name__ == "__main__":
    sys.path.append(str(Path.cwd()))  # So that `env` can name a module of your own.
    main()
