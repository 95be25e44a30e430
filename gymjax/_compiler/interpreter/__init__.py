"""Interprets Python syntax over the symbolic heap. It knows nothing of Gymnasium."""
