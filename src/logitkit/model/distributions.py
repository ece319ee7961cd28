"""How the training rows fell among the bins of the score and of each variable, and how new rows do.

The population stability index (PSI) sums, over the bins, the change in share times the log of the
ratio of the shares.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitkit.arrays import Floats, Integers
from logitkit.diagnoses import NotValid
from logitkit.formula.components import ComponentValues
from logitkit.formula.encoder import Encoder
from logitkit.formula.expressions import columns_of
from logitkit.formula.frames import read_numbers
from logitkit.formula.levels import MISSING_LABEL
from logitkit.formula.schema import Component, Factor
from logitkit.formula.transforms.base import TrainingSize, Weighted
from logitkit.formula.transforms.bins import find_equal_breaks, label_intervals
from logitkit.inference.estimates import linear_predictors
from logitkit.messages import mention
from logitkit.model.file.structs import Distribution
from logitkit.model.model import Model
from logitkit.model.new_data import read_partitions
from logitkit.model.predict import score_rows
from logitkit.model.prepare import CodedRows, read_training_outcomes, weigh_outcomes
from logitkit.model.reading import open_data
from logitkit.model.training_data import TrainingData
from logitkit.partitions.multipass import apply_to, gather, run_passes

OTHER = "(other)"
_DECILES = 10


class Binning(NamedTuple):
    """How one variable is binned: as its `component` does, by its levels, or at some `breaks`.

    The last bin takes every value that is in no other.
    """

    encoder: Encoder
    name: str
    component: Component | None
    breaks: Sequence[float] = ()

    @classmethod
    def of(cls, encoder: Encoder, name: str) -> "Binning":
        terms = (encoder.terms[k] for k in encoder.terms_by_variable[name])
        alone = (c for own in terms for c in own.components if columns_of(c.expression) == [name])
        binned = (own for own in alone if isinstance(own, Factor) or own.woe)
        return cls(encoder, name, next(binned, None))

    @property
    def needs_breaks(self) -> bool:
        return self.component is None and self.encoder.variables[self.name].kind == "number"

    @property
    def labels(self) -> list[str]:
        if self.needs_breaks:
            return [*label_intervals(self.breaks), MISSING_LABEL]
        if (own := self.component) is None:
            return [*map(str, self.encoder.variables[self.name].levels), OTHER]
        if isinstance(own, Factor):
            return [*own.level_labels, OTHER]
        assert own.woe is not None
        return [*own.woe.label_bins(self.encoder.variables[self.name].binary), OTHER]

    def locate(self, table: ComponentValues) -> Integers:
        """The position of each row's bin."""
        if isinstance(own := self.component, Factor):
            return np.where((codes := table.compute(own)) < 0, own.width(False), codes)
        if own is not None:
            return table.locate(own)
        x = table.read_with_gaps(self.name)
        if self.needs_breaks:
            return _locate(self.breaks, x)
        return np.nan_to_num(x, nan=len(self.labels) - 1).astype(np.intp)


def read_variables(encoder: Encoder, frame: pd.DataFrame) -> ComponentValues:
    return ComponentValues(len(frame), encoder.variables, {n: frame[n] for n in encoder.variables})


def _locate(breaks: Sequence[float], x: Floats) -> Integers:
    return np.where(np.isnan(x), len(breaks) + 1, np.searchsorted(breaks, x, side="right"))


def _round(log_odds: Floats) -> Floats:
    """Scores tie often, and rounding errors must not move a tie across a break."""
    return np.round(np.clip(log_odds, -1e6, 1e6), 9)


def get_distributions(training: TrainingData) -> list[Distribution]:
    """Those of the score and of each variable. They are counted once, and saved with the model."""
    model = training.model
    if model.result.family.event is None:
        raise NotValid(
            f"No stability: it needs one score, and this fit is {model.result.family.name}."
        )
    if not model.distributions:
        if not (training.has_rows and training.has_variables):
            raise NotValid(
                "No stability: this model has no counts of its training rows. "
                + mention("Fit it with {scorecard}, or call stability before you save it.")
            )
        model.distributions.extend(_count_training_rows(training))
    return model.distributions


