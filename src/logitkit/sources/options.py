"""The options for reading a table, what a model remembers of them, and the limits on input."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Literal, TypeAlias

from logitkit.messages import mention, option

# What a column must be read as. `Table.read` explains each; "classes" is for its `response`.
Demand: TypeAlias = Literal["text", "numbers", "labels", "classes"] | None
LABELS = ("labels", "classes")

MAX_COLUMNS = 20_000
MAX_LINE_CHARACTERS = 1 << 24
MISSING = (
    *("NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "\\N"),
    *("NaN", "nan", "NAN", "null", "NULL", "Null"),
)
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "\\x01": "\x01", "\\001": "\x01"}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. Each field is the flag of that name; None means "work it out"."""

    encoding: str | None = None
    """A codec such as cp1252. Default: UTF-8, or UTF-16 with a byte-order mark."""
    separator: str | None = None
    """One character, "tab" or "space"."""
    decimal: str | None = None
    """The decimal mark, "." or ",". The other one then separates thousands."""
    skip: int | None = None
    """Lines above the header, or above the data if there is none."""
    footer: int | None = None
    """Rows below the data, not counting empty ones."""
    sheet: str | None = None
    """The name of a workbook's sheet. Default: the first that holds a table."""
    na: tuple[str, ...] | None = None
    """Spellings of missing, in place of `MISSING`. An empty cell of a file is always missing."""
    merge_case: tuple[str, ...] = ()
    """Columns in which `Yes` and `yes` are one level."""
    keep_case: tuple[str, ...] = ()
    """Columns in which `Aa` and `aa` are two levels."""
    header: bool = True
    """Whether a line names the columns. Without one they are V1, V2 and so on."""
    categorical: tuple[str, ...] = ()
    """Columns to read as text, so that they are factors."""

    def __post_init__(self) -> None:
        self._check_types()
        for name in ("na", "categorical", "merge_case", "keep_case"):
            if (given := getattr(self, name)) is not None:
                is_list = isinstance(given, Iterable) and not isinstance(given, str)
                object.__setattr__(self, name, tuple(map(str, given if is_list else [given])))
        separator = _SEPARATOR_NAMES.get(self.separator or "", self.separator)
        object.__setattr__(self, "separator", separator)
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(
                option("separator")
                + f" takes one character, 'tab' or 'space', not {self.separator!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise ValueError(option("decimal") + f" takes '.' or ',', not {self.decimal!r}.")
        if both := sorted(set(self.merge_case) & set(self.keep_case)):
            raise ValueError(
                f"Column {both[0]!r} is under " + mention("both {merge_case} and {keep_case}.")
            )
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(
                option("encoding", self.encoding) + " is not a known encoding."
            ) from None

    def _check_types(self) -> None:
        if not isinstance(self.header, bool):
            raise ValueError(
                option("header") + f" takes True or False, not {self.header!r}. If the names are "
                "not on the first line, pass " + option("skip", ...) + " with the lines above them."
            )
        for name in ("skip", "footer"):
            if (count := getattr(self, name)) is not None:
                if isinstance(count, bool) or not isinstance(count, Integral) or count < 0:
                    raise ValueError(
                        option(name) + f" takes a whole number that is not negative, not {count!r}."
                    )
                object.__setattr__(self, name, int(count))
        for name in ("encoding", "separator", "decimal", "sheet"):
            if not isinstance(text := getattr(self, name), str | None):
                raise ValueError(option(name) + f" takes a string, not {text!r}.")

    def check_layout(self, applicable: Collection[str], source: str) -> None:
        """Refuse a layout option that was given, but is not among those that this source takes."""
        given = self.layout | {"footer": self.footer or None, "skip": self.skip or None}
        for name, value in given.items():
            if value is not None and name not in applicable:
                owners = {"sheet": "workbooks", "separator": "text", "encoding": "text"}
                raise ValueError(
                    option(name, value) + f" is for {owners.get(name, 'text and workbooks')}, and "
                    f"does not apply to {source}. Leave it out."
                )

    @property
    def layout(self) -> dict[str, str | int | bool]:
        """Those of the given options that decide what the columns are."""
        names, usual = ("encoding", "separator", "header", "skip", "sheet"), ReadOptions()
        return {n: getattr(self, n) for n in names if getattr(self, n) != getattr(usual, n)}


def check_width(count: int, source: str) -> None:
    if count > MAX_COLUMNS:
        raise ValueError(f"{source} has {count:,} columns; the limit is {MAX_COLUMNS:,}.")


@dataclass(frozen=True)
class Conventions:
    """How the training table was read. A model keeps this, to read new rows in the same way."""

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
    headerless_width: int | None = None
    """The number of columns in a file that had no header, whose columns go by position."""
