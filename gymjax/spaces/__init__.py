"""Gymnasium's space functions, for use under jit and vmap on Gymnasium's own space objects."""

from gymjax.spaces._contains import contains
from gymjax.spaces._flatten import flatten, unflatten
from gymjax.spaces._pytree import register
from gymjax.spaces._pytree import register_gymnasium_spaces as _register_gymnasium_spaces
from gymjax.spaces._sample import sample

__all__ = ["contains", "flatten", "register", "sample", "unflatten"]

_register_gymnasium_spaces()
