"""`C="cv"`: choosing C by the least log loss in stratified cross-validation."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from logitkit.arrays import Flags, Floats, Integers
from logitkit.diagnoses import ConvergenceWarning, warn
from logitkit.families.roles import Roles
from logitkit.fitting.path import choose, choose_grid, held_out_losses, map_folds, trace_path
from logitkit.fitting.problem import Problem
from logitkit.fitting.settings import Settings
from logitkit.formula.parser import Formula
from logitkit.messages import mention
from logitkit.model.prepare import CodedRows
from logitkit.model.progress import bar
from logitkit.partitions.progress import watch_steps

FOLDS = 5
_STEPS = 40


def choose_C(
    formula: Formula,
    coded: CodedRows,
    roles: Roles,
    settings: Settings,
    missing: str,
) -> float:
    """Choose C for rows coded for a penalty, by folds that are the same in every run."""
    folds, whole = _CaseFolds(formula, coded, roles, missing), coded.problem(settings)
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


class _CaseFolds:
    """Stratified folds of the cases: the rows or, with trials, their two outcomes.

    Repeats and trials are shared out one by one, as if each had its own row. Clusters, matched
    sets and rows with sampling weights stay whole.
    """

    def __init__(self, formula: Formula, coded: CodedRows, roles: Roles, missing: str) -> None:
        self.formula, self.coded, self.missing = formula, coded, missing
        self.roles = replace(roles, cluster=None)
        row, labels, weight = coded.outcomes.cases
        random = np.random.default_rng(0)
        self.divides = weight is not None and not (roles.groups or roles.sampling)
        self.weight = np.ones(len(row)) if weight is None else weight
        # Each case's unit, which goes whole into one fold.
        units = row if roles.sampling else np.arange(len(row))
        if roles.groups:
            units = pd.factorize(coded.frame[roles.groups[0]].iloc[row])[0]
        is_assigned = _assign_folds(units, labels, random) == np.arange(FOLDS)[:, None]
        self.held: Floats = is_assigned * self.weight
        if self.divides:
            # Equal shares would give the held-out rows the very proportions of the training rows.
            more = (np.floor(self.weight) - 1).clip(0, 2**53).astype(np.int64)
            self.held = is_assigned * (self.weight - more)
            self.held += random.multinomial(more, np.full(FOLDS, 1 / FOLDS)).T
        for held in self.held:
            # Every fold must train on every class.
            is_lacking = np.bincount(labels, self.weight - held)[labels] <= 0
            held[np.isin(units, units[is_lacking])] = 0.0
        self.numbers: list[int] = np.flatnonzero(self.held.any(axis=1)).tolist()
        if len(self.numbers) < 2:
            raise ValueError(
                "There are too few rows or clusters of each class to cross-validate. "
                + mention("Give {C} a number instead")
                + ("." if roles.cluster is None else mention(", and leave out {cluster}."))
            )

    def problems(self, number: int, settings: Settings) -> tuple[Problem, Problem]:
        """One fold's training rows and held-out rows."""
        coded, held = self.coded, self.held[number]
        outcomes, kept = coded.outcomes, (self.weight - held).clip(0.0)
        by_row = partial(np.bincount, outcomes.cases.row, minlength=len(outcomes))
        share = by_row(kept) / outcomes.totals
        encoder = coded.encoder.relearn(
            self.formula, coded.frame, share * outcomes.repeats, self.missing
        )
        features, is_coded = coded.features, np.ones(len(share), dtype=bool)
        if encoder is not coded.encoder:
            encoded = encoder.encode(coded.frame)
            features, is_coded = encoded.features, encoded.scorable

        def select(weight: Floats) -> Problem:
            rows: Flags = is_coded & (by_row(weight) > 0)
            chosen = features.take(np.flatnonzero(rows[is_coded]))
            problem = CodedRows.of(
                coded.frame[rows], encoder, coded.family, self.roles, chosen
            ).problem(settings)
            if not self.divides:
                return problem
            weight = weight[rows[outcomes.cases.row]]
            return problem.with_rows(problem.features, replace(problem.likelihood, weight=weight))  # type: ignore[type-var]

        return select(kept), select(held)


def _assign_folds(units: Integers, labels: Integers, random: np.random.Generator) -> Integers:
    """Each case's fold. The units are shuffled, sorted by their mean label and dealt in turn."""
    mean_label = np.bincount(units, labels) / np.bincount(units)
    order = np.lexsort((random.random(len(mean_label)), mean_label))
    return np.asarray(np.argsort(order)[units] % FOLDS)
