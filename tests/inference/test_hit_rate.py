"""A conditional model's accuracy is the share of strata whose likeliest row is the event."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import logitkit as lk


@pytest.fixture
def choices():
    """Sets of two to five rows, in which `x` often ties, with each set's choice first."""
    rng = np.random.default_rng(4)
    sets = np.repeat(np.arange(80), rng.integers(2, 6, 80))
    rows = pd.DataFrame({"set": sets, "x": rng.integers(0, 3, len(sets)), "w": 1 + sets % 3})
    utility = rows.x + rng.gumbel(size=len(rows))
    rows["y"] = np.where(utility == utility.groupby(sets).transform("max"), "chosen", "not")
    return rows.sort_values(["set", "y"], ignore_index=True)


def hit_rate(rows, is_weighted=False):
    sets = [own for _, own in rows.groupby("set")]
    hits = [(own.y[own.x == own.x.max()] == "chosen").mean() for own in sets]
    return np.average(hits, weights=[own.w.iloc[0] if is_weighted else 1 for own in sets])


@pytest.mark.parametrize("weights", [None, "w"])
def test_ties_share_the_credit_in_any_order(choices, weights):
    fit = lk.fit("y ~ x", choices, strata="set", positive="chosen", sampling_weights=weights)
    for rows in (choices, choices[::-1], choices.sample(frac=1, random_state=0)):
        assert_allclose(fit.evaluate(rows).accuracy, hit_rate(choices, weights is not None))


def test_without_ties_it_is_the_share_that_predict_gets_right(choices):
    rows = choices.assign(x=choices.x + np.random.default_rng(0).normal(size=len(choices)))
    fit = lk.fit("y ~ x", rows, strata="set", positive="chosen")
    right = fit.predict(rows)[rows.y == "chosen"] == "chosen"
    assert_allclose(fit.evaluate(rows).accuracy, right.mean())


def test_the_confusion_matrix_and_the_report_agree(choices, tmp_path):
    fit, expected = lk.fit("y ~ x", choices, strata="set", positive="chosen"), hit_rate(choices)
    ax = lk.plots.confusion_matrix(fit, ax=Figure().subplots())
    shares = ax.collections[0].get_array().reshape(2, 2)
    assert_allclose(shares[:, 0], [expected, 80 * (1 - expected) / (len(choices) - 80)])
    fit.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    chance = (1 / choices.groupby("set").size()).mean()
    assert f'<dd>{expected:.1%}</dd><dd class="remark">hit rate; chance is {chance:.1%}' in page
    assert "Decision thresholds" not in page
