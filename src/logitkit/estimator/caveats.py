"""Rows with a level that the fit never saw, and rows whose score it cannot determine."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from logitkit.diagnoses import DataWarning, warn
from logitkit.fitting.aliasing import ROUNDING, Collinearities
from logitkit.fitting.conditioning import without_aliased
from logitkit.fitting.descent import LARGEST_HESSIAN
from logitkit.fitting.findings import is_separated, listed
from logitkit.fitting.fit import prepared
from logitkit.fitting.optimum import Optimum
from logitkit.kernels.pool import arithmetic

if TYPE_CHECKING:
    from logitkit.formula.encoding import Unscorable


def binding_collinearities(optimum: Optimum) -> Collinearities | None:
    """The relations that a row must keep to have a score.

    Maximum likelihood on separated data has none, since it is the limit of the ridge path.
    """
    if is_separated(optimum) and optimum.method == "ml":
        return None
    if optimum.settings.bounds is not None and not optimum.settings.penalised:
        return _within_bounds(optimum)
    return Collinearities.of(optimum)


@arithmetic()
def _within_bounds(optimum: Optimum) -> Collinearities | None:
    """A fit never drops a bounded column as aliased, so its rank is checked here.

    A relation counts only if the bounds leave the coefficients room to move along it.
    """
    problem, coordinates, penalty = prepared(optimum.problem, optimum.settings)
    if penalty.is_free.sum() > LARGEST_HESSIAN:
        return Collinearities.of(optimum)
    coordinates = without_aliased(coordinates, problem, penalty.is_free)
    null, spread, coef = coordinates.null_space, coordinates.spread, optimum.coef[:, None]
    if null is None or spread is None:
        return None
    sizes = np.abs(null) * spread
    signs = np.sign(null) * (sizes >= ROUNDING * sizes.max(axis=1, keepdims=True))
    is_loose = np.zeros(len(null), dtype=bool)
    for move in (signs, -signs):
        is_stopped = (move < 0) & (coef <= penalty.lower) | (move > 0) & (coef >= penalty.upper)
        is_loose |= ~is_stopped.any(axis=-1).all(axis=0)
    if not is_loose.any():
        return None
    coordinates = replace(coordinates, null_space=null[is_loose])
    return Collinearities.of(replace(optimum, coordinates=coordinates))


@dataclass(frozen=True)
class Caveats:
    """`undetermined` counts the rows that break a collinearity among the columns `related`."""

    unseen: tuple[Unscorable, ...] = ()
    undetermined: int = 0
    related: tuple[str, ...] = ()

    def messages(self) -> list[str]:
        found = []
        if self.unseen:
            from logitkit.formula.encoding.scoring import unseen_note

            found.append(unseen_note(self.unseen))
        if self.undetermined:
            found.append(self._undetermined("Their scores are NaN"))
        return found

    def warn(self) -> None:
        for message in self.messages():
            warn(DataWarning(message))

    def require_determined(self) -> None:
        if self.undetermined:
            outcome = "They have no label; predict_proba marks them with NaN"
            raise ValueError(self._undetermined(outcome))

    def _undetermined(self, outcome: str) -> str:
        rows = f"{self.undetermined:,} row{'s' * (self.undetermined > 1)}"
        return (
            f"The fit cannot determine {rows} of X. In training, some columns were constant or "
            f"exactly collinear ({listed(self.related)}), and such rows break that pattern. "
            f"{outcome}. To score every row, penalise those columns (C=1, say) or leave out the "
            "redundant ones."
        )
