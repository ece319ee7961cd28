"""Formulas: parsing, learning levels and transforms from training rows, and coding any frame.

The syntax and the column names are formulaic's. A formula is read as data and never run as Python.
"""
