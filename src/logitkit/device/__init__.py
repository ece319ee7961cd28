"""A design matrix and likelihoods for arrays on a GPU or another array-API device.

The solvers stay on the host, and receive only sums over rows.
"""
