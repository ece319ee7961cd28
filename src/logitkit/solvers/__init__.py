"""Iterations that see only an objective's sums."""
