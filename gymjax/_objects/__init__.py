"""Walking, copying and drawing live Python objects. Workers load this, so it needs no JAX."""
