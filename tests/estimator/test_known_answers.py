"""The hard cases and glmnet's paths. Any warning that a case does not expect fails it."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from shared_data import SHARED, hard_cases, needs_shared, reference_names

import logitkit as lk

pytestmark = needs_shared


def fit_case(case, **options):
    frame = pd.read_csv(case["path"])
    X = frame.drop(columns=["y", "weight", "offset"], errors="ignore").astype(case["dtype"])
    model = lk.LogisticRegression(**(case["penalty"] or {"C": np.inf}), **options)
    return model.fit(X, frame["y"], frame.get("weight"), frame.get("offset"))


def assert_estimates(model, expect, rtol):
    coef = pd.DataFrame(model.coef_, columns=model.terms_).assign(Intercept=model.intercept_)
    if len(coef) == 1:
        pairs = [(coef.iloc[0], expect["coef"] | {"Intercept": expect["intercept"]})]
    else:
        coef = (coef - coef.iloc[0]).set_axis(model.classes_.astype(str))
        pairs = [
            (coef.loc[label], terms | {"Intercept": expect["intercept"][label]})
            for label, terms in expect["coef"].items()
        ]
    for got, terms in pairs:
        assert_allclose(got[list(terms)], list(terms.values()), rtol=rtol)


def named(warning, model):
    return {term for term in [*model.terms_, "Intercept"] if term in re.findall(r"\w+", warning)}


@pytest.mark.parametrize("case", hard_cases())
def test_hard_case(case):
    expect = case["expect"]
    if expect["kind"] == "error":
        words = "(?i)" + "".join(f"(?=.*{word})" for word in expect["mentions"])
        with pytest.raises(ValueError, match=words):
            fit_case(case)
    elif expect["kind"] == "separation":
        with pytest.warns(lk.SeparationWarning) as caught:
            model = fit_case(case)
        assert named(str(caught[0].message), model) == set(expect["infinite"])
        with pytest.warns(lk.SeparationWarning):
            assert_estimates(fit_case(case, firth=True), expect["firth"], expect["rtol"])
    elif expect["kind"] == "aliased":
        with pytest.warns(lk.AliasingWarning) as caught:
            model = fit_case(case)
        assert named(str(caught[0].message).split(".")[0], model) == set(expect["aliased"])
        assert not model.coef_[:, np.isin(model.terms_, expect["aliased"])].any()
        assert_estimates(model, expect, expect["rtol"])
    else:
        assert_estimates(fit_case(case), expect, expect["rtol"])


@pytest.mark.parametrize("name", reference_names("binary_path", "multinomial_path"))
def test_reference_path(name):
    case = json.loads((SHARED / "reference" / f"{name}.json").read_text(encoding="utf-8"))
    options, steps, frame = (
        case["options"],
        case["path"],
        pd.read_csv(SHARED / "reference" / case["data"]),
    )
    by_class = [step["coef"] for step in steps]
    if options["model"] == "binary_path":
        by_class = [{"event": coef} for coef in by_class]
    expected = [pd.DataFrame(coef).T for coef in by_class]
    if "gender" in frame:
        frame["gender[T.male]"] = 1.0 * (frame["gender"] == "male")
    X, y = frame[expected[0].columns.drop("Intercept")], frame[case["formula"].split()[0]]
    y = y if case["positive"] is None else y == case["positive"]
    is_bounded = "lower" in options or "upper" in options
    path = lk.logistic_path(
        X,
        y,
        Cs=[step["C"] for step in steps],
        l1_ratio=options["l1_ratio"],
        standardize=options["standardize"],
        penalty_factor=options.get("penalty_factor"),
        bounds=(options.get("lower"), options.get("upper")) if is_bounded else None,
    )
    close = {"rtol": case["rtol"], "atol": case["atol"]}
    factor = np.array([(options.get("penalty_factor") or {}).get(term, 1) for term in X])
    for step, want, coef, intercept in zip(steps, expected, *list(path)[1:], strict=True):
        want = want if len(want) == 1 else want.loc[path.classes]
        assert_allclose(coef, want[X.columns], **close)
        assert_allclose(intercept, want["Intercept"], **close)
        assert np.count_nonzero(coef) == step["n_nonzero"]
        eta = X.to_numpy() @ coef.T + intercept
        logs = special.log_softmax(eta if len(coef) > 1 else np.c_[0 * eta, eta], axis=1)
        size = np.abs(coef) * (X.std(ddof=0).to_numpy() if options["standardize"] else 1)
        penalty = factor * (options["l1_ratio"] * size + (1 - options["l1_ratio"]) * size**2 / 2)
        loss = -logs[y.to_numpy()[:, None] == path.classes].mean()
        objective = loss + step["lambda"] * penalty.sum()
        assert_allclose(objective, step["objective"], rtol=case["rtol_objective"])
