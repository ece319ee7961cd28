"""Binary logistic regression with a normal random intercept for each group, as `glmer` of R's lme4.

The one extra parameter is the intercepts' standard deviation, sd. `eta` has two rows: the log odds
of the event, and the standard deviation of what is unknown about them. That is sd for a new group,
whose probability is the mean over all groups. A known group has its own intercept added, and zero.
`Family` documents the methods of `Mixed`.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
from scipy import special

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.compiled import design_of
from logitkit.design.features import Features
from logitkit.families.base import Label, Linear, Prediction, SavedFamily, SavedGroups
from logitkit.families.nominal import Nominal
from logitkit.families.outcomes import CaseRows, Outcomes
from logitkit.families.roles import Roles, StrataCounts
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Cases
from logitkit.objective.likelihoods.binary import Binary
from logitkit.objective.likelihoods.random_intercepts import LADDER, SETTLED, RandomIntercepts
from logitkit.partitions import Partitions

_RUN = 2**12


@dataclass(frozen=True)
class Mixed(Nominal):
    """A binary model with an intercept for each group of the `column`, as `groups` lists."""

    kind = "mixed"
    has_firth = False
    has_penalty = False
    exclusions: ClassVar[Mapping[str, str]] = {
        "influence measures": "its rows are not independent",
        "bootstrap validation": "a group's intercept is learned from the rows that would judge it",
        **dict.fromkeys(
            ("HC0 covariance", "HC1 covariance", "HC3 covariance"),
            "the random intercept already allows for the groups",
        ),
    }
    extras_title, extras_kind = "Random intercept", "sd"
    coefficient_note = "Odds ratios compare rows of the same group."
    probability_note = (
        "Probabilities use a known group's intercept, and average over a new group's."
    )
    divergence_note = (
        "The data are separated within the groups: given the terms, each group's outcomes are "
        "predicted perfectly, so the standard deviation of the random intercept is infinite and "
        "the estimates mean nothing. If the outcome belongs to the group, fit one row for each."
    )

    column: str = ""
    groups: SavedGroups | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        return self.kind

    @property
    def extras(self) -> tuple[str, ...]:
        return (f"sd({self.column})",)

    @property
    def known_groups(self) -> Mapping[str, tuple[Label, ...]]:
        return {self.column: () if self.groups is None else self.groups.labels}

    def describe_rows(self, rows: int) -> Iterator[tuple[str, str]]:
        yield "Groups", f"{self.column}: {len(self.known_groups[self.column]):,}"

    def save(self) -> SavedFamily:
        return SavedFamily(self.kind, self.classes, self.baseline, self.groups)

    @classmethod
    def load(cls, saved: SavedFamily, roles: Roles, counts: StrataCounts | None) -> Self:
        if roles.random is None or (own := saved.groups) is None or len(saved.classes) != 2:
            raise ValueError("the random intercept is not valid.")
        if not len(set(own.labels)) == len(own.labels) == len(own.modes) == len(own.errors):
            raise ValueError("the list of groups is not valid.")
        return replace(super().load(saved, roles, counts), column=roles.random, groups=own)

    def arrange(self, outcomes: Outcomes, frame: pd.DataFrame, roles: Roles) -> Outcomes:
        group, labels = pd.factorize(frame[self.column], sort=True)
        if len(labels) < 2:
            raise ValueError(
                f"{self.column!r} has one group; a random intercept needs two or more."
            )
        if np.bincount(group, outcomes.totals).max() <= 1:
            raise ValueError(
                f"Each group of {self.column!r} has a single outcome, so the spread between groups "
                "cannot be told from that within them. Leave the random intercept out."
            )
        values = {own.name: getattr(outcomes, own.name) for own in fields(outcomes)}
        return _GroupedOutcomes(**values, group=group, labels=labels.tolist())

    def build_cases(self, features: Features, outcomes: Outcomes) -> Cases:
        ordered, likelihood = super().build_cases(features, outcomes)
        own, group = cast(Binary, likelihood), cast(Integers, outcomes.case_units)
        if outcomes.trials is None:
            ordered = features.take(outcomes.cases.row)
        points = np.full(len(group), LADDER[0])
        return Cases(ordered, RandomIntercepts(own.labels, group, points, own.weight, own.offset))

    def complete(self, optimum: Optimum, outcomes: Partitions[Outcomes]) -> Self:
        whole, coef = optimum.loss.rows.partitions.whole(), optimum.solution.coef
        found = cast(RandomIntercepts, whole.likelihood).find_posteriors(whole.design, coef)
        labels = cast(_GroupedOutcomes, outcomes.whole()).labels
        named = tuple(own if isinstance(own, str | int | float) else str(own) for own in labels)
        modes, errors = (
            tuple((coef[-1] * own + 0.0).tolist()) for own in (found.mode, found.spread)
        )
        return replace(
            self, groups=SavedGroups(named, modes, errors, -cast(float, optimum.boundary))
        )

    def log_likelihood(self, cases: Cases, outcomes: Outcomes, eta: Floats) -> float:
        own, coef = cast(RandomIntercepts, cases.likelihood), np.array([1.0, eta[1, 0]])
        design = design_of(eta[:1].T)
        settled = replace(own, points=own.count_points(design, coef, SETTLED))
        return -settled.evaluate(design, coef)[0]

    def uncentre(self, parameters: Floats, centre: Floats) -> Floats:
        return np.concatenate([super().uncentre(parameters[:-1], centre), parameters[-1:]])

    def centre_contrast(self, contrast: Floats, centre: Floats) -> Floats:
        return np.append(super().centre_contrast(contrast[:-1], centre), contrast[-1])

    def expand(self, parameters: Floats) -> Floats:
        # The second row of `eta` is sd times the column of ones.
        return np.concatenate([parameters, np.zeros_like(parameters[2:])])

    def add_extras(self, eta: Floats, extras: Floats) -> Floats:
        return np.vstack([eta, np.full(eta.shape[1], extras[0])])

    def _signs(self) -> Floats:
        """Whether each class's log odds are the event's, or those negated."""
        return np.where(np.arange(2) == self.event, 1.0, -1.0)[:, None]

    def probabilities(self, eta: Floats) -> Floats:
        return np.asarray(special.expit(self.log_odds(eta)))

    def log_odds(self, eta: Floats) -> Floats:
        return np.asarray(self._signs() * _average(eta, derivatives=0)[0])

    def log_odds_gradient(self, eta: Floats, position: int) -> Floats:
        _, slope, bend = _average(eta, derivatives=2)
        # By Stein's lemma, the derivative in sd is sd times the second in the log odds.
        return np.asarray(self._signs()[position] * [slope, eta[1] * bend])

    def slope_gradient(self, eta: Floats, position: int, change: Floats) -> Floats:
        log_odds, _, bend, twist = _average(eta, derivatives=3)
        variance = special.expit(log_odds) * special.expit(-log_odds)
        return np.asarray(self._signs()[position] * variance * change[0] * [bend, eta[1] * twist])

    def condition(
        self, alone: Prediction, linear: Linear, frame: pd.DataFrame, rows: Flags
    ) -> Prediction:
        assert self.groups is not None
        group = frame[self.column].to_numpy()[rows]
        mode, error = (
            np.append(own, 0.0)[group] for own in (self.groups.modes, self.groups.errors)
        )
        eta = np.array([alone.eta[0] + mode, alone.eta[1] * (group < 0)])
        return Prediction(self, eta, alone.features, variance=error**2)


@dataclass(frozen=True, kw_only=True)
class _GroupedOutcomes(Outcomes):
    """Training outcomes in groups. `group` gives each row's position among the `labels`."""

    group: Integers
    labels: list[Any]

    @cached_property
    def cases(self) -> CaseRows:
        """In order of group."""
        row, labels, weight = Outcomes.cases.func(self)  # type: ignore[attr-defined]
        order = np.argsort(self.group[row], kind="stable")
        return CaseRows(row[order], labels[order], None if weight is None else weight[order])

    @property
    def case_units(self) -> Integers:
        return self.group[self.cases.row]