def _count_training_rows(training: TrainingData) -> Iterator[Distribution]:
    encoder, result, roles = training.model.encoder, training.model.result, training.model.roles
    binnings = [Binning.of(encoder, name) for name in encoder.variables]
    mean = result.total_weight / result.n_rows
    unit = mean if result.sampling else min(mean, 1.0)

    def read(rows: CodedRows) -> tuple[ComponentValues, Floats, Floats]:
        outcomes = read_training_outcomes(rows.frame, rows.family, roles)
        score = _round(linear_predictors(result.estimates, rows.features, outcomes.offset)[0])
        return read_variables(encoder, rows.frame), score, weigh_outcomes(outcomes, rows.family)[:2]

    def select(name: str | None, own: tuple[ComponentValues, Floats, Floats]) -> Weighted:
        x = own[1] if name is None else own[0].read_with_gaps(name)
        return x[is_known := ~np.isnan(x)], own[2].sum(axis=0)[is_known] / unit

    partitions = training.partitions.map(read)
    size = TrainingSize(result.total_weight / unit, partitions.partition_bytes)
    names = [None, *(own.name for own in binnings if own.needs_breaks)]
    routines = (apply_to(partial(select, n), find_equal_breaks(_DECILES, size)) for n in names)
    breaks = dict(zip(names, run_passes(gather(*routines), partitions), strict=True))
    binnings = [own._replace(breaks=breaks.get(own.name, ())) for own in binnings]
    counts = partitions.total(lambda own: _count(breaks[None], binnings, *own))
    all_breaks = [breaks[None], *(own.breaks for own in binnings)]
    for own, (others, events) in zip(
        all_breaks, _split(breaks[None], binnings, counts), strict=True
    ):
        yield Distribution(tuple(own), tuple(others.tolist()), tuple(events.tolist()))


def _count(
    breaks: Sequence[float],
    binnings: list[Binning],
    table: ComponentValues,
    score: Floats,
    weights: Floats,
) -> Floats:
    """For each row of `weights`, its sums in the bins of the score and then of each variable."""

    def add_up(places: Integers, size: int) -> Floats:
        return np.array([np.bincount(places, own, size) for own in weights], np.float64)

    by_variable = (add_up(own.locate(table), len(own.labels)) for own in binnings)
    return np.hstack([add_up(_locate(breaks, score), len(breaks) + 2), *by_variable])


def _split(breaks: Sequence[float], binnings: list[Binning], counts: Floats) -> list[Floats]:
    ends = np.cumsum([len(breaks) + 2, *(len(own.labels) for own in binnings)])
    return np.hsplit(counts, ends[:-1])


def list_binnings(model: Model) -> list[Binning]:
    """Each variable's, as the model's distributions count them."""
    pairs = zip(model.encoder.variables, model.distributions[1:], strict=True)
    return [Binning.of(model.encoder, name)._replace(breaks=own.breaks) for name, own in pairs]


def measure_stability(training: TrainingData, data: object, memory: object) -> pd.DataFrame:
    """Build the table of `Fit.stability`."""
    model, saved = training.model, get_distributions(training)
    binnings, breaks = list_binnings(model), saved[0].breaks
    with open_data(data, memory) as table:
        names = [own for own in (model.roles.weights, model.roles.trials) if own in table.columns]
        frames = read_partitions(model, table, [*filter(None, names)], "stability")

        def count(frame: pd.DataFrame) -> Floats:
            predicted, score = score_rows(model, frame), np.full(len(frame), np.nan)
            score[predicted.scorable] = _round(predicted.prediction.eta[0])
            weight = np.ones((1, len(frame)))
            for name in filter(None, names):
                weight = weight * np.nan_to_num(read_numbers(name, frame[name])).clip(0)
            return _count(breaks, binnings, read_variables(model.encoder, frame), score, weight)

        found = _split(breaks, binnings, frames.total(count))
    if not found[0].any():
        raise NotValid("No stability: every row of the data has a weight of zero.")
    labels = [[*(f"log odds {own}" for own in label_intervals(breaks)), "(no score)"]]
    labels += [own.labels for own in binnings]
    rows = map(_compare, saved, map(itemgetter(0), found), labels)
    index = ["score", *(f"`{own.name}`" if own.name == "score" else own.name for own in binnings)]
    columns = ["psi", "most_changed", "training_share", "new_share"]
    return pd.DataFrame(list(rows), pd.Index(index, name="variable"), columns)


def _compare(
    saved: Distribution, new: Floats, labels: list[str]
) -> tuple[float, str, float, float]:
    counts = np.array([np.add(saved.non_events, saved.events), new])
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / totals
    # A bin that only one side has would be infinite, so the other is given half a row there.
    floor = np.minimum(0.5 / np.maximum(totals, 1.0), shares.max(axis=0))
    before, after = np.where(counts.any(axis=0), np.where(counts > 0, shares, floor), 1.0)
    parts = (after - before) * np.log(after / before)
    worst = int(np.where(counts.any(axis=0), parts, -1.0).argmax())
    return float(parts.sum()), labels[worst], float(shares[0, worst]), float(shares[1, worst])
