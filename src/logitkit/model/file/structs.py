"""The keys and types of the model file and of pickles, apart from the classes that use them.

These names are the format: to rename a field or a tag here is to make a new one. Format 2 only
added keys, so a file of format 1 is read by giving those keys their defaults.
"""

from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import msgspec
import numpy as np
from msgspec import Meta

from logitkit.families.base import SavedFamily

T = TypeVar("T")
VERSION = 2

Count: TypeAlias = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Positive: TypeAlias = Annotated[float, Meta(gt=0)]
Label: TypeAlias = str | int | float | bool
Numbers: TypeAlias = tuple[float, ...]
Matrix: TypeAlias = list[Annotated[list[float], Meta(min_length=1)]]


class Struct(msgspec.Struct, forbid_unknown_fields=True):
    pass


class Collinearity(Struct):
    columns: tuple[Count, ...]
    weights: Numbers
    constant: float
    tolerance: Annotated[float, Meta(ge=0)]


class Estimates(Struct):
    terms: tuple[str, ...]
    intercept: bool
    centre: Numbers
    centred: Numbers
    root: Matrix | None
    aliased: tuple[Count, ...]
    infinite: list[tuple[Count, Literal[-1, 0, 1]]]
    unbounded: Matrix | None
    unmeasured: tuple[Count, ...] = ()
    unmeasured_directions: Matrix | None = None
    collinearities: tuple[Collinearity, ...] = ()


class Result(Struct):
    family: SavedFamily
    estimates: Estimates
    method: Literal["ml", "firth", "penalized"]
    penalty: str
    converged: bool
    no_errors: str | None
    covariance: Literal["model", "HC0", "HC1", "HC3", "survey"]
    n_clusters: Annotated[int, Meta(ge=1, le=2**63 - 1)] | None
    sampling: bool
    n_rows: Count
    nobs: Positive
    total_weight: Positive
    ungrouped_loglik: float = msgspec.field(name="kernel")
    null_loglik: float = msgspec.field(name="null_kernel")
    saturated: float
    log_orderings: float
    firth_penalty: float | None
    diagnoses: tuple[str, ...]
    profile_limits: list[tuple[Count, float, float]]
    profile_p_values: list[tuple[Count, float]]
    strata: tuple[Count, Count, Count] | None = None
    proportional_odds: tuple[tuple[str, float, Count], ...] = ()
    refitted_intercepts: tuple[Count, ...] = ()
    fractional_weights: bool = False
    design: tuple[Count, Count, Count] | None = None


class Survey(Struct):
    weights: str | None
    strata: str | None
    psu: str | None
    fpc: str | None
    lonely: str
    replicates: tuple[str, ...]
    kind: str | None
    scale: Numbers | None
    mse: bool


class Roles(Struct):
    response: str
    weights: str | None
    sampling: bool
    trials: str | None
    offset: tuple[str, ...]
    cluster: str | None
    strata: str | None = None
    copies: str | None = None
    survey: Survey | None = None
    subset: str | None = None
    subset_columns: tuple[str, ...] = ()
    random: str | None = None


class Dropped(Struct):
    missing: Count
    by_column: dict[str, Count]
    absent: Count
    outside: Count = 0


class Conventions(Struct):
    na: tuple[str, ...] = ()
    decimal: Literal[".", ","] | None = None
    merge_case: tuple[str, ...] = ()
    keep_case: tuple[str, ...] = ()
    spelled: tuple[str, ...] = ()
    units: dict[str, str] | None = None
    percent_limits: dict[str, Positive] = {}
    layout: dict[Literal["encoding", "separator", "header", "skip", "sheet"], str | int | bool] = {}
    headerless_width: Count | None = None


class Scale(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A scorecard's `points` at the base `odds`, and the points that double the odds."""

    points: float = 600.0
    odds: Positive = 50.0
    pdo: Positive = 20.0


class Distribution(Struct):
    """The weight of each outcome in some bins, and their `breaks` unless a term gives the bins."""

    breaks: tuple[float, ...]
    non_events: tuple[Annotated[float, Meta(ge=0)], ...]
    events: tuple[Annotated[float, Meta(ge=0)], ...]


class Model(Struct):
    formula: str
    roles: Roles
    dropped: Dropped
    encoding: dict[str, Any]  # its keys are in encoding.py
    result: Result
    conventions: Conventions = msgspec.field(default_factory=Conventions)
    scale: Scale = Scale()
    left_out: dict[str, str] = {}
    distributions: list[Distribution] = []


def to_data(saved: Struct) -> Any:
    """A struct as the lists, dicts and scalars that a model file or a pickle holds."""
    return msgspec.to_builtins(saved, enc_hook=_to_builtin)


def _to_builtin(value: np.generic | str) -> object:
    return value.item() if isinstance(value, np.generic) else str(value)


def from_data(data: object, kind: type[T], version: int = VERSION) -> T:
    """The reverse of `to_data`. A key that is absent or of the wrong type raises a ValueError."""
    if version > VERSION:
        raise ValueError(f"This pickle has format {version}, from a newer logitkit. Upgrade it.")
    return msgspec.convert(data, kind)


def copy_fields(source: object, kind: type[T], **converted: Any) -> T:
    """A struct from an object, or the reverse. The other fields that both have are copied."""
    shared = _field_names(type(source)) & _field_names(kind)
    rest = shared - converted.keys()
    return kind(**{name: getattr(source, name) for name in rest}, **converted)


def _field_names(kind: Any) -> set[str]:
    return {*getattr(kind, "__struct_fields__", ()), *getattr(kind, "__dataclass_fields__", ())}


def require(holds: object, what: str) -> None:
    """Refuse a field that disagrees with the others, which its type alone cannot show."""
    if not holds:
        raise ValueError(f"{what} is not valid.")
