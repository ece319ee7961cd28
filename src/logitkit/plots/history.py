"""The plot of a solver's loss by iteration."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from logitkit.arrays import Floats
from logitkit.plots.canvas import add_legend, ensure_axes

# Up to here the steps are few enough to mark one by one.
FEW_STEPS = 30


def loss_history(
    models: Any, *, labels: Iterable[object] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw `loss_history_` of a fitted model, or of each in a sequence. Iteration 0 is the start.

    A model may also be given as its plain sequence of losses. `labels` has one name per curve.
    Where a short history lies beside a long one, iterations are on a log scale, so both show.
    """
    several = isinstance(models, Sequence) and len(models) > 0 and not np.isscalar(models[0])
    histories = [_get_losses(model) for model in (models if several else [models])]
    names = _name_curves(labels, len(histories))
    ax = ensure_axes(ax)
    lines = [
        ax.plot(losses, marker="o" if len(losses) <= FEW_STEPS else None, markersize=4)[0]
        for losses in histories
    ]
    lengths = [len(losses) for losses in histories]
    if max(lengths) > 10 * min(lengths):
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.set_xlim(left=-0.3)
        ax.xaxis.set_major_formatter("{x:,.0f}")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(nbins="auto", steps=[1, 2, 5, 10], integer=True))
    ax.set(xlabel="Iteration", ylabel="Loss")
    if names:
        add_legend(ax, lines, names)
    return ax


def _get_losses(model: Any) -> Floats:
    losses = np.asarray(getattr(model, "loss_history_", model))
    if losses.ndim != 1 or losses.size == 0 or losses.dtype.kind not in "fiu":
        raise ValueError(
            "Expected a fitted model with loss_history_, or its losses; "
            f"this {type(model).__name__} has none."
        )
    return losses.astype(np.float64)


def _name_curves(labels: Iterable[object] | None, curves: int) -> list[object]:
    if labels is None:
        return [f"Model {number + 1}" for number in range(curves)] if curves > 1 else []
    names: list[object] = [labels] if isinstance(labels, str) else list(labels)
    if len(names) != curves:
        raise ValueError(f"labels needs one name per curve: got {len(names)} for {curves}.")
    return names
