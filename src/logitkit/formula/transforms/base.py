"""The interface and the registry of stateful transforms.

A stateful transform is a function in a formula that learns something from the training rows, such
as a mean or knots, and applies it unchanged to new rows. The parser, the encoder, the model file,
the exporters and marginal effects know transforms only through this module. The one exception is
`woe`, which also reads the outcome, gaps and levels.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar

import msgspec
import numpy as np
import pandas as pd

from logitkit.arrays import Floats
from logitkit.formula import limits
from logitkit.formula.expressions import Expression
from logitkit.partitions.multipass import Multipass, fold

# The transform's argument in one partition of the training rows, and the rows' frequency weights.
Weighted: TypeAlias = tuple[Floats, Floats]
Options: TypeAlias = dict[str, Any]


class TrainingSize(NamedTuple):
    """The total weight of the training rows, and the memory that a partition may take."""

    weight: float
    partition_bytes: int | None


class Transform(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="type"):
    """A function of one number in a formula. An instance holds what it has learned.

    Subclass `Basis`, `Inline` or `Cut`, and decorate the subclass with `register`.
    """

    function: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()  # in positional order, after x

    @classmethod
    @abstractmethod
    def learn(cls, options: Options, size: TrainingSize) -> Multipass[Transform]:
        """Learn from partitions of `Weighted` values. Bad options or values raise a ValueError."""


class Inline(Transform, frozen=True):
    """A transform that becomes plain arithmetic once learned, and so may stand in a calculation.

    It is computed, saved and exported as that arithmetic.
    """

    @abstractmethod
    def apply(self, x: Expression) -> Expression: ...


class Cut(Transform, frozen=True):
    """A transform that makes a factor. It becomes arithmetic that gives each level's position."""

    @property
    @abstractmethod
    def labels(self) -> Sequence[str]: ...

    @abstractmethod
    def apply(self, x: Expression) -> Expression: ...


class Basis(Transform, frozen=True):
    """A transform that expands one number into the columns of a term.

    The struct is its own saved form. Its `tag` and its fields are keys of the model file, so they
    must never change.
    """

    # Whether the columns are continuous, with a derivative at all but a few points.
    is_differentiable: ClassVar[bool]

    @classmethod
    @abstractmethod
    def estimate_width(cls, options: Options) -> int:
        """The number of columns, for the memory estimate. The options may not be valid."""

    @property
    @abstractmethod
    def labels(self) -> Sequence[object]:
        """What stands in brackets after the term's name, for each column."""

    @abstractmethod
    def apply(self, x: Floats) -> Floats:
        """Rows by columns."""

    def find_linear_part(self) -> Floats:
        """Columns that span the coefficients which a test of non-linearity leaves free.

        For a spline, those are the ones that make it a straight line. By default they are all.
        """
        return np.eye(len(self.labels))

    @abstractmethod
    def tabulate(self) -> BasisTable:
        """The same columns as a table of numbers, for exporters."""

    @abstractmethod
    def is_valid(self) -> bool:
        """Whether fields read from a model file are within the limits and agree with each other."""


class Monomials(NamedTuple):
    """The columns x, x², ... up to `degree`."""

    degree: int


class Recurrence(NamedTuple):
    """The columns p[k + 1] = ((x - alpha[k]) p[k] - norm[k] p[k - 1]) / norm[k + 1].

    The constant p[0] = 1 / norm[0] is not a column.
    """

    alpha: tuple[float, ...]
    norm: tuple[float, ...]


class Piecewise(NamedTuple):
    """Columns that are polynomials between `breaks`. A break belongs to the piece on its right.

    `taylor` is powers by pieces by columns: the coefficients of (x - origins[piece]) ** power.
    """

    breaks: Floats
    origins: Floats
    taylor: Floats


BasisTable: TypeAlias = Monomials | Recurrence | Piecewise

TRANSFORMS: list[type[Transform]] = []
_Class = TypeVar("_Class", bound=type[Basis] | type[Inline] | type[Cut])


def register(kind: _Class) -> _Class:
    """Make a transform known to formulas and model files. One that is incomplete is refused."""
    needed = ["function", *["is_differentiable"] * issubclass(kind, Basis)]
    lacking = [name for name in needed if not hasattr(kind, name)] + [
        name for name in dir(kind) if getattr(getattr(kind, name), "__isabstractmethod__", False)
    ]
    if lacking:
        raise TypeError(f"The transform {kind.__name__} must define {', '.join(lacking)}.")
    if (tag := kind.__struct_config__.tag) in (own.__struct_config__.tag for own in TRANSFORMS):
        raise TypeError(f"Two transforms have the tag {tag!r}.")
    TRANSFORMS.append(kind)
    return kind


def find_transform(function: str | None) -> type[Transform] | None:
    return next((kind for kind in TRANSFORMS if kind.function == function), None)


def require_whole(name: str, value: object, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}.")
    return value


def count_or(option: object, default: int) -> int:
    """The option, if it is a plausible number of columns. If not, `learn` will refuse it."""
    return option if isinstance(option, int) and 0 < option <= limits.SPLINE_COLUMNS else default


def find_distinct(count: int) -> Multipass[Floats]:
    """The distinct values in order: all of them, or `count` of them if there are more."""

    def find(values: Weighted) -> Floats:
        first = pd.unique(values[0][: 16 * count])
        is_enough = len(first) >= count or len(values[0]) <= 16 * count
        # Adding zero turns -0.0 into 0.0.
        return np.sort((first if is_enough else pd.unique(values[0]))[:count] + 0.0)

    return fold(find, lambda a, b: np.union1d(a, b)[:count])
