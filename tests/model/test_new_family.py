"""A family that this file alone defines, to show what a new kind of model has to supply."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import logitkit as lk
from logitkit.families.base import Family
from logitkit.fitting.problem import Cases, class_likelihood
from logitkit.model.file.result import FAMILIES


class FirstClass(Family):
    """Models the first of two classes, so its coefficients are the usual ones negated."""

    kind = "mirrored"
    predictors = ("first",)

    def describe(self):
        return f"{self.classes[0]} is the event"

    def build_cases(self, features, outcomes):
        return Cases(features, class_likelihood(1 - outcomes.response, 2, outcomes.weight, None))

    def log_odds(self, eta):
        return np.vstack([eta, -eta])

    def probabilities(self, eta):
        return expit(self.log_odds(eta))

    def log_odds_gradient(self, eta, position):
        return np.full(eta.shape, 1.0 - 2 * position)

    def slope_gradient(self, eta, position, change):
        return (2 * position - 1) * expit(eta) * expit(-eta) * np.tanh(eta / 2) * change

    def row_information(self, block, coef):
        eta = block.design.matvec(coef[None])
        return (expit(eta) * expit(-eta))[None]


def test_abstract_methods_and_the_registry_are_enough(monkeypatch, tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"x": random.normal(size=80), "g": random.choice(list("abc"), 80)})
    rows["y"] = (random.random(80) < expit(rows.x)).astype(int)
    usual = lk.fit("y ~ x + g", rows, cov="HC3")
    monkeypatch.setattr("logitkit.model.prepare.choose_family", lambda *_: FirstClass((0, 1)))
    fit = lk.fit("y ~ x + g", rows, cov="HC3")
    assert_allclose(fit.coef, -usual.coef, rtol=1e-7)
    assert_allclose(fit.se, usual.se, rtol=1e-7)
    assert_allclose(fit.marginal_effects().loc[1], usual.marginal_effects(), rtol=1e-6)
    assert "Mirrored logistic regression" in str(fit.summary())
    with pytest.raises(ValueError, match="does not apply to mirrored fits"):
        lk.fit("y ~ x", rows, firth=True)

    fit.save(path := tmp_path / "model.json")
    with pytest.raises(ValueError, match="no model of the kind 'mirrored'"):
        lk.load(path)
    monkeypatch.setitem(FAMILIES, FirstClass.kind, FirstClass)
    loaded = lk.load(path)
    assert str(loaded.summary()) == str(fit.summary())
    assert_allclose(loaded.predict_proba(rows), usual.predict_proba(rows), rtol=1e-7)
