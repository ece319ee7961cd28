"""The statistics and predictions of a fitted model.

`logitkit.Fit` adds saving, SQL and the report to `Results`. Plots and the report take a `Results`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, overload

import numpy as np
import pandas as pd

from logitkit.arrays import Floats
from logitkit.diagnoses import NotValid
from logitkit.families.base import Label
from logitkit.families.roles import StrataCounts
from logitkit.inference import tests
from logitkit.inference.estimates import Estimates
from logitkit.inference.numerics import chi_square_test
from logitkit.metrics.evaluation import Evaluation
from logitkit.metrics.performance import Performance
from logitkit.model import contrasts, random_intercepts
from logitkit.model.comparisons import tabulate_forest
from logitkit.model.distributions import measure_stability
from logitkit.model.evaluate import evaluate_groups, evaluate_model, open_performance
from logitkit.model.influential_rows import (
    InfluentialRows,
    find_influential_rows,
    measure_influence,
)
from logitkit.model.margins import compute_marginal_effects, compute_risks
from logitkit.model.model import Model
from logitkit.model.odds_ratios import compute_odds_ratios
from logitkit.model.page import Summary
from logitkit.model.partial_dependence import PartialDependence, compute_partial_dependence
from logitkit.model.predict import PredictedRows, predict
from logitkit.model.scorecard import (
    award_points,
    build_card,
    check_reasons,
    tabulate_bands,
    tabulate_card,
)
from logitkit.model.summary import summarise, tabulate_coefficients
from logitkit.model.training_data import TrainingData
from logitkit.model.validation import validate
from logitkit.partitions.threads import numeric_context


class Results:
    """A fitted `model` and its `training` rows, which a loaded or unpickled fit does not have."""

    def __init__(self, model: Model, training: TrainingData | None = None) -> None:
        self.model, self._result = model, model.result
        self.training = training or TrainingData(model, None)

    # What the fit found. None of these reads any rows.

    @property
    def formula(self) -> str:
        """The formula that was fitted."""
        return self.model.formula

    @property
    def response(self) -> str:
        """The name of the response's column."""
        return self.model.roles.response

    @property
    def variables(self) -> list[str]:
        """The columns that the terms read."""
        return list(self.model.encoder.variables)

    @property
    def reference_levels(self) -> dict[str, Label]:
        """The level with which each factor's other levels are compared."""
        return dict(self.model.encoder.reference_levels)

    @property
    def notes(self) -> dict[str, str]:
        """How to read this kind of model's "probability" and "accuracy", or "" if as usual."""
        family = self._result.family
        return {"probability": family.probability_note, "accuracy": family.accuracy_note}

    @property
    def family(self) -> str:
        """The kind of model: "binary", "multinomial", "ordinal", "conditional" or "mixed"."""
        return self._result.family.name

    @property
    def method(self) -> str:
        """How it was estimated: "ml", "firth" or "penalized"."""
        return self._result.method

    @property
    def converged(self) -> bool:
        """Whether the solver reached the optimum. If not, `diagnoses` says why."""
        return self._result.converged

    @property
    def diagnoses(self) -> list[str]:
        """The text of each warning about the fit."""
        return list(self._result.diagnoses)

    @property
    def classes(self) -> list[Label]:
        """The response's labels, in the order of `predict_proba`'s columns."""
        return list(self._result.family.classes)

    @property
    def positive(self) -> Label | None:
        """The event's label, where there are two classes."""
        family = self._result.family
        return None if family.event is None else family.classes[family.event]

    @property
    def aliased(self) -> list[str]:
        """The terms that are linear combinations of earlier ones, and so have no estimate."""
        return [self._result.estimates.terms[j] for j in self._result.estimates.aliased]

    @property
    def infinite(self) -> dict[Any, Any]:
        """The terms whose maximum-likelihood estimate is infinite, as `{term: sign}`. A
        multinomial fit has such a dictionary for each class.
        """
        estimates = self._result.estimates
        if estimates.predictors == 1:
            return {self._result.index[j]: sign for j, sign in estimates.infinite.items()}
        by_class: dict[Label, dict[str, int]] = {}
        for position, sign in estimates.infinite.items():
            k, j = divmod(position, len(estimates.terms))
            by_class.setdefault(self._result.family.predictors[k], {})[estimates.terms[j]] = sign
        return by_class

    @property
    def coef(self) -> pd.Series | pd.DataFrame:
        """The coefficients by term, NaN where aliased. A multinomial fit has a column for each
        class but the baseline.
        """
        return self._result.label(self._result.estimates.coef, "coef")

    @property
    def se(self) -> pd.Series | pd.DataFrame:
        """The standard errors, shaped like `coef`."""
        self._result.require_errors("standard errors")
        return self._result.label(self._result.estimates.se, "se")

    @property
    def thresholds(self) -> pd.Series:
        """An ordinal fit's cut points, by "low|high": P(Y <= low) = expit(threshold - terms)."""
        return self._by_threshold(self._result.estimates.coef, "thresholds")

    @property
    def thresholds_se(self) -> pd.Series:
        """The standard errors of `thresholds`."""
        self._result.require_errors("standard errors")
        return self._by_threshold(self._result.estimates.se, "thresholds_se")

    @property
    def strata(self) -> StrataCounts | None:
        """A conditional fit's counts of `strata`, `informative` ones and `informative_rows`."""
        counts: StrataCounts | None = self._result.family.counts
        return counts

    @property
    def random_sd(self) -> pd.Series:
        """The standard deviation of a mixed fit's random intercept, by grouping column."""
        return random_intercepts.get_measure(self._result, "sd")

    @property
    def icc(self) -> pd.Series:
        """The intraclass correlation: the groups' share of the variance on the logistic scale."""
        return random_intercepts.get_measure(self._result, "icc")

    @property
    def median_odds_ratio(self) -> pd.Series:
        """The median odds ratio between like rows of two groups, the higher against the lower."""
        return random_intercepts.get_measure(self._result, "median_odds_ratio")

    def random_effects(self) -> pd.DataFrame:
        """Each group's `effect`, which is its intercept's conditional mode, with its `se`."""
        return random_intercepts.tabulate_effects(self._result)

    def random_test(self) -> pd.Series:
        """The likelihood-ratio test against no random intercept: `chisq`, and a `p_value` that
        allows for zero being a boundary.
        """
        return random_intercepts.compare_with_none(self._result)

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance of the coefficients, and then any thresholds, that `se` comes from."""
        self._result.require_errors("covariance")
        root, index = self._result.estimates.coef_root, self._result.index
        with numeric_context():
            return pd.DataFrame(root @ root.T, index, index)

    @property
    def loglik(self) -> float:
        """The log-likelihood at the estimates, without any penalty."""
        return self._result.loglik

    @property
    def penalized_loglik(self) -> float:
        """The maximum of Firth's objective: the log-likelihood plus half the log determinant
        of the information, before any refit of the intercepts.
        """
        if self._result.firth_penalty is None:
            raise NotValid("No penalized_loglik: it belongs to a converged Firth fit.")
        return self.loglik + self._result.firth_penalty

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood by which the model falls short of a saturated one."""
        return self._result.deviance

    @property
    def null_deviance(self) -> float:
        """The `deviance` of the model with no predictors."""
        return self._result.null_deviance

    @property
    def aic(self) -> float:
        """Akaike's criterion: `-2 * loglik + 2 * n_params`."""
        return self._result.aic

    @property
    def bic(self) -> float:
        """Schwarz's criterion: as `aic`, with `log(nobs)` in place of 2."""
        return self._result.bic

    @property
    def pseudo_r2(self) -> pd.Series:
        """The pseudo R-squared of `mcfadden`, `cox_snell` and `nagelkerke`."""
        return pd.Series(self._result.pseudo_r2(), name="pseudo_r2")

    @property
    def nobs(self) -> float:
        """The rows used, each counted as often as its frequency weight."""
        return self._result.nobs

    @property
    def n_params(self) -> int:
        """How many parameters were estimated: thresholds count, and aliased terms do not.

        A fit whose rank was not checked, such as a penalised one, raises `NotValid`.
        """
        return self._result.n_params

    @property
    def n_missing(self) -> int:
        """The rows dropped for missing values."""
        return self.model.dropped.missing

    def _by_threshold(self, values: Floats, name: str) -> pd.Series:
        estimates = self._result.estimates
        if estimates.family.extras_kind != "threshold":
            advice = " Give order=." if self.positive is None else ""
            raise NotValid(f"No thresholds: this fit is {self.family}, not ordinal.{advice}")
        index = pd.Index(estimates.family.extras, name="threshold")
        return pd.Series(values[estimates.n_coef :], index, name=name, copy=True)

    # Inference, which may need the training rows

    @property
    def has_training_data(self) -> bool:
        """Whether the fit can reach its training rows. A loaded or unpickled one cannot."""
        return self.training.has_rows

    @property
    def p_value(self) -> pd.Series | pd.DataFrame:
        """Wald p-values or, for a Firth fit, those of penalised likelihood-ratio tests."""
        return self.p_values()

    def p_values(self, *, data: object = None) -> pd.Series | pd.DataFrame:
        """`p_value`, for a loaded fit that needs its training rows to give it."""
        return self._result.label(self.training.coefficients(data).p_values(), "p_value")

    def summary(self, *, data: object = None) -> Summary:
        """Any diagnosis, the facts of the fit and its odds ratios, for a terminal or notebook."""
        random_intercepts.profile_if_quick(self.training, data)
        return summarise(self.model, self.coef_table(data=data))

    def coef_table(self, *, data: object = None) -> pd.DataFrame:
        """The numbers of `summary`, with a row for each coefficient and then any other parameter.

        The columns are `kind` ("intercept", "term", "threshold" or "sd"), `separates`, `coef` and
        `odds_ratio`. A fit with standard errors adds `se`, `p_value`, the 95% limits `lower`,
        `upper`, `odds_ratio_lower` and `odds_ratio_upper`, and `inference` ("wald" or "profile").
        """
        self.training.profile_for_display(data)
        return tabulate_coefficients(self._result)

    def confint(
        self, level: float = 0.95, method: str | None = None, *, data: object = None
    ) -> pd.DataFrame:
        """Confidence intervals, as `lower` and `upper`, by `method` "wald" or "profile".

        The default is Wald's, but the profile for a Firth fit. Refitted intercepts get Wald's.
        """
        limits = self.training.coefficients(data).limits(level, method)
        return pd.DataFrame(limits, self._result.index[: len(limits)], ["lower", "upper"])

    def random_summary(self, level: float = 0.95, *, data: object = None) -> pd.DataFrame:
        """The random intercept's `sd`, `icc` and `median_odds_ratio`, each as an `estimate` with
        the `lower` and `upper` limits of the profile likelihood.
        """
        return random_intercepts.tabulate_spread(self.training, level, data)

    def odds_ratios(
        self,
        per: Mapping[str, float] | None = None,
        level: float = 0.95,
        method: str | None = None,
        *,
        of: str | None = None,
        at: object = None,
        reference: object = None,
        by: str | None = None,
        data: object = None,
    ) -> pd.DataFrame:
        """`odds_ratio` with the limits of `confint`, if the fit has any.

        `per={"age": 10}` gives a term's ratio for that change instead of one unit. It is
        refused for a variable that is in several terms, or in a spline or polynomial.

        `of` names a variable instead. Each of its values in `at` is compared with `reference`,
        through every term that holds it, and gets a `p_value` too. The log odds are averaged over
        the training rows, or over each group of the column `by`. By default a factor's levels meet
        its reference level, and a number's middle 98% meets its median.
        """
        if of is not None and per is None:
            return compute_odds_ratios(self.training, of, at, reference, by, level, method, data)
        if any(option is not None for option in (of, at, reference, by)):
            raise ValueError(
                "per= cannot go with of=. Give the values to compare as at= and reference=."
                if of is not None
                else "at=, reference= and by= need of=, which names a variable."
            )
        result = self._result
        units = contrasts.parse_per(result, {} if per is None else per, self.model.encoder)
        columns = {"odds_ratio": result.estimates.coef[: len(units)] * units}
        if result.no_errors is None:
            limits = self.training.coefficients(data).limits(level, method).T * units
            columns["lower"], columns["upper"] = np.where(units > 0, limits, limits[::-1])
        with numeric_context():
            ratios = {name: np.exp(x) for name, x in columns.items()}
        return pd.DataFrame(ratios, result.index[: len(units)])

    def forest_table(self, *, data: object = None) -> pd.DataFrame:
        """The numbers of a forest plot, by variable and comparison: those of `odds_ratios(of=...)`,
        with the log odds ratio as `coef` and its `se`.

        A level is compared with its reference, and a number's upper quartile with its lower. A
        variable that `is_curve`, such as a spline, has four percentiles compared with its median.
        Without the training rows, a number changes by one unit and a curve is left out.
        """
        return tabulate_forest(self.training, data)

    def contrast(
        self, weights: Any, level: float = 0.95, method: str | None = None, *, data: object = None
    ) -> pd.Series:
        """A weighted sum of coefficients, such as `{"race[T.b]": 1, "race[T.c]": -1}`, with its
        interval, p-value and odds ratio. Multinomial coefficients are named `(class, term)`.
        """
        function = contrasts.parse_contrast(self._result, weights)
        return pd.Series(self.training.coefficients(data).contrast(function, level, method))

    def wald_tests(self) -> pd.DataFrame:
        """Type II Wald tests of each term and of each spline's non-linear part: `chisq`, `df` and
        `p_value`.

        With G clusters, `p_value` is from F = chisq / df on df and G - 1 degrees of freedom, and
        with a survey on df and the design's.
        """
        self._result.require_errors("Wald tests")
        return tests.wald_tests(self._result.estimates, self.model.encoder.terms, self._result.df)

    def lr_tests(self, *, data: object = None) -> pd.DataFrame:
        """Type II likelihood-ratio tests, with the rows and columns of `wald_tests`."""
        self._result.require_likelihood("likelihood-ratio tests")
        optimum = self.training.get(data).optimum
        return tests.lr_tests(self._result, optimum, self.model.encoder.terms)

    def proportional_odds_test(self) -> pd.DataFrame:
        """Score tests that effects are the same at every threshold: `chisq`, `df` and `p_value`,
        first for all terms together and then for each. A small p-value speaks against the model.
        """
        tests.require_testable(self._result)
        rows = self._result.proportional_odds
        index = pd.Index([name for name, _, _ in rows], name="term")
        return pd.DataFrame([chi_square_test(chisq, df) for _, chisq, df in rows], index)

    def compare(self, other: Results, *, data: object = None) -> pd.Series:
        """The likelihood-ratio test of two nested fits to the same rows, in either order."""
        if not isinstance(other, Results):
            raise ValueError(f"compare takes another Fit, not {type(other).__name__}.")
        tests.require_comparable(self._result, other._result)
        trainings = [fit.training.load("comparing two fits", data) for fit in (self, other)]
        both = [
            tests.Candidate(own.model.result, own.rows.outcomes, own.optimum) for own in trainings
        ]
        return pd.Series(tests.compare(*both))

    def gvif(self, *, data: object = None) -> pd.DataFrame:
        """Each term's generalised variance inflation, `gvif` and `df`, under the model."""
        result, estimates = self._result, self._result.estimates
        result.require_errors("GVIF")
        result.require_finite("GVIF")
        if not (estimates.intercept or result.family.has_own_intercepts):
            raise NotValid("No GVIF: it is defined only for a model with an intercept.")
        if result.covariance != "model":
            optimum = self.training.get(data).optimum
            with numeric_context():
                estimates = Estimates.of(optimum, result.family, optimum.covariance_root())
        return tests.gvif(estimates, self.model.encoder.terms)

    def risks(
        self,
        variable: str,
        at: object = None,
        by: str | None = None,
        *,
        level: float = 0.95,
        data: object = None,
    ) -> pd.DataFrame:
        """The training rows' mean probability with a variable set to each value in `at`: `risk`,
        `se`, `lower` and `upper`. With `by`, each group of that column has its own.

        The values are by default a factor's levels, or a number's extremes and quartiles.
        """
        return compute_risks(self.training, variable, at, by, level, data)

    def marginal_effects(
        self,
        level: float = 0.95,
        *,
        derivative: bool = False,
        scale: str = "difference",
        by: str | None = None,
        data: object = None,
    ) -> pd.DataFrame:
        """Each variable's average effect on the probability, through all the terms it is in.

        A number gets its mean derivative and a level its mean difference from the reference. A
        column of 0 and 1 gets the difference too, unless `derivative` is set. With
        `scale="ratio"` each is a ratio of mean risks, which for a number is that for one unit
        more. With `by`, each group of that column has its own effects.
        """
        return compute_marginal_effects(self.training, level, derivative, scale, by, data)

    def partial_dependence(
        self, variables: str | Iterable[str] | None = None, *, most: int = 18, data: object = None
    ) -> dict[str, PartialDependence]:
        """The training rows' mean probability with a variable set to each value in turn, by
        variable. Each has `values`, `classes`, `probability` and, for two classes, 95% `limits`.

        By default the variables are the `most` that move the odds most. Of many rows, a seeded
        sample is averaged.
        """
        names = [variables] if isinstance(variables, str) else variables
        return compute_partial_dependence(self.training, names, most, data)

    def influence(self, *, data: object = None) -> pd.DataFrame:
        """`leverage`, `cooks_distance`, `resid_deviance` and `resid_pearson` of each row used."""
        return measure_influence(self.training, data)

    def influential_rows(
        self, *, data: object = None, only_if_quick: bool = False
    ) -> InfluentialRows:
        """The ten rows of largest Cook's distance: their positions (`worst`) and `values`, beside
        the `measures` of `influence` by row number from 1.

        With `only_if_quick`, a fit for which this would be slow raises `NotValid`.
        """
        return find_influential_rows(self.training, data, only_if_quick)

    def validate(self, bootstrap: int = 200, seed: int = 0, *, data: object = None) -> pd.DataFrame:
        """The `apparent` AUC, Brier score and calibration line, their `optimism` in so many
        bootstrap resamples, and the `corrected` figures to expect on new rows.

        Each resample learns knots, scales and a cross-validated C again, and keeps clusters and
        strata whole. Unlike in `evaluate`, the calibration intercept is fitted with the slope.
        """
        return validate(self.training, bootstrap, seed, data)

    # New rows

    def predict(self, data: object, *, memory: str | float | None = None) -> pd.Series:
        """The likeliest label of each row; a probability of one half predicts the event.

        A conditional fit predicts one event in each stratum: its likeliest row, or the first of
        those that tie.

        Data past the budget `memory`, such as "500MB", are read in partitions; the result is whole.
        A Dask frame gives a lazy Dask series, whose partitions each warn of their own rows.
        """
        return predict(self.model, data, PredictedRows.labels, memory)

    def predict_proba(self, data: object, *, memory: str | float | None = None) -> pd.DataFrame:
        """Each class's probability, with NaN in a row that cannot be scored."""
        return predict(self.model, data, PredictedRows.probabilities, memory)

    def predict_interval(
        self, data: object, level: float = 0.95, *, memory: str | float | None = None
    ) -> pd.DataFrame:
        """The event's `prob`, `lower`, `upper`, `link` and `link_se`; multinomial: by class.

        `memory` and Dask frames are as in `predict`.
        """
        self._result.require_errors("intervals")
        return predict(self.model, data, partial(PredictedRows.intervals, level=level), memory)

    @overload
    def evaluate(
        self, data: object, *, by: None = None, memory: str | float | None = None
    ) -> Evaluation: ...
    @overload
    def evaluate(
        self, data: object, *, by: str, memory: str | float | None = None
    ) -> pd.DataFrame: ...
    def evaluate(
        self, data: object, *, by: str | None = None, memory: str | float | None = None
    ) -> Evaluation | pd.DataFrame:
        """Accuracy, log loss, AUC, Gini, KS, Brier score and calibration on rows with a response.

        With `by`, it is a table with a row for each value of that column, such as each month.
        The figures are exact at any size: data past the budget `memory` are sorted on disk, and
        a Dask frame on its workers.
        """
        if by is None:
            return evaluate_model(self.model, data, memory)
        return evaluate_groups(self.model, data, by, memory)

    def stability(self, data: object, *, memory: str | float | None = None) -> pd.DataFrame:
        """The population stability index, `psi`, of the score and of each variable in new rows.

        The `most_changed` bin comes with its `training_share` and `new_share`. The rows need no
        response.
        """
        return measure_stability(self.training, data, memory)

    def performance(self, data: object = None) -> AbstractContextManager[Performance]:
        """What the performance plots draw, for the labelled rows of `data` or else the training
        rows: `rankings`, `confusion`, the smooth `calibration` and `net_benefit(thresholds)`.

        Use it as `with fit.performance(test) as found:`. Figures are computed as they are read.
        """
        return open_performance(self.training, data)

    # Scorecards

    @property
    def left_out(self) -> dict[str, str]:
        """Why `scorecard=True` left out each variable that it did."""
        return dict(self.model.left_out)

    def scorecard(
        self, points: float | None = None, odds: float | None = None, pdo: float | None = None
    ) -> pd.DataFrame:
        """The `rows`, `events`, `event_rate`, `woe`, `iv` and whole `points`, by variable and bin.

        A score of `points` means these `odds` of non-events to events, and `pdo` more points
        double them. They are 600, 50 and 20, unless the fit's `scorecard` set others.
        """
        return tabulate_card(self.training, {"points": points, "odds": odds, "pdo": pdo})

    def points(
        self, data: object, reasons: int = 3, *, memory: str | float | None = None, **scale: float
    ) -> pd.DataFrame:
        """Each row's `score`, and as `reason_1` and so on the variables that cost it the most.

        A variable costs the points of its best bin less the row's own. `scale` takes the options of
        `scorecard`. `memory` and Dask frames are as in `predict`.
        """
        view = partial(award_points, build_card(self.model, scale), check_reasons(reasons))
        return predict(self.model, data, view, memory)

    def score_bands(self, data: object = None, **scale: float) -> pd.DataFrame:
        """The `rows`, `events`, `event_rate` and `expected_rate` in each band of scores, for the
        labelled rows of `data` or else the training rows.

        `share_above` and `event_rate_above` describe a band with all those above it. `scale` takes
        the options of `scorecard`.
        """
        return tabulate_bands(self.training, data, scale)
