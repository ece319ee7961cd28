"""The typed front of the kernels that integrate over a random intercept."""

import ctypes
from functools import cache
from itertools import product

import numpy as np
from scipy import linalg

from logitkit.arrays import Floats, Integers
from logitkit.kernels import calls
from logitkit.kernels.calls import call, check_array


class _Groups(ctypes.Structure):
    """`Groups` of random_intercepts.cpp."""

    _fields_ = (
        *product(("starts", "labels", "weight", "eta"), [ctypes.c_void_p]),
        ("sd", ctypes.c_double),
        *product(("mode", "spread"), [ctypes.c_void_p]),
    )


@cache
def make_rule(count: int) -> tuple[Floats, Floats]:
    """Gauss and Hermite's nodes for a standard normal, and the log of each weight over its density
    there, as a share of that at zero.

    The weights themselves would underflow, so their polynomials' recurrence is rescaled as it goes.
    """
    nodes = linalg.eigvalsh_tridiagonal(np.zeros(count), np.sqrt(np.arange(1.0, count)))
    before, value, logs = np.zeros(count), np.ones(count), np.zeros(count)
    for degree in range(1, count):
        before, value = value, (nodes * value - np.sqrt(degree - 1) * before) / np.sqrt(degree)
        size = np.hypot(before, value)
        before, value, logs = before / size, value / size, logs + np.log(size)
    return nodes, nodes**2 / 2 - np.log(count) - 2 * (logs + np.log(np.abs(value)))


class Posteriors:
    """Each group's standard normal z, given its rows, whose log odds are `eta` plus `sd` times z.

    The groups' rows lie between `starts`. `mode` and `spread` are those of a normal approximation.
    `integrate` fills in each group's `loss` and, if asked, five `means` for each row: of its
    residual times 1 and z, and of its curvature times 1, z and z squared.
    """

    def __init__(
        self, starts: Integers, labels: Integers, weight: Floats, eta: Floats, sd: float
    ) -> None:
        groups, rows = len(starts) - 1, len(eta)
        if starts[0] != 0 or starts[-1] != rows or (np.diff(starts) < 0).any():
            raise ValueError("The groups' starts must ascend from 0 to the number of rows.")
        self.starts = check_array(starts, (groups + 1,), np.dtype(np.int64))
        self.mode, self.spread, self.loss = np.empty((3, groups))
        self.means = np.empty((rows, 5))
        labels = check_array(labels, (rows,), np.dtype(np.int32))
        self._inputs = self.starts, labels, check_array(weight, (rows,)), check_array(eta, (rows,))
        outputs = self.mode.ctypes.data, self.spread.ctypes.data
        self._groups = _Groups(*(own.ctypes.data for own in self._inputs), sd, *outputs)
        call(calls.library.find_modes, ctypes.addressof(self._groups), groups)

    def list_rows(self, chosen: Integers) -> Integers:
        """The rows of some groups, in turn."""
        sizes = self.starts[chosen + 1] - self.starts[chosen]
        return np.asarray(
            np.repeat(self.starts[chosen + 1] - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
        )

    def integrate(
        self, chosen: Integers, points: int, with_means: bool, X: Floats | None = None
    ) -> Floats:
        """Integrate some groups by so many points, which is a multiple of 8.

        Given `X`, the columns of their rows, it returns the sum of the posterior covariances of the
        groups' scores, in those columns and then in sd.
        """
        if points % 8 or not ((chosen >= 0) & (chosen < len(self.loss))).all():
            raise ValueError("Only these groups can be integrated, and by a multiple of 8 points.")
        width, scores = 0, np.zeros((0, 0))
        if X is not None:
            X = check_array(X, (len(self.list_rows(chosen)), width := X.shape[1]))
            scores = np.zeros((width + 1, len(chosen) * points))
        groups = (
            ctypes.addressof(self._groups),
            len(chosen),
            check_array(chosen, chosen.shape, np.dtype(np.int64)),
        )
        outputs = (
            self.loss,
            self.means if with_means else None,
            width,
            X,
            None if X is None else scores,
        )
        call(calls.library.integrate_groups, *groups, points, *make_rule(points), *outputs)
        return scores @ scores.T
