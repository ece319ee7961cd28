"""Changes to the data that must not change the model, and the conditions for an optimum."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, special

import logitkit as lk

quick = settings(max_examples=20, derandomize=True, database=None, deadline=None)
SCALE_FREE = [{"C": np.inf}, *({"standardize": True, "l1_ratio": r} for r in (0, 0.5, 1))]
penalties = st.sampled_from([*SCALE_FREE, {}, {"C": 0.2, "l1_ratio": 1}, {"bounds": (-0.1, 0.3)}])


@st.composite
def problems(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    classes, columns = draw(st.integers(2, 4)), draw(st.integers(1, 5))
    X = random.normal(size=(80, columns)) * (random.random((80, columns)) < 0.7)
    y = (X @ random.normal(size=(columns, classes)) + random.gumbel(size=(80, classes))).argmax(1)
    # Rows seen with every label rule out separation.
    anchors = np.repeat(np.eye(columns + 1, columns), classes, axis=0)
    return np.r_[X, anchors], np.r_[y, np.tile(np.arange(classes), columns + 1)], random


def fitted(options, X, y, **arguments):
    return lk.LogisticRegression(**options).fit(X, y, **arguments).predict_proba


def assert_same(got, expected):
    assert_allclose(got, expected, atol=1e-6)


@quick
@given(problems(), st.sampled_from(SCALE_FREE), st.integers(-12, 12), st.sampled_from([-1, 1]))
def test_rescaling_a_column(problem, options, power, sign):
    X, y, _ = problem
    scaled = X * np.r_[sign * 10.0**power, np.ones(X.shape[1] - 1)]
    assert_same(fitted(options, scaled, y)(scaled), fitted(options, X, y)(X))


@quick
@given(problems(), penalties, st.integers(0, 8))
def test_shifting_a_column(problem, options, power):
    X, y, _ = problem
    shifted = X + np.eye(X.shape[1])[0] * 10.0**power
    assert_same(fitted(options, shifted, y)(shifted), fitted(options, X, y)(X))


@quick
@given(problems(), penalties)
def test_reordering_rows_and_columns(problem, options):
    X, y, random = problem
    rows, mixed = random.permutation(len(y)), X[:, random.permutation(X.shape[1])]
    assert_same(fitted(options, mixed[rows], y[rows])(mixed), fitted(options, X, y)(X))


@quick
@given(problems(), penalties)
def test_weights_are_repeats(problem, options):
    X, y, random = problem
    counts = random.integers(0, 4, len(y)) + (np.arange(len(y)) >= 80)
    repeated = fitted(options, X.repeat(counts, axis=0), y.repeat(counts))
    assert_same(fitted(options, X, y, sample_weight=counts)(X), repeated(X))


@quick
@given(problems(), penalties.filter(lambda options: "bounds" not in options))
def test_swapping_the_labels(problem, options):
    X, y, _ = problem
    assert_same(fitted(options, X, -y)(X)[:, ::-1], fitted(options, X, y)(X))


@quick
@given(problems(), penalties)
def test_sparse_equals_dense(problem, options):
    X, y, _ = problem
    assert_same(fitted(options, sparse.csr_array(X), y)(X), fitted(options, X, y)(X))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("columns", "C", "l1_ratio", "bounded", "standardize", "intercept"),
    [
        (12, 0.1, 1.0, False, False, True),
        (12, 0.1, 0.4, True, True, True),
        (12, 0.1, 0.0, True, False, False),
        (12, np.inf, 0.0, True, False, True),
        (300, 0.2, 1.0, False, True, False),
        (300, 0.2, 0.7, True, False, True),
    ],
)
def test_optimality_conditions(
    classes, storage, columns, C, l1_ratio, bounded, standardize, intercept
):
    random = np.random.default_rng(columns)
    X = random.normal(size=(120, columns)) * (random.random((120, columns)) < 0.6)
    y = (X[:, :4] @ random.normal(size=(4, classes)) + random.gumbel(size=(120, classes))).argmax(1)
    X *= 10 ** random.uniform(-0.7, 0.7, columns)
    weight, offset = random.uniform(0, 2, 120), random.normal(size=(120, classes))
    factor = np.r_[0, random.uniform(0.5, 2, columns - 1)]
    lower, upper = np.full(columns, -np.inf), np.full(columns, np.inf)
    if bounded:
        lower[1::2], upper[::3], lower[5] = 0.0, 0.1, 0.05
    model = lk.LogisticRegression(
        C=C,
        l1_ratio=l1_ratio,
        standardize=standardize,
        fit_intercept=intercept,
        penalty_factor=factor,
        bounds=(lower, upper) if bounded else None,
    ).fit(storage(X), y, weight, offset if classes > 2 else offset[:, 1] - offset[:, 0])

    coef, rows = model.coef_, len(model.coef_)
    offset[:, -rows:] += X @ coef.T + model.intercept_
    residual = (weight[:, None] * (special.softmax(offset, axis=1) - np.eye(classes)[y]))[:, -rows:]
    spread = np.sqrt(np.diag(np.cov(X.T, aweights=weight, ddof=0))) if standardize else 1.0
    gradient = residual.T @ X + (1 - l1_ratio) * factor * spread**2 * coef / C
    lasso, slack = l1_ratio * factor * spread / C, 1e-6 * np.linalg.norm(X, axis=0)
    slope_up = gradient + np.where(coef >= 0, lasso, -lasso)
    slope_down = -gradient + np.where(coef <= 0, lasso, -lasso)
    assert ((lower <= coef) & (coef <= upper)).all()
    assert ((slope_up > -slack) | (coef == upper)).all()
    assert ((slope_down > -slack) | (coef == lower)).all()
    assert_allclose(residual.sum(axis=0) if intercept else model.intercept_, 0, atol=1e-5)
    assert 1 < np.count_nonzero(coef) < coef.size
