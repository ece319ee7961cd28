"""All that a fit keeps once its rows are gone, and its place in the model file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from logitkit.diagnoses import NotValid
from logitkit.families.roles import Roles
from logitkit.families.survey import DesignSize, Survey
from logitkit.fitting.settings import Settings
from logitkit.formula.calls import Operand
from logitkit.formula.encoder import Encoder
from logitkit.formula.parser import Formula
from logitkit.inference.result import Result
from logitkit.messages import mention
from logitkit.model.file import structs
from logitkit.model.file.encoding import read_schema, write_schema
from logitkit.model.file.result import read_result, write_result
from logitkit.model.file.structs import copy_fields, require
from logitkit.sources import Conventions

_MOST_CHARACTERS = 400
_USUAL = Conventions()
_FRACTIONAL = mention(
    ". Fractional weights count as repeats of a row; for survey or inverse-probability weights "
    "use {sampling_weights}"
)


@dataclass(frozen=True)
class Dropped:
    """Training rows left out: those with a `missing` value, by column too, and `absent` ones."""

    missing: int
    by_column: dict[str, int]
    absent: int  # of zero weight or no trials
    outside: int = 0  # the subset

    def causes(self) -> str:
        columns = sorted(self.by_column.items(), key=lambda item: -item[1])
        more = f" and {len(columns) - 8:,} more columns" if len(columns) > 8 else ""
        return ", ".join(f"{name}: {count:,}" for name, count in columns[:8]) + more


@dataclass(frozen=True)
class Model:
    """A fitted model: how to read and encode new rows, and the result of the fit."""

    formula: str
    encoder: Encoder
    roles: Roles
    dropped: Dropped
    result: Result
    conventions: Conventions = _USUAL
    # How it was fitted, and whether C was cross-validated. The model file keeps neither.
    settings: Settings | None = None
    is_tuned: bool = False
    # A scorecard's scale, and why each variable that it does not use was left out.
    scale: structs.Scale = field(default_factory=structs.Scale)
    left_out: dict[str, str] = field(default_factory=dict)
    # Those of the score and of each variable in the training rows, once they have been counted.
    distributions: list[structs.Distribution] = field(default_factory=list)

    def recover_formula(self, terms: Sequence[tuple[Operand, ...]] | None = None) -> Formula:
        """The parsed formula, or another with these `terms` and an intercept."""
        intercept = self.encoder.intercept or self.result.family.has_own_intercepts
        if terms is None:
            terms = self.encoder.recover_terms()
            return Formula(self.formula, self.roles.response, tuple(terms), intercept)
        text = " + ".join(":".join(operand.name for operand in term) for term in terms)
        return Formula(f"{self.roles.response} ~ {text}", self.roles.response, tuple(terms), True)

    def recover_settings(self) -> Settings:
        """The settings of the fit or, for a loaded one that has no penalty, ones that act alike."""
        result = self.result
        if self.settings is not None:
            return self.settings
        if result.method == "penalized":
            raise NotValid("A saved model does not keep its penalty's options. Fit it again first.")
        if result.method == "firth" and not result.refitted_intercepts:
            return Settings(firth=True)
        is_barred = result.is_robust or result.estimates.unbounded is not None
        return Settings(firth="auto" if result.family.has_firth and not is_barred else False)

    def facts(self) -> Iterator[tuple[str, str]]:
        """What a summary says of the data."""
        roles, result = self.roles, self.result
        more = " ..." if len(self.formula) > _MOST_CHARACTERS else ""
        yield "Formula", self.formula[:_MOST_CHARACTERS] + more
        if roles.trials is None:
            yield "Response", f"{roles.response}: {result.family.describe()}"
        else:
            trials = f"{result.total_weight:,.10g} trials"
            yield "Response", f"{roles.response}: events out of {roles.trials} ({trials})"
        if roles.subset is not None:
            yield "Subset", f"{roles.subset}; {self.dropped.outside:,} rows are outside it"
        yield "Rows", self._describe_rows()
        if roles.weights is not None:
            repeats = f"frequency; {result.nobs:,.10g} observations"
            kind = f"{roles.weights} ({'sampling' if roles.sampling else repeats})"
            is_fractional = result.fractional_weights and not roles.sampling
            yield "Weights", kind + _FRACTIONAL if is_fractional else kind
        if roles.offset:
            yield "Offset", ", ".join(roles.offset)
        yield from result.family.describe_rows(result.n_rows)
        if roles.survey is not None:
            yield "Design", _describe_design(roles.survey, result.design)
        elif roles.cluster is not None:
            yield "Clusters", roles.cluster
        if self.left_out:
            yield "Left out", "; ".join(f"{name} ({why})" for name, why in self.left_out.items())
        if references := self.encoder.reference_levels:
            yield "Reference", "; ".join(f"{name} = {level}" for name, level in references.items())

    def _describe_rows(self) -> str:
        dropped, text = self.dropped, f"{self.result.n_rows:,} used"
        if dropped.missing:
            text += f", {dropped.missing:,} dropped for missing values ({dropped.causes()})"
        if dropped.absent:
            text += f", {dropped.absent:,} left out for zero weight or no trials"
        return text if dropped.missing or dropped.absent else f"{text}, none dropped"

    def to_struct(self) -> structs.Model:
        return structs.Model(
            self.formula,
            copy_fields(
                self.roles, structs.Roles, survey=_convert(self.roles.survey, structs.Survey)
            ),
            copy_fields(self.dropped, structs.Dropped),
            write_schema(self.encoder.schema),
            write_result(self.result),
            copy_fields(self.conventions, structs.Conventions),
            self.scale,
            self.left_out,
            self.distributions,
        )

    @classmethod
    def from_struct(cls, saved: structs.Model) -> Model:
        """The reverse of `to_struct`. Fields that disagree raise a ValueError."""
        encoder = Encoder(read_schema(saved.encoding))
        roles = copy_fields(saved.roles, Roles, survey=_convert(saved.roles.survey, Survey))
        result = read_result(saved.result, roles)
        estimates, family = result.estimates, result.family
        terms = ("Intercept",) * encoder.intercept + encoder.names
        require(estimates.terms == terms and estimates.intercept == encoder.intercept, "terms")
        require(len(roles.offset) in (0, family.n_offsets), "roles.offset")
        require(roles.trials is None or family.event == 1, "roles.trials")
        require((roles.survey is None) == (result.design is None), "roles.survey")
        require(roles.random in (None, *family.known_groups), "roles.random")
        require(roles.strata in (None, *family.columns), "roles.strata")
        dropped = copy_fields(saved.dropped, Dropped)
        conventions = copy_fields(saved.conventions, Conventions)
        require(len(saved.distributions) in (0, 1 + len(encoder.variables)), "distributions")
        return cls(
            *(saved.formula, encoder, roles, dropped, result, conventions),
            scale=saved.scale,
            left_out=saved.left_out,
            distributions=saved.distributions,
        )


def _convert(survey: object, kind: type[structs.T]) -> structs.T | None:
    return None if survey is None else copy_fields(survey, kind)


def _describe_design(survey: Survey, size: DesignSize | None) -> str:
    assert size is not None
    if survey.replicates:
        scales = set(np.ravel(np.asarray(survey.scale)).tolist())
        scale = f"scale {min(scales):.4g}" + f" to {max(scales):.4g}" * (len(scales) > 1)
        kind = f"{survey.kind} " * bool(survey.kind)
        parts = [f"{len(survey.replicates):,} {kind}replicate weights, {scale}"]
    else:
        strata = f" in {size.strata:,} strata ({survey.strata})" * bool(survey.strata)
        parts = [f"{size.units:,} units ({survey.psu or 'rows'}){strata}"]
        parts += [f"finite population correction ({survey.fpc})"] * bool(survey.fpc)
        parts += ["any lone unit centred on the grand mean"] * (survey.lonely == "center")
    return "; ".join([*parts, f"{size.df:,} degrees of freedom"])
