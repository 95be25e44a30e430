"""The graph as one machine-code kernel, which steps a whole batch on a CPU."""
