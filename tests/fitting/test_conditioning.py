"""Awkward columns and weights give the answer of the benign problem that they disguise."""

import numpy as np
import pytest
from engine_support import distance_to_optimum, draw, fit_arrays, standard_errors
from numpy.testing import assert_allclose
from scipy import sparse

pytestmark = pytest.mark.usefixtures("anywhere")


@pytest.fixture(params=[(300, 2), (300, 3), (30_000, 2)], ids=str)
def benign(request):
    """Whole numbers, so that the disguises are exact."""
    rows, classes = request.param
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((rows, 4)) * 1000).round()
    y = draw(rng, X, classes, 1.5)
    optimum = fit_arrays(X, y)
    assert distance_to_optimum(X, y, optimum.coef) < 1e-6
    return X, y, optimum


def assert_same_fit(optimum, plain, columns=slice(1, 5), scale=1.0, aliased=()):
    assert optimum.solution.converged
    assert optimum.separation is None
    assert optimum.aliased.tolist() == list(aliased)
    assert_allclose(optimum.coef[:, columns] * scale, plain.coef[:, columns], rtol=1e-6)


def errors(optimum):
    return standard_errors(optimum).reshape(optimum.coef.shape)


@pytest.mark.parametrize("scale", [[1e-9, 1, 1e9, 1e4], [1e-250, 1e250, 1e-120, 1e160]])
def test_any_scale(benign, scale):
    X, y, plain = benign
    assert_same_fit(fit_arrays(X * scale, y), plain, scale=np.array(scale))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_any_origin(benign, form):
    X, y, plain = benign
    optimum = fit_arrays(form(X + np.array([1e15, -1e12, 1e6, 0])), y)
    assert_same_fit(optimum, plain)
    assert_allclose(errors(optimum)[:, 1:], errors(plain)[:, 1:], rtol=1e-6)


@pytest.mark.parametrize("C", [np.inf, 1e30])
@pytest.mark.parametrize("digits", [4, 6, 8])
def test_nearly_equal_columns(benign, digits, C):
    X, y, plain = benign
    X = X.copy()  # the plain fit still reads its own
    X[:, 1] += X[:, 0] * 10**digits
    optimum = fit_arrays(X, y, C=C)
    coef = optimum.coef - optimum.coef[0] * (len(optimum.coef) > len(plain.coef))
    assert optimum.solution.converged
    assert_allclose(coef[-len(plain.coef) :, 2:], plain.coef[:, 2:], rtol=1e-6)
    if np.isinf(C):
        assert_allclose(errors(optimum)[:, 2:], errors(plain)[:, 2:], rtol=1e-6)


@pytest.mark.parametrize("origin", [0, 1e9])
def test_columns_that_repeat_others_up_to_rounding(benign, origin):
    X, y, plain = benign
    X = X + origin
    almost_constant = np.where(X[:, 0] > origin, 0.1 + 0.2, 0.3)
    X = np.column_stack([X, 0.1 * X[:, 0] + X[:, 2] / 3, almost_constant, np.zeros(len(y))])
    optimum = fit_arrays(X, y)
    assert_same_fit(optimum, plain, aliased=[5, 6, 7])
    assert not optimum.coef[:, 5:].any()


def test_a_sum_rounded_to_float32_is_aliased(benign):
    X, y, _ = benign
    X = (X / 7).astype(np.float32)
    assert fit_arrays(np.column_stack([X, X[:, 0] + X[:, 1]]), y).aliased.tolist() == [5]


def test_penalised_duplicates_share_their_effect(benign):
    X, y, _ = benign
    X[:, 1] = X[:, 0] = X[:, 0] * 1e3
    optimum = fit_arrays(X, y, C=1.0)
    assert optimum.solution.converged
    assert not len(optimum.aliased)
    assert_allclose(optimum.coef[:, 1], optimum.coef[:, 2], rtol=1e-6)


@pytest.mark.parametrize(
    ("size", "columns"), [(1e9, 1), (1e18, 1), (1e38, 1), (1e15, 2), (1e36, 3)]
)
def test_far_outliers_on_the_right_side(benign, size, columns):
    X, y, plain = benign
    row = np.where(np.arange(4) < columns, size, 0.0)
    label = np.argmax(np.r_[0, plain.coef[:, 1:] @ row])
    assert_same_fit(fit_arrays(np.vstack([X, row, row]), np.r_[y, label, label]), plain)


@pytest.mark.parametrize("weight", [1e-150, 1e150])
def test_any_scale_of_weights(benign, weight):
    X, y, plain = benign
    assert_same_fit(fit_arrays(X, y, np.full(len(y), weight)), plain)


def test_a_flag_seen_only_in_rows_of_tiny_weight():
    flag, y = np.r_[np.zeros(40), np.ones(8)], np.r_[np.arange(40) % 2, 0, np.ones(7, int)]
    optimum = fit_arrays(flag[:, None], y, np.where(flag, 1e-20, 1.0))
    assert optimum.coef[0, 1] == pytest.approx(np.log(7), rel=1e-8)


def test_offsets_that_the_intercept_cannot_cancel():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_normal(300), rng.random(300) < 0.5])
    y = draw(rng, X)
    optimum = fit_arrays(X, y, offset=1000 * X[:, 1] - 80 * X[:, 0])
    assert optimum.solution.converged
    assert_allclose(optimum.coef + np.array([0, -80, 1000]), fit_arrays(X, y).coef, rtol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_long_sums_keep_their_digits_just_short_of_a_change_of_columns(seed):
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((30_000, 4)) * 1000).round()
    y, tied = draw(rng, X, 2, 1.5), X + np.outer(X[:, 0], [0, 15_000, 0, 0])
    assert_allclose(errors(fit_arrays(tied, y))[:, 2:], errors(fit_arrays(X, y))[:, 2:], rtol=1e-6)
