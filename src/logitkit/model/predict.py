"""Predictions for a matrix, a table or a Dask frame, and warnings about rows that get none."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar, cast, get_args

import numpy as np
import pandas as pd
from scipy import sparse

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.features import Features
from logitkit.diagnoses import NeedsMemory
from logitkit.families.base import Prediction
from logitkit.formula.components import Cause, Unscorable, add_counts, unseen_note
from logitkit.formula.encoder import Encoded
from logitkit.formula.frames import read_codes, read_numbers
from logitkit.formula.levels import Level, match_levels
from logitkit.inference.estimates import linear_predictors
from logitkit.inference.intervals import COLUMNS, probability_intervals
from logitkit.messages import pluralise, quote_all
from logitkit.model.matrices import encode_matrix, frame_of_array
from logitkit.model.model import Model
from logitkit.model.new_data import read_columns, read_partitions
from logitkit.model.reading import open_data, warn_of
from logitkit.model.response import read_offsets
from logitkit.partitions import Budget, Partitions
from logitkit.partitions.dask_types import empty_frame, is_dask_frame
from logitkit.sources import Table

Output = TypeVar("Output", pd.Series, pd.DataFrame)
# The method of `PredictedRows` that gives the caller's output, such as `probabilities`.
View: TypeAlias = Callable[["PredictedRows"], Output]


def predict(model: Model, data: object, view: View[Output], memory: object = None) -> Output:
    """Predict all the rows. A Dask frame gives a lazy collection."""
    if memory is not None:
        memory = Budget.of(memory)
    if is_one_row(data):
        label = getattr(data, "name", None)
        data = pd.DataFrame([dict(cast(Any, data))], [0 if label is None else label])
    elif isinstance(data, np.ndarray):
        data = frame_of_array(model.encoder, data)
    if sparse.issparse(data):
        views = [_predict_matrix(model, view, data)]
    elif is_dask_frame(data):
        return _predict_dask(model, view, data)  # type: ignore[no-any-return]
    else:
        with open_data(data, memory) as table:
            frames = read_partitions(model, table, (), "predictions")
            views = frames.each(partial(_predict_frame, model, view))
    _warn(model, [skipped for _, skipped in views])
    pieces = [rows for rows, _ in views if len(rows)] or [views[0][0]]
    return pieces[0] if len(pieces) == 1 else pd.concat(pieces)


def is_one_row(data: object) -> bool:
    """Whether data are a Series, or a mapping of single values and not of columns."""
    if isinstance(data, Mapping):
        return bool(data) and any(map(pd.api.types.is_scalar, data.values()))
    return isinstance(data, pd.Series)


def predict_partitions(
    model: Model, table: Table, view: View[Output]
) -> tuple[Partitions[Output], int]:
    """The predictions for each partition, and the number of rows.

    All are made before any is returned, so an error or a warning comes before the caller's output.
    """
    frames = read_partitions(model, table, (), "predictions")
    views, counts = frames.map(partial(_predict_frame, model, view)).persist(lambda pair: pair[1])
    _warn(model, counts)
    return views.map(lambda pair: pair[0]), sum(skipped.rows for skipped in counts)


def _predict_frame(
    model: Model, view: View[Output], frame: pd.DataFrame
) -> tuple[Output, SkippedRows]:
    predicted = score_rows(model, frame)
    return view(predicted.condition(frame, predicted.scorable)), predicted.skipped


def _predict_matrix(model: Model, view: View[Output], matrix: object) -> tuple[Output, SkippedRows]:
    for name in (*model.roles.offset, *model.result.family.columns):
        needed = "an offset" if name in model.roles.offset else f"the column {name!r}"
        raise ValueError(f"The model was fitted with {needed}: pass a table that holds it.")
    encoded = encode_matrix(model.encoder, matrix)
    predicted = score_rows(model, pd.DataFrame(index=pd.RangeIndex(len(encoded.scorable))), encoded)
    return view(predicted), predicted.skipped


def _warn(model: Model, counts: list[SkippedRows]) -> None:
    skipped = SkippedRows.combine(model, counts)
    warn_of(skipped.notes)
    if skipped.causes:
        lost = pluralise(skipped.lost, "row")
        note = model.result.family.probability_note
        message = f"No prediction for {lost} of {skipped.rows:,}: {skipped.reasons}. {note}"
        warn_of([message.strip()])


def _predict_dask(model: Model, view: View[Output], frame: Any) -> Any:
    if not (family := model.result.family).has_independent_rows:
        raise NeedsMemory(f"predictions of a {family.name} model")
    task = partial(_predict_dask_partition, model, view)
    # Scoring no rows gives the types, and refuses a missing column before anything is computed.
    return frame.map_partitions(task, meta=task(empty_frame(frame)))


def _predict_dask_partition(model: Model, view: View[Output], frame: pd.DataFrame) -> Output:
    # A table needs a row, so one of missing values stands in for none.
    with open_data(frame if len(frame) else frame.reset_index(drop=True).reindex([0])) as table:
        rows, skipped = _predict_frame(model, view, read_columns(model, table, ()))
    if len(frame):
        _warn(model, [skipped])
    else:
        rows = rows.iloc[:0].set_axis(frame.index)
    # Labels need one type in all partitions, and any of them may have a gap.
    return rows.convert_dtypes() if rows.ndim == 1 and rows.dtypes.kind in "biu" else rows


@dataclass(frozen=True)
class SkippedRows:
    """The rows that got no prediction, and why: `lost` out of `rows`.

    A cause that is no column's is a phrase. `notes` are sentences on levels that were matched
    despite their letter case. `unseen` counts the rows that were predicted despite a new level, and
    `combine` makes it a note.
    """

    rows: int
    lost: int
    causes: tuple[Unscorable | str, ...]
    notes: tuple[str, ...]
    unseen: tuple[Unscorable, ...] = ()

    @classmethod
    def combine(cls, model: Model, counts: Sequence[SkippedRows]) -> SkippedRows:
        """Add up the partitions' counts. Each example is from the first partition that has one."""
        causes = [cause for skipped in counts for cause in skipped.causes]
        counted = _add_causes(model, (cause for cause in causes if not isinstance(cause, str)))
        notes: dict[str, str] = {}
        for note in (note for skipped in counts for note in skipped.notes):
            # One note for a column, whichever of its levels each partition goes on to list.
            notes.setdefault(note.partition(" were matched: ")[0], note)
        unseen = _add_causes(model, (own for skipped in counts for own in skipped.unseen))
        return cls(
            sum(skipped.rows for skipped in counts),
            sum(skipped.lost for skipped in counts),
            (*counted, *(cause for cause in causes if isinstance(cause, str))),
            (*notes.values(), *([unseen_note(unseen)] if unseen else [])),
        )

    @property
    def reasons(self) -> str:
        return "; ".join(map(str, self.causes))


