"""A row with a huge entry is a linear constraint on the fit to the other rows."""

from dataclasses import replace

import numpy as np
import pytest
from engine_support import draw, fit_arrays, probabilities, problem_of, with_ones
from numpy.testing import assert_allclose
from scipy import optimize, sparse

from logitkit import LogisticRegression
from logitkit.fitting.fit import fit, fit_path
from logitkit.fitting.problem import Problem
from logitkit.fitting.settings import Settings
from logitkit.objective.likelihoods.ordinal import Ordinal
from logitkit.solvers.solution import Status

SETTINGS = {
    "none": {},
    "ridge": {"C": 0.5},
    "bounds": {"bounds": (-0.6, 5)},
    "free column": {"C": 0.2, "l1_ratio": 1.0, "penalty_factor": [0, 1, 1]},
    "elastic net": {"C": 0.5, "l1_ratio": 0.5},
}


def ordinary(classes):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((150, 3))
    return X, draw(rng, X, classes, 1.5)


def constrained_fit(X, y, far, labels, shape, settings):
    """By SLSQP: no class outscores a far row's label along that row. Coefficients are split into
    positive and negative parts, which makes the lasso smooth.
    """
    settings, unit = Settings(**settings), np.eye(y.max() + 1)
    factor = np.r_[0, np.ones(3) * (settings.penalty_factor or 1)] / settings.C
    lasso, ridge = factor * settings.l1_ratio, factor * (1 - settings.l1_ratio)

    def value(parts):
        up, down = parts.reshape(2, *shape)
        p = probabilities(X, coef := up - down, len(unit))
        slope = (p - unit[y])[:, -shape[0] :].T @ with_ones(X) + ridge * coef
        penalty = np.sum(lasso * (up + down) + ridge * coef**2 / 2)
        loss = penalty - np.log(p[np.arange(len(y)), y]).sum()
        return loss / len(y), np.ravel([lasso + slope, lasso - slope]) / len(y)

    walls = np.array(
        [
            np.kron((unit[label] - other)[-shape[0] :], np.r_[0, row / np.abs(row).max()])
            for row, label in zip(far, labels, strict=True)
            for other in np.delete(unit, label, axis=0)
        ]
    )
    lower, upper = settings.bounds or (-np.inf, np.inf)
    limits = [np.tile([np.inf, *[limit] * 3], shape[0]) for limit in (upper, -lower)]
    result = optimize.minimize(
        value,
        np.zeros(2 * np.prod(shape)),
        jac=True,
        bounds=optimize.Bounds(0, np.concatenate(limits)),
        constraints=optimize.LinearConstraint(np.hstack([walls, -walls]), 0, np.inf),
        options={"ftol": 1e-15, "maxiter": 1000},
    )
    return np.subtract(*result.x.reshape(2, *shape))


def assert_constrained(far, labels, classes, settings, form=np.asarray):
    (X, y), far = ordinary(classes), np.array(far, dtype=float)
    optimum = fit_arrays(form(np.vstack([X, far])), np.r_[y, labels], **settings)
    wanted = constrained_fit(X, y, far, labels, optimum.coef.shape, settings)
    assert optimum.solution.converged
    assert optimum.separation is None
    assert_allclose(*(probabilities(X, own, classes) for own in (optimum.coef, wanted)), atol=2e-5)
    assert probabilities(far, optimum.coef, classes)[np.arange(len(far)), labels].min() > 0.999


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
@pytest.mark.parametrize(("classes", "label"), [(2, 0), (2, 1), (3, 0), (3, 1), (3, 2)])
@pytest.mark.parametrize("row", [[1e12, 0, 0], [-1e30, 0, 0], [1e20, -1e20, 1e20]], ids=str)
def test_one_far_row(row, classes, label, settings):
    assert_constrained([row], [label], classes, settings)


@pytest.mark.usefixtures("anywhere")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["none", "free column"])
def test_several_sizes_in_any_storage(name, form):
    assert_constrained(np.diag([1e30, -1e9, 1e17]), [2, 1, 1], 3, SETTINGS[name], form)


