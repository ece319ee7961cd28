"""The curves that define the model: the sigmoid and the log loss."""

import numpy as np
from matplotlib.axes import Axes
from scipy.special import expit

from logitkit.plots.canvas import ensure_axes


def sigmoid(*, ax: Axes | None = None) -> Axes:
    """Draw the function that turns a linear predictor into a probability."""
    ax = ensure_axes(ax)
    eta = np.linspace(-8, 8, 321)
    ax.plot(eta, expit(eta), label=r"$p = 1\,/\,(1 + e^{-\eta})$")
    ax.axhline(0.5, color="grey", linewidth=0.8, linestyle=":")
    ax.axvline(0, color="grey", linewidth=0.8, linestyle=":")
    ax.set(xlabel=r"Linear predictor $\eta$", ylabel="Probability of the event", title="Sigmoid")
    ax.legend(loc="upper left")
    return ax


def loss_curves(*, ax: Axes | None = None) -> Axes:
    """Draw what a predicted probability costs when the event happens, and when it does not."""
    ax = ensure_axes(ax)
    # Even steps in log odds put the points where the curves are steep.
    probability = expit(np.linspace(-5, 5, 201))
    ax.plot(probability, -np.log(probability), label=r"$y = 1$: $-\log\,p$")
    ax.plot(probability, -np.log1p(-probability), label=r"$y = 0$: $-\log(1 - p)$")
    ax.set(xlabel="Predicted probability $p$", ylabel="Loss", title="Log loss", xlim=(0, 1))
    ax.legend(loc="upper center")
    return ax
