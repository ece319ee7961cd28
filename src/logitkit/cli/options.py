"""Flags that come in groups. To add one, add a field to its group.

A command asks for a group by annotating a parameter with its class. The fields of `RoleFlags`
and `Method` go to `logitkit.fit` under their own names, and those of `Reading` to `ReadOptions`.
"""

import inspect
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from logitkit.messages import Message, Option, message_of


def flag(*names: str, value: str = " ", help: str, panel: str | None = None) -> Any:
    """Declare a flag. `value` is what the help calls its value; a switch has none."""
    return typer.Option(*names, metavar=value, help=help, rich_help_panel=panel, show_default=False)


def _role(help: str) -> Any:
    return flag(value="COLUMN", help=help, panel="Columns with a role")


def _method(value: str, help: str, *names: str) -> Any:
    return flag(*names, value=value, help=help, panel="Method")


def _survey(value: str, help: str, *names: str) -> Any:
    return flag(*names, value=value, help=help, panel="Survey design")


def _card(value: str, help: str) -> Any:
    return flag(value=value, help=help, panel="Scorecard")


def _reading(value: str, help: str, *names: str) -> Any:
    return flag(*names, value=value, help=help, panel="Reading the file")


DataFile = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="CSV, TSV, Parquet, .xlsx, Stata, SPSS or SAS; a folder; a quoted glob; or - for "
        "standard input.",
    ),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model saved by fit --output.")]
AsJson = Annotated[bool, flag("--json", help="Print JSON, for scripts.")]
_LARGE = "Large data"
Memory = Annotated[
    str | None,
    flag(
        value="SIZE",
        help="Such as 500MB; more data stream. Default: half of what is free.",
        panel=_LARGE,
    ),
]
Cluster = Annotated[
    str | None, flag(value="ADDRESS", help="Work on this running Dask cluster.", panel=_LARGE)
]


@dataclass(frozen=True)
class Choice:
    """The response, the predictors and the rows."""

    target: Annotated[
        str | None, flag(value="COLUMN", help="Predict this column from the others.")
    ] = None
    formula: Annotated[
        str | None, flag(value="TEXT", help="Or give the model, as in 'low ~ age + race'.")
    ] = None
    drop: Annotated[
        list[str] | None, flag(value="COLUMN", help="Leave this column out. Repeatable.")
    ] = None
    categorical: Annotated[
        list[str] | None, flag(value="COLUMN", help="Take this column as a factor. Repeatable.")
    ] = None
    subset: Annotated[
        str | None, flag(value="TEXT", help="Fit only these rows, as in 'age >= 70'.")
    ] = None

    def __post_init__(self) -> None:
        if (self.target is None) == (self.formula is None):
            raise ValueError("Pass either --target COLUMN or --formula 'y ~ a + b'.")


@dataclass(frozen=True)
class Holdout:
    """The rows to hold out for testing."""

    test_size: Annotated[
        float | None, flag(value="SHARE", help="Hold out this share of the rows, and test on it.")
    ] = None
    seed: Annotated[int | None, flag(value="N", help="Picks those rows. Default: 0.")] = None

    def __post_init__(self) -> None:
        if self.test_size is not None and not 0 < self.test_size < 1:
            raise ValueError(
                f"--test-size must be between 0 and 1, such as 0.2; got {self.test_size:g}."
            )
        if self.seed is not None and self.test_size is None:
            raise ValueError("--seed picks the held-out rows, so it needs --test-size.")
        if self.seed is not None and self.seed < 0:
            raise ValueError(f"--seed must be 0 or more; got {self.seed}.")


@dataclass(frozen=True)
class RoleFlags:
    """Columns that are not predictors."""

    weights: Annotated[str | None, _role("How many times each row counts.")] = None
    sampling_weights: Annotated[str | None, _role("Survey or inverse-probability weights.")] = None
    trials: Annotated[str | None, _role("The trials behind a count of successes.")] = None
    offset: Annotated[
        list[str] | None, _role("Added to the linear predictor. Multinomial: one for each class.")
    ] = None
    cluster: Annotated[str | None, _role("Groups of rows, for clustered errors.")] = None
    strata: Annotated[str | None, _role("Matched sets, for conditional logit.")] = None

    def columns(self) -> Iterator[tuple[str, str]]:
        """Each role with each column that has it."""
        for role, named in given(self).items():
            yield from ((role, name) for name in ([named] if isinstance(named, str) else named))


