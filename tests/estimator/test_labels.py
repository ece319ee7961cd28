"""Labels keep their order and their identity, and classes outlast weights of zero."""

from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier

import logitkit as lk

rng = np.random.default_rng(0)
ROWS = 240
X = rng.normal(size=(ROWS, 2))
latent = X[:, 0] + rng.logistic(size=ROWS)
y, grade = (latent > 0) * 1, np.digitize(latent, [-0.7, 0.7])
FRAME = pd.DataFrame(X, columns=["x0", "x1"])
GRADES = ["low", "mid", "high"]
PLAIN = lk.LogisticRegression(C=np.inf)
BOTH = pytest.mark.parametrize(
    "model", [lk.LogisticRegression(), lk.LogisticRegressionCV(Cs=3, cv=3)], ids=["plain", "cv"]
)
STORAGES = pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])


@STORAGES
@pytest.mark.parametrize(
    "convert",
    [
        lambda labels: labels,
        pd.Series,
        pa.array,
        lambda labels: pa.chunked_array([pa.array(labels)]),
        lambda labels: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(labels))),
        lambda labels: pl.Series(list(labels), dtype=pl.Enum(list(labels.categories))),
    ],
    ids=["Categorical", "pandas", "arrow", "chunked", "pandas-arrow", "polars"],
)
def test_infer_keeps_the_declared_order_and_fit_sorts(convert, storage):
    status = convert(pd.Categorical.from_codes(2 * y, ["control", "unused", "case"]))
    fit, model = PLAIN.infer(storage(X), status), clone(PLAIN).fit(storage(X), status)
    assert fit.positive == "case"
    assert_allclose(fit.coef, PLAIN.infer(X, y).coef)
    assert list(model.classes_) == ["case", "control"]
    assert_allclose(model.coef_[0], -fit.coef[1:])


def test_a_polars_categorical_declares_no_order():
    labels = pl.Series(np.where(y == y[0], "yes", "no"), dtype=pl.Categorical)
    assert PLAIN.infer(X, labels).positive == "yes"


@STORAGES
@pytest.mark.parametrize(
    "options", [{}, {"order": False, "reference": "mid"}, {"order": GRADES[::-1]}], ids=str
)
def test_infer_reads_a_response_as_the_formula_does(options, storage):
    labels = pd.Categorical.from_codes(grade, GRADES, ordered=True)
    ours = PLAIN.infer(storage(X), labels, **options)
    theirs = lk.fit("y ~ x0 + x1", FRAME.assign(y=labels), **options)
    pd.testing.assert_frame_equal(pd.DataFrame(ours.coef), pd.DataFrame(theirs.coef))
    pd.testing.assert_frame_equal(ours.predict_proba(storage(X)), theirs.predict_proba(FRAME))


def test_one_offset_gives_fit_and_infer_the_same_model():
    labels, offset = pd.Categorical.from_codes(grade, GRADES), rng.normal(size=(ROWS, 3))
    model = clone(PLAIN).fit(X, labels, offset=offset)
    fit = PLAIN.infer(X, labels, offset=offset, reference="mid")
    table = FRAME.join(pd.DataFrame(offset).add_prefix("offset"))
    assert_allclose(fit.predict_proba(table)[model.classes_], model.predict_proba(X, offset), 1e-6)


LONG = {
    "Int64": (10**17, lambda ids: pd.Series(ids, dtype="Int64")),
    "UInt64": (2**63, lambda ids: pd.array(ids, dtype="UInt64")),
    "list": (10**17, list),
    "list across 2**63": (2**63 - 1, list),
    "Decimal": (10**30, lambda ids: pd.Series([k and Decimal(k) for k in ids])),
    "polars": (2**63, lambda ids: pl.Series(ids, dtype=pl.UInt64)),
    "polars Int128": (10**30, lambda ids: pl.Series(ids, dtype=pl.Int128)),
    "arrow": (10**17, pa.array),
    "arrow decimal": (10**17, lambda ids: pa.array(ids, pa.decimal128(38, 0))),
}


@pytest.mark.parametrize(("first", "convert"), LONG.values(), ids=LONG)
def test_long_labels_stay_apart(first, convert):
    labels = convert([first + k for k in grade.tolist()])
    for model in (PLAIN, lk.LogisticRegressionCV(Cs=2, cv=2)):
        ours, expected = clone(model).fit(X, labels), clone(model).fit(X, grade)
        assert ours.classes_.tolist() == [first, first + 1, first + 2]
        assert_allclose(ours.coef_, expected.coef_)
        assert ours.score(X, labels) == expected.score(X, grade)
    lazy = clone(PLAIN).fit(da.from_array(X, (100, 2)), labels)
    assert lazy.classes_.tolist() == ours.classes_.tolist()
    assert lazy.score(da.from_array(X, (100, 2)), labels) == clone(PLAIN).fit(X, grade).score(
        X, grade
    )


