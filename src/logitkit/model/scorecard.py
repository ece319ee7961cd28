"""A binned model as whole points: the card, each row's score and reasons, and bands of scores.

A score is `points` at the base `odds` of non-events to events, and rises by `pdo` as those double.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from msgspec import structs

from logitkit.arrays import Floats
from logitkit.diagnoses import NotValid
from logitkit.families.base import Family
from logitkit.families.roles import Roles
from logitkit.formula.frames import complete_cases
from logitkit.formula.schema import Component, Factor
from logitkit.formula.transforms.bins import label_intervals
from logitkit.formula.transforms.woe import weigh_evidence
from logitkit.messages import mention, quote
from logitkit.model.distributions import Binning, get_distributions, read_variables
from logitkit.model.evaluate import drop_absent_roles
from logitkit.model.file.structs import Scale
from logitkit.model.model import Model
from logitkit.model.new_data import read_partitions
from logitkit.model.predict import PredictedRows
from logitkit.model.prepare import is_absent, read_training_outcomes, weigh_outcomes
from logitkit.model.reading import open_data, warn_of
from logitkit.model.response import locate_classes
from logitkit.model.subset import find_inside
from logitkit.model.training_data import TrainingData

_MOST_BANDS = 20


def make_scale(scale: Scale, given: Mapping[str, Any]) -> Scale:
    """The scale, with those of its numbers that are given and not None."""
    changes = {name: value for name, value in given.items() if value is not None}
    for name, value in changes.items():
        if name not in Scale.__struct_fields__:
            raise ValueError(f"A scorecard's options are points, odds and pdo, and not {name!r}.")
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not (is_number and abs(float(value)) <= 1e6 and (name == "points" or float(value) > 0)):
            kind = "a number" if name == "points" else "a positive number"
            raise ValueError(
                f"A scorecard's {name} must be {kind}, up to a million; got {value!r}."
            )
    return structs.replace(scale, **{name: float(value) for name, value in changes.items()})


def warn_if_inverted(model: Model) -> None:
    """Warn if the event is the common class, as "good" is when it sorts after "bad"."""
    family, counts = model.result.family, model.distributions[0]
    if family.event is not None and sum(counts.events) > 1.5 * sum(counts.non_events):
        event, other = family.classes[family.event], family.classes[1 - family.event]
        fact = f"More points mean less chance of {quote(event)}, which most rows have. "
        warn_of(
            [fact + mention("If the risk is the other class, pass {positive}.", positive=other)]
        )


def require_plain_binary(family: Family, roles: Roles) -> None:
    if family.name != "binary":
        raise NotValid(f"No scorecard: it needs a binary fit, and this one is {family.name}.")
    if roles.offset:
        raise NotValid("No scorecard: an offset has no bins to give points to.")


class Characteristic(NamedTuple):
    """One variable of a card, with the `points` of each bin: NaN for one that has no score."""

    binning: Binning
    component: Component
    points: Floats

    @property
    def lost(self) -> Floats:
        """How far each bin is below the best that had training rows."""
        return np.asarray(self.points[:-1].max() - self.points)


def build_card(model: Model, given: Mapping[str, Any]) -> list[Characteristic]:
    """Each variable's points. They share the base score equally."""
    result, encoder, scale = model.result, model.encoder, make_scale(model.scale, given)
    require_plain_binary(result.family, model.roles)
    result.require_finite("scorecard")
    if not encoder.terms:
        raise NotValid("No scorecard: the model has no variables.")
    start, estimates = int(encoder.intercept), result.estimates
    coef, factor = estimates.centred_coef[0], scale.pdo / math.log(2)
    intercept = coef[:start].sum() - coef[start:] @ estimates.centre[start:]
    base = (scale.points - factor * (math.log(scale.odds) + intercept)) / len(encoder.terms)
    card = []
    for position, term in enumerate(encoder.terms):
        (own, *others), name = term.components, next(iter(term.variables), "")
        binning = Binning.of(encoder, name) if name else None
        if (
            others
            or not binning
            or binning.component != own
            or encoder.terms_by_variable[name] != [position]
        ):
            raise NotValid(
                f"No scorecard: each variable must be in one term of woe(), bins() or levels, "
                f"unlike in {term.name!r}. "
                + mention(
                    "Write woe(x), which also bins gaps, or fit plain columns with {scorecard}.",
                    scorecard=True,
                )
            )
        effects = coef[start:][term.columns]
        if isinstance(own, Factor):
            effects = own.undo_contrast(effects) if term.blocks[0][0][1] else effects
            effects = np.append(effects, 0.0 if result.is_penalised else np.nan)
        elif own.woe is not None:
            effects = effects * own.woe.values
        card.append(Characteristic(binning, own, np.rint(base - factor * effects) + 0.0))
    return card


