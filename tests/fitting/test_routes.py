"""Each route to the optimum ends where the optimality conditions hold."""

import numpy as np
import pytest
from engine_support import distance_to_optimum, draw, fit_arrays, problem_of, violation
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from logitkit.design.compiled import Compiled
from logitkit.fitting.fit import fit_path
from logitkit.fitting.settings import Settings
from logitkit.objective.loss import Loss
from logitkit.solvers.solution import Status


@pytest.fixture
def hessian_rows(monkeypatch):
    """The number of rows behind each Hessian that is formed by itself."""
    seen, hessian = [], Loss.hessian

    def recording(loss, *arguments, **options):
        seen.append(loss.rows.count)
        return hessian(loss, *arguments, **options)

    monkeypatch.setattr(Loss, "hessian", recording)
    return seen


def tall(classes=2):
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((120_000, 10)) + 3) * 10.0 ** np.arange(-4, 6)
    return X, draw(rng, X, classes)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("arrangement", ["plain", "sorted", "fortran float32", "weighted"])
def test_tall_data_spend_no_pass_on_a_hessian_alone(classes, arrangement, hessian_rows):
    (X, y), weight = tall(classes), None
    if arrangement == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    if arrangement == "fortran float32":
        X = np.asfortranarray(X, dtype=np.float32)
    if arrangement == "weighted":
        weight = np.random.default_rng(1).exponential(size=len(y))
    optimum = fit_arrays(X, y, weight)
    assert isinstance(optimum.reparam.rows.partitions.whole().design, Compiled)
    assert optimum.reparam.rows.partitions.whole().design.features.dense is X
    assert max(hessian_rows) < len(y) / 4
    assert distance_to_optimum(X.astype(float), y, optimum.coef, weight) < 1e-6


@pytest.mark.parametrize("oddity", ["rare flag", "rare events", "wrong-side outlier"])
def test_what_a_sample_misses_is_still_fitted(oddity):
    X, y = tall()
    if oddity == "rare flag":
        X[:, 0] = np.isin(np.arange(len(y)), [*np.flatnonzero(y)[5:9], np.argmin(y)])
    if oddity == "rare events":
        y[np.flatnonzero(y)[12:]] = 0
    if oddity == "wrong-side outlier":
        X[7:9, 4], y[7:9] = 1e7, (0, 1)
    optimum = fit_arrays(X, y)
    assert optimum.solution.converged
    assert optimum.separation is None
    assert distance_to_optimum(X, y, optimum.coef) < 1e-6


@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("size", [1e3, 1e6, 1e12])
def test_an_outlier_in_a_column_of_no_effect_does_not_feign_convergence(label, size):
    X, y = tall()
    X[:, 4] = np.random.default_rng(2).standard_normal(len(y))
    without = fit_arrays(X[1:], y[1:]).coef
    X[0, 4], y[0] = size, label
    optimum = fit_arrays(X, y)
    assert optimum.solution.converged
    if size > 1e3 and (without[0, 5] > 0) == label:
        assert_allclose(optimum.coef, without, rtol=1e-6)
    else:
        assert distance_to_optimum(X, y, optimum.coef) < 1e-6


