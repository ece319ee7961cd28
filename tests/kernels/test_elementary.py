"""The kernels' own exp and log1p, seen through the loss of rows that have only an offset."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from logitkit.kernels.calls import Matrix

pytestmark = pytest.mark.usefixtures("variant")

ULP = np.finfo(float).eps
MARGINS = np.concatenate([[0.0], np.geomspace(1e-300, 708, 300), np.linspace(0, 708, 500)])


def terms(margins):
    matrix = Matrix(np.empty((len(margins), 0)), np.empty(0))
    return matrix.binary_loss(np.zeros(1), np.ones(len(margins), "i4"), None, margins, True)


@pytest.mark.parametrize("rows", [1, 32], ids=["scalar", "vector"])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_loss_and_residual_are_right_to_a_few_units_in_the_last_place(rows, sign):
    found = [terms(np.full(rows, margin)) for margin in sign * MARGINS]
    assert_allclose([own[0] / rows for own in found], np.logaddexp(0, -sign * MARGINS), 8 * ULP)
    assert_allclose([-own[1][0] / rows for own in found], 1 / (1 + np.exp(sign * MARGINS)), 8 * ULP)


def test_so_is_the_curvature():
    odds = np.exp(-MARGINS)
    assert_allclose(terms(MARGINS)[2], odds / (1 + odds) ** 2, rtol=6 * ULP)


@pytest.mark.parametrize("rows", [1, 32])
def test_certain_rows_have_no_loss_and_nan_is_passed_on(rows):
    for margin in (709.0, 1e100, np.inf):
        value, gradient, curvature, _ = terms(np.full(rows, margin))
        assert (value, gradient[0], curvature.max()) == (0, 0, 0)
    value, gradient, curvature, _ = terms(np.full(rows, np.nan))
    assert np.isnan([value, *gradient, *curvature]).all()


def test_a_nearly_certain_class_keeps_its_small_loss():
    matrix, offset = Matrix(np.empty((32, 0)), np.empty(0)), np.tile([[0.0], [100], [1]], 32)
    value, gradient, _ = matrix.multinomial_loss(
        np.zeros((3, 1)), 3, np.ones(32, "i4"), None, offset
    )
    others = np.exp([-100.0, -99.0])
    assert_allclose(value / 32, others.sum(), rtol=8 * ULP)
    assert_allclose(gradient[:, 0] / 32, [others[0], -others.sum(), others[1]], rtol=8 * ULP)
