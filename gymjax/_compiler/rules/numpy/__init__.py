"""NumPy's functions and array methods, beyond indexing and ufuncs."""
