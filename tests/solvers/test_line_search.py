import numpy as np

from logitkit.objective.loss import Point
from logitkit.solvers.line_search import line_search


class Curve:
    def __init__(self, value, slope):
        self.value, self.slope, self.evaluations = value, slope, 0

    def evaluate(self, coef):
        self.evaluations += 1
        return Point(coef, self.value(coef[0]), np.array([self.slope(coef[0])]))

    def search(self, step):
        point = self.evaluate(np.zeros(1))
        slope = point.gradient[0] * step
        return line_search(self.evaluate, point, np.array([step]), slope, extend=False)


def test_a_step_over_a_concave_stretch_is_not_cut_to_nothing():
    # A dip near 0.3, and beyond it a plateau whose tangent passes above the start.
    curve = Curve(
        lambda t: 10 + np.tanh(3 * (t - 0.3) ** 2),
        lambda t: 6 * (t - 0.3) / np.cosh(3 * (t - 0.3) ** 2) ** 2,
    )
    assert 0.03 < curve.search(1.0).coef[0] < 0.6


def test_a_vastly_long_step_is_cut_in_a_few_trials():
    curve = Curve(
        lambda t: 1e20 + np.hypot(1e9, t - 5e9), lambda t: (t - 5e9) / np.hypot(1e9, t - 5e9)
    )
    assert 0 < curve.search(1e21).coef[0] < 1e10
    assert curve.evaluations < 8


def test_no_point_is_returned_where_none_is_better():
    assert Curve(lambda t: 1.0 if t == 0 else np.inf, lambda t: -1.0).search(1.0) is None
