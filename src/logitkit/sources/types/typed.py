"""What a pandas or Arrow column holds, and its conversion to numbers, levels or text."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from logitkit.messages import quote
from logitkit.sources.options import LABELS, Demand, ReadOptions
from logitkit.sources.types.arrow import arrow_as_text, simplify, spell_times
from logitkit.sources.types.cells import spellings, without_sentinels
from logitkit.sources.types.levels import (
    Column,
    DictionaryColumn,
    encode_cells,
    is_blank,
    without_levels,
)

Kind: TypeAlias = Literal[
    "empty", "number", "boolean", "categorical", "text", "time", "complex", "mixed", "other"
]

# By the kind of a NumPy dtype, or else by what pandas' `infer_dtype` finds among the values.
_KINDS: dict[Kind, tuple[str, ...]] = {
    "empty": ("empty",),
    "number": ("i", "u", "f", "integer", "floating", "mixed-integer-float", "decimal"),
    "boolean": ("b", "boolean"),
    "categorical": ("categorical",),
    "text": ("string",),
    "time": (
        "m",
        "M",
        "date",
        "datetime",
        "datetime64",
        "time",
        "timedelta",
        "timedelta64",
        "period",
    ),
    "complex": ("c", "complex"),
    "mixed": ("mixed", "mixed-integer"),
}
_TIME_STEPS = ("D", "s", "ms", "us")


def classify(series: "pd.Series[Any]") -> Kind:
    """What a column holds. This is the one rule, for the readers and for formulas alike."""
    found = (
        series.dtype.kind if series.dtype.kind in "biufcmM" else pd.api.types.infer_dtype(series)
    )
    return next((kind for kind, names in _KINDS.items() if found in names), "other")


class Contents(NamedTuple):
    """A column's kind and, for times, their precision. Both can depend on all of its values."""

    kind: Kind = "number"
    precision: int = 0
    finest: Any = None
    """A time that needs that precision, to which pandas then writes all the others."""


def find_contents(series: "pd.Series[Any]", demand: Demand) -> Contents:
    contents = Contents(classify(series))
    if demand in LABELS and contents.kind == "number" and _is_lossy(series):
        # Such labels go by way of their digits, as mixed values do.
        return Contents("mixed")
    # Floats are also what pandas makes of a column in which it has seen no value.
    if series.dtype == np.float64 and series[:1].isna().all() and not series.count():
        return Contents("empty")
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "mM":
        times = series.dropna().to_numpy()
        for precision, step in enumerate(_TIME_STEPS, 1):
            times = times[times != times.astype(f"{times.dtype.kind}8[{step}]")]
            if len(times):
                contents = Contents(contents.kind, precision, times[0])
    return contents


def _is_lossy(series: "pd.Series[Any]") -> bool:
    """Whether some of these integers or decimals are too long for a float."""
    if series.dtype.kind in "iu":
        return bool(series.count()) and max(-int(series.min()), int(series.max())) >= 2**53
    return series.dtype.kind == "O" and any(map(_is_lossy_value, series.dropna().unique()))


def _is_lossy_value(value: object) -> bool:
    if isinstance(value, Decimal):
        return value.is_finite() and (abs(value) >= 2**53 or Decimal(repr(float(value))) != value)
    return isinstance(value, int | np.integer) and abs(int(value)) >= 2**53


def join_contents(all_contents: list[Contents]) -> Contents | None:
    """The contents of a whole column, if its partitions would otherwise be converted unalike."""
    if len({contents.kind for contents in all_contents} - {"empty"}) > 1:
        return Contents("mixed")
    if len({contents.precision for contents in all_contents}) > 1:
        return max(all_contents, key=lambda contents: contents.precision)
    return None


def to_raw_column(
    name: str, series: "pd.Series[Any]", demand: Demand, contents: Contents, options: ReadOptions
) -> "Column | DictionaryColumn":
    """A series as numbers, as declared levels, or as text whose type is yet to be inferred."""
    kind = contents.kind
    if kind == "complex":
        raise ValueError(f"Column {quote(name)} holds complex numbers.")
    if kind == "mixed":
        return _encode(series)
    if isinstance(series.dtype, pd.CategoricalDtype):
        if demand != "numbers":
            return _levels(pd.Categorical(series), demand, options)
    elif kind == "boolean":
        flags = series.astype("boolean").astype("Int8")
        if demand == "numbers":
            return _numbers(flags)
        codes = flags.to_numpy(np.int8, na_value=-1)
        both = pd.CategoricalDtype([False, True])
        return _levels(pd.Categorical.from_codes(codes, dtype=both), demand, options)
    elif (series.dtype.kind in "iuf" or kind in ("number", "empty")) and demand != "text":
        return without_sentinels(_numbers(series), options)
    return _encode(series, contents.finest)


