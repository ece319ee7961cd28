"""The hard cases through `lk.fit`. Any warning that a case does not expect fails it."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from shared_data import hard_cases, needs_shared

import logitkit as lk

pytestmark = needs_shared
WITHOUT_L1 = [
    case
    for case in hard_cases()
    if not ((case.values[0] or {}).get("penalty") or {}).get("l1_ratio")
]


def fit_case(case, **options):
    frame = pd.read_csv(case["path"])
    features = frame.columns.difference(["y", "weight", "offset"])
    frame = frame.astype(dict.fromkeys(features, case["dtype"]))
    roles = {"weights": "weight", "offset": "offset"}
    options |= {option: column for option, column in roles.items() if column in frame}
    return lk.fit("y ~ .", frame, **options, **(case["penalty"] or {}))


def assert_close(got, expected, rtol):
    for key, value in expected.items():
        if isinstance(value, dict):
            assert_close(got[key], value, rtol)
        else:
            np.testing.assert_allclose(got[key], value, rtol=rtol, err_msg=key)


def assert_estimates(fit, expect, rtol):
    assert_close(fit.coef, expect["coef"], rtol)
    assert_close({"a": fit.coef.loc["Intercept"]}, {"a": expect["intercept"]}, rtol)
    if "se" in expect:
        assert_close(fit.se, expect["se"], rtol)
    if "loglik" in expect:
        np.testing.assert_allclose(fit.loglik, expect["loglik"], rtol=rtol)


@pytest.mark.parametrize("case", WITHOUT_L1)
def test_hard_case(case):
    expect = case["expect"]
    if expect["kind"] == "error":
        with pytest.raises(
            ValueError, match="(?i)" + "".join(f"(?=.*{w})" for w in expect["mentions"])
        ):
            fit_case(case)
        return
    if expect["kind"] == "separation":
        with pytest.warns(lk.SeparationWarning):
            fit, plain = fit_case(case), fit_case(case, firth=True)
        assert (fit.method, fit.infinite) == ("firth", expect["direction"])
        assert_close(fit.coef, expect["firth"]["coef"], expect["rtol"])
        assert_estimates(plain, expect["firth"], expect["rtol"])
    elif expect["kind"] == "aliased":
        with pytest.warns(lk.AliasingWarning):
            fit = fit_case(case)
        assert fit.aliased == expect["aliased"]
        assert_estimates(fit, expect, expect["rtol"])
    else:
        fit = fit_case(case)
        assert (fit.aliased, fit.infinite) == ([], {})
        assert fit.classes == expect.get("classes", fit.classes)
        assert_estimates(fit, expect, expect["rtol"])

    assert max(map(len, fit.summary().splitlines())) <= 80
    if case["penalty"] is None:
        limits = fit.confint(method="profile").drop(fit.aliased)
        coef = fit.coef.drop(fit.aliased).to_numpy().T.ravel()
        assert (limits["lower"] < coef).all()
        assert (coef < limits["upper"]).all()
        with pytest.warns(match="cannot determine") if fit.aliased else nullcontext():
            effects = fit.marginal_effects()["estimate"]
        assert effects[fit.aliased].isna().all()
        assert np.isfinite(effects).any() if fit.aliased else np.isfinite(effects).all()
        assert fit.lr_tests().query("df > 0")["p_value"].between(0, 1).all()
