"""The columns that scoring adds to a table: each row's prediction and its probabilities."""

from functools import partial

import numpy as np
import pandas as pd

from logitkit.model.model import Model
from logitkit.model.predict import PredictedRows, predict_partitions
from logitkit.partitions import Partitions
from logitkit.sources import Table


def score_table(
    model: Model, table: Table, threshold: float | None
) -> tuple[Partitions[pd.DataFrame], int]:
    """Score each partition, and count the rows. The event is predicted from `threshold` upward."""
    return predict_partitions(model, table, partial(_build_columns, threshold))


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
