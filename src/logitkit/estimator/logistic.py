"""`LogisticRegression`, the estimator for one value of C."""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from logitkit.arrays import Floats
from logitkit.device.array_api import use_device_of
from logitkit.estimator.alignment import check_pairing
from logitkit.estimator.array_api import check_settings
from logitkit.estimator.base import Classifier, make_ignored_warning, warn
from logitkit.estimator.selection import check_selector
from logitkit.estimator.training import TrainingSet
from logitkit.fitting.fit import fit
from logitkit.fitting.settings import DEFAULT_LEARNING_RATE, DEFAULT_MAX_ITER, Settings
from logitkit.model.progress import show_progress


class LogisticRegression(Classifier):
    """Binary or multinomial logistic regression, fitted to its optimum on the columns as given.

    Minimises ``C * sum(weight * log loss) + l1_ratio * |b|_1 + (1 - l1_ratio) / 2 * |b|^2``, with
    the intercept free.

    Parameters
    ----------
    penalty : {"l1", "l2", "elasticnet", None}, optional
        scikit-learn's older way to set `l1_ratio`, or `C=inf` by None.
    C : float, default=1.0
        The inverse of the penalty's strength; ``inf`` for no penalty.
    l1_ratio : float, default=0.0
        The lasso's share of the penalty.
    tol : float, optional
        The error allowed, on a measure free of every scale. None means 1e-8, which large fits with
        iterative steps may widen; a number is never widened. For ``solver="gd"``, the least change
        in the mean loss that is worth another step.
    fit_intercept : bool, default=True
        Whether the model has an intercept, which is never penalised.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each row by that of its class.
    solver : str, default="auto"
        "gd" is plain gradient descent. All of scikit-learn's names mean "auto".
    max_iter : int, default=1000
        The most steps that the solver takes before it stops with a `ConvergenceWarning`.
    verbose : int, default=0
        With ``solver="gd"``, print the loss at every hundredth step.
    warm_start : bool, default=False
        Start from the last fit. Gradient descent always starts from zero.
    standardize : bool, default=False
        Penalise, and with ``solver="gd"`` descend on, columns of unit standard deviation.
        Coefficients are still on the scale of the input.
    penalty_factor : array or dict, optional
        Multiplies each column's penalty; 0 leaves a column free. One number per column of
        `coef_`, or a dict by the names in `terms_`.
    bounds : (lower, upper), optional
        Limits on the coefficients. Each is None, one number, one per column, or a dict by name.
    firth : bool, default=False
        Use Firth's penalty, which keeps estimates finite under separation. Needs ``C=inf``.
    learning_rate : float, default=0.1
        The step size of ``solver="gd"``.
    dual, intercept_scaling, random_state, n_jobs
        Accepted, as scikit-learn does, and without effect.

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.
    terms_ : array of str
        The name of each column of `coef_`.
    column_importances_ : array
        One number for each column of X, for `SelectFromModel`.
    loss_history_ : array
        The objective, divided by C and the total weight, at the start and after each step.
    """

    __module__ = "logitkit"  # what pickles name, wherever the class lives

    loss_history_: Floats

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float | None = None,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = DEFAULT_MAX_ITER,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        standardize: bool = False,
        penalty_factor: Any = None,
        bounds: tuple[Any, Any] | None = None,
        firth: bool = False,
        learning_rate: float = DEFAULT_LEARNING_RATE,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.firth = firth
        self.learning_rate = learning_rate

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a frame, whose categorical columns are coded here.

        `sample_weight` counts repeats of each row. `offset` is added to the linear predictor; with
        three classes or more it has a column for each. The rows of a Dask array or frame stay on
        the workers, and those of a CuPy array or a torch tensor on their device.
        """
        settings = self._settings()
        check_pairing(X=X, y=y, sample_weight=sample_weight, offset=offset)
        check_settings(X, settings)
        with use_device_of(X), show_progress():
            training = TrainingSet.of(
                X,
                y,
                sample_weight,
                offset,
                self.class_weight,
                self.fit_intercept,
                settings.penalised,
            )
            check_selector(training.encoder)
            if training.classes.is_single:
                self._store_fit(X, training, training.constant_coef(), offset)
                self.loss_history_, found = np.zeros(1), []
            else:
                optimum = fit(training.problem, settings, self._start(training, settings))
                self._store_fit(X, training, optimum.least_norm_coef, offset, optimum)
                self.loss_history_, found = optimum.mean_losses, training.diagnose(optimum)
        self.n_iter_ = np.array([len(self.loss_history_) - 1], dtype=np.int32)
        for warning in (*self._ignored_settings(), *training.classes.diagnose(), *found):
            warn(warning)
        return self

    def _settings(self) -> Settings:
        if self.penalty not in ("deprecated", "l1", "l2", "elasticnet", None):
            raise ValueError(
                f"penalty must be 'l1', 'l2', 'elasticnet' or None; got {self.penalty!r}."
            )
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("penalty='elasticnet' needs an l1_ratio.")
        l1_ratio = 0.0 if self.l1_ratio is None else self.l1_ratio
        return Settings(
            C=math.inf if self.penalty is None else self.C,
            l1_ratio={"l1": 1.0, "l2": 0.0}.get(str(self.penalty), l1_ratio),
            standardize=self.standardize,
            penalty_factor=self.penalty_factor,
            bounds=self.bounds,
            firth=self.firth,
            solver=self.solver,
            learning_rate=self.learning_rate,
            tol=self.tol,
            max_iter=self.max_iter,
            verbose=self.verbose,
        )

    def _ignored_settings(self) -> Iterator[Warning]:
        """Warnings for a C or an `l1_ratio` that `penalty` overrides."""
        if self.penalty is None and self.C not in (1.0, math.inf):
            yield make_ignored_warning(self.penalty, "C", self.C)
        if self.penalty in ("l1", "l2") and self.l1_ratio not in (None, 0, self.penalty == "l1"):
            yield make_ignored_warning(self.penalty, "l1_ratio", self.l1_ratio)

    def _start(self, training: TrainingSet, settings: Settings) -> Floats | None:
        """The warm start: the last coefficients in the engine's layout, if their shape suits."""
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        problem, present, coef = training.problem, training.classes.present, self._dense_coef()
        predictors = problem.likelihood.predictors
        if coef.shape != (1 if len(present) == 2 else len(present), problem.columns):
            return None
        start: Floats = np.column_stack([self.intercept_, coef]) if problem.intercept else coef
        if len(present) > 2:
            start = start[present] if predictors > 1 else np.diff(start[present], axis=0)
        if predictors > 1:
            start = start - start.mean(axis=0) if settings.constrained else start[1:] - start[0]
        return start
