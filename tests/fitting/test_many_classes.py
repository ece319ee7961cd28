"""Ridge fits with too many coefficients for a Hessian reach the optimum, and in few products."""

import numpy as np
import pytest
from engine_support import fit_arrays, problem_of, with_ones
from scipy import sparse, special

from logitkit.fitting.fit import fit
from logitkit.fitting.settings import Settings
from logitkit.kernels.calls import Matrix
from logitkit.solvers.row_space import _RowSpace


def embeddings(rows=900, width=120, classes=45, seed=0):
    """Correlated columns, off centre and nearly separable."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    Z = 0.4 * rng.standard_normal((classes, width))[y] + rng.standard_normal((rows, width))
    rotation = np.linalg.qr(rng.standard_normal((width, width)))[0]
    return 5 * Z / np.arange(1, width + 1) ** 0.7 @ rotation + rng.standard_normal(width), y


def documents(rows=400, words=3000, classes=6):
    """Word counts. Many words never occur, one row is empty, and two are equal."""
    rng = np.random.default_rng(1)
    y = np.arange(rows) % classes
    usage = np.exp(0.6 * rng.standard_normal((classes, words))) / np.arange(10, words + 10)
    X = rng.poisson(50 * (usage / usage.sum(axis=1, keepdims=True))[y]).astype(float)
    X[0], X[1] = 0, X[2]
    return X, y


def relative_gap(X, y, coef, C, weight=1.0, offset=0.0, factor=1.0, intercept=True):
    """A bound on the objective's excess over its minimum, from the dual of the ridge problem."""
    Z = with_ones(X)
    coef = coef if intercept else np.pad(coef, ((0, 0), (1, 0)))
    logs = special.log_softmax(Z @ coef.T + offset, axis=1)
    residual = (np.exp(logs) - np.eye(y.max() + 1)[y]).T * weight
    ridge, slopes = factor / C, coef[:, 1:]
    value = -np.sum(weight * logs[np.arange(len(y)), y]) + np.sum(ridge * slopes**2) / 2
    gradient = residual @ (Z[:, 1:] - intercept * Z[:, 1:].mean(axis=0)) + ridge * slopes
    variances = (np.exp(logs) * -np.expm1(logs)).T * weight
    free = intercept * np.sum(residual.sum(axis=1) ** 2 / variances.sum(axis=1))
    return (np.sum(gradient**2 / ridge) + free) / 2 / value


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(1) or original(*given))
    return calls


@pytest.mark.parametrize("C", [0.01, 1.0, 1e4])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dense_fits_reach_the_optimum(anywhere, C, dtype):
    X, y = embeddings()
    optimum = fit_arrays(X := X.astype(dtype), y, C=C)
    assert optimum.solution.converged
    assert relative_gap(X, y, optimum.coef, C) < 1e-9


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("form", [np.asfortranarray, sparse.csr_array])
def test_weights_offsets_and_layouts(form, intercept):
    (X, y), rng = embeddings(), np.random.default_rng(2)
    weight, offset = rng.exponential(size=len(y)) ** 3, rng.standard_normal((len(y), 45))
    optimum = fit_arrays(form(X), y, weight, offset, intercept, C=1.0)
    assert relative_gap(X, y, optimum.coef, 1.0, weight, offset, intercept=intercept) < 1e-9


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_columns_beyond_the_range_of_single_precision(scale):
    X, y = embeddings()
    optimum = fit_arrays(X * scale, y, C=scale**-2)
    assert relative_gap(X * scale, y, optimum.coef, scale**-2) < 1e-9


def test_class_blocks_save_most_products_on_correlated_columns(monkeypatch):
    X, y = embeddings()
    products = count_calls(monkeypatch, Matrix, "multinomial_product")
    fit_arrays(X, y, C=1.0)
    with_blocks = len(products)
    monkeypatch.setattr("logitkit.solvers.class_blocks.class_block_costs", lambda rows: [])
    fit_arrays(X, y, C=1.0)
    assert 2 * with_blocks < len(products) - with_blocks


@pytest.mark.parametrize("C", [0.01, 1.0, 1e4])
@pytest.mark.parametrize("adorned", [False, True])
def test_the_row_space_leaves_little_or_nothing_to_do(monkeypatch, C, adorned):
    (X, y), rng = documents(), np.random.default_rng(3)
    weight, factor = (rng.uniform(0.2, 3, size) ** adorned for size in X.shape)
    offset = rng.standard_normal((len(y), 6)) * adorned
    calls = count_calls(monkeypatch, Matrix, "multinomial_product")
    given = (weight, offset) if adorned else ()
    optimum = fit_arrays(sparse.csr_array(X), y, *given, C=C, penalty_factor=factor)
    assert optimum.solution.converged
    assert len(calls) <= (0 if C < 1 else 10)
    assert relative_gap(X, y, optimum.coef, C, weight, offset, factor) < 1e-9


def test_a_row_space_fit_that_has_drifted_is_finished_in_the_coefficients(monkeypatch):
    X, y = documents()
    exact = _RowSpace.to_coefficients
    monkeypatch.setattr(_RowSpace, "to_coefficients", lambda *given: 1.001 * exact(*given))
    assert relative_gap(X, y, fit_arrays(sparse.csr_array(X), y, C=1.0).coef, 1.0) < 1e-9


def test_the_row_space_keeps_to_the_limit_on_steps():
    X, y = documents()
    solution = fit_arrays(sparse.csr_array(X), y, C=1.0, max_iter=2).solution
    assert (solution.converged, len(solution.history)) == (False, 3)


@pytest.mark.parametrize("size", [30, 1000])
def test_sparse_columns_of_very_unequal_size_reach_the_optimum(size):
    X, y = documents()
    X[:, ::40] *= size
    optimum = fit_arrays(sparse.csr_array(X), y, C=1.0)
    assert optimum.solution.converged
    assert relative_gap(X, y, optimum.coef, 1.0) < 1e-9


def test_a_sparse_gap_is_named():
    X, y = documents()
    X[5, 7] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        fit_arrays(sparse.csr_array(X), y, C=1.0)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_warm_start_far_from_the_optimum_does_no_harm(is_sparse):
    X, y = documents() if is_sparse else embeddings()
    start = np.random.default_rng(4).standard_normal((y.max() + 1, 1 + X.shape[1]))
    problem = problem_of(sparse.csr_array(X) if is_sparse else X, y)
    optimum = fit(problem, Settings(C=1.0), start - start.mean(axis=0))
    assert relative_gap(X, y, optimum.coef, 1.0) < 1e-9
