# pip install minatar
# python examples/ppo.py examples/ppo_breakout.yaml
env: MinAtar/Breakout-v1
register_with: minatar.gym:register_envs
num_seeds: 2
total_steps: 500_000
num_envs: 64
num_steps: 64
activation: relu
minibatches: 8
learning_rate: 5e-3
entropy_weight: 0.01
