"""Internal validation by Efron's optimism bootstrap, as in `validate` of R's package rms.

The model is fitted again to each resample. Its optimism is how much better it does there than on
the original rows (Harrell, Lee and Mark, Statistics in Medicine 1996).
"""

from dataclasses import replace
from numbers import Integral

import numpy as np
import pandas as pd

from logitkit.arrays import Floats, Integers
from logitkit.design.features import Features
from logitkit.diagnoses import NotValid
from logitkit.families.base import Prediction
from logitkit.fitting.fit import fit
from logitkit.inference.analysis import estimate_parameters
from logitkit.inference.estimates import Estimates, linear_predictors
from logitkit.metrics.resampled import FIGURES, measure
from logitkit.model.cv import CaseFolds, TooFewRows, choose_C
from logitkit.model.prepare import CodedRows, read_training_outcomes
from logitkit.model.progress import bar
from logitkit.model.reading import warn_of
from logitkit.model.reweighting import Reweighting
from logitkit.model.training_data import TrainingData
from logitkit.partitions.progress import watch_steps
from logitkit.partitions.threads import numeric_context

_WHAT = "bootstrap validation"
# The apparent intercept is usually zero, but for this.
_ROUNDING = 1e-12


def validate(training: TrainingData, bootstrap: int, seed: int, data: object) -> pd.DataFrame:
    """Build the table of `Fit.validate`."""
    for name, value, least in (("bootstrap", bootstrap, 1), ("seed", seed, 0)):
        if not isinstance(value, Integral) or isinstance(value, bool) or value < least:
            raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")
    resampler, random = Resampler(training.load(_WHAT, data)), np.random.default_rng(seed)
    gaps = np.full((bootstrap, len(FIGURES)), np.nan)
    with bar("Validating", bootstrap) as update, watch_steps(None), numeric_context():
        apparent = resampler.measure_apparent()
        for number in range(bootstrap):
            gaps[number] = resampler.measure_optimism(resampler.draw(random))
            update(advance=1)
        counts = np.isfinite(gaps).sum(axis=0)
        optimism = np.where(np.isfinite(gaps), gaps, 0.0).sum(axis=0) / counts
    if lost := bootstrap - counts[np.isfinite(apparent)].min(initial=bootstrap):
        causes = "lacked a class, had no optimum or were completely separated"
        rule = "A figure's optimism is the mean over the resamples that gave it."
        warn_of([f"{lost:,} of {bootstrap:,} resamples {causes}. {rule}"])
    apparent[np.abs(apparent) < _ROUNDING] = 0.0
    columns = {"apparent": apparent, "optimism": optimism, "corrected": apparent - optimism}
    return pd.DataFrame(columns, pd.Index(FIGURES, name="measure"))


