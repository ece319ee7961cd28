"""How a fit comes by its training rows: it has them, or is given them again as `data`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, partial

from logitkit.formula.model import Model
from logitkit.formula.reading import refused_as
from logitkit.formula.sample import Sample
from logitkit.formula.training import Training
from logitkit.inference.coefficients import Coefficients
from logitkit.inference.estimates import Estimates
from logitkit.inference.evaluation import Forecasts
from logitkit.inference.linear import linear_predictors
from logitkit.kernels.pool import arithmetic
from logitkit.parts import Parts


@dataclass(frozen=True)
class Recall:
    """`own` is None for a fit that was loaded or unpickled."""

    model: Model
    own: Training | None

    def training(self, data: object) -> Training:
        if data is not None:
            return Training.recovered(self.model, data)
        if self.own is None:
            raise ValueError(
                "This needs the training rows, which a saved or pickled fit does not hold. Pass "
                "them as data= (for p_value, call p_values(data=...))."
            )
        return self.own

    def in_memory(self, purpose: str, data: object) -> Training:
        """For a `purpose` that takes all the rows at once."""
        with refused_as(purpose):
            training = self.training(data)
            return training if training.in_memory else training.loaded

    def forecasts(self) -> Parts[Forecasts]:
        """Of its own rows, wherever they are. No part is empty."""
        samples, estimates = self.training(None).samples, self.model.result.estimates
        kept, rows = samples.map(partial(_forecasts, estimates)).kept(lambda own: len(own.outcomes))
        return kept.picked([number for number, count in enumerate(rows) if count])

    def coefficients(self, data: object) -> Coefficients:
        profiler = cache(lambda: self.training(data).profiler)
        return Coefficients(self.model.result, profiler, data is not None or self.own is not None)

    def profile_for_display(self, data: object) -> None:
        if data is not None or self.own is not None:
            self._profile(data, only_if_quick=False)

    def profile_for_keeping(self) -> None:
        """Saving never reads the source again."""
        if self.own is not None and self.own.in_memory:
            self._profile(None, only_if_quick=True)

    def _profile(self, data: object, only_if_quick: bool) -> None:
        result = self.model.result
        if result.method == "firth" and result.no_errors is None:
            rows = self.training(data)
            coefficients = Coefficients(result, lambda: rows.profiler)
            coefficients.profile_for_display(rows.optimum, only_if_quick)


@arithmetic()
def _forecasts(estimates: Estimates, sample: Sample) -> Forecasts:
    outcomes = sample.outcomes
    return Forecasts(outcomes, linear_predictors(estimates, sample.features, outcomes.offset))
