"""Library functions written again in plain Python, for the interpreter to run in their place."""
