"""Rows with a level that the fit never saw, and rows whose score it cannot determine."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from logitkit.diagnoses import DataWarning, warn
from logitkit.fitting.collinearity import Collinearities
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.warnings import is_separated, join_names

if TYPE_CHECKING:
    from logitkit.formula.components import Unscorable


def binding_collinearities(optimum: Optimum) -> Collinearities | None:
    """The relations that a row must keep to have a score.

    Maximum likelihood on separated data has none, since it is the limit of the ridge path.
    """
    if is_separated(optimum) and optimum.method == "ml":
        return None
    return Collinearities.of(optimum)


@dataclass(frozen=True)
class Caveats:
    """`undetermined` counts the rows that break a collinearity among the columns `related`."""

    unseen: tuple[Unscorable, ...] = ()
    undetermined: int = 0
    related: tuple[str, ...] = ()

    def messages(self) -> list[str]:
        found = []
        if self.unseen:
            from logitkit.formula.components import unseen_note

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
            f"exactly collinear ({join_names(self.related)}), and such rows break that pattern. "
            f"{outcome}. To score every row, penalise those columns (C=1, say) or leave out the "
            "redundant ones."
        )
