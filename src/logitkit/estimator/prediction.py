"""Linear predictors, probabilities and labels for rows in memory, and warnings about such rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from logitkit.arrays import Floats
from logitkit.diagnoses import DataWarning, warn
from logitkit.fitting.warnings import join_names
from logitkit.partitions import threads

if TYPE_CHECKING:
    from logitkit.formula.components import Unscorable

_RUN_ENTRIES = 2**16
# BLAS's products with many classes are slow on fewer rows than this.
_FEWEST_ROWS = 64


def matvec(X: Any, coef: Floats) -> Floats:
    """X coef' in float64, for an array or a sparse matrix."""
    slopes = np.ascontiguousarray(coef.T, dtype=np.float64)
    if not isinstance(X, np.ndarray):
        return np.asarray(X @ slopes)
    return _map_runs(lambda rows: rows.astype(np.float64, copy=False) @ slopes, X, len(coef))


def probabilities(eta: Floats) -> Floats:
    """Probabilities, a column per class, from one linear predictor or from one per class."""
    if eta.ndim == 1:
        return _map_runs(_sigmoid, eta, 2)
    return _map_runs(_softmax, eta, eta.shape[1])


def log_probabilities(eta: Floats) -> Floats:
    if eta.ndim == 1:
        return np.asarray(special.log_expit(np.stack([-eta, eta], axis=1)))
    return np.asarray(special.log_softmax(eta, axis=1))


def labels(classes: NDArray[Any], eta: Floats) -> NDArray[Any]:
    """Each row's likeliest class; the second of two that are equally likely."""
    likeliest = probabilities(eta)[:, 1] >= 0.5 if eta.ndim == 1 else eta.argmax(1)
    return classes.take(likeliest.astype(np.intp))


def _sigmoid(eta: Floats) -> Floats:
    # Each has an exponential of its own, since 1 - p loses a small probability.
    odds = np.empty((len(eta), 2))
    odds[:, 0] = eta
    np.negative(eta, out=odds[:, 1])
    np.exp(odds, out=odds)
    odds += 1
    return np.divide(1, odds, out=odds)


def _softmax(eta: Floats) -> Floats:
    # NumPy is slow to reduce short rows, so the classes go down the first axis.
    odds = eta.T.copy()
    odds -= odds.max(axis=0)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=0)
    return odds.T


def _map_runs(task: Callable[[Floats], Floats], values: Floats, width: int) -> Floats:
    """Apply `task` on the thread pool, to runs of rows that fit in the processor's cache."""
    run = max(_FEWEST_ROWS, _RUN_ENTRIES // max(width, values.shape[-1] if values.ndim > 1 else 1))
    if len(values) <= run:
        with np.errstate(all="ignore"):
            return np.ascontiguousarray(task(values))
    result = np.empty((len(values), width))

    def fill(first: int) -> None:
        result[first : first + run] = task(values[first : first + run])

    threads.run(fill, range(0, len(values), run))
    return result


class RowWarnings(NamedTuple):
    """Rows that a prediction should warn of.

    `unseen` describes those with new levels. `undetermined` counts those that break a collinearity
    among the columns `related`.
    """

    unseen: tuple[Unscorable, ...] = ()
    undetermined: int = 0
    related: tuple[str, ...] = ()

    def messages(self) -> list[str]:
        found = []
        if self.unseen:
            from logitkit.formula.components import unseen_note

            found.append(unseen_note(self.unseen))
        if self.undetermined:
            found.append(self.explain("Their scores are NaN"))
        return found

    def warn(self) -> None:
        for message in self.messages():
            warn(DataWarning(message))

    def explain(self, outcome: str) -> str:
        """The message about the undetermined rows, which says their `outcome`."""
        rows = f"{self.undetermined:,} row{'s' * (self.undetermined > 1)}"
        return (
            f"The fit cannot determine {rows} of X. In training, some columns were constant or "
            f"exactly collinear ({join_names(self.related)}), and such rows break that pattern. "
            f"{outcome}. To score every row, penalise those columns (C=1, say) or leave out the "
            "redundant ones."
        )
