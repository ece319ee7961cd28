"""Rows with a level that the fit never saw, and rows whose score it cannot determine."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from logitkit.diagnoses import DataWarning, warn
from logitkit.fitting.findings import listed

if TYPE_CHECKING:
    from logitkit.formula.encoding import Unscorable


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
            "ones that the AliasingWarning named."
        )
