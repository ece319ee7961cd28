"""A seeded split of the rows that keeps the share of each class, and keeps clusters whole."""

from typing import Any

import numpy as np
import pandas as pd

from logitkit.arrays import Flags
from logitkit.sources.table import FILE_POSITION


def held_out(
    outcome: "pd.Series[Any]", cluster: "pd.Series[Any] | None", share: float, seed: int
) -> Flags:
    """Which rows to hold out. A row without an outcome or a cluster is never among them.

    Rows, or clusters, are drawn within the rarest class that each contains. Every such stratum
    keeps one to fit on and, if it has two, gives one to test on.
    """
    classes = pd.factorize(outcome)[0]
    units = np.arange(len(classes)) if cluster is None else pd.factorize(cluster)[0]
    known = (classes >= 0) & (units >= 0)
    rarity = np.bincount(classes[known]).argsort(kind="stable").argsort()
    strata = np.full(units.max(initial=0) + 1, len(rarity))
    np.minimum.at(strata, units[known], rarity[classes[known]])

    shuffled = np.random.default_rng(seed).permutation(len(strata))
    ordered = shuffled[strata[shuffled].argsort(kind="stable")]
    sizes = np.bincount(strata)
    quotas = np.minimum(np.maximum(np.rint(share * sizes), 1), sizes - 1)
    place_in_stratum = np.arange(len(ordered)) - np.repeat(sizes.cumsum() - sizes, sizes)
    chosen = np.zeros(len(strata), dtype=bool)
    chosen[ordered] = place_in_stratum < np.repeat(quotas, sizes)
    return np.asarray(chosen[units] & known)


def split(frame: pd.DataFrame, held: Flags) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The other rows and the held ones. `frame` is emptied as they fill, to spare a full copy.

    The other rows keep their positions, by which a report names the influential ones.
    """
    kept, tested = {}, {}
    for name in list(frame.columns):
        column = frame.pop(name).array
        kept[name], tested[name] = column[~held], column[held]
    positions = pd.Index(np.flatnonzero(~held), name=FILE_POSITION)
    return pd.DataFrame(kept, positions, copy=False), pd.DataFrame(tested, copy=False)
