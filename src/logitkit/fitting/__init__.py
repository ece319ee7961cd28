"""Fits from a problem to its optimum: centring, rank, separation and the choice of solver."""
