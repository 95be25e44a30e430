"""A compiled env against its original, call by call, on the same draws."""
