"""Compiled loops and the one thread pool."""
