"""The stateful transforms of a formula, such as `scale(x)`. Importing them registers them."""

from logitkit.formula.transforms import natural, poly, scale, splines

__all__ = ["natural", "poly", "scale", "splines"]
