"""A fitted model as the source of a Python module that needs only the standard library."""
