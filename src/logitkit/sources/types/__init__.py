"""Type inference: whether a column holds numbers or levels, and its values as such."""
