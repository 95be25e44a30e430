"""What every backend shares. Knows no backend."""
