"""The rows behind the saved models that the tests keep."""

import numpy as np
import pandas as pd


def table(rows=90):
    """Made without a random generator, whose streams may change."""
    i = np.arange(rows)
    x, g = np.sin(i * 1.7), np.array(["a", "b", "é"])[i % 3]
    y = np.where(np.cos(i * i * 0.37) < x / 2, "yes", "no")
    rare = 1 * ((y == "yes") & (i < 12))
    columns = {"y": y, "x": x, "z": np.cos(i), "g": g, "rare": rare, "n": 1 + i % 7, "set": i // 5}
    return pd.DataFrame(columns)