@pytest.mark.parametrize("name", ["none", "bounds", "free column"])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_fill_value_in_every_class_makes_its_column_an_indicator(classes, name):
    X, y = ordinary(classes)
    X[:20, 0] = 1e25
    optimum = fit_arrays(X, y, **SETTINGS[name])
    wanted = fit_arrays(np.column_stack([X[:, 0] == 1e25, X[:, 1:]]), y, **SETTINGS[name])
    assert optimum.solution.converged
    assert_allclose(
        probabilities(X, optimum.coef, classes),
        probabilities(np.column_stack([X[:, 0] == 1e25, X[:, 1:]]), wanted.coef, classes),
        atol=1e-6,
    )


def test_terms_that_cannot_cancel_are_reported():
    X, y = ordinary(3)
    far, labels = np.array([[-1e25, 0, 0]] * 3), [1, 2, 2]
    optimum = fit_arrays(np.vstack([X, far]), np.r_[y, labels], C=0.5)
    wanted = constrained_fit(X, y, far, labels, (3, 4), {"C": 0.5})
    assert np.abs(wanted[:, 1]).max() > 0.1
    assert optimum.solution.status is Status.STALLED
    assert_allclose(optimum.coef[:, 1:], wanted[:, 1:], atol=1e-4)


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
@pytest.mark.parametrize("size", [1e28, -1e28])
def test_ordinal(size, settings):
    X, _ = ordinary(2)
    y = np.digitize(X.sum(axis=1) + np.random.default_rng(0).logistic(size=150), [-1, 1])

    def ordinal(X, y):
        likelihood = Ordinal(y.astype(np.int32), classes=3)
        return fit(
            Problem.of(problem_of(X, y).features, likelihood, True, str), Settings(**settings)
        )

    optimum = ordinal(np.vstack([X, [size, 0, 0]]), np.r_[y, 2])
    # On its wrong side, the row holds the first slope at zero.
    wanted = ordinal(X * [size > 0, 1, 1], y)
    assert optimum.solution.converged
    assert_allclose(optimum.coef, wanted.coef, atol=1e-6)


@pytest.mark.parametrize("name", ["ridge", "free column"])
def test_a_path(name):
    X, y = ordinary(3)
    far, settings, Cs = np.array([[1e20, 0, 0]]), SETTINGS[name], np.array([0.05, 0.5, 5])
    path = fit_path(problem_of(np.vstack([X, far]), np.r_[y, 1]), Settings(**settings), Cs)
    for C, optimum in zip(Cs, path, strict=True):
        wanted = constrained_fit(X, y, far, [1], (3, 4), settings | {"C": C})
        assert optimum.solution.converged
        assert optimum.settings == replace(Settings(**settings), C=C)
        assert_allclose(probabilities(X, optimum.coef, 3), probabilities(X, wanted, 3), atol=2e-5)


@pytest.mark.parametrize(("count", "size"), [(5, 1e7), (20, 1e6)])
def test_rows_that_are_huge_throughout_act_as_constraints(count, size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 50))
    y = X @ rng.normal(size=50) / 3 + rng.logistic(size=2000) > 0
    signed = np.column_stack([X, np.ones(2000)]) * (2.0 * y - 1)[:, None]
    walls = optimize.LinearConstraint(signed[:count] * (np.arange(51) < 50), lb=0)

    def objective(coef):
        return np.logaddexp(0, -signed[count:] @ coef).sum() + coef[:-1] @ coef[:-1] / 2

    best = optimize.minimize(objective, np.zeros(51), method="SLSQP", constraints=walls, tol=1e-10)
    X[:count] *= size
    model = LogisticRegression().fit(X, y)
    assert model.predict(X[:count]).tolist() == y[:count].tolist()
    assert objective(np.append(model.coef_, model.intercept_)) == pytest.approx(best.fun, rel=2e-6)
