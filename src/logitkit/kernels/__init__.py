"""Loops compiled by numba, for large design matrices."""
