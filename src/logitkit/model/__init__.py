"""The model API: from a formula and a table to a `Fit`, and from a `Fit` to predictions."""
