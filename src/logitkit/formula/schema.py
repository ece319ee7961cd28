"""The schema: all that a formula learns from the training rows (formulaic's model spec).

Variables are the table's columns. Components, such as `log(x)` or `C(g)`, are computed from
variables. A term multiplies components, and its columns come in one or more blocks.

The structs' tags and fields are keys of the model file, so they must never change.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, TypeAlias

import msgspec
import numpy as np

from logitkit.arrays import Floats
from logitkit.formula import limits
from logitkit.formula.expressions import (
    AFFINE,
    DISCONTINUOUS,
    STEEP_NEAR_ZERO,
    Expression,
    columns_of,
    nodes,
    plain_column,
)
from logitkit.formula.levels import MISSING_LABEL, Level
from logitkit.formula.transforms.base import Basis
from logitkit.formula.transforms.poly import JacobiMatrix, Polynomial
from logitkit.formula.transforms.woe import Woe

Position: TypeAlias = Annotated[int, msgspec.Meta(ge=0)]


class _Tagged(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="type"):
    pass


class Variable(_Tagged, frozen=True, tag="Variable"):
    """A column that the model reads. One used as `C(x)` is a factor.

    `reference` is the level to compare the others with, even where every level is coded.
    `binary` marks a number that held only 0 and 1. With `missing="indicator"`, a column that had
    gaps in training has a `fill` (its mean) or a `missing_level` (coded after `levels`). One that
    `is_binned` is read only by `woe`, so any value of it can be scored.
    """

    name: str
    kind: Literal["number", "factor"]
    levels: tuple[Level, ...]
    reference: Level | None
    binary: bool
    fill: float | None
    missing_level: bool
    is_binned: bool = False

    @property
    def is_required(self) -> bool:
        """Whether a gap in it leaves its row unscored."""
        return self.fill is None and not (self.missing_level or self.is_binned)

    @classmethod
    def number(cls, name: str, binary: bool = False, fill: float | None = None) -> Variable:
        return cls(name, "number", (), None, binary, fill, missing_level=False)


class Numeric(_Tagged, frozen=True, tag="Numeric"):
    """A numeric component: one column for the expression, or the columns of a basis of it."""

    name: str
    expression: Expression
    basis: Basis | None = None

    def labels(self, reduced: bool) -> list[str]:
        if self.basis is None or self.woe:
            return [self.name]
        return [f"{self.name}[{label}]" for label in self.basis.labels]

    def width(self, reduced: bool) -> int:
        return 1 if self.basis is None else len(self.basis.labels)

    @property
    def woe(self) -> Woe | None:
        return self.basis if isinstance(self.basis, Woe) else None

    @property
    def is_affine(self) -> bool:
        """Whether it is one column, perhaps with another origin and unit."""
        operations = [node for node in nodes(self.expression) if node[0] != "number"]
        others = [node[0] for node in operations if node[0] not in AFFINE]
        is_divisor = any(node[0] == "/" and columns_of(node[2]) for node in operations)
        return self.basis is None and others == ["column"] and not is_divisor


class Factor(_Tagged, frozen=True, tag="Factor"):
    """A categorical component, with a column for each level or, when `reduced`, one fewer.

    `base` is the position of the reference level. `names` are shown in place of the levels.
    """

    name: str
    expression: Expression
    levels: tuple[Level, ...]
    missing_level: bool
    contrast: Literal["treatment", "sum", "helmert", "diff", "poly"]
    base: Position
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.contrast != "treatment":
            most = limits.DEGREE + 1 if self.contrast == "poly" else limits.CONTRAST_LEVELS
            limits.check(self.width(reduced=False), most, f"levels for contr.{self.contrast}")

    def width(self, reduced: bool) -> int:
        return len(self.levels) + self.missing_level - reduced

    @property
    def level_labels(self) -> list[str]:
        return [*map(str, self.names or self.levels), *[MISSING_LABEL] * self.missing_level]

    def labels(self, reduced: bool) -> list[str]:
        labels = self.level_labels
        if reduced and self.contrast == "poly":
            labels = [".L", ".Q", ".C", *(f"^{k}" for k in range(4, len(labels)))][
                : len(labels) - 1
            ]
        elif reduced:
            del labels[{"treatment": self.base, "sum": -1}.get(self.contrast, 0)]
            labels = [f"{self.contrast[0].upper()}.{label}" for label in labels]
        return [f"{self.name}[{label}]" for label in labels]

    def undo_contrast(self, coef: Floats, axis: int = 0) -> Floats:
        """The effect of each level, from the coefficients of the reduced columns along an axis."""
        if self.contrast == "treatment":
            return np.insert(coef, self.base, 0.0, axis=axis)
        return np.moveaxis(np.tensordot(self.contrast_matrix(), coef, (1, axis)), 0, axis)

    def contrast_matrix(self) -> Floats:
        """Levels by reduced columns, for contrasts other than treatment."""
        size = self.width(reduced=False)
        level, column = np.ogrid[:size, 1:size]
        if self.contrast == "sum":
            return np.asarray(1.0 * (level == column - 1) - (level == size - 1))
        if self.contrast == "helmert":
            return np.asarray(1.0 * column * (level == column) - (level < column))
        if self.contrast == "diff":
            return np.asarray(column / size - (level < column))
        scores = np.arange(size, dtype=np.float64)
        return Polynomial.of(JacobiMatrix.of(scores, np.ones(size), size - 1)).apply(scores)


Component: TypeAlias = Numeric | Factor
# Every product of these components' columns, the first varying fastest. Each entry is a
# component's position and whether it is reduced.
Block: TypeAlias = tuple[tuple[Position, bool], ...]


class Coding(_Tagged, frozen=True, tag="Coding"):
    """A term: the positions of the components that it multiplies, and its blocks of columns."""

    members: tuple[Position, ...]
    blocks: tuple[Block, ...]


@dataclass(frozen=True)
class Schema:
    """The variables, components and terms of a model. It holds no rows."""

    variables: dict[str, Variable]
    components: tuple[Component, ...]
    codings: tuple[Coding, ...]
    intercept: bool

    @cached_property
    def blocks(self) -> list[Block]:
        """Every block that has columns, in order."""
        return [block for coding in self.codings for block in coding.blocks if self.width(block)]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name for block in self.blocks for name in self._block_names(block))

    @cached_property
    def reduced(self) -> frozenset[int]:
        """The positions of the factors that lose a level in some term."""
        blocks = (block for coding in self.codings for block in coding.blocks)
        return frozenset(index for block in blocks for index, drops in block if drops)

    @cached_property
    def woe_terms(self) -> list[Numeric]:
        return [own for own in self.components if isinstance(own, Numeric) and own.woe]

    @property
    def has_bins(self) -> bool:
        """Whether some term is of `woe` or of `bins`."""
        return any(own.names if isinstance(own, Factor) else own.woe for own in self.components)

    @cached_property
    def open_factors(self) -> frozenset[str]:
        """The factors in which a level without a column can have an effect of zero.

        They are named by their column or, if computed, by their component. Every level must be
        coded, or zero would be the reference's effect, and the column must not be a number too.
        """
        factors = {name for name, own in self.variables.items() if own.kind == "factor"}
        closed: set[str] = set()
        for index, component in enumerate(self.components):
            column = plain_column(component.expression)
            if isinstance(component, Factor):
                (closed if index in self.reduced else factors).add(column or component.name)
            if isinstance(component, Numeric) or column is None:
                closed.update(
                    node[1] for node in nodes(component.expression) if node[0] == "column"
                )
        return frozenset(factors - closed)

    def is_differentiable(self, variable: str) -> bool:
        """Whether the coded columns change without jumps as this variable changes."""
        return not self._operations_on(variable) & DISCONTINUOUS and all(
            isinstance(own, Numeric) and (own.basis is None or own.basis.is_differentiable)
            for own in self.components
            if variable in columns_of(own.expression)
        )

    def is_steep_near_zero(self, variable: str) -> bool:
        """Whether the variable is under a logarithm, a root, a power or the bar of a fraction."""
        return bool(self._operations_on(variable) & STEEP_NEAR_ZERO)

    def _operations_on(self, variable: str) -> set[str]:
        return {
            node[0]
            for component in self.components
            for node in nodes(component.expression)
            # Dividing by something else, as scale() does, is plain scaling.
            if variable in columns_of(node[2] if node[0] == "/" else node)
        }

    def width(self, block: Block) -> int:
        return math.prod(self.components[index].width(reduced) for index, reduced in block)

    def check_size(self) -> None:
        limits.check(sum(map(self.width, self.blocks)), limits.CODED_COLUMNS, "coded columns")

    def _block_names(self, block: Block) -> list[str]:
        labels = [self.components[index].labels(reduced) for index, reduced in reversed(block)]
        return [":".join(reversed(product)) for product in itertools.product(*labels)]

    def term_name(self, coding: Coding) -> str:
        members = [self.components[index] for index in coding.members]
        return ":".join(
            f"`{m.name}`" if ":" in m.name and m.name == plain_column(m.expression) else m.name
            for m in members
        )
