# python examples/ppo.py examples/ppo_cartpole.yaml
env: CartPole-v1
normalize_reward: true
total_steps: 100_000
num_envs: 32
num_steps: 64
learning_rate: 2.5e-3
