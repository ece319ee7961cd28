"""Lassos that mislead a simple solver must still meet the KKT conditions."""

import numpy as np
import pytest
from engine_support import fit_arrays, problem_of, violation
from numpy.testing import assert_allclose
from scipy.special import expit

from logitkit.fitting.fit import fit
from logitkit.fitting.settings import Settings
from logitkit.solvers.coordinate_descent import CoordinateDirections


@pytest.mark.parametrize("seed", range(200, 220))
def test_powers_of_one_column_with_uneven_weights(seed, monkeypatch):
    rng, decrements, propose = np.random.default_rng(seed), [], CoordinateDirections.propose

    def record(*arguments):
        decrements.append((proposal := propose(*arguments)).decrement)
        return proposal

    monkeypatch.setattr(CoordinateDirections, "propose", record)
    x = rng.uniform(0, 2, 200)
    X, y = x[:, None] ** np.arange(1, 6), 1 * (rng.random(200) < expit(10 * (x - 1.5)))
    weight = np.exp(3 * rng.normal(size=200))
    optimum = fit_arrays(X, y, weight, C=1.0, l1_ratio=1.0)
    assert optimum.solution.converged
    assert min(decrements) > -1e-12
    assert violation(X, y, optimum.coef, 1.0, 1.0, weight=weight) < 1e-6


@pytest.mark.parametrize("seed", range(200, 220))
def test_nearly_equal_columns_within_bounds(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 1)) + 0.01 * rng.normal(size=(300, 15))
    y = 1 * (rng.random(300) < expit(3 * X[:, 0]))
    coef = fit_arrays(X, y, C=100.0, l1_ratio=1.0, bounds=(-0.3, 0.3)).coef
    assert violation(X, y, coef.round(14), 100.0, 1.0, lower=-0.3, upper=0.3) < 1e-7


@pytest.mark.parametrize("times", [1e3, 1e5, 1e6])
def test_a_warm_start_at_which_every_probability_is_zero_or_one(times):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 3))
    y, settings = 1 * (X[:, 0] + rng.normal(size=50) > 0), Settings(C=1.0, l1_ratio=1.0)
    cold = fit(problem_of(X, y), settings).coef
    warm = fit(problem_of(X, y), settings, times * cold)
    assert warm.solution.converged
    assert_allclose(warm.coef, cold, rtol=1e-7)
