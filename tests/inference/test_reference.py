"""Every key of R's binary, Firth and multinomial cases."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special
from shared_data import needs_shared, reference_case, reference_names

import logitkit as lk

pytestmark = needs_shared
DESCRIPTION = {"name", "about", "data", "path", "formula", "positive", "options", "rtol", "atol"}
ATTRIBUTES = {"loglik", "deviance", "null_deviance", "aic", "bic", "nobs", "n_params", "n_missing"}


def fit_case(case, **extra):
    given = case["options"]
    options = {name: given[name] for name in ("trials", "offset") if name in given}
    if "weights" in given:
        is_sampling = given["weight_type"] == "sampling"
        options["sampling_weights" if is_sampling else "weights"] = given["weights"]
    if given["model"] == "firth":
        options["firth"] = True
    with warnings.catch_warnings():
        if case.get("separation"):
            warnings.simplefilter("ignore", lk.SeparationWarning)
        warnings.filterwarnings("ignore", "Dropped .* for missing values", lk.DataWarning)
        return lk.fit(case["formula"], case["path"], positive=case["positive"], **options, **extra)


def covariance(case, estimator):
    if not estimator.startswith("cluster"):
        return fit_case(case, cov=estimator).cov
    cov = "HC1" if estimator == "cluster_HC1" else None
    clustered = fit_case(case, cluster=case["options"]["cluster"], cov=cov).cov
    return clustered * (1 - 1 / case["n_clusters"] if estimator == "cluster_CR0" else 1)


def predictions(fit, frame, rows):
    if len(fit.classes) > 2:
        return {"rows": rows, "prob": fit.predict_proba(frame.iloc[rows]).to_numpy()}
    return {"rows": rows, **fit.predict_interval(frame.iloc[rows]).to_dict("list")}


def se_logistf(fit, frame):
    X = frame.assign(Intercept=1.0)[fit.coef.index].to_numpy()
    p = fit.predict_proba(frame)[1].to_numpy()
    weight = p * (1 - p) * (1 + fit.influence()["leverage"].to_numpy())
    return pd.Series(np.sqrt(np.diag(np.linalg.inv(X.T * weight @ X))), fit.coef.index)


def kernel(fit, frame, case):
    trials, successes = frame[case["options"]["trials"]], frame[case["formula"].split()[0]]
    return fit.loglik - np.log(special.comb(trials, successes)).sum()


def answer(key, case, fit, frame):
    if key in ATTRIBUTES | {"coef", "se", "p_value", "classes", "infinite", "penalized_loglik"}:
        return getattr(fit, key)
    if key in ("auc", "auc_se", "auc_ci", "brier"):
        return getattr(fit.evaluate(frame), key)
    return {
        "separation": lambda: bool(fit.infinite),
        "p_value_plr": lambda: fit.p_value,
        "ci_wald": lambda: fit.confint(method="wald").T.to_dict("list"),
        "ci_profile": lambda: fit.confint(method="profile").T.to_dict("list"),
        "lr_tests": lambda: fit.lr_tests().T,
        "gvif": lambda: fit.gvif().T,
        "ame": lambda: fit.marginal_effects().T,
        "ame_derivative": lambda: fit.marginal_effects(derivative=True).T,
        "influence": lambda: fit.influence().head(10).to_dict("list"),
        "predict": lambda: predictions(fit, pd.read_csv(case["path"]), case[key]["rows"]),
        "fitted": lambda: fit.predict_proba(frame)[fit.positive].to_numpy()[: len(case[key])],
        "cov": lambda: {name: covariance(case, name) for name in case[key]},
        "se_robust": lambda: {
            name: pd.Series(np.sqrt(np.diag(covariance(case, name))), fit.coef.index)
            for name in case[key]
        },
        "se_logistf": lambda: se_logistf(fit, frame),
        "loglik_kernel": lambda: kernel(fit, frame, case),
        "n_trials": lambda: fit.model.result.total_weight,
        "n_clusters": lambda: (
            fit_case(case, cluster=case["options"]["cluster"]).model.result.n_clusters
        ),
    }[key]()


def assert_matches(got, expected, case, where):
    if isinstance(expected, dict):
        for key, part in expected.items():
            assert_matches(got[key], part, case, f"{where}/{key}")
    elif np.asarray(expected).dtype.kind in "bU":
        assert got == expected, where
    elif expected is not None:
        np.testing.assert_allclose(got, expected, case["rtol"], case["atol"], err_msg=where)


@pytest.mark.parametrize("name", reference_names("binary", "firth", "multinomial"))
def test_matches_r(name):
    case = reference_case(name)
    fit = fit_case(case, cov="model")
    frame = pd.read_csv(case["path"]).dropna(subset=list(fit.model.encoder.variables))
    for key in sorted(case.keys() - DESCRIPTION):
        if case[key] is not None:
            assert_matches(answer(key, case, fit, frame), case[key], case, key)
    if "infinite" in case:
        assert fit.infinite == case["infinite"]


def test_sampling_weights_report_hc0_unasked():
    case = reference_case("birthwt_ipw")
    assert_matches(fit_case(case).se, case["se_robust"]["HC0"], case, "se")
