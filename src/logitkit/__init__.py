"""Logistic regression: the exact answer by default on raw data."""
