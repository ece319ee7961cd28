"""Logistic regression: the exact answer by default on raw data, fast, with R's inference."""

from importlib import import_module
from typing import TYPE_CHECKING

from logitkit.diagnoses import (
    AliasingWarning,
    ConvergenceWarning,
    DataWarning,
    LogitkitWarning,
    NeedsMemory,
    NotValid,
    SeparationWarning,
)
from logitkit.first_pickles import register_stand_ins

register_stand_ins()

__version__ = "0.1.0"
__all__ = [
    "AliasingWarning",
    "ConvergenceWarning",
    "DataWarning",
    "Fit",
    "LogisticRegression",
    "LogisticRegressionCV",
    "LogitkitWarning",
    "NeedsMemory",
    "NotValid",
    "SeparationWarning",
    "Survey",
    "compare_auc",
    "fit",
    "load",
    "logistic_path",
    "plots",
    "pool",
    "read",
    "table",
]

# scikit-learn, pandas and matplotlib take up to a second each, so names load when first used.
_HOMES = {
    "Evaluation": "metrics.evaluation",
    "LogisticPath": "estimator",
    "Fit": "api",
    "LogisticRegression": "estimator",
    "LogisticRegressionCV": "estimator",
    "Survey": "families.survey",
    "Pooled": "model.pooling",
    "compare_auc": "api",
    "pool": "api",
    "table": "tables.table",
    "fit": "api",
    "load": "api",
    "read": "api",
    "logistic_path": "estimator",
}

if TYPE_CHECKING:
    from logitkit import plots
    from logitkit.api import Fit, compare_auc, fit, load, pool, read
    from logitkit.estimator import LogisticRegression, LogisticRegressionCV, logistic_path
    from logitkit.families.survey import Survey
    from logitkit.tables.table import table
else:

    def __getattr__(name: str) -> object:
        if name == "plots":
            return import_module("logitkit.plots")
        if name not in _HOMES:
            raise AttributeError(f"module 'logitkit' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"logitkit.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
