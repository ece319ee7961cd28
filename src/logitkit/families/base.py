"""`Family`, the interface between a kind of model and the rest of the package.

A family builds its likelihood, names its extra parameters, turns linear predictors into
probabilities, says which rows are independent and which statistics do not apply, and saves itself.
The defaults here describe independent rows and no extra parameters.

The *engine* is the package `fitting`, and a *case* is one of its rows, which has a single label. In
every array the last axis runs over the rows. `eta` has a row for each linear predictor, and
probabilities have one for each class.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple, Self, TypeAlias

import msgspec
import numpy as np
import pandas as pd
from scipy import sparse

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.features import Features
from logitkit.diagnoses import LogitkitWarning, NotValid
from logitkit.families.outcomes import Outcomes
from logitkit.families.roles import Roles, StrataCounts
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Cases, Problem
from logitkit.fitting.settings import Settings
from logitkit.objective.rows import Block, Blocks
from logitkit.partitions import Partitions

Label: TypeAlias = str | int | float | bool
# The fit's linear predictors for some features, with the rows' offsets.
Linear: TypeAlias = Callable[[Features], Floats]


class SavedGroups(msgspec.Struct, forbid_unknown_fields=True):
    """Each group's random intercept with its error, and the log-likelihood if there were none."""

    labels: tuple[Label, ...]
    modes: tuple[float, ...]
    errors: tuple[float, ...]
    fixed_loglik: float


class SavedFamily(msgspec.Struct, forbid_unknown_fields=True):
    """A family's keys in the model file."""

    kind: str
    classes: tuple[Label, ...]
    baseline: Annotated[int, msgspec.Meta(ge=0)] | None = None
    groups: SavedGroups | None = None


class Choices(NamedTuple):
    """Each row's share of its stratum's one predicted event: by the model, and by chance."""

    shares: Floats
    by_chance: Floats


@dataclass(frozen=True)
class Prediction:
    """The linear predictors of some rows, and the features that gave them."""

    family: Family
    eta: Floats
    features: Features
    variance: Floats | float = 0.0  # of the log odds, beyond what the parameters' errors give

    def choose_classes(self) -> Integers:
        return self.family.most_likely(self.family.probabilities(self.eta))

    def gradients(self) -> Features:
        """The derivative of `eta` in the coefficients, for the delta method."""
        return self.features

    def choices(self) -> Choices | None:
        """How rows compete to be the event. None if each simply gets its likeliest class."""
        return None


