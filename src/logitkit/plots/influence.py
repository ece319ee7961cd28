"""The rows that pull hardest on a fit."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from logitkit.diagnoses import NotValid
from logitkit.model.results import Results
from logitkit.plots.canvas import COLOURS, GUIDE, given_or_new
from logitkit.plots.predictions import checked
from logitkit.sources.table import FILE_POSITION

MOST_LISTED = 10
_CELLS = 45


def influence_plot(fit: Results, *, data: object = None, ax: Axes | None = None) -> Axes:
    """Draw each row's deviance residual against its leverage, and mark the ten most influential.

    Of many rows that would overlap, one is drawn. `data` is a loaded fit's training table.
    """
    return draw_influence(numbered_influence(fit, data), ax)


def numbered_influence(fit: Results, data: object) -> pd.DataFrame:
    """`Fit.influence`, by row number from 1: a table's own index may identify people."""
    table = checked(fit).influence(data=data)
    if not fit.n_params:
        raise NotValid("No influence measures: the model has no coefficients.")
    if counts_dropped_rows(fit, table.index):
        return table.set_axis(table.index + 1)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def counts_dropped_rows(fit: Results, index: pd.Index) -> bool:
    """Whether the index of the rows used gives their places in the table that they came from."""
    if index.name == FILE_POSITION:
        return True
    size = len(index) + fit.model.dropped.missing + fit.model.dropped.absent
    is_ordered = index.dtype.kind == "i" and index.is_monotonic_increasing and index.is_unique
    return bool(is_ordered and index[0] >= 0 and index[-1] < size)


def most_influential(table: pd.DataFrame) -> np.ndarray:
    """Positions. A row of leverage one, which alone settles a coefficient, has no distance."""
    distance = table["cooks_distance"].fillna(np.inf).to_numpy()
    return np.argsort(-distance, kind="stable")[:MOST_LISTED]


def draw_influence(table: pd.DataFrame, ax: Axes | None) -> Axes:
    ax = given_or_new(ax)
    points, worst = table[["leverage", "resid_deviance"]].to_numpy(), most_influential(table)
    others = np.delete(points, worst, axis=0)
    others = others[np.isfinite(others).all(axis=1)]
    if len(others) > _CELLS**2 // 2:
        spans = np.maximum(np.ptp(others, axis=0), 1e-300)
        cells = ((others - others.min(axis=0)) / spans * _CELLS).astype(np.intp) @ [_CELLS + 1, 1]
        others = others[np.unique(cells, return_index=True)[1]]
    ax.plot(*others.T, "o", color="#8fb0d3", markersize=3.5, markeredgewidth=0)
    ax.plot(*points[worst].T, "o", color=COLOURS[1], markersize=5)
    place, name = tuple(points[worst[0]]), f"Row {table.index[worst[0]]:,}"
    ax.annotate(name, place, (5, 4), textcoords="offset points", size="small")
    ax.axhline(0, **GUIDE)
    ax.margins(0.09)
    ax.locator_params(axis="x", nbins=5)
    ax.set(xlabel="Leverage", ylabel="Deviance residual")
    return ax
