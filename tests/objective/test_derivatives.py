"""Gradients and Hessians against finite differences."""

import numpy as np
import pytest
from engine_support import information, problem_of
from numpy.testing import assert_allclose

from logitkit.fitting.reparametrisation import Reparametrisation
from logitkit.objective.firth import FirthLoss
from logitkit.objective.loss import Loss
from logitkit.objective.penalties import Ridge


def setting(classes):
    rng = np.random.default_rng(classes)
    X, y, weight = rng.standard_normal((60, 3)), np.arange(60) % classes, rng.random(60) + 0.5
    problem = problem_of(X, y, weight)
    rows = Reparametrisation.of(problem, centring=False).rows
    return X, weight, rows, rng.standard_normal(rows.size) / 2


def differences(function, coef):
    steps = np.eye(len(coef)) * 1e-5
    return np.array([(function(coef + h) - function(coef - h)) / 2e-5 for h in steps])


@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize("kind", ["plain", "ridge", "firth"])
def test_derivatives(classes, kind):
    _, _, rows, coef = setting(classes)
    objective = Loss(rows, Ridge(np.array([0, 1, 2, 3.0])) if kind == "ridge" else None)
    objective = FirthLoss(objective) if kind == "firth" else objective
    slopes = differences(lambda at: objective.evaluate(at).value, coef)
    assert_allclose(objective.evaluate(coef).gradient, slopes, atol=1e-7)
    curvatures = differences(lambda at: objective.evaluate(at).gradient, coef)
    assert_allclose(objective.hessian(coef), curvatures, atol=1e-7)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_operator_is_the_hessian(classes):
    _, _, rows, coef = setting(classes)
    loss = Loss(rows, Ridge(np.array([0, 1, 2, 3.0])))
    hessian, curvature = loss.hessian(coef), loss.curvature(coef)
    assert_allclose(curvature.diagonal(), hessian.diagonal())
    assert_allclose(curvature.product(coef), hessian @ coef)


@pytest.mark.parametrize("classes", [2, 3])
def test_firths_penalty_is_half_the_log_determinant(classes):
    X, weight, rows, coef = setting(classes)
    half = np.linalg.slogdet(information(X, rows.by_column(coef), classes, weight))[1] / 2
    plain = Loss(rows)
    assert FirthLoss(plain).evaluate(coef).value == pytest.approx(plain.evaluate(coef).value - half)


@pytest.mark.parametrize("classes", [2, 4])
def test_margin_gram_is_that_of_the_margins(classes):
    _, _, rows, _ = setting(classes)
    margins = np.array(
        [rows.partitions.whole().margins(direction) for direction in np.eye(rows.size)]
    ).T
    chosen = np.random.default_rng(0).random(len(margins)) < 0.5
    gram = rows.partitions.whole().margin_gram(chosen)
    assert_allclose(gram, margins[chosen].T @ margins[chosen], atol=1e-12)
