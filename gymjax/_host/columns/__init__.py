"""The arrays, one row per lane, in which timesteps travel from Python envs to JAX."""
