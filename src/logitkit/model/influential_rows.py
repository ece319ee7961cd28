"""The training rows that move a fit most, numbered as a reader would find them in the data."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from logitkit.arrays import Integers
from logitkit.diagnoses import NotValid
from logitkit.inference.estimates import linear_predictors
from logitkit.inference.influence import influence
from logitkit.model.training_data import TrainingData
from logitkit.partitions.threads import numeric_context
from logitkit.sources.table import FILE_POSITION

_WHAT = "influence measures"
_MOST_LISTED = 10
# The multiplications, and the numbers held at once, beyond which the measures are slow.
_QUICK_WORK, _QUICK_CELLS = 5e10, 2e7


class InfluentialRows(NamedTuple):
    """Influence measures by row number from 1, since a table's own index may identify people."""

    measures: pd.DataFrame
    worst: Integers  # the positions in `measures` of the largest Cook's distances
    values: pd.DataFrame  # those rows' outcomes and variables
    # What the numbers count: the rows of the file, of the training table, or only those used.
    numbering: Literal["file", "training", "used"]


def _load_rows(training: TrainingData, data: object) -> TrainingData:
    """Get the training rows for influence measures, or say why the fit has none."""
    result = training.model.result
    result.family.require(_WHAT)
    result.require_errors(_WHAT)
    result.require_finite(_WHAT)
    return training.load(_WHAT, data)


def measure_influence(training: TrainingData, data: object) -> pd.DataFrame:
    training = _load_rows(training, data)
    rows, estimates = training.rows, training.model.result.estimates
    with numeric_context():
        eta = linear_predictors(estimates, rows.features, rows.outcomes.offset)
    columns = influence(training.optimum, rows.family, rows.outcomes, eta)
    return pd.DataFrame(columns, rows.frame.index)


def find_influential_rows(
    training: TrainingData, data: object, only_if_quick: bool
) -> InfluentialRows:
    training = _load_rows(training, data)
    result, dropped = training.model.result, training.model.dropped
    side = len(result.family.classes) - 1
    cells = result.n_rows * side**2
    if only_if_quick and (
        cells > _QUICK_CELLS or cells * len(result.estimates.terms) ** 2 > _QUICK_WORK
    ):
        raise NotValid(f"No {_WHAT}: they are slow at this size. Call influence().")
    if not result.n_params:
        raise NotValid(f"No {_WHAT}: the model has no coefficients.")
    measures = measure_influence(training, None)
    size = result.n_rows + dropped.missing + dropped.absent + dropped.outside
    numbering = _find_numbering(measures.index, size)
    positions = pd.RangeIndex(len(measures)) if numbering == "used" else measures.index
    # A row of leverage one, which alone settles a coefficient, has no distance and comes first.
    distance = measures["cooks_distance"].fillna(np.inf).to_numpy()
    worst = np.argsort(-distance, kind="stable")[:_MOST_LISTED]
    roles, frame = training.model.roles, training.rows.frame
    # No other role is shown: a cluster or a stratum may be a person.
    shown = [roles.response, roles.trials, *training.model.encoder.variables]
    values = frame.iloc[worst][[name for name in dict.fromkeys(shown) if name in frame]]
    return InfluentialRows(measures.set_axis(positions + 1), worst, values, numbering)


def _find_numbering(index: pd.Index, size: int) -> Literal["file", "training", "used"]:
    """Tell whether the index gives the rows' positions in a table that had `size` rows."""
    if index.name == FILE_POSITION:
        return "file"
    is_ordered = index.dtype.kind == "i" and index.is_monotonic_increasing and index.is_unique
    return "training" if is_ordered and index[0] >= 0 and index[-1] < size else "used"
