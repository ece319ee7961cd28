"""Likelihoods and penalties, as sums over blocks of rows."""