class Resampler:
    """Draws resamples of a fit's rows, and fits and measures them.

    A resample is a weight for each case. With cross-validation that weight is split by fold, with a
    last part that no fold holds out, so that copies of one observation never score each other.
    """

    def __init__(self, training: TrainingData) -> None:
        model, coded = training.model, training.rows
        result, roles = model.result, model.roles
        result.family.require(_WHAT)
        if roles.survey is not None and roles.survey.replicates:
            raise NotValid(f"No {_WHAT}: replicate weights do not show the units to draw.")
        if not result.converged:
            raise NotValid(f"No {_WHAT}: the fit did not converge.")
        if result.fractional_weights:
            raise NotValid(
                f"No {_WHAT}: a fraction of a repeat cannot be drawn. For survey or "
                "inverse-probability weights, use sampling_weights."
            )
        self._estimates, self._settings = result.estimates, model.recover_settings()
        formula = model.recover_formula(None if coded.has_variables else [])
        recipe = formula, coded, roles, model.encoder.missing
        self._rows, self._folds = (
            Reweighting(*recipe),
            CaseFolds(*recipe) if model.is_tuned else None,
        )
        self._parts = self._rows.weight[None]
        if self._folds is not None:
            rest = (self._rows.weight - self._folds.held.sum(axis=0)).clip(0.0)
            self._parts = np.vstack([self._folds.held, rest])
        self._row, self._labels, _ = coded.outcomes.cases
        keys = coded.outcomes.case_units
        self._units = self._row if keys is None else pd.factorize(keys)[0]
        self._strata = training.strata
        if self._strata is not None:
            first = self._row[np.unique(self._units, return_index=True)[1]]
            self._unit_strata = self._strata.locate(
                np.asarray(coded.outcomes.survey_stratum)[first]
            )

        outcomes = read_training_outcomes(coded.frame, result.family, roles)
        self._all = np.ones(len(outcomes), dtype=bool)
        if roles.trials is None:
            self._labels = outcomes.response[self._row]
        unevaluable = result.family.find_unevaluable(outcomes.response, coded.frame, self._all)
        self._scored = np.flatnonzero(~unevaluable[self._row])
        if not len(self._scored):
            raise NotValid(f"No {_WHAT}: all the rows are {result.family.unevaluable_note}.")
        if skipped := int(unevaluable.sum()):
            share = f"{skipped:,} rows of {len(unevaluable):,}"
            warn_of([f"The figures leave out {share}, which are {result.family.unevaluable_note}."])
        self._start = None  # the original optimum, as a warm start
        if result.method != "firth" and result.estimates.unbounded is None:
            whole = self._rows.pose(coded, self._rows.weight, self._settings)
            self._start = fit(whole, self._settings).coef

    def draw(self, random: np.random.Generator) -> Floats:
        """Draw as many observations, or as many whole rows, strata or clusters, as there are."""
        if self._rows.is_divisible:
            total = self._parts.sum()
            drawn = random.multinomial(round(total), self._parts.ravel() / total)
            return drawn.reshape(self._parts.shape).astype(np.float64)
        if self._strata is not None:
            factors = _draw_within_strata(self._unit_strata, self._strata.units, random)
            return np.asarray(self._parts * factors[self._units])
        count = int(self._units.max()) + 1
        copies = np.bincount(random.integers(count, size=count), minlength=count)
        return np.asarray(self._parts * copies[self._units])

    def measure_apparent(self) -> Floats:
        return self._measure(self._estimates, self._rows.coded, [self._rows.weight]).ravel()

    def measure_optimism(self, parts: Floats) -> Floats:
        """How much better a resample's fit does on it than on the original rows; NaN if no fit."""
        weight, settings, none = parts.sum(axis=0), self._settings, np.full(len(FIGURES), np.nan)
        if not np.bincount(self._labels, weight)[self._labels].all():
            return none
        if self._folds is not None:
            try:
                C = choose_C(self._folds.reweight(weight, parts[:-1]), settings)
            except TooFewRows:
                return none
            settings = replace(settings, C=C)
        coded = self._rows.relearn(weight)
        start = self._start if coded is self._rows.coded else None
        try:
            optimum = fit(self._rows.pose(coded, weight, settings), settings, start)
        except ValueError:  # too few distinct rows for Firth's fit
            return none
        if not optimum.solution.converged:
            return none
        estimates = estimate_parameters(optimum, coded.family)
        own, original = self._measure(estimates, coded, [weight, self._rows.weight])
        return np.asarray(own - original)

    def _measure(self, estimates: Estimates, coded: CodedRows, weights: list[Floats]) -> Floats:
        family, cases = coded.family, self._scored

        def predict(features: Features) -> Floats:
            return linear_predictors(estimates, features, coded.outcomes.offset)

        alone = Prediction(family, predict(coded.features), coded.features)
        eta = family.condition(alone, predict, coded.frame, self._all).eta[:, self._row[cases]]
        return measure(family, eta, self._labels[cases], np.array(weights)[:, cases])


def _draw_within_strata(strata: Integers, sizes: Integers, random: np.random.Generator) -> Floats:
    """The factor on each unit's weight in a survey's rescaled bootstrap (Rao and Wu, JASA 1988).

    `strata` has the stratum of each unit in the fit, and `sizes` counts all of a stratum's units.
    """
    draws, firsts = np.maximum(sizes - 1, 1), np.cumsum(sizes) - sizes
    drawn = np.repeat(firsts, draws) + random.integers(np.repeat(sizes, draws))
    places = firsts[strata] + pd.Series(strata).groupby(strata).cumcount().to_numpy()
    return np.asarray(np.bincount(drawn, minlength=sizes.sum())[places] * (sizes / draws)[strata])