@pytest.mark.parametrize(("first", "convert"), LONG.values(), ids=LONG)
def test_long_labels_and_clusters_stay_apart_beside_a_gap(first, convert):
    groups = np.arange(ROWS) // 4
    labels, cluster = (
        convert([None, *(first + k for k in own[1:].tolist())]) for own in (y, groups)
    )
    with pytest.warns(lk.DataWarning, match="Dropped 1 of"):
        fit = PLAIN.infer(X, labels, cluster=cluster)
    assert int(fit.positive) == first + 1
    assert_allclose(fit.se, PLAIN.infer(X[1:], y[1:], cluster=groups[1:]).se)


@pytest.mark.parametrize(("typo", "message"), [("yes ", "'yes '"), ("Yes", "'Yes'")])
@pytest.mark.parametrize(
    "call",
    [
        PLAIN.infer,
        clone(PLAIN).fit,
        lk.LogisticRegressionCV().fit,
        lk.logistic_path,
        lambda X, y: clone(PLAIN).fit(da.from_array(X, (1, 2))[:4].rechunk(((1, 3), 2)), y[:4]),
    ],
)
def test_a_mistyped_label_is_refused(call, typo, message):
    with pytest.raises(ValueError, match=f"spaces or case.*{message}"):
        call(X, np.array([typo, "yes", *np.where(y, "yes", "no")[2:]]))


def test_a_list_does_not_spell_its_gaps_or_numbers_as_text():
    words = np.where(y, "yes", "no")[1:].tolist()
    with pytest.raises(ValueError, match="missing"):
        clone(PLAIN).fit(X, [np.nan, *words])
    with pytest.raises(ValueError, match="mixes text"):
        clone(PLAIN).fit(X, [1, *words])


@pytest.mark.parametrize(("first", "convert"), LONG.values(), ids=LONG)
def test_long_groups_stay_apart_and_may_have_no_gap(first, convert):
    groups, model = np.arange(ROWS) // 4, lk.LogisticRegressionCV(Cs=2, cv=3)
    ids = [first + k for k in groups.tolist()]
    expected = clone(model).fit(X, y, groups=groups).scores_
    assert_allclose(model.fit(X, y, groups=convert(ids)).scores_, expected)
    with pytest.raises(ValueError, match="groups has missing"):
        model.fit(X, y, groups=convert([None, *ids[1:]]))


def test_a_blank_label_is_missing():
    labels = np.array([" ", *np.where(y, "yes", "no")[1:]])
    with pytest.raises(ValueError, match=r"missing.*blank"):
        clone(PLAIN).fit(X, labels)
    with pytest.warns(lk.DataWarning, match="Dropped 1 of"):
        assert_allclose(PLAIN.infer(X, labels).coef, PLAIN.infer(X[1:], y[1:]).coef)


@STORAGES
def test_infer_drops_most_rows_only_when_told_to(storage):
    labels = np.where(np.arange(ROWS) < 100, y, np.nan)
    with pytest.raises(ValueError, match="missing='drop'"):
        PLAIN.infer(storage(X), labels)
    with pytest.warns(lk.DataWarning, match="Dropped 140"):
        assert PLAIN.infer(storage(X), labels, missing="drop").nobs == 100


def partitioned(*levels, ordered):
    parts = [
        pd.DataFrame({"g": pd.Categorical(np.resize(own, 80), own, ordered), "y": labels})
        for own, labels in zip(levels, np.split(y, 3), strict=False)
    ]
    return dd.from_map(lambda part: part, parts, meta=parts[0][:0], enforce_metadata=False)


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize(
    "levels", [(["mid", "high"], ["low", "mid"]), (["b", "c"], ["a", "b"], ["c", "d"])], ids=str
)
def test_partitions_join_their_levels_as_in_the_formula(levels, ordered):
    frame = partitioned(*levels, ordered=ordered)
    model, fit = clone(PLAIN).fit(frame[["g"]], frame.y), lk.fit("y ~ g", frame)
    assert list(model.terms_) == list(fit.coef.index[1:])
    assert_allclose(model.coef_[0], fit.coef[1:], atol=1e-8)
    if ordered and "low" in levels[1]:
        assert list(model.terms_) == ["g[T.mid]", "g[T.high]"]


def test_partitions_that_disagree_on_an_order_are_refused():
    frame = partitioned(["low", "high"], ["high", "low"], ordered=True)
    with pytest.raises(ValueError, match="do not agree on one order"):
        clone(PLAIN).fit(frame[["g"]], frame.y)