def _average(eta: Floats, derivatives: int) -> Floats:
    """The log odds of P, the mean of expit(eta[0] + eta[1] z) over a standard normal z. Below them
    are so many derivatives of P in eta[0], each over P (1 - P).

    The integrand is smooth, so the trapezoidal rule converges exponentially. It is taken for the
    less likely class and divided by the odds at z = 0, which keeps its digits far out in a tail.
    """
    sd, centre = float(eta[1].max(initial=0.0)), np.clip(eta[0], -1e300, 1e300)
    step = 0.65 / max(sd, 1.0)
    # In a tail, the integrand peaks as far out as this.
    peak = min(sd, float(np.abs(centre).max(initial=0.0)) / max(sd, 1.0))
    z = step * np.arange(-math.ceil(8 / step), math.ceil((8 + peak) / step) + 1)
    logs, means = np.empty(len(centre)), np.empty((derivatives, len(centre)))
    is_known = eta[1] == 0
    for rows, shifts, weights in (
        (np.flatnonzero(is_known), np.zeros(1), np.zeros(1)),
        (np.flatnonzero(~is_known), sd * z, math.log(step / math.sqrt(2 * math.pi)) - z**2 / 2),
    ):
        for run in np.array_split(rows, 1 + len(rows) // _RUN):
            inner = shifts[:, None] - np.abs(centre[run])
            terms = (weights + shifts)[:, None] - np.logaddexp(0.0, inner)
            top = terms.max(axis=0)
            shares = np.exp(terms - top)
            logs[run] = top + np.log(total := shares.sum(axis=0)) - np.abs(centre[run])
            if derivatives:
                p = special.expit(inner)
                factors = (1.0, 1 - 2 * p, 1 - 6 * p * (1 - p))[:derivatives]
                means[:, run] = [(shares * (1 - p) * own).sum(axis=0) / total for own in factors]
    rest, side = -np.expm1(logs), np.where(centre > 0, -1.0, 1.0)
    means[1:2] *= side
    return np.vstack([np.where(is_known, centre, side * (logs - np.log(rest))), means / rest])
