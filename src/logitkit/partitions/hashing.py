"""Hash partitioning: equal keys land in the same group, whichever partition they come from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def hash_keys(keys: NDArray[Any]) -> NDArray[np.uint64]:
    """A 64-bit hash of each key, which is the same in every process."""
    import pandas as pd

    keys = keys.astype(np.int64) if keys.dtype.kind == "i" else keys
    return pd.util.hash_array(keys, categorize=False)


def group_by_hash(keys: NDArray[Any], count: int) -> list[NDArray[np.intp]]:
    """The positions of the keys in each of `count` groups of about equal size."""
    group = (hash_keys(keys) % np.uint64(count)).astype(np.intp)
    return np.split(np.argsort(group), np.bincount(group, minlength=count).cumsum()[:-1])
