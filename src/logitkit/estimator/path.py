"""`logistic_path`: the regularisation path, which is the fit at each of many values of C."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitkit.arrays import Floats
from logitkit.estimator.alignment import check_pairing
from logitkit.estimator.base import warn
from logitkit.estimator.training import TrainingSet
from logitkit.estimator.validation import refuse_on_device
from logitkit.fitting.path import choose_grid, trace_path
from logitkit.fitting.settings import DEFAULT_MAX_ITER, Settings
from logitkit.model.progress import bar


@dataclass(frozen=True, eq=False)
class LogisticPath:
    """A regularisation path, which unpacks as `Cs, coefs, intercepts`.

    `coefs[i]` and `intercepts[i]` are the estimator's `coef_` and `intercept_` at `Cs[i]`.
    """

    __module__ = "logitkit"  # what pickles name, wherever the class lives

    Cs: Floats
    coefs: Floats
    intercepts: Floats
    classes: NDArray[Any]
    _name: Callable[[int], str] = field(repr=False)

    @cached_property
    def terms(self) -> NDArray[Any]:
        """The name of each column of `coefs`."""
        return np.array([self._name(j) for j in range(self.coefs.shape[2])], dtype=object)

    def __iter__(self) -> Any:
        return iter((self.Cs, self.coefs, self.intercepts))


def logistic_path(
    X: Any,
    y: Any,
    *,
    Cs: Any = 100,
    l1_ratio: float = 1.0,
    sample_weight: Any = None,
    offset: Any = None,
    class_weight: dict[Any, float] | str | None = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
    bounds: tuple[Any, Any] | None = None,
    tol: float | None = None,
    max_iter: int = DEFAULT_MAX_ITER,
) -> LogisticPath:
    """Fit at many values of C, each fit starting from its neighbour.

    `Cs` lists the values, whose order is kept, or says how many to pick from the data. The other
    arguments are those of `LogisticRegression` and its `fit`.
    """
    settings = Settings(
        C=1.0,
        l1_ratio=l1_ratio,
        standardize=standardize,
        penalty_factor=penalty_factor,
        bounds=bounds,
        tol=tol,
        max_iter=max_iter,
    )
    refuse_on_device(X, "logistic_path")
    wanted = check_grid(Cs)
    check_pairing(X=X, y=y, sample_weight=sample_weight, offset=offset)
    training = TrainingSet.of(
        X, y, sample_weight, offset, class_weight, fit_intercept, is_penalised(wanted)
    )
    problem, classes = training.problem, training.classes
    classes.require_two()
    values = choose_grid(problem, [settings], wanted) if isinstance(wanted, int) else wanted
    with bar("Fitting the path", len(np.unique(values))) as update:
        path = trace_path(problem, settings, values, lambda: update(advance=1))
    for warning in (*classes.diagnose(), *path.warnings):
        warn(warning)
    coefs, intercepts = classes.split(path.coefs, problem.intercept)
    return LogisticPath(values, coefs, intercepts, classes.labels, problem.name)


def check_grid(Cs: Any) -> int | Floats:
    """Check `Cs`, and return either the number of values to pick or the values."""
    if isinstance(Cs, Integral) and not isinstance(Cs, bool) and int(Cs) > 0:
        return int(Cs)
    try:
        values = np.array(Cs, dtype=np.float64)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 1 or not len(values) or not (values > 0).all():
        raise ValueError(
            f"Cs must be a number of steps, 1 or more, or a list of values above 0; got {Cs!r}."
        )
    return values


def is_penalised(Cs: int | Floats) -> bool:
    return bool(np.isfinite(Cs).any())
