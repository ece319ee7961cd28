"""How a table's values were read, which a model remembers for the rows that it scores."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Conventions:
    """The reading of values, as plain data."""

    na: tuple[str, ...] = ()
    """The spellings of missing that were given in place of the usual ones."""
    decimal: str | None = None
    """The decimal mark, if it was given, or shown by decimal commas or thousands separators."""
    merge_case: tuple[str, ...] = ()
    keep_case: tuple[str, ...] = ()
    spelled: tuple[str, ...] = ()
    """The columns of labels that were read from text, in which 3.10 is not 3.1."""
    units: dict[str, str] | None = None
    """The percent or currency sign of each column that had one. None if that is not known."""
    layout: dict[Any, Any] = field(default_factory=dict)
    """The options that were given to find the header. They are advised for new files, not used."""
    percent_limits: dict[str, float] = field(default_factory=dict)
    """For each column of percentages, the least plain number that is too large for a fraction."""
