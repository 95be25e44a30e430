"""Values as JAX sees them: structs, leaves and static keys."""
