"""Random draws. Every generator is a model over a few primitive draws, which `check` replays."""
