"""The array object: shapes, casts, indexing and ufuncs."""
