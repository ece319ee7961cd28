"""Scores are checked against a plain loop that fits each fold from nothing."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, metrics
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

import logitkit as lk
from logitkit.fitting import path

CS = [1.0, 0.003, 0.05]


def data(classes=2, rows=150, columns=5):
    random = np.random.default_rng(2)
    X = random.normal(size=(rows, columns))
    eta = X[:, :3] @ random.normal(size=(3, classes)) + random.gumbel(size=(rows, classes))
    return X, eta.argmax(axis=1)


def looped(X, y, splits, weight=None, offset=None, metric=None, **options):
    weight, scores = np.ones(len(y)) if weight is None else weight, []
    for train, test in splits:
        scores.append([])
        test = test[np.isin(y[test], y[train])]
        offsets = [None if offset is None else offset[rows] for rows in (train, test)]
        for C in CS:
            model = lk.LogisticRegression(C=C, **options)
            model.fit(X[train], y[train], weight[train], offsets[0])
            p = model.predict_proba(X[test], offsets[1])
            scores[-1].append(
                -(metric or metrics.log_loss)(
                    y[test], p, sample_weight=weight[test], labels=model.classes_
                )
            )
    return np.array(scores)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("scoring", [None, "neg_brier_score"])
@pytest.mark.parametrize(
    "options",
    [{"fit_intercept": False}, {"standardize": True, "class_weight": "balanced"}],
    ids=str,
)
def test_scores_learn_nothing_from_held_out_rows(classes, scoring, options):
    X, y = data(classes)
    X[:5] *= 4
    weight, offset = np.arange(150) % 4 / 2, X[::-1, 0 if classes == 2 else slice(3)] / 3
    model = lk.LogisticRegressionCV(
        Cs=CS, l1_ratios=[0, 0.7], cv=KFold(3), scoring=scoring, **options
    ).fit(X, y, weight, offset)
    metric = scoring and metrics.brier_score_loss
    for index, ratio in enumerate([0, 0.7]):
        expected = looped(
            X, y, KFold(3).split(X), weight, offset, metric, l1_ratio=ratio, **options
        )
        assert_allclose(model.scores_[:, index], expected, rtol=1e-6)
    ratio, step = np.unravel_index(model.scores_.mean(axis=0).argmax(), (2, 3))
    assert (model.l1_ratio_, model.C_) == ([0, 0.7][ratio], CS[step])
    single = lk.LogisticRegression(C=model.C_, l1_ratio=model.l1_ratio_, **options)
    assert_allclose(model.coef_, single.fit(X, y, weight, offset).coef_, atol=1e-7)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"use_legacy_attributes": False, "refit": False, "scoring": "neg_log_loss"},
        {"use_legacy_attributes": False, "l1_ratios": [0.0], "scoring": "roc_auc_ovr"},
        {"use_legacy_attributes": False, "scoring": "accuracy"},
    ],
    ids=str,
)
def test_attributes_match_scikit_learns(classes, options):
    X, y = data(classes)
    options = options | {"Cs": sorted(CS), "cv": 3}
    theirs = linear_model.LogisticRegressionCV(solver="newton-cg", tol=1e-10, **options).fit(X, y)
    if isinstance(theirs.l1_ratios, tuple):  # its default from 1.10, which adds an axis
        options["l1_ratios"] = theirs.l1_ratios
    ours = lk.LogisticRegressionCV(**options).fit(X, y)
    for name in ("C_", "Cs_", "scores_", "coefs_paths_", "coef_", "intercept_"):
        got, expected = getattr(ours, name), getattr(theirs, name)
        assert_allclose(got, expected, atol=1e-6, strict=True, err_msg=name)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert np.shape(ours.l1_ratio_) == np.shape(theirs.l1_ratio_)
    assert_allclose(ours.score(X, y), theirs.score(X, y), rtol=1e-6)


def test_groups_go_to_the_splitter():
    X, y = data()
    groups = np.arange(150) // 10
    model = lk.LogisticRegressionCV(Cs=CS, cv=GroupKFold(3)).fit(X, y, groups=groups)
    assert_allclose(model.scores_[:, 0], looped(X, y, GroupKFold(3).split(X, y, groups)), rtol=1e-6)


def test_the_default_folds_keep_groups_whole():
    random = np.random.default_rng(0)
    groups = np.tile(np.arange(30), 5)
    X, y = random.normal(size=(30, 40))[groups], groups % 2
    # The labels are noise, so only a leak can predict them.
    assert lk.LogisticRegressionCV(Cs=4).fit(X, y).scores_.mean(axis=0).max() > -0.1
    assert lk.LogisticRegressionCV(Cs=4).fit(X, y, groups=groups).scores_.mean(axis=0).max() < -0.5


def test_the_one_standard_error_rule():
    X, y = data(columns=20)
    best = lk.LogisticRegressionCV(Cs=20, l1_ratios=[1]).fit(X, y)
    scores = best.scores_[:, 0]
    mean = scores.mean(axis=0)
    within = mean >= mean.max() - scores[:, mean.argmax()].std(ddof=1) / np.sqrt(5)
    simple = lk.LogisticRegressionCV(Cs=best.Cs_[::-1], l1_ratios=[1], one_standard_error=True)
    assert simple.fit(X, y).C_ == best.Cs_[within].min() < best.C_


@pytest.mark.parametrize("classes", [3, 4])
@pytest.mark.parametrize("rare", [0, 1])
def test_a_class_missing_from_training_and_test_folds(classes, rare):
    X, y = data(classes - 1)
    y = y + (y >= rare)
    y[:2] = rare
    splits = list(KFold(3).split(X))
    model = lk.LogisticRegressionCV(Cs=CS, cv=splits).fit(X, y)
    assert_allclose(model.scores_[:, 0], looped(X, y, splits), rtol=1e-6)
    assert model.coef_.shape == (classes, 5)
    for options in ({"scoring": "neg_brier_score"}, {"scoring": "accuracy"}, {"refit": False}):
        model = lk.LogisticRegressionCV(Cs=CS, cv=splits, **options).fit(X, y)
        assert np.isfinite(model.scores_).all()
        assert (model.predict_proba(X) > 0).all()


def test_a_training_fold_of_one_class_is_left_out():
    X, _ = data()
    y = np.arange(150) < 10
    with pytest.warns(lk.DataWarning, match="one class"):
        model = lk.LogisticRegressionCV(Cs=CS, cv=KFold(3)).fit(X, y)
    assert np.isnan(model.scores_[0]).all()
    assert CS[model.scores_[1:].mean(axis=0).argmax()] == model.C_


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.Table.from_pandas])
def test_frames_with_absent_rows_and_a_level_in_one_fold(convert):
    X, y = data()
    town = np.where(np.arange(150) < 3, "rare", np.where(X[:, 1] > 0, "a", "b"))
    frame, weight = pd.DataFrame({"x": X[:, 0], "town": town}), np.arange(150) % 3
    coded, splits = pd.get_dummies(frame).to_numpy(float), list(StratifiedKFold(3).split(X, y))
    frame.loc[0, "x"] = np.nan
    expected = looped(coded, y, splits, weight, metric=metrics.brier_score_loss, standardize=True)
    model = lk.LogisticRegressionCV(Cs=CS, cv=splits, scoring="neg_brier_score", standardize=True)
    assert_allclose(model.fit(convert(frame), y, weight).scores_[:, 0], expected, rtol=1e-6)


def test_no_penalty_can_be_among_the_Cs():
    X, y = data(3)
    model = lk.LogisticRegressionCV(Cs=[np.inf, 1e-4]).fit(X, y)
    assert np.isinf(model.C_)
    assert_allclose(model.coef_, lk.LogisticRegression(C=np.inf).fit(X, y).coef_)


def test_folds_on_threads_give_the_same_bits(monkeypatch):
    X, y = data(rows=300, columns=1500)
    serial = lk.LogisticRegressionCV(Cs=4, l1_ratios=[1], cv=3).fit(X, y)
    monkeypatch.setattr(path, "_ENTRIES_FOR_THREADS", range(10**9))
    threaded = lk.LogisticRegressionCV(Cs=4, l1_ratios=[1], cv=3).fit(X, y)
    assert_array_equal(threaded.coefs_paths_, serial.coefs_paths_)
    assert_array_equal(threaded.scores_, serial.scores_)


def test_infer_needs_the_chosen_C():
    with pytest.raises(NotFittedError):
        lk.LogisticRegressionCV().infer(*data())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1_ratios": [2]}, "l1_ratios"),
        ({"l1_ratios": 0.5}, "l1_ratios"),
        ({"penalty": None}, "penalty"),
        ({"scoring": "best"}, "scoring"),
        ({"solver": "gd"}, "gd"),
        ({"refit": "no"}, "refit"),
        ({"cv": 1}, "cv"),
        ({"cv": []}, "cv gave no splits"),
        ({"cv": [([0, 1], [900])]}, "cv must give"),
        ({"cv": [(np.arange(150), [])]}, "No fold can be scored"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        lk.LogisticRegressionCV(**options).fit(*data())
