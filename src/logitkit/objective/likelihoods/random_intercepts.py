"""The binary likelihood with a random intercept, by adaptive Gauss-Hermite quadrature.

The one extra parameter is the intercepts' standard deviation. The loss is even in it, so it needs
no bound at zero. The gradient is the posterior mean of the score, and the Hessian is that of the
information less the posterior covariance of the score (Louis, JRSS B 1982).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.base import Design
from logitkit.kernels.groups import Posteriors
from logitkit.objective.likelihoods.base import Likelihood
from logitkit.objective.likelihoods.binary import Binary

# The numbers of points that a group may get. A standard deviation of 5 can take over 100.
LADDER = (8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048)
# The error allowed in each group's log-likelihood.
SETTLED = 1e-10
_RUN_ENTRIES = 2**17


@dataclass(frozen=True)
class RandomIntercepts(Likelihood):
    """Rows in order of their `group`. `points` is the size of the rule for each row's group."""

    labels: NDArray[np.int32]
    group: Integers
    points: Integers
    weight: Floats | None = None
    offset: Floats | None = None

    extras = 1

    @property
    def binary(self) -> Binary:
        """The same rows with no random intercept."""
        return Binary(self.labels, self.weight, self.offset)

    @cached_property
    def starts(self) -> Integers:
        """Each group's first row, and then the number of rows."""
        return np.flatnonzero(np.diff(self.group, prepend=-1, append=-1))

    def take(self, rows: slice | Integers) -> Self:
        own = self.binary.take(rows)
        return type(self)(own.labels, self.group[rows], self.points[rows], own.weight, own.offset)

    def merge_outcomes(self) -> Self:
        """One weighted row for each outcome of each group, which serves if nothing else differs."""
        weight = np.bincount(2 * self.group + self.labels, self.weight).astype(np.float64)
        group, labels = np.divmod(kept := np.flatnonzero(weight), 2)
        return type(self)(
            labels.astype(np.int32), group, np.full(len(kept), LADDER[0]), weight[kept]
        )

    def cuts(self, wanted: Integers) -> Integers:
        return self.starts[np.searchsorted(self.starts, wanted)]

    def start(self, columns: int, intercept: bool) -> Floats:
        return np.append(self.binary.start(columns, intercept), 1.0)

    def find_posteriors(self, design: Design, coef: Floats) -> Posteriors:
        weight = np.ones(design.rows) if self.weight is None else self.weight
        return Posteriors(self.starts, self.labels, weight, self._eta(design, coef[:-1]), coef[-1])

    def count_points(self, design: Design, coef: Floats, error: float) -> Integers:
        """For each row, the fewest points at which its group's loss has settled to this `error`."""
        found, sizes = self.find_posteriors(design, coef), np.diff(self.starts)
        unsettled, points = np.arange(len(sizes)), np.full(len(sizes), LADDER[0])
        found.integrate(unsettled, LADDER[0], with_means=False)
        for more in LADDER[1:]:
            before = found.loss[unsettled]
            found.integrate(unsettled, more, with_means=False)
            # The loss of a large group has more rounding than the error allowed.
            is_moving = np.abs(found.loss[unsettled] - before) > error + 1e-13 * np.abs(before)
            if not len(unsettled := unsettled[is_moving]):
                break
            points[unsettled] = more
        return np.repeat(points, sizes)

    def _integrate(
        self, design: Design, coef: Floats, with_scores: bool
    ) -> tuple[Posteriors, Floats]:
        """The posteriors, and if asked the sum of the covariances of their scores."""
        found, points = self.find_posteriors(design, coef), self.points[self.starts[:-1]]
        covariance = np.zeros((len(coef) * with_scores,) * 2)
        for count in np.unique(points).tolist():
            chosen = np.flatnonzero(points == count)
            if not with_scores:
                found.integrate(chosen, count, with_means=True)
                continue
            # In runs, whose columns and scores are small enough to hold densely.
            work = np.cumsum(np.diff(self.starts)[chosen] + count) * len(coef) // _RUN_ENTRIES
            for run in np.split(chosen, 1 + np.flatnonzero(np.diff(work))):
                X = design.take(found.list_rows(run)).toarray()
                covariance += found.integrate(run, count, True, X)
        return found, covariance

    def _add_up(self, design: Design, found: Posteriors) -> tuple[float, Floats]:
        residual, by_z = found.means.T[:2]
        return float(found.loss.sum()), np.append(design.rmatvec(residual[None]), by_z.sum())

    def evaluate(self, design: Design, coef: Floats) -> tuple[float, Floats]:
        return self._add_up(design, self._integrate(design, coef, with_scores=False)[0])

    def expansion(self, design: Design, coef: Floats) -> tuple[float, Floats, Floats]:
        found, covariance = self._integrate(design, coef, with_scores=True)
        curvature, by_z, by_square = found.means.T[2:]
        across = design.rmatvec(by_z[None])
        information = np.block([[design.gram(curvature), across.T], [across, by_square.sum()]])
        return *self._add_up(design, found), information - covariance

    def hessian(self, design: Design, coef: Floats) -> Floats:
        return self.expansion(design, coef)[2]

    def residuals(self, design: Design, coef: Floats) -> Floats:
        return self._integrate(design, coef, with_scores=False)[0].means.T[:1]

    def row_curvature(self, design: Design, coef: Floats) -> Floats:
        return self._integrate(design, coef, with_scores=False)[0].means[:, 2]

    # Margins are those of the columns alone, since only they can separate the rows.

    @property
    def margin_count(self) -> int:
        return len(self.labels)

    def margins(self, design: Design, coef: Floats, with_offset: bool) -> Floats:
        return self.binary.margins(design, coef[:-1], with_offset)

    def largest_move(self, design: Design, limit: float, start: Floats, end: Floats) -> float:
        return max(super().largest_move(design, limit, start, end), abs(float(end[-1] - start[-1])))

    def margin_gram(self, design: Design, chosen: Flags) -> Floats:
        return np.pad(self.binary.margin_gram(design, chosen), (0, 1))

    def in_limit(self, separated: Flags) -> Self:
        return replace(self, offset=self.binary.in_limit(separated).offset)
