"""Coordinate descent must meet the KKT conditions of its quadratic model."""

import numpy as np
import pytest

from logitkit.kernels.calls import Matrix, SingleColumns

pytestmark = pytest.mark.usefixtures("variant")


def descend(X, weight, gradient, penalty, start, sweeps=2000):
    columns = SingleColumns(Matrix(X, np.zeros(X.shape[1])))
    for run in ((0, X.shape[1] // 2), (X.shape[1] // 2, X.shape[1])):
        columns.fill(run)
    return columns.descend(weight, gradient, penalty, start, 1e30, 1e-9, sweeps)


def model(rows, columns, ridge, bound, rng):
    scales = 10.0 ** rng.integers(-20, 20, columns)
    X = (rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1)) + 1) * scales
    design, scales = np.column_stack([np.ones(rows), X]), np.append(1.0, scales)
    penalty = np.stack([ridge * scales**2, scales, -bound / scales, bound / scales])
    penalty[:, 0] = 0, 0, -np.inf, np.inf
    start = rng.uniform(-0.05, 0.05, columns + 1) * (rng.random(columns + 1) < 0.5) / scales
    weight = rng.random(rows) + 0.1
    return X, weight, (weight * rng.normal(size=rows)) @ design, penalty, start


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("ridge", "bound"), [(0, np.inf), (2, np.inf), (0, 0.05)])
@pytest.mark.parametrize("shape", [(5, 0), (5, 1), (33, 20), (64, 150), (301, 60)])
def test_the_end_is_optimal(shape, ridge, bound, order):
    X, weight, gradient, penalty, start = model(*shape, ridge, bound, np.random.default_rng(0))
    coef, is_solved = descend(np.asarray(X, order=order), weight, gradient, penalty, start)
    design, (ridges, lasso, lower, upper) = np.column_stack([np.ones(len(X)), X]), penalty
    slope = gradient + weight * (design @ (coef - start)) @ design + ridges * (coef - start)
    rightward = np.where(coef < upper, slope + np.where(coef < 0, -lasso, lasso), 0)
    leftward = np.where(coef > lower, slope + np.where(coef > 0, lasso, -lasso), 0)
    assert is_solved
    assert ((lower <= coef) & (coef <= upper)).all()
    # Single precision leaves about this share of a column's length.
    assert (np.maximum(-rightward, leftward) < 1e-4 * np.linalg.norm(design, axis=0)).all()


def test_too_few_sweeps_are_reported():
    assert not descend(*model(64, 150, 0, np.inf, np.random.default_rng(0)), sweeps=3)[1]


def test_a_column_that_single_precision_cannot_hold_is_not_called_solved():
    X, weight = np.array([[1e300], [1.0], [-1.0], [2.0]]), np.array([0.0, 1, 1, 1])
    penalty = np.array([[0, 0], [0, 0.1], [-np.inf] * 2, [np.inf] * 2])
    coef, is_solved = descend(X, weight, np.array([0.0, 1.0]), penalty, np.zeros(2))
    assert not is_solved
    assert np.isfinite(coef).all()
