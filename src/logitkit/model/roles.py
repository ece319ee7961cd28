"""From the options of `fit` that name columns, to the `Roles` of those columns."""

from collections.abc import Sequence
from dataclasses import dataclass

from logitkit.families.roles import Roles
from logitkit.families.survey import Survey
from logitkit.formula.expressions import columns_of
from logitkit.formula.parser import Formula
from logitkit.messages import mention, option
from logitkit.model.subset import parse_subset


@dataclass(frozen=True)
class RoleOptions:
    """These options of `fit`, as the user gave them."""

    weights: str | None = None
    sampling_weights: str | None = None
    trials: str | None = None
    offset: str | Sequence[str] | None = None
    cluster: str | None = None
    strata: str | None = None
    survey: Survey | None = None
    subset: str | None = None

    def __post_init__(self) -> None:
        for name, value in self._named:
            if not isinstance(value, str):
                raise ValueError(f"{name} must be a column's name, not {type(value).__name__}.")
        if self.weights is not None and self.sampling_weights is not None:
            raise ValueError(mention("Give {weights} or {sampling_weights}, not both."))
        if not isinstance(self.survey, Survey | None):
            raise ValueError(f"survey must be a logitkit.Survey, not {type(self.survey).__name__}.")
        for name, _ in self._named if self.survey else ():
            if name not in ("trials", "offset"):
                raise ValueError(
                    "A survey has its own weights, strata and units, so it cannot go with "
                    + option(name)
                    + ". Give "
                    + option("survey_weights", in_python="Survey(weights=)")
                    + ", "
                    + option("survey_strata", in_python="Survey(strata=)")
                    + " and "
                    + option("psu", in_python="Survey(psu=)")
                    + "."
                )

    @property
    def _offsets(self) -> list[str]:
        offsets = self.offset if isinstance(self.offset, list | tuple) else [self.offset]
        return [name for name in offsets if name is not None]  # type: ignore[misc]

    @property
    def _named(self) -> list[tuple[str, str]]:
        plain = ("weights", "sampling_weights", "trials", "cluster", "strata")
        given = [(name, value) for name in plain if (value := getattr(self, name)) is not None]
        return given + [("offset", name) for name in self._offsets]

    def list_reserved(self, columns: Sequence[str]) -> list[str]:
        """Those of a table's columns that have a role, and so are not among the formula's `.`."""
        design = [] if self.survey is None else self.survey.resolve(columns).columns
        return [name for _, name in self._named] + design

    def assign(self, formula: Formula, columns: Sequence[str]) -> Roles:
        survey = self.survey and self.survey.resolve(columns)
        sampling_weights = self.sampling_weights if survey is None else survey.weights
        read = () if self.subset is None else columns_of(parse_subset(self.subset, columns))
        return Roles(
            response=formula.response,
            weights=sampling_weights if self.weights is None else self.weights,
            sampling=sampling_weights is not None or survey is not None,
            trials=self.trials,
            offset=tuple(self._offsets),
            cluster=self.cluster if survey is None else survey.psu,
            strata=self.strata,
            survey=survey,
            subset=self.subset,
            subset_columns=tuple(read),
            random=formula.random,
        )
