"""The host backend: live Python envs behind batched callbacks.

Worker processes import `worker_main` and what it needs, none of which may import JAX.
"""
