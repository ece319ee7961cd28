"""How each package is called. Each is imported only in the process that runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.handover import Answer, Data, Runner
from benchmarks.problems import strided_folds

FOLDS = 5
FOLD_SEED = 0


@dataclass(frozen=True)
class Package:
    name: str
    # The name of a file in requirements/, or None for the interpreter that runs the benchmark.
    environment: str | None
    # Imported once, before the contenders' processes are forked. It must start no thread pool
    # that a fork would break.
    preload: str = "numpy"


@dataclass(frozen=True)
class Contender:
    name: str
    package: Package
    prepare: Callable[[Data], Runner]
    # Where the first search for a tolerance starts, as 10 ** -digits. None: run at the defaults.
    digits: int | None = None
    # Whether it first fits small data, to compile its code or to start its threads.
    rehearses: bool = False


def read_estimator(model: Any) -> Answer:
    return Answer([np.atleast_2d(model.coef_)], [np.atleast_1d(model.intercept_)])


def search_grid(estimator: Any, data: Data, **options: Any) -> Runner:
    """A `LogisticRegressionCV` by log loss, whose answer is its first fold's path."""
    X, folds = data.X_by_row(), strided_folds(data.rows)
    options |= {"scoring": "neg_log_loss", "use_legacy_attributes": False}

    def fit(tol: float | None) -> Any:
        model = estimator(Cs=data.Cs, cv=folds, **options | ({"tol": tol} if tol else {}))
        return model.fit(X, data.y)

    def read(model: Any) -> Answer:
        path = model.coefs_paths_[0, 0]
        return Answer(path[..., :-1], path[..., -1], f"chose C = {model.C_:.3g}")

    return Runner(fit, read)


def formula_and_table(features: Any, y: Any) -> tuple[str, Any]:
    return "y ~ " + " + ".join(features.columns), features.assign(y=y)


def read_path_with_refit(path: Answer, refit: Answer, Cs: Any, chosen: float) -> Answer:
    """Judge a cross-validation by its refit, and its tolerance by the whole path on all rows."""
    step = int(np.argmin(np.abs(np.log(Cs / chosen))))
    coefs, intercepts = np.array(path.coefs), np.array(path.intercepts)
    coefs[step], intercepts[step] = refit.coefs[-1], refit.intercepts[-1]
    return Answer(coefs, intercepts, f"chose C = {chosen:.3g}")
