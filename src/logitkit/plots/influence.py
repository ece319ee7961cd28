"""The influence plot: deviance residuals against leverage."""

import numpy as np
from matplotlib.axes import Axes

from logitkit.model.influential_rows import InfluentialRows
from logitkit.model.results import Results
from logitkit.plots.canvas import COLOURS, GUIDE, check_fit, ensure_axes

# Of many rows, one is drawn in each cell of a grid with this many cells a side.
_CELLS = 45


def influence_plot(fit: Results, *, data: object = None, ax: Axes | None = None) -> Axes:
    """Draw each row's deviance residual against its leverage, and mark the ten most influential.

    Of many rows that would overlap, one is drawn. `data` is a loaded fit's training table.
    """
    return draw_influence(check_fit(fit).influential_rows(data=data), ax)


def draw_influence(rows: InfluentialRows, ax: Axes | None) -> Axes:
    """Draw the `measures` of the rows, marking those at the positions `worst`."""
    ax = ensure_axes(ax)
    points, worst = rows.measures[["leverage", "resid_deviance"]].to_numpy(), rows.worst
    others = np.delete(points, worst, axis=0)
    others = others[np.isfinite(others).all(axis=1)]
    if len(others) > _CELLS**2 // 2:
        spans = np.maximum(np.ptp(others, axis=0), 1e-300)
        cells = ((others - others.min(axis=0)) / spans * _CELLS).astype(np.intp) @ [_CELLS + 1, 1]
        others = others[np.unique(cells, return_index=True)[1]]
    ax.plot(*others.T, "o", color="#8fb0d3", markersize=3.5, markeredgewidth=0)
    ax.plot(*points[worst].T, "o", color=COLOURS[1], markersize=5)
    place, name = tuple(points[worst[0]]), f"Row {rows.measures.index[worst[0]]:,}"
    ax.annotate(name, place, (5, 4), textcoords="offset points", size="small")
    ax.axhline(0, **GUIDE)
    ax.margins(0.09)
    ax.locator_params(axis="x", nbins=5)
    ax.set(xlabel="Leverage", ylabel="Deviance residual")
    return ax
