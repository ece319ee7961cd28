"""Designs with aliased columns, or with no columns at all."""

import numpy as np
import pytest
from engine_support import draw, fit_arrays, with_ones
from numpy.testing import assert_allclose
from scipy import special

pytestmark = pytest.mark.usefixtures("anywhere")


@pytest.mark.parametrize("settings", [{}, {"C": 1.0, "l1_ratio": 1.0, "penalty_factor": 0.0}])
def test_the_null_space_has_a_relation_for_each_aliased_column(settings):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 100))
    X = np.column_stack([a, 3 * a + 7, b, np.full(100, 2.0), a - 1e3 * b])
    optimum = fit_arrays(X, draw(rng, X), **settings)
    null, centred = optimum.reparam.null_space, with_ones(X) - optimum.reparam.centre
    assert optimum.aliased.tolist() == [2, 4, 5]
    assert_allclose(null[:, optimum.aliased], np.eye(3))
    assert_allclose(centred @ null.T, 0, atol=1e-9)
    assert_allclose(optimum.reparam.spread, np.sqrt(np.square(centred).mean(axis=0)))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"firth": True},
        {"solver": "gd"},
        {"C": 1.0, "l1_ratio": 0.5, "standardize": True},
        {"bounds": (0, 1)},
    ],
)
def test_a_model_of_the_offset_alone(classes, settings):
    rng = np.random.default_rng(0)
    y, scores = np.arange(50) % classes, rng.standard_normal((50, classes))
    offset = scores if classes > 2 else scores[:, 1] - scores[:, 0]
    optimum = fit_arrays(np.empty((50, 0)), y, offset=offset, intercept=False, **settings)
    loss = -special.log_softmax(scores, axis=1)[np.arange(50), y].mean()
    assert optimum.solution.converged
    assert optimum.coef.shape == (optimum.problem.likelihood.predictors, 0)
    assert optimum.mean_losses == pytest.approx([loss])
    assert optimum.covariance_root().shape == optimum.to_given.shape == (0, 0)


def test_a_model_without_parameters_on_rows_enough_for_several_blocks():
    rng, rows = np.random.default_rng(0), 300_000
    y, offset = rng.integers(2, size=rows), rng.standard_normal(rows)
    optimum = fit_arrays(np.empty((rows, 0)), y, offset=offset, intercept=False)
    expected = np.sum(np.logaddexp(0, offset) - y * offset)
    assert optimum.solution.history[-1] == pytest.approx(expected, rel=1e-12)