@pytest.mark.parametrize("classes", [3, 4])
@pytest.mark.parametrize(
    "model",
    [
        lk.LogisticRegression(),
        lk.LogisticRegression(C=np.inf, fit_intercept=False),
        lk.LogisticRegression(l1_ratio=1, class_weight="balanced"),
        lk.LogisticRegressionCV(
            Cs=3, cv=[(range(0, ROWS, 2), range(1, ROWS, 2))], scoring="accuracy"
        ),
    ],
    ids=["ridge", "no intercept", "lasso", "cv"],
)
def test_a_class_without_weight_is_kept_and_changes_no_other(model, classes):
    labels = np.where(np.arange(ROWS) < ROWS - 20, 2 * np.minimum(grade, classes - 2), 1)
    kept, offset = labels != 1, rng.normal(size=(ROWS, classes))
    with pytest.warns(lk.DataWarning, match="weight of zero: 1"):
        ours = clone(model).fit(X, labels, 1.0 * kept, offset)
    rest = np.delete(offset, 1, axis=1) if classes > 3 else offset[:, 2] - offset[:, 0]
    theirs = clone(model)
    if hasattr(model, "cv"):
        theirs.set_params(cv=[tuple(own[:-10] for own in model.cv[0])])
    theirs.fit(X[kept], labels[kept], offset=rest[kept])
    assert_array_equal(ours.classes_, np.unique(labels))
    far = np.vstack([X[:-2], [[1e3, -1e3], [-1e3, 1e3]]])
    probabilities = ours.predict_proba(far, offset)
    assert probabilities[:, 1].max() < 1e-12
    assert_allclose(np.delete(probabilities, 1, 1), theirs.predict_proba(far, rest), atol=1e-7)
    if hasattr(model, "cv"):
        assert_allclose(ours.scores_, theirs.scores_)
        assert ours.coefs_paths_.shape == (1, 1, 3, classes, 3)


def test_a_path_keeps_a_class_without_weight():
    with pytest.warns(lk.DataWarning, match="weight of zero: 0"):
        path = lk.logistic_path(X, grade, Cs=[0.1, 1], class_weight={0: 0})
    with pytest.warns(lk.DataWarning, match="weight of zero: 0"):
        model = lk.LogisticRegression(l1_ratio=1, class_weight={0: 0}).fit(X, grade)
    assert_allclose(path.coefs[1], model.coef_, atol=1e-7)
    assert_allclose(path.intercepts[1], model.intercept_, atol=1e-7)


@BOTH
@pytest.mark.parametrize(("labels", "left"), [(y, 0), (y, 1), (grade, 1)])
def test_weights_that_leave_one_class_give_a_model_that_predicts_it(model, labels, left):
    lazy = [] if hasattr(model, "cv") else [da.from_array(X, (100, 2))]
    for table in (X, FRAME.assign(g=np.resize(["a", "b"], ROWS)), *lazy):
        with pytest.warns(lk.DataWarning, match="Weights of zero leave only one class"):
            fitted = clone(model).fit(table, labels, 1.0 * (labels == left))
        assert_allclose(
            fitted.predict_proba(table), np.eye(1 + max(labels))[[left] * ROWS], atol=1e-12
        )
        assert np.isfinite(np.asarray(fitted.decision_function(table))).all()


@pytest.mark.parametrize(
    "call",
    [
        lambda: PLAIN.infer(X, y, y),
        lambda: PLAIN.infer(sparse.csr_array(X), y, sampling_weight=y),
        lambda: lk.LogisticRegression(class_weight={0: 0}).infer(X, y),
        lambda: lk.logistic_path(X, y, sample_weight=y),
    ],
)
def test_inference_and_paths_say_that_weights_left_one_class(call):
    with pytest.raises(ValueError, match=r"(?i)weights? of zero"):
        call()


@pytest.mark.filterwarnings("ignore:.*eights? of zero", "ignore:divide by zero:RuntimeWarning")
@pytest.mark.parametrize("labels", [np.r_[0, 1 + y[1:]], np.arange(ROWS) > 0], ids=["3", "2"])
def test_ensembles_take_a_rare_class(labels):
    bag = BaggingClassifier(lk.LogisticRegression(), 12, random_state=0).fit(X, labels)
    assert any(member.intercept_.min() < -30 or member.intercept_.max() > 30 for member in bag)
    assert np.isfinite(bag.decision_function(X)).all()
    alone = lk.LogisticRegression().fit(X, labels)
    assert np.abs(bag.predict_proba(X) - alone.predict_proba(X)).mean() < 0.02
    boost = AdaBoostClassifier(lk.LogisticRegression(), n_estimators=3)
    boost.fit(X, labels, 1.0 * (np.arange(ROWS) > 0))
    assert_array_equal(boost.classes_, np.unique(labels))
    assert (boost.predict(X) != labels[0]).all()
