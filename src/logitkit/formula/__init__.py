"""Formulas: parsing, learning levels and transforms from training rows, and coding any frame.

The syntax and the column names are formulaic's. A formula is read as data and never run as Python.

`parser` makes a `Formula` from text, `learn` makes a `Schema` from that and the training rows, and
`encoder` applies the schema to any frame.
"""
