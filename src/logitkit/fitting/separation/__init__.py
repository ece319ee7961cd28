"""Separated data, on which maximum likelihood has no finite solution."""
