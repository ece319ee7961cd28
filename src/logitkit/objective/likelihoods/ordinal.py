"""Proportional odds: P(label <= j) = 1 / (1 + exp(eta - cut_j)) (McCullagh, JRSS B 1980).

The first cut is zero, so the intercept stands for it; the others are the extras. With margins
a = eta - (the cut below) and b = (the cut above) - eta, a row's probability is
sigmoid(a) sigmoid(b) (1 - exp(-gap between its cuts)), a product in which nothing cancels.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from logitkit.arrays import Flags, Floats
from logitkit.design.base import Design
from logitkit.objective.likelihoods.classes import CERTAIN, ClassLikelihood

# How a row's two margins move with its linear predictor.
_SIDES = np.array([[1.0], [-1.0]])


def log_probabilities(beyond: Floats) -> Floats:
    """A row for each class, from a row for each cut: the log odds of a label beyond it."""
    beyond = np.clip(beyond, -1e300, 1e300)
    logs = np.zeros((len(beyond) + 1, beyond.shape[1]))
    logs[1:] -= np.logaddexp(0.0, -beyond)
    logs[:-1] -= np.logaddexp(0.0, beyond)
    # Only rounding, beside huge log odds, can close a gap.
    logs[1:-1] += np.log(-np.expm1(np.minimum(np.diff(beyond, axis=0), -1e-300)))
    return logs


@dataclass(frozen=True)
class Ordinal(ClassLikelihood):
    """Ordered classes, each of which has rows. `offset` has two rows, for the margins below and
    above; they are equal until a margin goes to its limit.
    """

    @property
    def extras(self) -> int:  # type: ignore[override]
        return self.classes - 2

    @cached_property
    def _has_margin(self) -> Flags:
        return np.stack([self.labels > 0, self.labels < self.classes - 1])

    @cached_property
    def _between(self) -> Floats:
        """The weight of each row that two cuts hold in, and zero for the others."""
        is_held = self._has_margin[0] & self._has_margin[1]
        if self.offset is not None:
            is_held &= self.offset[0] == self.offset[1]
        return self.weighted(is_held.astype(np.float64))

    @cached_property
    def _between_by_class(self) -> Floats:
        return self._by_class(self._between)

    def _by_class(self, values: Floats) -> Floats:
        return np.bincount(self.labels, values, self.classes).astype(np.float64)

    def _edges(self, coef: Floats) -> Floats:
        """Class k lies between edges k and k + 1."""
        return np.concatenate([[-CERTAIN, 0.0], coef[len(coef) - self.extras :], [CERTAIN]])

    def _gaps(self, coef: Floats) -> Floats:
        return np.where(self._between_by_class > 0, np.diff(self._edges(coef)), np.inf)

    def _both_margins(self, design: Design, coef: Floats, with_offset: bool = True) -> Floats:
        eta, edges = design.matvec(coef[None, : design.columns])[0], self._edges(coef)
        margins = np.stack([eta - edges.take(self.labels), edges[1:].take(self.labels) - eta])
        if with_offset and self.offset is not None:
            margins += _SIDES * self.offset
        return margins

    def start(self, columns: int, intercept: bool) -> Floats:
        totals = self.class_weights()
        cuts = np.log(totals.cumsum()[:-1]) - np.log(totals[::-1].cumsum()[-2::-1])
        coef = np.concatenate([np.zeros(columns), cuts[1:] - cuts[0]])
        coef[0] = -cuts[0] - (0.0 if self.offset is None else np.median(self.offset))
        return coef

    def evaluate(self, design: Design, coef: Floats) -> tuple[float, Floats]:
        gaps = self._gaps(coef)
        if not (gaps > 0).all():
            return np.inf, np.zeros(len(coef))
        margins = self._both_margins(design, coef)
        odds = np.exp(-np.abs(margins))
        loss = self.weighted(np.log1p(odds) - np.minimum(margins, 0.0)).sum()
        loss -= self._between_by_class @ np.log(-np.expm1(-gaps))
        below, above = self.weighted(np.where(margins > 0, odds, 1.0) / (1.0 + odds))
        widening = self._between_by_class / np.expm1(gaps)
        by_cut = (self._by_class(below) + widening)[2:] - (self._by_class(above) + widening)[1:-1]
        return float(loss), np.concatenate([design.rmatvec((above - below)[None])[0], by_cut])

    def _slopes(self, design: Design, coef: Floats) -> Floats:
        return self.weighted(1.0 / (1.0 + np.exp(self._both_margins(design, coef))))

    def _curvatures(self, design: Design, coef: Floats) -> Floats:
        odds = np.exp(-np.abs(self._both_margins(design, coef)))
        return self.weighted(odds / np.square(1.0 + odds))

    def _gap_curvatures(self, coef: Floats) -> Floats:
        return np.asarray(0.25 / np.square(np.sinh(self._gaps(coef) / 2)))

    def residuals(self, design: Design, coef: Floats) -> Floats:
        return np.diff(self._slopes(design, coef), axis=0)

    def margin_scores(self, design: Design, coef: Floats) -> Floats:
        """The derivative of each row's log-likelihood in its margins below and above."""
        widening = self._between / np.expm1(self._gaps(coef)).take(self.labels)
        return np.asarray(self._slopes(design, coef) + widening)

    def margin_information(self, design: Design, coef: Floats) -> tuple[Floats, Floats]:
        """The curvature of each row's loss in each of its margins, and across the two."""
        across = self._between * self._gap_curvatures(coef).take(self.labels)
        return self._curvatures(design, coef) + across, across

    def probabilities(self, design: Design, coef: Floats) -> Floats:
        eta = design.matvec(coef[None, : design.columns])
        eta = eta if self.offset is None else eta + self.offset[0]
        return np.exp(log_probabilities(eta - self._edges(coef)[1:-1, None]))

    def row_curvature(self, design: Design, coef: Floats) -> Floats:
        return np.asarray(self._curvatures(design, coef).sum(axis=0))

    def hessian(self, design: Design, coef: Floats) -> Floats:
        hessian = self._gram(design, self._curvatures(design, coef))
        widths = np.diff(np.eye(self.classes + 1), axis=0)[:, 2:-1]
        by_gap = self._between_by_class * self._gap_curvatures(coef)
        hessian[design.columns :, design.columns :] += (widths.T * by_gap) @ widths
        return hessian

    def _gram(self, design: Design, weight: Floats) -> Floats:
        """A' diag(weight) A, where the rows of A give the margins below and above."""
        across = np.empty((self.extras, design.columns))
        for extra in range(self.extras):
            at_cut = weight[0] * (self.labels == extra + 2) + weight[1] * (self.labels == extra + 1)
            across[extra] = -design.rmatvec(at_cut[None])[0]
        own = np.diag(self._by_class(weight[0])[2:] + self._by_class(weight[1])[1:-1])
        return np.block([[design.gram(weight.sum(axis=0)), across.T], [across, own]])

    @property
    def margin_count(self) -> int:
        return int(np.count_nonzero(self._has_margin))

    def margins(self, design: Design, coef: Floats, with_offset: bool) -> Floats:
        return self._both_margins(design, coef, with_offset).T[self._has_margin.T]

    def _by_side(self, flags: Flags) -> Flags:
        grid = np.zeros(self._has_margin.shape, dtype=bool)
        grid.T[self._has_margin.T] = flags
        return grid

    def margin_gram(self, design: Design, chosen: Flags) -> Floats:
        return self._gram(design, self._by_side(chosen).astype(np.float64))

    def in_limit(self, separated: Flags) -> Self:
        offset = 0.0 if self.offset is None else self.offset
        return replace(self, offset=np.where(self._by_side(separated), CERTAIN * _SIDES, offset))
