"""From an env to one graph for each of its methods."""
