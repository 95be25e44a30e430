"""What all code generators share: order, precision and the log of draws."""
