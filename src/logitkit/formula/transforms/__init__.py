"""The stateful transforms of a formula, such as `scale(x)`. Importing them registers them."""

from logitkit.formula.transforms import bins, natural, poly, scale, splines, woe

__all__ = ["bins", "natural", "poly", "scale", "splines", "woe"]
