"""`C="cv"`: choosing C by the least log loss in stratified cross-validation."""

from __future__ import annotations

import copy
from functools import partial

import numpy as np
import pandas as pd

from logitkit.arrays import Floats, Integers
from logitkit.diagnoses import ConvergenceWarning, warn
from logitkit.families.roles import Roles
from logitkit.fitting.path import choose, choose_grid, held_out_losses, map_folds, trace_path
from logitkit.fitting.problem import Problem
from logitkit.fitting.settings import Settings
from logitkit.formula.parser import Formula
from logitkit.messages import mention
from logitkit.model.prepare import CodedRows
from logitkit.model.progress import bar
from logitkit.model.reweighting import Reweighting
from logitkit.partitions.progress import watch_steps

FOLDS = 5
_STEPS = 40


class TooFewRows(ValueError):
    """Fewer than two folds can be both trained and scored."""


def choose_C(folds: CaseFolds, settings: Settings) -> float:
    """Choose C for rows coded for a penalty."""
    whole = folds.whole(settings)
    Cs = choose_grid(whole, [settings], _STEPS)
    unconverged: list[ConvergenceWarning] = []
    fits = len(folds.numbers) * len(np.unique(Cs))
    with bar("Cross-validating", fits) as update, watch_steps(None):

        def losses(number: int) -> Floats:
            training, held_out = folds.problems(number, settings)
            path = trace_path(training, settings, Cs, partial(update, advance=1))
            unconverged.extend(f for f in path.warnings if isinstance(f, ConvergenceWarning))
            return held_out_losses(path, held_out)

        by_fold = np.array(map_folds(losses, folds.numbers, whole))
    for warning in unconverged[:1]:
        warn(ConvergenceWarning(f"In cross-validation: {warning}"))
    return float(Cs[choose(by_fold[:, None], Cs)[1]])


class CaseFolds:
    """Stratified folds of the cases, which are the same in every run.

    The cases are the rows or, with trials, their two outcomes. Repeats and trials are shared out
    one by one, as if each had its own row. Clusters, matched sets and rows with sampling weights
    stay whole. `held` has each fold's held-out weight in each case.
    """

    def __init__(self, formula: Formula, coded: CodedRows, roles: Roles, missing: str) -> None:
        self._rows = Reweighting(formula, coded, roles, missing)
        self._has_clusters = roles.cluster is not None
        row, self._labels, _ = coded.outcomes.cases
        random, self.weight = np.random.default_rng(0), self._rows.weight
        # Each case's unit, which goes whole into one fold.
        self._units = row if roles.sampling else np.arange(len(row))
        if roles.groups:
            self._units = pd.factorize(coded.frame[roles.groups[0]].iloc[row])[0]
        is_assigned = _assign_folds(self._units, self._labels, random) == np.arange(FOLDS)[:, None]
        self.held: Floats = is_assigned * self.weight
        if self._rows.is_divisible:
            # Equal shares would give the held-out rows the very proportions of the training rows.
            more = (np.floor(self.weight) - 1).clip(0, 2**53).astype(np.int64)
            self.held = is_assigned * (self.weight - more)
            self.held += random.multinomial(more, np.full(FOLDS, 1 / FOLDS)).T
        self._keep_every_class()

    def _keep_every_class(self) -> None:
        """Hold nothing out that a fold needs in order to train on every class."""
        for held in self.held:
            is_lacking = np.bincount(self._labels, self.weight - held)[self._labels] <= 0
            held[np.isin(self._units, self._units[is_lacking])] = 0.0
        self.numbers: list[int] = np.flatnonzero(self.held.any(axis=1)).tolist()
        if len(self.numbers) < 2:
            raise TooFewRows(
                "There are too few rows or clusters of each class to cross-validate. "
                + mention("Give {C} a number instead")
                + (mention(", and leave out {cluster}.") if self._has_clusters else ".")
            )

    def reweight(self, weight: Floats, held: Floats) -> CaseFolds:
        """The folds of a resample, which keep all the copies of an observation together."""
        folds = copy.copy(self)
        folds.weight, folds.held = weight, held.copy()
        folds._keep_every_class()
        return folds

    def whole(self, settings: Settings) -> Problem:
        return self._rows.pose(self._rows.relearn(self.weight), self.weight, settings)

    def problems(self, number: int, settings: Settings) -> tuple[Problem, Problem]:
        """One fold's training rows and held-out rows."""
        held = self.held[number]
        coded = self._rows.relearn(kept := (self.weight - held).clip(0.0))
        return self._rows.pose(coded, kept, settings), self._rows.pose(coded, held, settings)


def _assign_folds(units: Integers, labels: Integers, random: np.random.Generator) -> Integers:
    """Each case's fold. The units are shuffled, sorted by their mean label and dealt in turn."""
    mean_label = np.bincount(units, labels) / np.bincount(units)
    order = np.lexsort((random.random(len(mean_label)), mean_label))
    return np.asarray(np.argsort(order)[units] % FOLDS)
