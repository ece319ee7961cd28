"""The proportional-odds model for ordered classes (McCullagh, JRSS B 1980)."""

from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import numpy as np
from scipy import sparse

from logitkit.arrays import Flags, Floats
from logitkit.design.features import Features
from logitkit.families.base import Family, Label
from logitkit.families.outcomes import Outcomes
from logitkit.fitting.problem import Cases
from logitkit.objective.likelihoods.ordinal import Ordinal, log_probabilities
from logitkit.objective.rows import Block


@dataclass(frozen=True)
class ProportionalOdds(Family):
    """P(Y <= j) = expit(threshold_j - x'b), where `classes` run from low to high.

    The thresholds are the extra parameters, and take the intercept's place. `eta` has a row for
    each of them: the log odds of a class above it.
    """

    kind = "ordinal"
    has_own_intercepts = True
    extras_title, extras_kind = "Thresholds", "threshold"
    coefficient_note = (
        "The log odds of a class at or below a threshold are the threshold less the terms, so an "
        "odds ratio above 1 favours higher classes."
    )

    @property
    def predictors(self) -> tuple[Label, ...]:
        return ("higher",)

    @property
    def extras(self) -> tuple[str, ...]:
        return tuple(f"{low}|{high}" for low, high in pairwise(self.classes))

    def describe(self) -> str:
        return " < ".join(map(str, self.classes))

    def has_engine_intercept(self, intercept: bool) -> bool:
        return True

    def build_cases(self, features: Features, outcomes: Outcomes) -> Cases:
        (_, labels, weight), offset = outcomes.cases, outcomes.case_offset
        offset = None if offset is None else np.repeat(offset, 2, axis=0)
        return Cases(features, Ordinal(labels.astype(np.int32), weight, offset, len(self.classes)))

    def find_separating(self, has_class: Flags) -> Flags:
        """A group separates if it lies wholly in the lowest class or wholly in the highest."""
        return np.asarray(~has_class[..., 1:].any(axis=-1) | ~has_class[..., :-1].any(axis=-1))

    def from_engine(self, size: int) -> sparse.csr_array:
        """The engine has an intercept, slopes, and each later threshold's gap from the first."""
        matrix, slopes = sparse.lil_array((size, size)), np.arange(size + 1 - len(self.classes))
        later = np.arange(len(slopes) + 1, size)
        matrix[slopes, slopes + 1] = matrix[later, later] = 1.0
        matrix[len(slopes) :, 0] = -1.0
        return sparse.csr_array(matrix)

    def uncentre(self, parameters: Floats, centre: Floats) -> Floats:
        slopes, thresholds = np.split(parameters, [len(centre)])
        return np.concatenate([slopes, thresholds + centre @ slopes])

    def centre_contrast(self, contrast: Floats, centre: Floats) -> Floats:
        slopes, thresholds = np.split(contrast, [len(centre)])
        return np.concatenate([slopes + thresholds.sum() * centre, thresholds])

    def expand(self, parameters: Floats) -> Floats:
        slopes, thresholds = np.split(parameters, [1 - len(self.classes)])
        return np.concatenate([rows for own in thresholds for rows in (-own[None], slopes)])

    def add_extras(self, eta: Floats, extras: Floats) -> Floats:
        return np.asarray(eta - extras[:, None])

    def probabilities(self, eta: Floats) -> Floats:
        return np.exp(log_probabilities(eta))

    def _log_rest(self, eta: Floats) -> Floats:
        """For each class, the log probability of any other."""
        eta = np.clip(eta, -1e300, 1e300)
        lower = np.insert(-np.logaddexp(0.0, eta), 0, -np.inf, axis=0)
        higher = np.insert(-np.logaddexp(0.0, -eta), len(eta), -np.inf, axis=0)
        return np.asarray(np.logaddexp(lower, higher))

    def log_odds(self, eta: Floats) -> Floats:
        return log_probabilities(eta) - self._log_rest(eta)

    def _signs(self, position: int) -> Floats:
        """A class's probability is that of passing the threshold below, less the one above."""
        return np.diff(np.eye(1, len(self.classes), position)).T

    def log_odds_gradient(self, eta: Floats, position: int) -> Floats:
        signs, variance = self._signs(position), log_probabilities(eta) + self._log_rest(eta)
        logs = np.where(signs != 0, _log_density(eta) - variance[position], -np.inf)
        return np.asarray(signs * np.exp(logs))

    def slope_gradient(self, eta: Floats, position: int, change: Floats) -> Floats:
        curvature = -np.exp(_log_density(eta)) * np.tanh(eta / 2)
        return np.asarray(self._signs(position) * curvature * change)

    def row_scores(self, block: Block, coef: Floats) -> Floats:
        likelihood, rows = cast(Ordinal, block.likelihood), np.arange(block.design.rows)
        below, above = likelihood.margin_scores(block.design, coef)
        scores = np.zeros((len(self.classes) + 1, len(rows)))
        scores[likelihood.labels, rows], scores[likelihood.labels + 1, rows] = below, -above
        return scores[1:-1]

    def row_information(self, block: Block, coef: Floats) -> Floats:
        likelihood, rows = cast(Ordinal, block.likelihood), np.arange(block.design.rows)
        own, across = likelihood.margin_information(block.design, coef)
        low, high = likelihood.labels, likelihood.labels + 1
        information = np.zeros((len(self.classes) + 1, len(self.classes) + 1, len(rows)))
        information[low, low, rows], information[high, high, rows] = own
        information[low, high, rows] = information[high, low, rows] = -across
        return information[1:-1, 1:-1]


def _log_density(eta: Floats) -> Floats:
    size = np.minimum(np.abs(eta), 1e300)
    return np.asarray(-size - 2 * np.log1p(np.exp(-size)))
