"""The host backend: live Python envs behind batched callbacks.

Worker processes import `workers` and what it needs, none of which may import JAX.
"""