def _add_causes(model: Model, causes: Iterable[Unscorable]) -> list[Unscorable]:
    """Add up the causes, in the model's order of columns whichever partition met them first."""
    schema, roles = model.encoder.schema, model.roles
    names = [*schema.variables, *(own.name for own in schema.components), *roles.columns]
    place = {name: j for j, name in enumerate(dict.fromkeys(names))}
    kinds = get_args(Cause)
    return sorted(
        add_counts([causes]),
        key=lambda own: (place.get(own.column, len(place)), own.column, kinds.index(own.cause)),
    )


@dataclass(frozen=True)
class PredictedRows:
    """A model's `prediction` for a frame's `scorable` rows, and why the others were `skipped`."""

    model: Model
    frame: pd.DataFrame
    scorable: Flags
    prediction: Prediction
    skipped: SkippedRows

    @property
    def index(self) -> pd.Index[Any]:
        return self.frame.index

    def condition(self, frame: pd.DataFrame, rows: Flags) -> PredictedRows:
        """Keep these scorable rows, and condition each on any stratum or group that it has."""
        model, alone, kept = self.model, self.prediction, rows[self.scorable]
        if not kept.all():
            alone = Prediction(
                alone.family, alone.eta[:, kept], alone.features.take(np.flatnonzero(kept))
            )
        if rows.any():
            linear = partial(_linear_predictors, model, frame, rows)
            groups = alone.family.known_groups.items()
            located = {name: _locate_groups(frame, name, known) for name, known in groups}
            alone = alone.family.condition(
                alone, linear, frame.assign(**located) if located else frame, rows
            )
        return replace(self, scorable=rows, prediction=alone)

    def _fill_frame(self, values: Floats, columns: pd.Index[Any]) -> pd.DataFrame:
        everywhere = np.full((len(values), len(self.index)), np.nan)
        everywhere[:, self.scorable] = values
        return pd.DataFrame(everywhere.T, self.index, columns)

    def probabilities(self) -> pd.DataFrame:
        family = self.model.result.family
        return self._fill_frame(family.probabilities(self.prediction.eta), pd.Index(family.classes))

    def labels(self) -> pd.Series:
        family = self.model.result.family
        codes = np.full(len(self.index), -1)
        codes[self.scorable] = self.prediction.choose_classes()
        classes = pd.Series(family.classes)
        if classes.dtype.kind in "biu" and not self.scorable.all():
            # Whole numbers and booleans keep their kind beside a gap.
            classes = classes.convert_dtypes()
        return classes.reindex(codes).set_axis(self.index).rename("prediction")

    def intervals(self, level: float) -> pd.DataFrame:
        result, family = self.model.result, self.model.result.family
        values = probability_intervals(result, self.prediction, result.critical_value(level))
        if family.event is not None:
            return self._fill_frame(values[family.event], pd.Index(COLUMNS))
        columns = pd.MultiIndex.from_product([COLUMNS, family.classes])
        return self._fill_frame(np.concatenate(values.transpose(1, 0, 2)), columns)


