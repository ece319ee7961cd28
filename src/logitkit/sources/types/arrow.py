"""Every Arrow and polars type, as one that pandas handles well or as text that loses nothing."""

import json
import sys
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_TEXT = pa.large_string()
# The days from 0001-01-01 to 9999-12-31, which are all that Python's dates hold.
_PYTHON_DAYS = range(-719_162, 2_932_897)


def to_arrow_table(data: Any) -> pa.Table:
    """Convert any table that offers the Arrow stream interface."""
    if isinstance(data, getattr(sys.modules.get("polars"), "DataFrame", ())):
        data = narrow_polars(data)
    try:
        return pa.table(data)
    except pa.ArrowException as error:
        raise ValueError(f"Cannot read this {type(data).__name__} as a table: {error}") from None


def narrow_polars(frame: Any) -> Any:
    """An eager or lazy polars frame without the types that Arrow lacks."""
    import polars as pl

    def narrow(kind: Any, wide: Any) -> Any:
        if isinstance(kind, pl.Struct):
            return pl.Struct({own.name: narrow(own.dtype, wide) for own in kind.fields})
        if isinstance(kind, pl.List | pl.Array):
            inner = narrow(kind.inner, wide)
            return kind if inner == kind.inner else pl.List(inner)
        return wide if str(kind) in ("Int128", "UInt128") else kind

    for position, (name, kind) in enumerate(frame.collect_schema().items()):
        if kind == pl.Object:
            # Arrow would be given the objects' addresses.
            values = [None if own is None else str(own) for own in frame[name]]
            frame = frame.with_columns(pl.Series(name, values, pl.String))
        elif narrow(kind, pl.String) != kind:
            for wide in (pl.Int64, pl.Decimal(38, 0), pl.String):
                with suppress(pl.exceptions.PolarsError):
                    cast = pl.nth(position).cast(narrow(kind, wide))
                    # This raises if a value does not fit.
                    frame.lazy().select(cast.null_count()).collect()
                    frame = frame.with_columns(cast)
                    break
    return frame


def simplify(column: pa.Array) -> pa.Array:
    """The column as numbers, booleans, times, text, or a dictionary of these."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == "arrow.bool8":
            return column.storage.cast(pa.bool_())
        if kind.extension_name == "arrow.uuid":
            return _map_values(lambda own: str(uuid.UUID(bytes=own)), column.storage)
        # pandas restores its own periods and intervals.
        return column if kind.extension_name.startswith("pandas.") else simplify(column.storage)
    if pa.types.is_dictionary(kind):
        # pandas takes neither polars' unsigned indices nor levels that are null or repeated.
        values = simplify(column.dictionary)
        indices = column.indices.cast(pa.int32())
        if not isinstance(values.type, pa.BaseExtensionType):
            levels = pc.dictionary_encode(
                pc.if_else(values.is_null(nan_is_null=True), None, values)
            )
            values, indices = levels.dictionary, levels.indices.take(indices)
        return pa.DictionaryArray.from_arrays(indices, values, ordered=kind.ordered)
    if pa.types.is_run_end_encoded(kind):
        rows = np.arange(column.offset, column.offset + len(column))
        return simplify(column.values).take(np.searchsorted(column.run_ends, rows, side="right"))
    if pa.types.is_string_view(kind):
        return column.cast(_TEXT)
    if pa.types.is_float16(kind):
        return column.cast(pa.float32())
    if pa.types.is_date(kind):
        days = pc.min_max(column.cast(pa.date32(), safe=False).cast(pa.int32())).as_py()
        is_near = all((day or 0) in _PYTHON_DAYS for day in days.values())
        return column if is_near else column.cast(pa.timestamp("ms"), safe=False)
    if pa.types.is_union(kind) or pa.types.is_interval(kind):
        return _map_values(str, column)
    if pa.types.is_nested(kind):
        return pa.array(_to_json(column), _TEXT)
    return _map_values(_spell_bytes, column) if "binary" in str(kind) else column


def arrow_as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Any column as text: nested values as JSON, and bytes that do not print as 0x and hex."""
    if isinstance(column, pa.ChunkedArray):
        return pa.concat_arrays([pa.array([], _TEXT), *map(arrow_as_text, column.chunks)])
    column = simplify(column)
    kind = column.type
    if pa.types.is_dictionary(kind):
        return arrow_as_text(column.dictionary).take(column.indices)
    if pa.types.is_boolean(kind):
        return pc.if_else(column, "True", "False").cast(_TEXT)
    if pa.types.is_decimal(kind) and pc.match_substring(column.cast(_TEXT), "E").true_count:
        # Arrow writes small ones with an exponent.
        return _map_values("{:f}".format, column)
    if pa.types.is_time(kind):
        return pc.replace_substring_regex(column.cast(_TEXT), r"\.0+$", "")
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        coded = column.dictionary_encode()
        spelled = spell_times(pd.Index(coded.dictionary.to_pandas()))
        return pa.array(spelled, _TEXT, from_pandas=True).take(coded.indices)
    if isinstance(kind, pa.BaseExtensionType):
        return pc.if_else(column.is_null(), None, pa.array(map(str, column.to_pandas()), _TEXT))
    return column.cast(_TEXT)


def spell_times(times: Any) -> Sequence[str]:
    """The text of a pandas index of times or durations."""
    try:
        return list(times.astype(str))
    except (OverflowError, ValueError, NotImplementedError):
        # East of Greenwich, the last day of 9999 ends in a year that Python has no date for.
        return [f"{own}+00:00" for own in times.tz_convert(None).astype(str)]


def _map_values(spell: Any, column: pa.Array) -> pa.Array:
    return pa.array([None if own is None else spell(own) for own in column.to_pylist()], _TEXT)


def _spell_bytes(value: bytes) -> str:
    """Older writers store text as bytes."""
    with suppress(UnicodeDecodeError):
        if (text := value.decode()).isprintable():
            return text
    return "0x" + value.hex()


def _to_json(column: pa.Array) -> list[str | None]:
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType) and pa.types.is_nested(kind.storage_type):
        return _to_json(column.storage)
    if pa.types.is_map(kind):
        pairs = column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        keys, items = pairs.flatten().flatten()
        names = [_quote(key) for key in arrow_as_text(keys).to_pylist()]
        entries = [f"{k}: {v or 'null'}" for k, v in zip(names, _to_json(items), strict=True)]
        return _group(pairs, entries, "{}")
    if pa.types.is_struct(kind):
        fields = [
            (_quote(own.name), _to_json(v)) for own, v in zip(kind, column.flatten(), strict=True)
        ]
        return [
            "{" + ", ".join(f"{k}: {v[row] or 'null'}" for k, v in fields) + "}"
            if is_valid
            else None
            for row, is_valid in enumerate(column.is_valid().to_pylist())
        ]
    if hasattr(kind, "value_field"):
        return _group(column, [own or "null" for own in _to_json(column.flatten())], "[]")
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return list(column.cast(_TEXT).to_pylist())
    cells = arrow_as_text(column).to_pylist()
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        special = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
        return [special.get(own, own) for own in cells]
    return [None if own is None else _quote(own) for own in cells]


def _group(lists: pa.Array, items: list[str], brackets: str) -> list[str | None]:
    """Each list's items, which lie end to end, between the brackets."""
    cells: list[str | None] = []
    end = 0
    for length in pc.list_value_length(lists).to_pylist():
        start, end = end, end + (length or 0)
        cells.append(None if length is None else ", ".join(items[start:end]).join(brackets))
    return cells


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