@dataclass(frozen=True)
class SurveyFlags:
    """The design of a complex survey."""

    survey_weights: Annotated[str | None, _survey("COLUMN", "The sampling weights.")] = None
    survey_strata: Annotated[str | None, _survey("COLUMN", "The strata.")] = None
    psu: Annotated[str | None, _survey("COLUMN", "The primary sampling units.")] = None
    fpc: Annotated[str | None, _survey("COLUMN", "A stratum's units in the population.")] = None
    lonely: Annotated[str | None, _survey("HOW", "center allows a stratum of one unit.")] = None
    replicates: Annotated[
        list[str] | None, _survey("COLUMNS", "Replicate weights: 'repwt*', or repeat the flag.")
    ] = None
    kind: Annotated[str | None, _survey("KIND", "Of replicates: bootstrap, jackknife or brr.")] = (
        None
    )
    scale: Annotated[float | None, _survey("NUMBER", "Their factor on the variance.")] = None
    mse: Annotated[bool | None, _survey(" ", "Centre them on the full estimate.", "--mse")] = None

    def options(self) -> dict[str, Any]:
        """The same choices as arguments of `logitkit.Survey`."""
        options = {name.removeprefix("survey_"): value for name, value in given(self).items()}
        if self.replicates and len(self.replicates) == 1:
            options["replicates"] = self.replicates[0]
        return options


@dataclass(frozen=True)
class Card:
    """A scorecard's file and its scale."""

    scorecard: Annotated[
        Path | None, _card("CSV", "Bin and choose the columns, and write their points here.")
    ] = None
    base_points: Annotated[float | None, _card("N", "The base score. Default: 600.")] = None
    base_odds: Annotated[float | None, _card("N", "Its non-events per event. Default: 50.")] = None
    pdo: Annotated[float | None, _card("N", "The points that double those. Default: 20.")] = None

    def __post_init__(self) -> None:
        if self.scorecard is None and given(self):
            raise ValueError("--base-points, --base-odds and --pdo need --scorecard FILE.")
        if self.scorecard is not None and self.scorecard.suffix.lower() != ".csv":
            raise ValueError(f"Cannot write {self.scorecard}: a scorecard's name must end in .csv.")

    def option(self) -> bool | dict[str, Any]:
        """The same choices as the argument `scorecard` of `logitkit.fit`."""
        scale = {"points": self.base_points, "odds": self.base_odds, "pdo": self.pdo}
        return False if self.scorecard is None else scale


@dataclass(frozen=True)
class Points:
    """What a scorecard adds to the predictions."""

    points: Annotated[bool, flag("--points", help="Add a scorecard's score and 3 reasons.")] = False
    reasons: Annotated[int | None, flag(value="N", help="Add the score and N reasons.")] = None

    @property
    def count(self) -> int | None:
        """The number of reasons; None for no score either."""
        return 3 if self.points and self.reasons is None else self.reasons


