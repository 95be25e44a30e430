"""The parts of speed.py: one module for each kind of section, and what they share."""
