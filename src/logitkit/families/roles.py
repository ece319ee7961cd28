"""The roles of the columns that are not predictors: response, weights, offsets and groups."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from logitkit.families.survey import Survey
from logitkit.messages import mention, option


@dataclass(frozen=True)
class Roles:
    """The name of the column in each role.

    `weights` count repeats of a row, unless they are `sampling` weights. A row with a sampling
    weight may stand for several `copies`, and has their total weight. A `survey`'s weights and
    units are the `weights` and the `cluster`. The groups of `random` each have an intercept.
    """

    response: str
    weights: str | None = None
    sampling: bool = False
    trials: str | None = None
    offset: tuple[str, ...] = ()
    cluster: str | None = None
    strata: str | None = None
    copies: str | None = None
    survey: Survey | None = None
    subset: str | None = None  # a condition, on the `subset_columns`
    subset_columns: tuple[str, ...] = ()
    random: str | None = None

    def __post_init__(self) -> None:
        if Counter(self.columns)[self.response] > 1:
            raise ValueError(f"The response {self.response!r} cannot have another role as well.")
        clashes = {"survey": self.survey, "strata": self.strata, "cluster": self.cluster}
        for name, given in {**clashes, "sampling_weights": self.sampling}.items():
            if self.random is not None and given:
                raise ValueError("A random intercept cannot go with " + option(name) + ".")
        if self.strata is None:
            return
        if self.trials is not None:
            raise ValueError(
                mention(
                    "{strata} cannot go with {trials}: the conditional likelihood compares "
                    "single rows. Give each trial a row of its own."
                )
            )
        if self.weights is not None and not self.sampling:
            raise ValueError(
                mention(
                    "{strata} cannot go with {weights}, which could mean repeats of a row "
                    "within its stratum or of the whole stratum. Repeat the rows that you mean "
                    "or, to weight whole strata, use {sampling_weights}."
                )
            )

    @property
    def numbers(self) -> list[str]:
        names = (self.weights, self.copies, self.trials, *self.offset)
        names += () if self.survey is None else (self.survey.fpc, *self.survey.replicates)
        return [name for name in names if name is not None]

    @property
    def groups(self) -> list[str]:
        design = None if self.survey is None else self.survey.strata
        names = (self.cluster, self.strata, self.random, design)
        return [name for name in names if name is not None]

    @property
    def columns(self) -> list[str]:
        """Those in which a row needs a value."""
        return [self.response, *self.numbers, *self.groups]

    @property
    def to_read(self) -> list[str]:
        return [*self.columns, *self.subset_columns]


class StrataCounts(NamedTuple):
    """How many strata there are, and how many are informative, having both outcomes."""

    strata: int
    informative: int
    informative_rows: int
