"""The migration of the first release's pickles, which name classes that have since moved or gone.

`pickle` finds a class by its module and name. Each of those modules gets a stand-in here. Classes
that still exist are passed on. Those inside a model only collect their fields, from which the
plain data of model file 1 is rebuilt.
"""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

# By old module: each name with its present home, or None if it only holds fields.
_NAMES: dict[str, dict[str, str | None]] = {
    "estimator.regression": {"LogisticRegression": "logitkit"},
    "estimator.cross_validation": {"LogisticRegressionCV": "logitkit"},
    "formula.door": dict.fromkeys(["fit", "load"], "logitkit"),
    "formula.fitted": {"Fit": __name__},
    "formula.model": dict.fromkeys(["Model", "Dropped"]),
    "formula.roles": {"Roles": None},
    "formula.encoding": {},
    "formula.encoding.encoder": dict.fromkeys(["Encoder", "Term"]),
    "formula.encoding.schema": dict.fromkeys(["Schema", "Variable", "Numeric", "Factor", "Coding"]),
    "formula.encoding.bases": dict.fromkeys(["Powers", "Polynomial", "BSpline", "NaturalSpline"]),
    "inference.family": dict.fromkeys(["Nominal", "Matched"]),
    "inference.ordered": {"Ordered": None},
    "inference.strata": {"StrataCounts": "logitkit.families.roles"},
    "inference.evaluation": {"Evaluation": "logitkit"},
    "inference.layout": dict.fromkeys(["Summary", "Page"], "logitkit.model.page"),
}
_FAMILIES = {"Nominal": "nominal", "Ordered": "ordinal", "Matched": "conditional"}
_DERIVED = ("predictors", "thresholds", "is_estimated", "coef", "coef_root", "se")


def register_stand_ins() -> None:
    for path, homes in _NAMES.items():
        module = ModuleType(f"logitkit.{path}")
        vars(module).update(__getattr__=partial(_find, homes), __path__=[])
        sys.modules[module.__name__] = module


def _find(homes: dict[str, str | None], name: str) -> Any:
    if name not in homes:
        raise AttributeError(name)
    home = homes[name]
    return type(name, (), {}) if home is None else getattr(import_module(home), name)


def Fit(model: Any) -> Any:
    """What those pickles call to rebuild a fit."""
    result = model.result
    estimates = {
        name: value.tolist() if hasattr(value, "tolist") else value
        for name, value in vars(result.estimates).items()
        if name not in _DERIVED
    }
    converted = {
        "family": vars(result.family) | {"kind": _FAMILIES[type(result.family).__name__]},
        "estimates": estimates | {"infinite": sorted(result.estimates.infinite.items())},
        "profile_limits": [(j, *ends) for j, ends in result.profile_limits.items()],
        "profile_p_values": list(result.profile_p_values.items()),
    }
    data = {
        "formula": model.formula,
        "roles": vars(model.roles),
        "dropped": vars(model.dropped),
        "encoding": convert_encoder(model.encoder),
        "result": vars(result) | converted,
    }
    fit = object.__new__(import_module("logitkit").Fit)
    fit.__setstate__({"version": 1, "model": data})
    return fit


def convert_encoder(encoder: Any) -> dict[str, Any]:
    def tag(part: Any) -> dict[str, Any]:
        basis = {"basis": tag(part.basis)} if getattr(part, "basis", None) else {}
        return {**vars(part), **basis, "type": type(part).__name__}

    schema = encoder.schema
    return {
        "intercept": schema.intercept,
        "variables": list(map(tag, schema.variables.values())),
        "components": list(map(tag, schema.components)),
        "codings": list(map(tag, schema.codings)),
    }