def _locate_groups(frame: pd.DataFrame, name: str, known: Sequence[Level]) -> Integers:
    """Each row's position among the known groups; -1 for a new one, a gap or no such column."""
    if name not in frame:
        return np.full(len(frame), -1)
    codes, values = read_codes(name, frame[name])
    return np.array([*match_levels(values, known)[0], -1])[codes]


@np.errstate(all="ignore")
def _linear_predictors(
    model: Model, frame: pd.DataFrame, rows: Flags, features: Features
) -> Floats:
    offsets = frame.loc[rows, list(dict.fromkeys(model.roles.offset))]
    offset = read_offsets(model.roles, offsets, model.result.family)
    return linear_predictors(model.result.estimates, features, offset)


def score_rows(model: Model, frame: pd.DataFrame, encoded: Encoded | None = None) -> PredictedRows:
    """Predict each row of a frame by itself. `encoded` is for columns that come from a matrix."""
    if encoded is None:
        encoded = model.encoder.encode(frame, unseen_as_zero=model.result.is_penalised)
    scorable, features, gaps = encoded.scorable.copy(), encoded.features, []
    for name in dict.fromkeys(model.roles.offset):
        values = read_numbers(name, frame[name])
        scorable &= np.isfinite(values)
        if count := np.count_nonzero(np.isnan(values)):
            gaps.append(Unscorable(name, "missing", int(count)))
        if count := np.count_nonzero(np.isinf(values)):
            gaps.append(Unscorable(name, "not finite", int(count), "inf"))
    family, collinearities = model.result.family, model.result.estimates.collinearities
    for name in family.columns:
        if frame[name].hasnans:
            scorable &= frame[name].notna().to_numpy()
            gaps.append(Unscorable(name, "missing", int(frame[name].isna().sum())))
    if gaps:
        features = features.take(np.flatnonzero(scorable[encoded.scorable]))
    # An offset may be a predictor too.
    causes = [*encoded.unscorable, *(gap for gap in gaps if gap not in encoded.unscorable)]
    if collinearities is not None and scorable.any():
        broken = family.find_undetermined(collinearities.broken_by, features, frame, scorable)
        if broken.any():
            columns = set(collinearities.columns.tolist())
            terms = [t.name for t in model.encoder.terms if not columns.isdisjoint(t.columns)]
            causes.append(Unscorable(quote_all(terms), "undetermined", int(broken.sum())))
            scorable[scorable] = ~broken
            features = features.take(np.flatnonzero(~broken))
    eta = _linear_predictors(model, frame, scorable, features)
    if (overflows := np.isnan(eta).any(axis=0)).any():
        causes.append(Unscorable("linear predictor", "not finite", int(overflows.sum()), "NaN"))
        scorable[scorable] = ~overflows
        features, eta = features.take(np.flatnonzero(~overflows)), eta[:, ~overflows]
    lost = int(np.count_nonzero(~scorable))
    skipped = SkippedRows(len(frame), lost, tuple(causes), encoded.notes, encoded.unseen)
    return PredictedRows(model, frame, scorable, Prediction(family, eta, features), skipped)


def score_table(
    model: Model, table: Table, threshold: float | None, more: View[pd.DataFrame] | None = None
) -> tuple[Partitions[pd.DataFrame], int]:
    """Score each partition, and count the rows. The event is predicted from `threshold` upward.

    `more` gives further columns.
    """

    def view(scored: PredictedRows) -> pd.DataFrame:
        added = _build_columns(threshold, scored)
        return (
            added
            if more is None
            else added.assign(**{str(n): c.array for n, c in more(scored).items()})
        )

    return predict_partitions(model, table, view)


def _build_columns(threshold: float | None, scored: PredictedRows) -> pd.DataFrame:
    family, probabilities = scored.model.result.family, scored.probabilities()
    added = probabilities.set_axis([f"probability_{label}" for label in family.classes], axis=1)
    if threshold is None or (event := family.event) is None:
        added.insert(0, "prediction", scored.labels())
        return added
    codes = np.where(probabilities.iloc[:, event] >= threshold, event, 1 - event)
    codes[~scored.scorable] = -1
    labels = pd.Index([str(label) for label in family.classes])
    added.insert(0, "prediction", pd.Series(pd.Categorical.from_codes(codes, labels), added.index))
    return added
