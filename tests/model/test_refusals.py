"""Input that is past a limit, or in R's words, is refused early and with the remedy."""

import numpy as np
import pandas as pd
import pytest

import logitkit as lk
from logitkit.formula.encoder import Encoder

ROWS = pd.DataFrame({"x": np.sin(np.arange(60)), "y": np.arange(60) % 2, "g": np.arange(60) // 2})


@pytest.mark.parametrize(
    ("formula", "remedy"),
    [
        ("y ~ x + strata(g)", "strata=..."),
        ("y ~ offset(log(x))", "offset=..."),
        ("y ~ x + cluster(g)", "cluster=..."),
        ("y ~ as.factor(g)", "C(x)"),
        ("y ~ relevel(factor(g), ref='3')", "contr.treatment"),
        ("cbind(y, 1 - y) ~ x", "trials=..."),
    ],
)
def test_a_function_of_r_gets_its_counterpart(formula, remedy):
    with pytest.raises(ValueError, match="is R's") as refusal:
        lk.fit(formula, ROWS)
    assert remedy in str(refusal.value)


def test_more_columns_than_rows_are_refused_before_any_is_built(monkeypatch):
    monkeypatch.delattr(Encoder, "encode")
    with pytest.raises(ValueError, match=r"more columns \(90, once coded\) than rows \(60\)"):
        lk.fit("y ~ C(g) * poly(x, 2)", ROWS)


def test_the_estimator_limits_its_classes():
    X = np.zeros((10_002, 1))
    with pytest.raises(ValueError, match="5,001 different labels, and the limit is 5,000"):
        lk.LogisticRegression().fit(X, np.arange(len(X)) // 2)


@pytest.mark.parametrize("term", ["C(g % 10)", "I(g == 100000000000000003)", "C(g // 4)"])
def test_a_calculation_that_needs_the_last_digits_of_long_numbers(term):
    with pytest.raises(ValueError, match="'g' holds numbers of 16 digits"):
        lk.fit(f"y ~ {term}", ROWS.assign(g=ROWS.g + 10**17))


def test_a_model_of_an_offset_alone_shows_its_results():
    fit = lk.fit("y ~ 0", ROWS, offset="x")
    assert (
        f"log-likelihood {-np.logaddexp(0, ROWS.x * (1 - 2 * ROWS.y)).sum():.2f}" in fit.summary()
    )
    assert fit.odds_ratios().empty
    assert fit.confint().empty
    assert not fit.influence()["leverage"].any()
    assert not fit.predict_interval(ROWS)["link_se"].any()
