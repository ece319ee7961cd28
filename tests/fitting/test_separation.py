import numpy as np
import pytest
from engine_support import (
    draw,
    fit_arrays,
    gradient,
    infinite_by_engine,
    infinite_by_linear_programs,
    information,
    probabilities,
    standard_errors,
    with_ones,
)
from numpy.testing import assert_allclose
from scipy import sparse, special

pytestmark = pytest.mark.usefixtures("anywhere")


def seeds(in_memory, in_parts):
    """Every seed in memory, and the first few again in partitions, which are far slower."""
    cases = [("in memory", seed) for seed in range(in_memory)]
    cases += [("in parts", seed) for seed in range(in_parts)]
    return pytest.mark.parametrize(("anywhere", "seed"), cases, indirect=["anywhere"])


def small_table(rng):
    """Few rows of flags, counts and measures: most such tables are separated somehow."""
    while True:
        rows = rng.choice([8, 15, 30, 60])
        kinds = [rng.integers(-2, 3, rows), rng.random(rows) < 0.15, rng.random(rows) < 0.85]
        kinds.append(rng.standard_normal(rows).round(2))
        X = np.column_stack(kinds)[:, rng.permutation(4)[: rng.integers(1, 5)]]
        y = draw(rng, X, rng.choice([2, 2, 3, 4]), rng.choice([1, 4, 20]))
        y = np.unique(y, return_inverse=True)[1]
        if y.any() and np.linalg.matrix_rank(with_ones(X)) > X.shape[1]:
            return X, y


@seeds(in_memory=60, in_parts=15)
def test_infinite_terms_are_those_of_the_full_linear_programs(seed):
    rng = np.random.default_rng(seed)
    X, y = small_table(rng)
    scale = 2.0 ** rng.integers(-20, 20, X.shape[1])
    weight = 10 ** rng.uniform(-3, 3, len(y)) if seed % 3 == 0 else None
    optimum = fit_arrays(sparse.csr_array(X * scale) if seed % 5 == 0 else X * scale, y, weight)
    assert optimum.solution.converged
    assert infinite_by_engine(optimum) == infinite_by_linear_programs(X, y)
    # The probabilities are at their limits only if nothing is left of the gradient.
    assert np.abs(gradient(X, y, optimum.coef * np.r_[1, scale], weight)).max() < 1e-7
    assert fit_arrays(X * scale, y, weight, firth=True).solution.converged


@pytest.fixture
def rare_flag():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40_000, 4))
    y = draw(rng, X)
    X[:, 3] = 0
    X[np.flatnonzero(y == 0)[:3], 3] = 1
    return X, y


def test_a_rare_flag_in_many_rows_leaves_the_other_terms_their_limits(rare_flag):
    X, y = rare_flag
    optimum, others = fit_arrays(X, y), X[:, 3] == 0
    without = fit_arrays(X[others, :3], y[others])
    assert infinite_by_engine(optimum) == {4: -1}
    assert_allclose(optimum.coef[0, :4], without.coef[0], rtol=1e-7)
    assert_allclose(standard_errors(optimum)[:4], standard_errors(without), rtol=1e-7)
    assert probabilities(X[~others], optimum.coef, 2)[:, 1].max() < 1e-12


def test_firths_fit_to_many_rows_solves_the_adjusted_score_equations(rare_flag):
    X, y = rare_flag
    coef = fit_arrays(X, y, firth="auto").coef
    Z, p = with_ones(X), probabilities(X, coef, 2)[:, 1]
    covariance = np.linalg.inv(information(X, coef, 2))
    leverage = p * (1 - p) * np.einsum("ij,jk,ik->i", Z, covariance, Z)
    score = Z.T @ (y - p + leverage * (0.5 - p))
    assert np.sqrt(score @ covariance @ score) < 1e-6


def test_complete_separation_in_many_rows():
    X = np.random.default_rng(0).standard_normal((20_000, 3))
    y = (X @ [1, -2, 0.5] > 0.3).astype(int)
    optimum = fit_arrays(X, y)
    assert infinite_by_engine(optimum) == {0: -1, 1: 1, 2: -1, 3: 1}
    assert_allclose(probabilities(X, optimum.coef, 2)[:, 1], y, atol=1e-12)


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-6, 1e-8])
def test_one_overlapping_pair_is_not_separation(gap):
    x = np.r_[np.linspace(0, 3, 30), 4 + gap, 4, np.linspace(5, 9, 40)]
    y = (np.arange(72) > 30).astype(int)
    optimum = fit_arrays(x[:, None], y)
    assert optimum.separation is None
    assert optimum.solution.converged
    exact = np.linalg.inv(information(x[:, None] - 4, optimum.coef @ [[1, 0], [4, 1]], 2))
    assert standard_errors(optimum)[1] == pytest.approx(np.sqrt(exact[1, 1]), rel=1e-6)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("classes", [2, 3])
def test_an_unpenalised_column_can_separate_a_penalised_model(classes, l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 3))
    y = draw(rng, X, classes)
    X[:, 2] = (y == 1) & (X[:, 2] > 1)
    optimum = fit_arrays(X, y, C=1.0, l1_ratio=l1_ratio, penalty_factor=[1, 1, 0])
    assert optimum.solution.converged
    assert optimum.infinite().reshape(-1, 4).any(axis=0).tolist() == [False, False, False, True]
    assert probabilities(X[X[:, 2] == 1], optimum.coef, classes)[:, 1].min() > 1 - 1e-10


def test_a_bound_stops_separation():
    x = np.linspace(-1, 1, 20)[:, None]
    optimum = fit_arrays(x, (x[:, 0] > 0).astype(int), bounds=(None, 3.0))
    assert optimum.separation is None
    assert optimum.coef[0, 1] == 3.0


@seeds(in_memory=40, in_parts=8)
def test_firths_fit_converges_under_uneven_weights_and_wide_offsets(seed):
    rng = np.random.default_rng(seed)
    x, group = rng.standard_normal(15), np.arange(15) % 3
    X = np.column_stack([x, group == 1, group == 2, x * (group == 1), x * (group == 2)])
    y, offset = np.r_[0, 1, rng.integers(0, 2, 13)], rng.standard_normal(15) * (seed % 4 * 8)
    weight = rng.choice([0.01, 1, 2, 50], 15)
    optimum = fit_arrays(X, y, weight, offset, firth=True)
    Z = with_ones(X)
    eta = Z @ optimum.coef[0] + offset
    p, variance = special.expit(eta), weight * special.expit(eta) * special.expit(-eta)
    leverage = np.square(np.linalg.qr(Z * np.sqrt(variance)[:, None])[0]).sum(axis=1)
    assert optimum.solution.converged
    assert_allclose(Z.T @ (weight * (y - p) + leverage * (0.5 - p)), 0, atol=1e-6)
