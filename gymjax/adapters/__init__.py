"""A gymjax env behind the interfaces that existing trainers expect.

Each interface has its own rule for resets, so an adapter runs its env without AutoReset.
"""

from gymjax.adapters._gymnasium import to_gymnasium
from gymjax.adapters._gymnasium_vector import to_gymnasium_vector
from gymjax.adapters._gymnax import to_gymnax

__all__ = ["to_gymnasium", "to_gymnasium_vector", "to_gymnax"]
