"""Abstract values, and their form as trees of nodes."""