@dataclass(frozen=True)
class Family(ABC):
    """A kind of model, with its classes. It holds no rows."""

    kind: ClassVar[str]  # in the model file
    # Whether thresholds or strata take the place of the formula's intercept.
    has_own_intercepts: ClassVar[bool] = False
    has_firth: ClassVar[bool] = False  # whether Firth's fit and gradient descent can serve it
    has_penalty: ClassVar[bool] = True  # whether a penalty or bounds can
    # If not, rows are fitted and scored in sets, which must be whole and in memory.
    has_independent_rows: ClassVar[bool] = True
    # Why each of these statistics does not apply.
    exclusions: ClassVar[Mapping[str, str]] = {}
    # What the extra parameters are called, and sentences on how to read the results.
    extras_title: ClassVar[str] = ""
    extras_kind: ClassVar[str] = ""
    divergence_note: ClassVar[str] = ""  # if the extra parameters can run away by themselves
    coefficient_note: ClassVar[str] = ""
    probability_note: ClassVar[str] = ""
    accuracy_note: ClassVar[str] = ""
    unevaluable_note: ClassVar[str] = ""

    classes: tuple[Label, ...]

    # What the model is

    @property
    def name(self) -> str:
        """What `Fit.family` calls it."""
        return self.kind

    @property
    @abstractmethod
    def predictors(self) -> tuple[Label, ...]:
        """The name of each set of coefficients."""

    @property
    def event(self) -> int | None:
        """The position of the class that a model of two classes is about."""
        return None

    @property
    def extras(self) -> tuple[str, ...]:
        """The names of the parameters that belong to no column, and follow the coefficients."""
        return ()

    @property
    def columns(self) -> Mapping[str, str]:
        """The columns that predictions need beyond the predictors, each with the reason."""
        return {}

    @property
    def known_groups(self) -> Mapping[str, tuple[Label, ...]]:
        """The columns that predictions use if they are there, each with its fitted values.

        `condition` gets these columns as positions among those values, or -1.
        """
        return {}

    @property
    def predicts_from_terms(self) -> bool:
        """Whether a row's own terms give its prediction, and its part of the likelihood."""
        return self.has_independent_rows and not self.known_groups

    @property
    def counts(self) -> StrataCounts | None:
        """The counts of groups that `count_rows` found, if the family has groups."""
        return None

    @abstractmethod
    def describe(self) -> str:
        """What the coefficients compare, to follow the response's name in a summary."""

    def describe_rows(self, rows: int) -> Iterator[tuple[str, str]]:
        """More facts for a summary, as a label and a text."""
        return iter(())

    def require(self, statistic: str) -> None:
        """Raise NotValid if the statistic is among the `exclusions`."""
        if statistic in self.exclusions:
            raise NotValid(f"No {statistic} for a {self.name} fit: {self.exclusions[statistic]}.")

    def save(self) -> SavedFamily:
        return SavedFamily(self.kind, self.classes)

    @classmethod
    def load(cls, saved: SavedFamily, roles: Roles, counts: StrataCounts | None) -> Self:
        """The reverse of `save`. Keys that disagree raise a ValueError."""
        return cls(saved.classes)

    # Fitting

    @property
    def engine_classes(self) -> tuple[Label, ...]:
        """The classes in the order in which the likelihood numbers them."""
        return self.classes

    def has_engine_intercept(self, intercept: bool) -> bool:
        """Whether the design matrix starts with a column of ones, given whether the terms do."""
        return intercept

    @property
    def n_offsets(self) -> int:
        """How many columns an offset takes."""
        return 1

    def relate_offsets(self, columns: Floats) -> Floats:
        """The offset of each set of coefficients, from the user's `n_offsets` columns."""
        return columns

    def arrange(self, outcomes: Outcomes, frame: pd.DataFrame, roles: Roles) -> Outcomes:
        """Check the outcomes of the training rows, and group them as the likelihood needs."""
        return outcomes

    @abstractmethod
    def build_cases(self, features: Features, outcomes: Outcomes) -> Cases:
        """The rows as the engine takes them, with their likelihood."""

    def count_rows(self, outcomes: Partitions[Outcomes]) -> Self:
        """The same family, with any `counts` of the training rows that its summary gives."""
        return self

    def complete(self, optimum: Optimum, outcomes: Partitions[Outcomes]) -> Self:
        """The same family, with whatever it keeps of the fit beside the parameters."""
        return self

    def count_observations(self, rows: float, clusters: int | None) -> float:
        """The n of a robust covariance's small-sample correction."""
        return rows

    def adapt(
        self, problem: Problem, outcomes: Partitions[Outcomes], settings: Settings
    ) -> Problem:
        """The problem, with any change that the settings call for."""
        return problem

    def find_unidentified(
        self, problem: Problem, roles: Roles
    ) -> tuple[list[str], list[LogitkitWarning]]:
        """The columns whose effects this likelihood cannot see, and a warning if there are any."""
        return [], []

    def log_likelihood(self, cases: Cases, outcomes: Outcomes, eta: Floats) -> float:
        """The log-likelihood of the cases, where `eta` lacks the offset."""
        (_, labels, weight), offset = outcomes.cases, outcomes.case_offset
        eta = eta if offset is None else eta + offset
        losses = np.logaddexp(0.0, -self.log_odds(eta)[labels, np.arange(len(labels))])
        return -float(losses.sum() if weight is None else losses @ weight)

    def find_separating(self, has_class: Flags) -> Flags:
        """Which groups of rows separate, given the classes in each along the last axis."""
        return np.asarray(~has_class.all(axis=-1))

    def remove_nuisance(
        self, rows: Blocks, vectors: Floats, outcomes: Outcomes
    ) -> tuple[Blocks, Floats]:
        """A design and some vectors over its rows, less whatever the likelihood ignores."""
        return rows, vectors

    # Parameters: the coefficients of centred columns for each predictor in turn, then the extras.
    # A family with extras overrides all of these but `expand_engine`.

    def from_engine(self, size: int) -> sparse.csr_array:
        """The matrix that turns the engine's parameters into these."""
        return sparse.eye_array(size, format="csr")

    def uncentre(self, parameters: Floats, centre: Floats) -> Floats:
        """The coefficients of the uncentred columns, along the first axis."""
        if not parameters.size:
            return parameters
        by_predictor = parameters.reshape(len(self.predictors), len(centre), -1).copy()
        by_predictor[:, 0] -= centre @ by_predictor
        return by_predictor.reshape(parameters.shape)

    def centre_contrast(self, contrast: Floats, centre: Floats) -> Floats:
        """The transpose of `uncentre`: from weights on coefficients to weights on parameters."""
        by_predictor = contrast.reshape(-1, len(centre))
        return (by_predictor - by_predictor[:, :1] * centre).ravel()

    def expand(self, parameters: Floats) -> Floats:
        """The coefficients of the design matrix for each row of `eta`, along the first axis."""
        return parameters

    def expand_engine(self, working: Floats) -> Floats:
        """`expand`, for the engine's parameters."""
        return self.expand(self.from_engine(len(working)) @ working) if self.extras else working

    def add_extras(self, eta: Floats, extras: Floats) -> Floats:
        """The linear predictors, from the part of them that the columns give."""
        return eta

    # Probabilities and their derivatives

    @abstractmethod
    def probabilities(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def log_odds(self, eta: Floats) -> Floats:
        """The log odds of each class against the rest, exact even far out in a tail."""

    @abstractmethod
    def log_odds_gradient(self, eta: Floats, position: int) -> Floats:
        """The derivative of one class's `log_odds` in each linear predictor."""

    @abstractmethod
    def slope_gradient(self, eta: Floats, position: int, change: Floats) -> Floats:
        """The Hessian of one class's probability in `eta`, times `change`."""

    def row_scores(self, block: Block, coef: Floats) -> Floats:
        """The derivative of each row's weighted log-likelihood in each linear predictor."""
        return -block.likelihood.residuals(block.design, coef)

    @abstractmethod
    def row_information(self, block: Block, coef: Floats) -> Floats:
        """The derivative of `row_scores`, negated: predictors by predictors by rows."""

    # Predicting. `rows` marks the rows of `frame` that the other arguments describe.

    def most_likely(self, probabilities: Floats) -> Integers:
        if self.event is None:
            return np.asarray(probabilities.argmax(axis=0))
        return np.where(probabilities[self.event] >= 0.5, self.event, 1 - self.event)

    def condition(
        self, alone: Prediction, linear: Linear, frame: pd.DataFrame, rows: Flags
    ) -> Prediction:
        """The prediction for each row given the others, from that for each row alone."""
        return alone

    def find_undetermined(
        self,
        breaks: Callable[[Features], Flags],
        features: Features,
        frame: pd.DataFrame,
        rows: Flags,
    ) -> Flags:
        """The rows with no prediction, where `breaks` finds those that break a collinearity."""
        return breaks(features)

    def find_unevaluable(self, labels: Integers, frame: pd.DataFrame, rows: Flags) -> Flags:
        """The rows whose outcomes the predictions are not about; `unevaluable_note` says why."""
        return np.zeros(len(labels), dtype=bool)

    @property
    def accuracy_classes(self) -> list[int]:
        """The classes whose rows count towards the accuracy."""
        return list(range(len(self.classes)))
