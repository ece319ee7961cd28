"""logitkit, always at its defaults."""

from typing import Any

import numpy as np

from benchmarks.contenders import (
    FOLD_SEED,
    FOLDS,
    Contender,
    Package,
    formula_and_table,
    read_estimator,
    read_path_with_refit,
    search_grid,
)
from benchmarks.handover import Answer, Data, Runner

_ARRAYS = Package("logitkit", environment=None, preload="sklearn.base")
_TABLES = Package("logitkit", environment=None, preload="pandas")


def _logitkit() -> Any:
    import logitkit

    return logitkit


def _estimator(data: Data) -> Runner:
    estimator, X = _logitkit().LogisticRegression, data.X
    return Runner(
        lambda _: estimator(C=data.C, l1_ratio=data.l1_ratio).fit(X, data.y), read_estimator
    )


def _path(data: Data) -> Runner:
    logistic_path, X = _logitkit().logistic_path, data.X
    return Runner(
        lambda _: logistic_path(X, data.y, Cs=data.Cs, l1_ratio=data.l1_ratio),
        lambda path: Answer(path.coefs, path.intercepts),
    )


def _cross_validation(data: Data) -> Runner:
    estimator, path = _logitkit().LogisticRegressionCV, _path(data)
    # adelie takes no folds, only a seed. These are the folds it draws from that seed.
    order = np.random.RandomState(FOLD_SEED).permutation(data.rows)
    folds = [(np.setdiff1d(order, test), np.sort(test)) for test in np.array_split(order, FOLDS)]

    def read(model: Any) -> Answer:
        whole = path.read(path.fit(None))
        return read_path_with_refit(whole, read_estimator(model), data.Cs, np.ravel(model.C_)[0])

    return Runner(
        lambda _: estimator(Cs=data.Cs, l1_ratios=[data.l1_ratio], cv=folds).fit(data.X, data.y),
        read,
    )


def _inference(features: Any, y: Any) -> Runner:
    fit = _logitkit().fit
    formula, table = formula_and_table(features, y)

    def estimate(_: None) -> tuple[Any, Any, Any]:
        result = fit(formula, table)
        return result, result.coef, result.se

    def read(outcome: tuple[Any, Any, Any]) -> Answer:
        result, coef, se = outcome
        finite = int((np.isfinite(coef) & np.isfinite(se)).sum())
        note = f"{result.method}; {finite} of {len(coef)} terms have an estimate and an error"
        return Answer(note=f"{note}; {len(result.infinite)} separating")

    return Runner(estimate, read)


ESTIMATOR = Contender("logitkit", _ARRAYS, _estimator)
PATH = Contender("logitkit", _ARRAYS, _path)
CROSS_VALIDATION = Contender("logitkit", _ARRAYS, _cross_validation)
GRID = Contender(
    "logitkit", _ARRAYS, lambda data: search_grid(_logitkit().LogisticRegressionCV, data)
)
INFERENCE = Contender("logitkit", _TABLES, lambda data: _inference(data.frame(), data.y))
INFERENCE_WITHOUT_FLAG = Contender(
    "logitkit without the flag",
    _TABLES,
    lambda data: _inference(data.frame().iloc[:, :-1], data.y),
)
