"""With no penalty, separated data get the fit to which a vanishing ridge tends."""

import numpy as np
import pytest
from engine_support import draw, fit_arrays, gradient, probabilities, problem_of, with_ones
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn.datasets import load_iris

from logitkit import LogisticRegression
from logitkit.fitting.path import for_every_class, trace_path
from logitkit.fitting.settings import Settings
from logitkit.solvers.solution import Status


def widest_margin(X, y, strength=1.0):
    """The hard-margin support vector machine (Crammer and Singer's, beyond two classes)."""
    classes, Z = y.max() + 1, with_ones(X)
    unit = np.eye(classes)
    margins = np.array(
        [np.kron(unit[i] - unit[k], z) for z, i in zip(Z, y, strict=True) for k in {*y} - {i}]
    )
    weight = np.tile(np.r_[0, np.ones(X.shape[1]) * strength], classes)
    result = optimize.minimize(
        lambda b: (b @ (weight * b) / 2, weight * b),
        np.zeros(len(weight)),
        jac=True,
        constraints=optimize.LinearConstraint(margins, 1, np.inf),
        options={"ftol": 1e-12, "maxiter": 500},
    )
    coef = result.x.reshape(classes, -1)
    return coef[1:] - coef[0]


def assert_same_direction(found, wanted, atol=0.01):
    assert_allclose(found / np.linalg.norm(found), wanted / np.linalg.norm(wanted), atol=atol)


def separable(rows, columns, classes):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    y = (X @ rng.standard_normal((columns, classes))).argmax(axis=1)
    return X * rng.uniform(0.3, 3, columns) + 1, y


@pytest.mark.usefixtures("anywhere")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("rows", "columns", "classes"), [(40, 3, 2), (40, 4, 3), (12, 25, 3)])
def test_complete_separation_goes_along_the_widest_margin(rows, columns, classes, form):
    X, y = separable(rows, columns, classes)
    weight = np.random.default_rng(0).uniform(0.2, 5, rows)
    coef = fit_arrays(form(X), y, weight).least_norm_coef
    assert_same_direction(coef, widest_margin(X, y))
    assert_allclose(probabilities(X, coef, classes), np.eye(classes)[y], atol=1e-12)


@pytest.mark.filterwarnings("ignore::logitkit.LogitkitWarning")
def test_the_estimator_uses_every_column_of_wide_data():
    X, y = separable(12, 25, 2)
    model = LogisticRegression(C=np.inf).fit(X, y)
    assert_same_direction(np.c_[model.intercept_, model.coef_], widest_margin(X, y))


def test_the_margin_is_measured_in_the_ridges_own_norm():
    X, y = separable(30, 6, 2)
    factor = np.array([1, 9, 0.1, 1, 4, 1])
    coef = fit_arrays(X, y, standardize=True, penalty_factor=factor).coef
    assert_same_direction(coef, widest_margin(X, y, factor * X.var(axis=0)))


@pytest.mark.usefixtures("anywhere")
def test_overlapping_classes_keep_their_own_fit():
    X, y = load_iris(return_X_y=True)
    coef = for_every_class(fit_arrays(X, y).coef, 3)
    assert_allclose(coef[2] - coef[1], fit_arrays(X[y > 0], y[y > 0] - 1).coef[0], rtol=1e-7)
    assert_same_direction(
        (coef[1] + coef[2] - 2 * coef[0])[1:], widest_margin(X, np.sign(y))[0, 1:], atol=1e-3
    )
    assert_allclose(for_every_class(fit_arrays(sparse.csr_array(X), y).coef, 3), coef, rtol=1e-5)


@pytest.mark.usefixtures("anywhere")
def test_aliased_columns_share_as_under_a_weak_ridge():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 2))
    y = draw(rng, X)
    flags = np.eye(300)[:, np.flatnonzero(y)[:2]]
    X = np.column_stack([X, 2 * X[:, 0] + 5, flags, flags[:, 0]])
    optimum, weak = fit_arrays(X, y), fit_arrays(X, y, C=1e7)
    coef = optimum.least_norm_coef
    assert optimum.aliased.tolist() == [3, 6]
    assert not optimum.coef[0, [3, 6]].any()
    assert_allclose(coef[0, :4], weak.coef[0, :4], rtol=1e-4)
    assert_same_direction(coef[0, 4:], np.array([1, 2, 1]), atol=0.03)
    assert_allclose(gradient(X, y, coef), 0, atol=1e-9)
    path = trace_path(problem_of(X, y), Settings(), np.array([1, np.inf]))
    assert_allclose(path.coefs[1], coef)


@pytest.mark.parametrize(("rows", "columns", "classes"), [(2000, 8000, 2), (1500, 2500, 3)])
def test_more_coefficients_than_a_hessian_can_hold(rows, columns, classes):
    rng = np.random.default_rng(0)
    words = (columns * rng.random(rows * 15) ** 4).astype(int)
    places = np.repeat(np.arange(rows), 15), words
    X = sparse.csr_array((np.ones(len(words)), places), shape=(rows, columns))
    scores = X @ rng.standard_normal((columns, classes))
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    optimum, weak = fit_arrays(X, y), fit_arrays(X, y, C=1e12).coef
    assert optimum.solution.status is Status.DIVERGING
    assert optimum.mean_losses[-1] < 1e-10
    assert_same_direction(optimum.coef, weak if classes == 2 else weak[1:] - weak[0], atol=1e-3)
