"""The options of a fit."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from logitkit.messages import mention, option
from logitkit.solvers.newton import Stopping

DEFAULT_TOL = 1e-8
DEFAULT_MAX_ITER = 1000
DEFAULT_LEARNING_RATE = 0.1
# scikit-learn's solvers share one optimum, so their names all mean "auto".
SOLVERS = ("auto", "gd", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


@dataclass(frozen=True)
class Settings:
    """The options of a fit, with the meanings that they have in every entry point."""

    C: float = math.inf
    l1_ratio: float = 0.0
    standardize: bool = False
    # Each of these is one number, one per column, or numbers by column name.
    penalty_factor: Any = None
    bounds: tuple[Any, Any] | None = None
    firth: bool | Literal["auto"] = False  # "auto": only where the data are separated
    solver: str = "auto"
    learning_rate: float = DEFAULT_LEARNING_RATE
    tol: float | None = None  # None: `DEFAULT_TOL`, which large iterative fits may widen
    max_iter: int = DEFAULT_MAX_ITER
    verbose: int = 0

    def __post_init__(self) -> None:
        self._require("C", Real, lambda C: C > 0, "a number above 0, or inf for no penalty")
        self._require("l1_ratio", Real, lambda ratio: 0 <= ratio <= 1, "a number from 0 to 1")
        self._require("learning_rate", Real, lambda rate: 0 < rate < math.inf, "a number above 0")
        if self.tol is not None:
            self._require("tol", Real, lambda tol: 0 <= tol < math.inf, "a number, 0 or more")
        self._require("max_iter", Integral, lambda steps: steps >= 0, "a whole number, 0 or more")
        self._require("solver", str, SOLVERS.__contains__, f"one of {', '.join(SOLVERS)}")
        self._require("standardize", (bool, np.bool_), lambda _: True, "True or False")
        choices = (True, False, "auto")
        self._require("firth", (bool, np.bool_, str), choices.__contains__, "True, False or 'auto'")
        if self.firth not in (False, "auto") and (self.constrained or self.solver == "gd"):
            text = "{firth} is a penalty of its own: it needs {C}, no bounds and {solver}."
            raise ValueError(mention(text, firth=True, C=math.inf, solver="auto"))
        if self.solver == "gd" and (self.bounds is not None or (self.penalised and self.l1_ratio)):
            text = "{solver} needs a smooth objective: {l1_ratio} and no bounds."
            raise ValueError(mention(text, solver="gd", l1_ratio=0))

    def _require(self, name: str, kind: Any, holds: Callable[[Any], bool], wanted: str) -> None:
        value = getattr(self, name)
        if not (isinstance(value, kind) and holds(value)):
            raise ValueError(option(name) + f" must be {wanted}; got {value!r}.")

    @property
    def penalised(self) -> bool:
        return math.isfinite(self.C)

    @property
    def constrained(self) -> bool:
        """Whether a penalty or bounds hold the estimates back from maximum likelihood."""
        return self.penalised or self.bounds is not None

    @property
    def tolerance(self) -> float:
        return DEFAULT_TOL if self.tol is None else self.tol

    def stopping(self, condition_limit: float | None = None) -> Stopping:
        tol = max(self.tolerance, 1e-12)  # rounding allows no finer one
        return Stopping(tol, self.max_iter, condition_limit, is_strict=self.tol is not None)
