"""A complex survey's design: the columns that describe it, and the counts of its units."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from numbers import Real
from typing import NamedTuple, Self

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.messages import mention, option, quote_all

# Each kind's factor on the sum of squared deviations, given the number of replicates.
_SCALES = {
    "bootstrap": lambda count: 1 / (count - 1),
    "jackknife": lambda count: (count - 1) / count,
    "brr": lambda count: 1 / count,
}
POINT_TO_SURVEY = (
    "For a complex survey, give "
    + option("survey_strata", in_python="survey=logitkit.Survey(weights=..., strata=..., psu=...)")
    + "."
)


@dataclass(frozen=True)
class Survey:
    """How a sample was drawn, for `fit(..., survey=)`. Each part is optional.

    Args:
        weights: The column of sampling weights.
        strata: The column of strata.
        psu: The column of primary sampling units, which may be numbered anew in each stratum.
            Without it, each row is a unit.
        fpc: The column that gives the stratum's number of units in the population, or the fraction
            of them that was drawn.
        lonely: `"center"` measures a stratum of one unit from the grand mean. By default it is
            refused.
        replicates: The columns of replicate weights, or a pattern such as `"repwt*"`, in place of
            `strata` and `psu`. Each holds whole weights, and not factors on `weights`.
        kind: `"bootstrap"`, `"jackknife"` or `"brr"`, which sets the usual `scale`.
        scale: The factor on each replicate's squared deviation: one number, or one for each.
        mse: Whether deviations are from the full sample's estimate, and not the replicates' mean.
    """

    __module__ = "logitkit"  # what pickles name, wherever the class lives

    weights: str | None = None
    strata: str | None = None
    psu: str | None = None
    fpc: str | None = None
    lonely: str = "error"
    replicates: str | Sequence[str] = ()
    kind: str | None = None
    scale: float | Sequence[float] | None = None
    mse: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.replicates, str):
            listed = self.replicates if isinstance(self.replicates, Iterable) else [self.replicates]
            object.__setattr__(self, "replicates", () if self.replicates is None else tuple(listed))
        for name in (self.weights, self.strata, self.psu, self.fpc, *self.replicates):
            if not isinstance(name, str | None):
                raise ValueError(f"Survey takes the names of columns, not a {type(name).__name__}.")
        if self.lonely not in ("error", "center"):
            raise ValueError(
                option("lonely") + f" must be 'error' or 'center'; got {self.lonely!r}."
            )
        if self.kind is not None and str(self.kind).lower() not in _SCALES:
            raise ValueError(f"The kind of replicates must be one of {quote_all(_SCALES)}.")
        if self.replicates and (self.strata or self.psu or self.fpc):
            raise ValueError(
                "Replicate weights already hold the strata, units and fpc. Leave those out."
            )
        if self.mse and not self.replicates:
            raise ValueError(mention("{mse} applies only to {replicates}."))
        if bool(self.replicates) != (self.kind is not None or self.scale is not None):
            raise ValueError(
                mention(
                    "{replicates} go with their {kind} or {scale}, which the survey's guide gives."
                )
            )

    def resolve(self, columns: Sequence[str]) -> Self:
        """The same design with its replicates listed, and a scale for each."""
        if not (names := self.replicates):
            return self
        if isinstance(names, str):
            names = [own for own in columns if fnmatchcase(own, names) and own != self.weights]
            if not names:
                raise ValueError(option("replicates", self.replicates) + " matches no column.")
        if len(set(names)) < max(len(names), 2):
            raise ValueError(
                option("replicates")
                + f" must name two columns or more, once each; got [{quote_all(names)}]."
            )
        scale = _SCALES[str(self.kind).lower()](len(names)) if self.scale is None else self.scale
        scales = list(scale) if isinstance(scale, Iterable) else [scale] * len(names)
        is_valid = all(isinstance(own, Real) and 0 <= float(own) < math.inf for own in scales)
        if not (is_valid and any(scales) and len(scales) == len(names)):
            raise ValueError(
                option("scale") + " must be a positive number, or one for each replicate."
            )
        return replace(self, replicates=tuple(names), scale=tuple(map(float, scales)))

    @property
    def columns(self) -> list[str]:
        """All that a resolved design names."""
        return [*filter(None, (self.weights, self.strata, self.psu, self.fpc, *self.replicates))]


class Strata(NamedTuple):
    """The strata of the whole sample, in the order of their `keys`.

    `units` counts those drawn in each, whether or not they have rows in a fit, and `unsampled` is
    the finite population correction.
    """

    keys: Integers
    labels: list[object]
    units: Integers
    unsampled: Floats

    def locate(self, keys: Integers) -> Integers:
        return np.searchsorted(self.keys, keys)


class DesignSize(NamedTuple):
    """The strata and units of the whole sample, or none with replicates, and a fit's freedom."""

    strata: int
    units: int
    df: int