@dataclass(frozen=True)
class Method:
    """How to fit. None leaves the choice to `logitkit.fit`."""

    positive: Annotated[
        str | None, _method("LABEL", "The event. Default: the second class, as declared or sorted.")
    ] = None
    reference: Annotated[
        str | None, _method("LABEL", "The baseline class. Default: the first.")
    ] = None
    order: Annotated[
        list[str] | None,
        _method("LABELS", "Low to high, for proportional odds: a,b,c, or repeat the flag."),
    ] = None
    no_order: Annotated[
        bool | None, _method(" ", "Take an ordered response as unordered.", "--no-order")
    ] = None
    missing: Annotated[
        str | None,
        _method("HOW", "drop incomplete rows, or add an indicator. Default: drop up to half."),
    ] = None
    cov: Annotated[str | None, _method("KIND", "Covariance: model, HC0, HC1 or HC3.")] = None
    firth: Annotated[
        bool | None,
        _method(" ", "Firth's estimator. Default: only under separation.", "--firth/--no-firth"),
    ] = None
    C: Annotated[
        str | None,
        _method("NUMBER|cv", "Inverse strength of a penalty; cv picks it. Default: inf.", "--C"),
    ] = None
    l1_ratio: Annotated[float | None, _method("SHARE", "The lasso's share of the penalty.")] = None
    standardize: Annotated[
        bool | None, _method(" ", "Penalise, or descend on, z-scored columns.", "--standardize")
    ] = None
    solver: Annotated[str | None, _method("NAME", "auto, or gd for gradient descent.")] = None
    learning_rate: Annotated[float | None, _method("NUMBER", "The step size of gd.")] = None
    max_iter: Annotated[int | None, _method("N", "The most steps to take.")] = None
    tol: Annotated[float | None, _method("NUMBER", "The error allowed.", "--tol")] = None
    verbose: Annotated[
        bool | None, _method(" ", "Show the loss at every hundredth step of gd.", "--verbose")
    ] = None

    def __post_init__(self) -> None:
        if self.C not in (None, "cv"):
            try:
                object.__setattr__(self, "C", float(str(self.C)))
            except ValueError:
                raise ValueError(f"--C must be a number or cv; got {self.C!r}.") from None
        if self.l1_ratio and self.C is None:
            raise ValueError("--l1-ratio is a share of the penalty, so it needs --C.")
        if self.order is not None and len(self.order) == 1:
            object.__setattr__(self, "order", [label.strip() for label in self.order[0].split(",")])
        if self.order and self.no_order:
            raise ValueError("Pass --order or --no-order, not both.")

    def options(self) -> dict[str, Any]:
        """The same choices as arguments of `logitkit.fit`."""
        options = given(self)
        if options.pop("no_order", False):
            options["order"] = False
        return options


@dataclass(frozen=True)
class Reading:
    """How to read the file. None leaves the choice to the reader."""

    encoding: Annotated[str | None, _reading("CODEC", "Such as cp1252. Default: UTF-8.")] = None
    separator: Annotated[
        str | None, _reading("CHAR", "Between fields; or the word tab or space.")
    ] = None
    decimal: Annotated[str | None, _reading("MARK", "The decimal mark: '.' or ','.")] = None
    header: Annotated[
        bool | None, _reading(" ", "No line of names: the columns are V1, V2...", " /--no-header")
    ] = None
    skip: Annotated[int | None, _reading("N", "Lines above the header.")] = None
    footer: Annotated[int | None, _reading("N", "Rows below the data.")] = None
    sheet: Annotated[str | None, _reading("NAME", "The sheet of a workbook.")] = None
    na: Annotated[
        list[str] | None, _reading("WORD", "Means missing, in place of NA, null... Repeatable.")
    ] = None
    merge_case: Annotated[
        list[str] | None, _reading("COLUMN", "Here Yes and yes are one level. Repeatable.")
    ] = None
    keep_case: Annotated[
        list[str] | None, _reading("COLUMN", "Here Aa and aa are two levels. Repeatable.")
    ] = None


def given(group: object) -> dict[str, Any]:
    """The flags of a group that the user set."""
    return {name: value for name, value in vars(group).items() if value not in (None, [])}


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command for Typer, with a parameter for each field of each group."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if is_dataclass(p.annotation)}
    parameters: list[inspect.Parameter] = []
    for name, parameter in own.items():
        is_group = name in groups
        parameters += (
            inspect.signature(groups[name]).parameters.values() if is_group else [parameter]
        )

    def run(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(**{f.name: arguments.pop(f.name) for f in fields(group)})
        command(**arguments)

    flat = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    vars(run).update(__signature__=inspect.Signature(flat))
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


def in_flags(problem: BaseException | str) -> str:
    """The text of an error, a warning or a note, with `solver='gd'` as `--solver gd`."""
    parts = Message(message_of(problem)).parts
    return "".join(_spell(part) if isinstance(part, Option) else part for part in parts)


def _spell(option: Option) -> str:
    name, value = option.name.replace("_", "-"), option.value
    if value is False:
        return f"--no-{name}"
    if value is None or value is True or value is ...:
        return f"--{name}"
    return f"--{name} {shlex.quote(str(value)) if str(value).isprintable() else repr(value)}"