def from_arrow(table: pa.Table) -> "pd.Series[Any]":
    """The only column of this table. Lists, bytes and the like come as text."""
    column, field = table.column(0), table.field(0)
    column = pa.chunked_array([simplify(own) for own in column.chunks or [pa.nulls(0, field.type)]])
    # Unlike an Enum, a polars Categorical has its levels in the order they happened to appear.
    if any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ()):
        column = column.cast(pa.large_string())
    if pa.types.is_time64(column.type):
        column = column.cast(pa.time64("us"), safe=False)
    exact = (
        {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()} if column.null_count else {}
    )
    series: pd.Series[Any] = column.to_pandas(types_mapper=exact.get)
    return series


def undeclared_dictionaries(schema: pa.Schema) -> set[str]:
    """The columns whose dictionary may be mere compression, in order of first appearance."""
    described = (schema.pandas_metadata or {}).get("columns", ())
    declared = {own.get("field_name") for own in described if own["pandas_type"] == "categorical"}
    return {
        field.name
        for field in schema
        if pa.types.is_dictionary(field.type)
        and not (field.type.ordered or field.name in declared)
        and not any(key.startswith(b"_PL_ENUM") for key in field.metadata or ())
    }


def unwrap_arrow(series: "pd.Series[Any]") -> "pd.Series[Any]":
    """An Arrow column inside a pandas frame, in pandas' own types unless it is numbers."""
    if not isinstance(series.dtype, pd.ArrowDtype):
        return series
    kind = series.dtype.pyarrow_dtype
    if pa.types.is_signed_integer(kind) or kind in (pa.float32(), pa.float64()):
        return series
    own = from_arrow(pa.table({"column": pa.array(series)})).set_axis(series.index)
    if isinstance(own.dtype, pd.CategoricalDtype) and not own.dtype.ordered:
        # Such a dictionary is mere compression.
        return own.astype(object)
    return own


def _levels(column: pd.Categorical, demand: Demand, options: ReadOptions) -> pd.Categorical:
    if demand == "text":
        column = column.rename_categories(_spell)
    absent = is_blank(column.categories)
    if options.na:
        absent |= np.array(
            [_spell(level) in spellings(options.na) for level in column.categories], bool
        )
    return without_levels(column, absent)


def _numbers(series: "pd.Series[Any]") -> Column:
    if series.dtype == object:
        series = series.infer_objects()
    is_whole = series.dtype.kind in "iu" and not series.hasnans
    if is_whole and np.asarray(series).max(initial=0) < 2**63:
        return series.to_numpy(np.int64)
    if series.dtype == np.float64:
        return series.to_numpy()
    return series.to_numpy(np.float64, na_value=np.nan)


def _encode(series: "pd.Series[Any]", finest: Any = None) -> DictionaryColumn:
    if isinstance(series.dtype, pd.StringDtype) or series.dtype.kind in "iu":
        return DictionaryColumn.join([encode_cells(as_text(series))])
    try:
        codes, values = pd.factorize(series)
    except TypeError:  # Lists and dictionaries cannot be hashed.
        codes, values = pd.factorize(series.map(str, na_action="ignore"))
    if finest is not None:
        labels: Iterable[str] = spell_times(values.insert(0, finest))[1:]
    else:
        labels = spell_times(values) if values.dtype.kind in "mM" else map(_spell, values)
    # A missing value that no row has would still make whole numbers floats.
    cells = pa.array([*labels, *[None] * bool((codes < 0).any())], pa.large_string())
    return DictionaryColumn(cells, np.where(codes < 0, len(values), codes).astype(np.int32))


def _spell(value: object) -> str:
    """A value as text. A whole number has one spelling, even if a gap made its column float."""
    if isinstance(value, float | np.floating):
        number = float(value)
        if number.is_integer() and abs(number) < 2**53:
            return str(int(number))
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def as_text(series: "pd.Series[Any]") -> pa.Array:
    if isinstance(series.dtype, pd.ArrowDtype):
        return arrow_as_text(pa.array(series))
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.astype(series.dtype.subtype)
    if series.dtype.kind in "iuf" or isinstance(series.dtype, pd.StringDtype):
        cells = pa.array(series, from_pandas=True).cast(pa.large_string())
        return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    column = _encode(series)
    return column.values.take(column.codes)
