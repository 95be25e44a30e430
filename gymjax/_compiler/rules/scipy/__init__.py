"""SciPy's functions. They are registered by name, so SciPy is never imported."""
