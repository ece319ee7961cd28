"""The choice of method, and how closely each method keeps to `tol`."""

import numpy as np
import pytest
from engine_support import draw, fit_arrays, problem_of, violation

from logitkit.fitting import strategy, working_set
from logitkit.fitting.path import trace_path
from logitkit.fitting.settings import DEFAULT_TOL, Settings
from logitkit.fitting.strategy import Workload, choose_strategy
from logitkit.messages import Option, message_of

SMALL = Workload(coefficients=10, hessian_cost=2.0, is_binary=True)
WIDE = Workload(coefficients=2000, hessian_cost=200.0, is_binary=True)
RIDGE = WIDE._replace(has_ridge=True)
ON_DISK = SMALL._replace(in_memory=False, is_fused=True)


@pytest.mark.parametrize(
    ("work", "pilot", "start", "steps"),
    [
        (SMALL, "none", "discriminant", "cholesky"),
        (SMALL._replace(has_ridge=True), "none", "discriminant", "cholesky"),
        (SMALL._replace(is_warm=True), "none", "given", "cholesky"),
        (SMALL._replace(is_binary=False), "none", "given", "cholesky"),
        (SMALL, "start", "pilot", "cholesky"),
        (SMALL, "factor", "pilot", "pilot's factor"),
        (SMALL._replace(has_free_hessian=True), "start", "pilot", "cholesky"),
        (SMALL._replace(has_free_hessian=True), "factor", "refined pilot", "pilot's factor"),
        (SMALL._replace(has_free_hessian=True, is_pilot=True), "factor", "pilot", "pilot's factor"),
        (ON_DISK, "start", "given", "cholesky"),
        (ON_DISK, "factor", "pilot", "cholesky"),
        (ON_DISK._replace(has_free_hessian=True), "factor", "refined pilot", "pilot's factor"),
        (WIDE, "none", "given", "cholesky"),
        (RIDGE, "none", "given", "cg, then cholesky"),
        (RIDGE, "start", "pilot", "cg, then cholesky"),
        (RIDGE, "factor", "pilot", "pilot's factor"),
        (WIDE._replace(coefficients=5000), "none", "given", "cholesky"),
        (WIDE._replace(coefficients=5001), "none", "given", "cg"),
        (RIDGE._replace(coefficients=5001), "none", "given", "cg"),
        (RIDGE._replace(coefficients=5001, suits_row_space=True), "none", "row space", "cg"),
    ],
)
def test_the_table_of_strategies(work, pilot, start, steps):
    assert choose_strategy(work, pilot) == (start, steps)


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((800, 1200))
    return X, draw(rng, X, strength=3)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.1])
@pytest.mark.parametrize("tol", [1e-3, 1e-10, DEFAULT_TOL, None])
def test_only_the_default_tol_is_widened(wide, l1_ratio, tol, monkeypatch):
    solver, seen = strategy.newton, []

    def record(objective, directions, start, stopping):
        seen.append(stopping.tol)
        return solver(objective, directions, start, stopping)

    monkeypatch.setattr(working_set if l1_ratio else strategy, "newton", record)
    assert fit_arrays(*wide, C=0.1, l1_ratio=l1_ratio, tol=tol).solution.converged
    if tol is None:
        assert DEFAULT_TOL < max(seen) <= 30 * DEFAULT_TOL
    else:
        assert set(seen) == {tol}


@pytest.mark.parametrize("tol", [1e-3, 1e-5, 1e-7, 1e-8, 1e-10])
def test_conjugate_gradients_end_within_a_given_tol(wide, tol):
    (X, y), C = wide, 0.1
    coef = fit_arrays(X, y, C=C, tol=tol).coef[0]
    Z, ridge = np.column_stack([np.ones(len(X)), X]), np.r_[0, np.full(X.shape[1], 1 / C)]
    eta = Z @ coef
    p = 1 / (1 + np.exp(-eta))
    value = np.sum(np.logaddexp(0, eta) - y * eta) + ridge @ coef**2 / 2
    gradient = (p - y) @ Z + ridge * coef
    decrement = gradient @ np.linalg.solve(Z.T * (p * (1 - p)) @ Z + np.diag(ridge), gradient)
    assert np.sqrt(decrement / value) < tol


@pytest.mark.parametrize("l1_ratio", [0.0, 0.1, 1.0])
def test_the_finest_tol_is_reached_by_iterative_steps(wide, l1_ratio):
    optimum = fit_arrays(*wide, C=0.1, l1_ratio=l1_ratio, tol=0.0)
    assert optimum.solution.converged
    assert violation(*wide, optimum.coef, 0.1, l1_ratio) < 1e-10


def test_refusals_carry_their_options_as_data():
    X, y = np.random.default_rng(0).standard_normal((4, 6)), np.arange(4) % 2
    with pytest.raises(ValueError, match=r"Set C \(C=1, say\)") as firth:
        fit_arrays(X, y, firth=True)
    with pytest.raises(ValueError, match="solver='gd' or firth=True") as path:
        trace_path(problem_of(X, y), Settings(solver="gd"), np.ones(1))
    for error, names in ((firth, {"C"}), (path, {"C", "solver", "firth"})):
        assert {x.name for x in message_of(error.value).parts if isinstance(x, Option)} == names
