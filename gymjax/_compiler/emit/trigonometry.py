import jax.numpy as jnp
from jax import lax

sin, cos, remainder = lax.sin, lax.cos, jnp.remainder
