"""Binary fits to many dense columns steer by rough Hessians, and still reach the optimum."""

import numpy as np
import pytest
from engine_support import fit_arrays, with_ones
from scipy import special

from logitkit.kernels.calls import QuantisedRows
from logitkit.objective.loss import Loss


def draw(rows, width):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, width))
    X[:, 1:] += 0.5 * X[:, :-1]
    eta = X @ rng.standard_normal(width) / np.sqrt(width)
    return X, (rng.random(rows) < special.expit(eta)).astype(int)


def largest_error(X, y, coef, C, weight=1.0, intercept=True):
    """How far an exact Newton step would move any row's log odds."""
    Z, ridge = with_ones(X)[:, 1 - intercept :], np.full(X.shape[1] + intercept, 1 / C)
    ridge[0] *= not intercept
    p = special.expit(Z @ coef[0])
    hessian = Z.T * (weight * p * (1 - p)) @ Z + np.diag(ridge)
    return abs(Z @ np.linalg.solve(hessian, weight * (p - y) @ Z + ridge * coef[0])).max()


@pytest.fixture
def copies(monkeypatch):
    made, make = [], QuantisedRows.__init__
    monkeypatch.setattr(QuantisedRows, "__init__", lambda *given: made.append(make(*given)))
    return made


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32])
def test_products_from_sixteen_bits_lead_to_the_optimum(copies, form, intercept):
    X, y = draw(1000, 1101)
    X, weight = form(X * np.geomspace(0.01, 3, 1101)), np.linspace(0.1, 2, 1000)
    X[3, 5] = 300
    optimum = fit_arrays(X, y, weight, None, intercept, C=1.0)
    assert copies
    assert largest_error(X, y, optimum.coef, 1.0, weight, intercept) < 1e-5


@pytest.mark.parametrize("scale", [1e-40, 1e40])
def test_sixteen_bits_serve_columns_of_any_size(copies, scale):
    X, y = draw(1000, 1101)
    coef = fit_arrays(X * scale, y, C=scale**-2).coef
    coef[:, 1:] *= scale
    assert copies
    assert largest_error(X, y, coef, 1.0) < 1e-5


def test_a_ridge_that_rounding_would_swamp_gets_exact_products(copies):
    X, y = draw(4000, 1101)
    optimum = fit_arrays(X, y, C=1e6)
    assert not copies
    assert largest_error(X, y, optimum.coef, 1e6) < 1e-5


@pytest.mark.parametrize(
    ("noise", "scale", "needs_doubles"), [(1, 1, False), (1e-3, 1, True), (1, 1e25, True)]
)
def test_a_pilot_trusts_single_precision_only_where_it_has_the_digits(
    monkeypatch, noise, scale, needs_doubles
):
    X, y = draw(12_000, 150)
    X[:, 1] = X[:, 0] + noise * X[:, 1]
    singles, hessian = [], Loss.hessian

    def record(loss, *given):
        if loss.rows.count < len(y):
            singles.append(loss.rows.partitions.whole().design._has_rough_gram)
        return hessian(loss, *given)

    monkeypatch.setattr(Loss, "hessian", record)
    coef = fit_arrays(X * scale, y).coef
    coef[:, 1:] *= scale
    assert (singles[0], False in singles) == (True, needs_doubles)
    assert largest_error(X, y, coef, np.inf) < 1e-6
