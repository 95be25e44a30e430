# gymjax run examples/moon_pendulum.yaml rollout.num_envs=64
env: Pendulum-v1
kwargs:
  g: 1.62
gymnasium_wrappers:
  - name: ClipReward
    kwargs: {min_reward: -5.0}
backend: jax
wrappers:
  - name: TimeLimit
    kwargs: {max_episode_steps: 100}
params:
  m: 2.0
seed: 7
rollout:
  num_envs: 1024
  num_steps: 500
