# A native env, in a file beside this one: gymjax run examples/falling_body.yaml params.gravity=3.71
env: falling_body.py:FallingBody
wrappers:
  - name: TimeLimit
    kwargs: {max_episode_steps: 200}
params:
  gravity: 24.79
