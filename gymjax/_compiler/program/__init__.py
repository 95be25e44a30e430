"""A whole env as a program: its state, params and outputs, and the `Env` that runs it."""
