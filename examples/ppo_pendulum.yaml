# python examples/ppo.py examples/ppo_pendulum.yaml
env: Pendulum-v1
normalize_reward: true
total_steps: 192_000
num_envs: 16
num_steps: 200 # A whole episode, so that each batch has both swinging up and balancing.
epochs: 10
minibatches: 16
gamma: 0.95
learning_rate: 2e-3
