"""The door for tables and files: a formula in, a `Fit` out."""

from logitkit.formula.arrays import fit_arrays
from logitkit.formula.door import fit, load, read
from logitkit.formula.fitted import Fit
from logitkit.inference.evaluation import Evaluation
from logitkit.inference.result import NotValid

__all__ = ["Evaluation", "Fit", "NotValid", "fit", "fit_arrays", "load", "read"]
