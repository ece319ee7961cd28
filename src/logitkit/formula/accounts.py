"""Which rows were left unscored, and why: counted in each part, and told once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

from logitkit.formula.encoding import Unscorable
from logitkit.formula.encoding.scoring import Cause, added_up, unseen_note
from logitkit.formula.model import Model


@dataclass(frozen=True)
class Account:
    """`lost` of `rows` went unused. A cause that is no column's is given as a phrase.

    `notes` are sentences on levels that were matched despite their letter case. `unseen`
    counts the rows that were scored despite a new level; the sum of the parts makes it a note.
    """

    rows: int
    lost: int
    causes: tuple[Unscorable | str, ...]
    notes: tuple[str, ...]
    unseen: tuple[Unscorable, ...] = ()

    @classmethod
    def summed(cls, model: Model, accounts: Sequence[Account]) -> Account:
        """As if the parts were one. Each example is from the first part that has one."""
        causes = [cause for account in accounts for cause in account.causes]
        counted = _in_order(model, (cause for cause in causes if not isinstance(cause, str)))
        notes: dict[str, str] = {}
        for note in (note for account in accounts for note in account.notes):
            # One note for a column, whichever of its levels each part goes on to list.
            notes.setdefault(note.partition(" were matched: ")[0], note)
        unseen = _in_order(model, (own for account in accounts for own in account.unseen))
        return cls(
            sum(account.rows for account in accounts),
            sum(account.lost for account in accounts),
            (*counted, *(cause for cause in causes if isinstance(cause, str))),
            (*notes.values(), *([unseen_note(unseen)] if unseen else [])),
        )

    @property
    def reasons(self) -> str:
        return "; ".join(map(str, self.causes))


def _in_order(model: Model, causes: Iterable[Unscorable]) -> list[Unscorable]:
    """Added up, in the model's order of columns and not that in which the parts met them."""
    schema, roles = model.encoder.schema, model.roles
    names = [*schema.variables, *(own.name for own in schema.components), *roles.columns]
    place = {name: j for j, name in enumerate(dict.fromkeys(names))}
    kinds = get_args(Cause)
    return sorted(
        added_up([causes]),
        key=lambda own: (place.get(own.column, len(place)), own.column, kinds.index(own.cause)),
    )