def tabulate_card(training: TrainingData, given: Mapping[str, Any]) -> pd.DataFrame:
    """Build the table of `Fit.scorecard`."""
    card, tables = build_card(training.model, given), {}
    saved = dict(
        zip(training.model.encoder.variables, get_distributions(training)[1:], strict=True)
    )
    for binning, _, points in card:
        counts = np.array([saved[binning.name].non_events, saved[binning.name].events])
        evidence, information = weigh_evidence(counts)
        with np.errstate(invalid="ignore"):
            columns = {
                "rows": counts.sum(0),
                "events": counts[1],
                "event_rate": counts[1] / counts.sum(0),
            }
        columns |= {"woe": evidence, "iv": information, "points": points}
        table = pd.DataFrame(columns, binning.labels)
        tables[binning.name] = table.dropna(subset="points")
    return _count_whole(pd.concat(tables, names=["variable", "bin"]).astype({"points": np.int64}))


def _count_whole(table: pd.DataFrame) -> pd.DataFrame:
    """Counts as whole numbers, unless weights have made fractions of them."""
    counts = table[["rows", "events"]].to_numpy()
    is_whole = np.array_equal(counts, counts.round()) and counts.max() < 2**53
    return table.astype({"rows": np.int64, "events": np.int64}) if is_whole else table


def check_reasons(reasons: object) -> int:
    if (
        not isinstance(reasons, Integral)
        or isinstance(reasons, bool)
        or not 0 <= int(reasons) <= 20
    ):
        raise ValueError(
            mention("{reasons} must be a whole number from 0 to 20") + f"; got {reasons!r}."
        )
    return int(reasons)


def award_points(card: list[Characteristic], reasons: int, scored: PredictedRows) -> pd.DataFrame:
    """Each row's `score`, and the variables that cost it the most points; the first wins a tie."""
    table = read_variables(scored.model.encoder, scored.frame)
    score, lost = np.where(scored.scorable, 0.0, np.nan), np.zeros((len(scored.index), len(card)))
    for column, own in enumerate(card):
        places = own.binning.locate(table)
        score += own.points[places]
        lost[:, column] = np.nan_to_num(own.lost)[places]
    columns: dict[str, Any] = {"score": pd.array(score, "Int64")}
    names, rows = pd.Index([own.binning.name for own in card]), np.arange(len(score))
    for number in range(1, reasons + 1):
        worst = lost.argmax(axis=1)
        codes = np.where((lost[rows, worst] > 0) & scored.scorable, worst, -1)
        columns[f"reason_{number}"] = pd.Categorical.from_codes(codes, names)
        lost[rows, worst] = 0.0
    return pd.DataFrame(columns, scored.index)


def tabulate_bands(training: TrainingData, data: object, given: Mapping[str, Any]) -> pd.DataFrame:
    """Build the table of `Fit.score_bands`."""
    model, card = training.model, build_card(training.model, given)
    if data is None:
        count = partial(_count_scores, model, model.roles, card)
        found = training.get(None).partitions.total(lambda rows: count(rows.frame))
    else:
        with open_data(data) as table:
            roles = drop_absent_roles(model.roles, table)
            frames = read_partitions(model, table, roles.to_read, "score bands")
            found = frames.total(partial(_count_scores, model, roles, card))
    if not found:
        raise NotValid("No score bands: no row has both a score and an outcome.")
    (score, is_event), weight = np.transpose(list(found)), np.array(list(found.values()))
    scale = make_scale(model.scale, given)
    width = math.ceil(scale.pdo) * math.ceil(
        (np.ptp(score) + 1) / math.ceil(scale.pdo) / _MOST_BANDS
    )
    starts, band = np.unique(score // width * width, return_inverse=True)
    expected = 1 / (1 + scale.odds * 2 ** ((score - scale.points) / scale.pdo).clip(-900, 900))
    rows, events, foreseen = (np.bincount(band, weight * own) for own in (1, is_event, expected))
    columns = {"rows": rows, "events": events, "event_rate": events / rows}
    above = np.cumsum([rows[::-1], events[::-1]], axis=1)[:, ::-1]
    columns |= {"expected_rate": foreseen / rows, "share_above": above[0] / rows.sum()}
    columns["event_rate_above"] = above[1] / above[0]
    labels = [label_intervals([start, start + width])[1] for start in starts.tolist()]
    return _count_whole(pd.DataFrame(columns, pd.Index(labels, name="score")))


def _count_scores(
    model: Model, roles: Roles, card: list[Characteristic], frame: pd.DataFrame
) -> Counter[tuple[float, int]]:
    """The weight at each score and outcome, in the rows that have both."""
    family = model.result.family
    used = complete_cases(frame, roles.columns)[0] & ~is_absent(frame, roles)
    if roles.trials is None:
        used &= locate_classes(roles.response, frame[roles.response], family) >= 0
    frame = frame[used & find_inside(frame, roles)]
    table = read_variables(model.encoder, frame)
    score = np.sum([own.points[own.binning.locate(table)] for own in card], axis=0)
    weights = weigh_outcomes(read_training_outcomes(frame, family, roles), family)
    sums = pd.DataFrame(weights[:2].T).groupby(score).sum()

    def list_sums() -> Iterator[tuple[tuple[float, int], Any]]:
        for own, *by_outcome in sums.itertuples():
            yield from (((own, k), weight) for k, weight in enumerate(by_outcome) if weight)

    return Counter(dict(list_sums()))
