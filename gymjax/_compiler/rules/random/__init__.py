"""Random draws. Every generator is a stand-in over a few primitive draws, which `check` replays."""