def test_the_bits_do_not_depend_on_the_threads(monkeypatch):
    X, y = tall()
    first = fit_arrays(X, y).coef
    assert_array_equal(fit_arrays(X, y).coef, first)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert_array_equal(fit_arrays(X, y).coef, first)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_million_sparse_columns_form_no_hessian_of_that_size(l1_ratio):
    rng = np.random.default_rng(0)
    columns = rng.zipf(1.2, 250_000) % 1_000_000
    X = sparse.csr_array((rng.random(250_000), (np.arange(250_000) // 50, columns)), (5000, 10**6))
    y = (X @ rng.standard_normal(10**6) > 0).astype(int)
    optimum = fit_arrays(X, y, C=0.5, l1_ratio=l1_ratio)
    intercept, slopes = optimum.coef[0, 0], optimum.coef[0, 1:]
    residual = 1 / (1 + np.exp(-(X @ slopes + intercept))) - y
    pull = -0.5 * (X.T @ residual)
    expected = np.where(slopes == 0, pull.clip(-1, 1), np.sign(slopes)) if l1_ratio else slopes
    assert optimum.solution.converged
    assert_allclose(np.r_[residual.sum(), pull], np.r_[0, expected], atol=1e-4)


@pytest.mark.parametrize("seed", range(40))
def test_penalties_and_bounds(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.choice([30, 120]), rng.choice([3, 15, 150])
    X = rng.standard_normal((rows, columns))
    X[:, 1:] += rng.choice([0, 1, 10]) * X[:, :1]
    X[:, -1] = X[:, 0] if seed % 7 == 0 else X[:, -1]
    y = np.unique(draw(rng, X, rng.choice([2, 2, 3, 4]), 3), return_inverse=True)[1]
    if seed % 2:
        X = (X + rng.uniform(0, 5, columns)) * 10 ** rng.uniform(-2, 4, columns)
    C, l1_ratio = 10 ** rng.uniform(-2, 2), rng.choice([1, 1, 0.5, 0])
    factor = rng.choice([0.5, 1, 2], columns) * (np.arange(columns) >= (seed % 4 == 0))
    bounds = (-np.inf, np.inf)
    if seed % 3 == 0:
        bounds = rng.choice([-np.inf, 0, -0.1], columns), rng.choice([np.inf, 0.2], columns)
    optimum = fit_arrays(X, y, C=C, l1_ratio=l1_ratio, penalty_factor=factor, bounds=bounds)
    assert optimum.solution.converged
    assert np.all((bounds[0] <= optimum.coef[:, 1:]) & (optimum.coef[:, 1:] <= bounds[1]))
    assert violation(X, y, optimum.coef, C, l1_ratio, factor, *bounds) < 1e-7


@pytest.mark.parametrize("classes", [2, 4])
def test_wide_unscaled_data_under_the_default_ridge(classes):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((60, 1500)) * 10 ** rng.uniform(-1, 4, 1500), np.arange(60) % classes
    optimum = fit_arrays(X, y, C=1.0)
    assert optimum.solution.converged
    assert violation(X, y, optimum.coef, 1.0, 0.0) < 1e-9
    if classes > 2:
        assert_allclose(optimum.coef.sum(axis=0), 0, atol=1e-9)


@pytest.mark.parametrize(("classes", "l1_ratio"), [(2, 1.0), (3, 1.0), (2, 0.3), (2, 0.0)])
def test_every_step_of_a_path_on_working_sets(classes, l1_ratio):
    rng = np.random.default_rng(0)
    X = np.asfortranarray(rng.standard_normal((150, 900)).cumsum(axis=1)[:, ::-1] % 2)
    y, Cs = draw(rng, X[:, :8], classes, 3), np.geomspace(0.02, 3, 30)
    optima = list(fit_path(problem_of(X, y), Settings(l1_ratio=l1_ratio), Cs))
    assert all(optimum.solution.converged for optimum in optima)
    for C, optimum in zip(Cs, optima, strict=True):
        assert violation(X, y, optimum.coef, C, l1_ratio) < 1e-6


@pytest.mark.parametrize("seed", range(12))
def test_a_lasso_on_enough_entries_for_coordinate_descent(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((200, 5500))
    X += [0, 1, 30][seed % 3] * X[:, :1]
    X[:, 7], X[:, 8] = X[:, 6], 3.0
    y, weight = draw(rng, X[:, :10], 2, 4), rng.random(200) if seed % 4 == 1 else None
    X = (X + 100) * 10 ** rng.uniform(-2, 2, 5500) if seed % 2 else X
    lower = 0.0 if seed % 5 == 0 else -np.inf
    Cs, l1_ratio = np.geomspace(0.003, 3, 8), [1.0, 1.0, 0.9, 1.0][seed % 4]
    settings = Settings(l1_ratio=l1_ratio, bounds=(lower, None))
    for C, optimum in zip(Cs, fit_path(problem_of(X, y, weight), settings, Cs), strict=True):
        assert optimum.solution.converged
        assert violation(X, y, optimum.coef, C, l1_ratio, lower=lower, weight=weight) < 1e-6


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("max_iter", [0, 2])
def test_a_fit_cut_short_says_so(l1_ratio, max_iter):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 400))
    solution = fit_arrays(X, draw(rng, X), C=10.0, l1_ratio=l1_ratio, max_iter=max_iter).solution
    assert solution.status is Status.ITERATION_LIMIT
    assert len(solution.history) == max_iter + 1


@pytest.mark.parametrize(
    "settings", [{}, {"C": 1.0}, {"C": 1.0, "l1_ratio": 1.0}, {"solver": "gd"}]
)
@pytest.mark.parametrize("shape", [(50, 3), (20_000, 3), (50, 6000)])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "inf")])
def test_a_value_that_is_not_finite_is_found_on_every_route(settings, shape, value, word):
    X = np.random.default_rng(0).standard_normal(shape)
    X[17, 2] = value
    with pytest.raises(ValueError, match=f"Column '2' contains .*{word}.* row 17"):
        fit_arrays(X, np.arange(len(X)) % 2, **settings)


def test_firths_fit_of_many_completely_separated_rows():
    X = np.random.default_rng(5).normal(size=(200_000, 6))
    y = 1 * (X[:, 0] > 0.3)
    optimum = fit_arrays(X, y, firth=True)
    assert optimum.solution.converged
    # Firth's adjusted score, with the origin on the boundary, where it keeps its digits.
    shifted = np.column_stack([np.ones(len(X)), X[:, 0] - 0.3, X[:, 1:]])
    p = special.expit(X @ optimum.coef[0, 1:] + optimum.coef[0, 0])
    q, r = np.linalg.qr(shifted * np.sqrt(p * (1 - p))[:, None])
    score = (y - p + np.square(q).sum(axis=1) * (0.5 - p)) @ shifted
    assert np.linalg.norm(np.linalg.solve(r.T, score)) < 1e-6
