# gymjax config, format 1
# A stored run: every later release must give it the same meaning. Do not edit it.
env: envs.py:Corridor
kwargs:
  length: 5
gymnasium_wrappers:
  - name: envs.py:Bonus
    kwargs: {amount: 10.0}
  - name: ClipReward
    kwargs: {max_reward: 11.5}
backend: jax
capacities: {}
workers: 0
wrappers:
  - name: TimeLimit
    kwargs: {max_episode_steps: 4}
  - name: FlattenObservation
params:
  pay: 2.0
seed: 3
rollout:
  num_envs: 6
  num_steps: 9
baseline: false
