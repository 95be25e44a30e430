"""The `Env` that runs a compiled program. Pickles name `env` and `params`, so those stay here."""
