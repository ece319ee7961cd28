"""Programs written for scikit-learn's estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context, metrics
from sklearn.model_selection import GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline

import logitkit as lk
from logitkit.diagnoses import DataWarning, LogitkitWarning

random = np.random.default_rng(0)
X = random.normal(size=(90, 3))
y = (X[:, 0] + random.logistic(size=90) > 0).astype(int)
WEIGHT = random.integers(1, 9, 90)


@pytest.mark.parametrize(
    ("options", "meant", "lost"),
    [
        ({"penalty": None, "C": 4}, {"C": np.inf}, "C=4"),
        ({"penalty": "l1", "l1_ratio": 0.5}, {"l1_ratio": 1}, "l1_ratio=0.5"),
        ({"penalty": "l2", "l1_ratio": 1}, {}, "l1_ratio=1"),
    ],
)
def test_an_option_that_penalty_overrules_is_named(options, meant, lost):
    with pytest.warns(LogitkitWarning, match=f"{lost} has no effect"):
        model = lk.LogisticRegression(**options).fit(X, y)
    assert_array_equal(model.coef_, lk.LogisticRegression(**meant).fit(X, y).coef_)


def test_overruled_ratios_are_named():
    with pytest.warns(LogitkitWarning, match="l1_ratios=.* has no effect"):
        model = lk.LogisticRegressionCV(Cs=2, penalty="l2", l1_ratios=[0.2, 0.8]).fit(X, y)
    assert model.l1_ratio_ == 0


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1.0}, {"l1_ratio": None}])
def test_a_penalty_that_overrules_nothing_is_quiet(options):
    model = lk.LogisticRegression(penalty="l1", **options).fit(X, y)
    assert_array_equal(model.coef_, lk.LogisticRegression(l1_ratio=1).fit(X, y).coef_)


@pytest.mark.parametrize("value", [True, "warn", None])
def test_legacy_attributes_are_refused(value):
    with pytest.raises(ValueError, match=r"use_legacy_attributes must be False.*Leave it out"):
        lk.LogisticRegressionCV(use_legacy_attributes=value).fit(X, y)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("ratios", [None, [0, 0.5]])
def test_a_pickle_with_legacy_attributes_gets_the_present_shapes(classes, ratios):
    labels = np.arange(len(y)) % classes
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.where(y, "a", "b")})
    model = lk.LogisticRegressionCV(Cs=4, cv=3, l1_ratios=ratios).fit(frame, labels)

    def by_C(values):
        return values[:, 0] if ratios is None else values.swapaxes(1, 2)

    keys = model.classes_[-len(model.coef_) :]
    legacy = {
        "use_legacy_attributes": True,
        "C_": np.full(len(keys), model.C_),
        "l1_ratio_": np.full(len(keys), model.l1_ratio_),
        "scores_": dict.fromkeys(keys, by_C(model.scores_)),
        "coefs_paths_": {k: by_C(model.coefs_paths_[..., i, :]) for i, k in enumerate(keys)},
        "n_iter_": by_C(model.n_iter_)[None],
    }
    loaded, state = lk.LogisticRegressionCV(), model.__getstate__() | legacy
    del state["_penalised"]
    loaded.__setstate__(state)
    for name in legacy:
        assert_array_equal(getattr(loaded, name), getattr(model, name), strict=True)
    assert_array_equal(clone(loaded).fit(frame, labels).coef_, model.coef_)


def test_a_scorer_judges_a_fold_whose_class_was_not_trained_on():
    labels = np.repeat([0, 1, 2], 30)
    model = lk.LogisticRegressionCV(Cs=[1e-9], cv=KFold(3), scoring="neg_brier_score")
    # A half for each wrong class, and nothing for the right one.
    assert_allclose(model.fit(X, labels).scores_, -1.5, rtol=1e-6)


def unweighted_scores():
    def fold(train, test):
        model = lk.LogisticRegression().fit(X[train], y[train], WEIGHT[train])
        return model.score(X[test], y[test])

    return [fold(*split) for split in KFold(3).split(X)]


def test_routed_groups_reach_the_folds_unasked():
    groups, model = np.arange(90) % 10, lk.LogisticRegressionCV(Cs=2, cv=GroupKFold(2))
    with config_context(enable_metadata_routing=True):
        piped = make_pipeline(clone(model)).fit(X, y, groups=groups)[0]
        nested = cross_validate(model, X, y, cv=GroupKFold(2), params={"groups": groups})
    assert_array_equal(piped.scores_, model.fit(X, y, groups=groups).scores_)
    assert np.isfinite(nested["test_score"]).all()


def test_a_scorer_may_decline_the_weights():
    with config_context(enable_metadata_routing=True):
        scorer = metrics.get_scorer("accuracy").set_score_request(sample_weight=False)
        model = lk.LogisticRegressionCV(Cs=[1], cv=KFold(3), scoring=scorer).fit(X, y, WEIGHT)
    assert_allclose(model.scores_.ravel(), unweighted_scores())


@pytest.mark.parametrize(
    "scorer",
    [
        lambda model, X, y: np.mean(model.predict(X) == y),
        metrics.make_scorer(lambda y, predicted: np.mean(predicted == y)),
    ],
)
def test_a_scorer_that_takes_no_weights_is_used_with_a_warning(scorer):
    with pytest.warns(DataWarning, match="unweighted"):
        model = lk.LogisticRegressionCV(Cs=[1], cv=KFold(3), scoring=scorer).fit(X, y, WEIGHT)
    assert_allclose(model.scores_.ravel(), unweighted_scores())
