"""Type inference for text: whether a column holds numbers or levels, or is ambiguous."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from logitkit.messages import option, pluralise, quote, quote_all
from logitkit.sources.options import LABELS, MISSING, Demand, ReadOptions
from logitkit.sources.types.cells import (
    CODE,
    CURRENCY,
    DECIMAL_COMMAS,
    EXACT_INTEGERS,
    LEADING_ZEROS,
    NOT_FINITE,
    NUMERAL,
    THOUSANDS,
    UNIT,
    CellReader,
    clean_text,
    find_marks,
    format_patterns,
    narrow_to_integers,
    number_formats,
    parse_floats,
    plain_floats,
    plain_integers,
    read_numerals,
    tidy_cells,
    without_sentinels,
)
from logitkit.sources.types.counts import ValueCounts
from logitkit.sources.types.levels import Column, DictionaryColumn, match_cells, normalise_cells
from logitkit.sources.types.non_factors import TEXT, is_identifier_name, mark_undeclared

# More distinct words than this are a column of codes, not slips among numbers.
_FEW_WORDS = 20
# Amounts that are not read, and must not pass for codes either: (12.5), 12.5-, <5 and 12 kg.
_MARKED_AMOUNT = rf"[(<>~]? ?({'|'.join(NUMERAL.values())})([-)]| [A-Za-z/]{{1,6}})?"


@dataclass(frozen=True)
class Context:
    """What the rest of a table says about how to read one of its columns."""

    options: ReadOptions
    place: Callable[[int], str]
    note: Callable[[str], None]
    remember: Callable[[str, str | None, str], None]
    """Takes a column's name, and the decimal mark and the unit that its numbers show."""
    marks: frozenset[str] = frozenset()
    """The decimal marks proved by its first rows."""
    units: Mapping[str, str] | None = None
    """The units that a model learned, if these are rows for it to score."""
    words: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The usual spellings of missing that the model knows as labels, by column."""
    point_is_usual: bool = True
    """Whether 1.234 is a fraction when nothing says otherwise; not so between semicolons."""
    has_typed_numbers: bool = False
    """Whether numbers were made text on the way here, and so could not have a unit."""
    has_several_writers: bool = False
    """Whether one file may write 1 where another writes 1.0."""

    def of_column(self, name: str) -> "Context":
        if not self.words.get(name):
            return self
        missing = MISSING if self.options.na is None else self.options.na
        na = ("", *(cell for cell in missing if cell not in self.words[name]))
        return replace(self, options=replace(self.options, na=na))

    def tidy(self, cells: pa.Array) -> pa.Array:
        return tidy_cells(cells, self.options)

    def mark(self, cells: pa.Array) -> str | None:
        """The decimal mark of these tidy cells, if anything settles it."""
        if self.options.decimal:
            return self.options.decimal
        marks = find_marks(cells) or self.marks
        return next(iter(marks)) if len(marks) == 1 else None


def infer_type(
    name: str, written: DictionaryColumn, demand: Demand, context: Context
) -> tuple[Column, CellReader]:
    """A column of text as numbers or as levels, and a function that reads more of its cells.

    What is ambiguous, such as a word among numbers, raises a ValueError that names the remedy.
    """
    context = context.of_column(name)
    column = replace(written, values=context.tidy(written.values))
    order_mark = None
    if demand != "text":
        cells = column.values
        numeral = match_cells(cells, "|".join(NUMERAL.values()))
        present = cells.is_valid().to_numpy(zero_copy_only=False)
        word = present & ~numeral & ~match_cells(cells, NOT_FINITE)
        if word.any():
            is_checked = demand != "labels"  # which may mix numbers and words, as in 1, 2, 3+
            if demand == "numbers" or (is_checked and _mostly_numbers(name, column, numeral, word)):
                raise _stray_word_error(name, column, word, demand, context)
        elif demand in LABELS:
            order_mark = context.mark(cells) or "."
            if (found := _infer_labels(name, column, order_mark, demand, context)) is not None:
                return found
        elif demand == "numbers" or not _too_long(cells):
            return _infer_numbers(name, column, context)
        else:
            context.note(f"Kept {quote(name)} as text: its digits are too many for a number.")
    _note_missing(name, written, column, context)
    same = normalise_cells(column.values)
    if not same.equals(column.values):
        context.note(f"Wrote the accents and no-break spaces in {quote(name)} in their usual form.")
    levels = replace(column, values=same).categorical()
    if order_mark is not None:
        levels = _sort_numerals(levels, order_mark)
    read = partial(clean_text, context.options)
    return levels if demand else mark_undeclared(levels, TEXT), read


def _infer_labels(
    name: str, column: DictionaryColumn, mark: str, demand: Demand, context: Context
) -> tuple[Column, CellReader] | None:
    """Numerals that label groups or classes, as numbers. None if two could become one."""
    cells = column.values
    # A spelling such as 007, 3.10 or 5% says more than its number does.
    is_code = pc.match_substring_regex(pc.replace_substring(cells, mark, "."), CODE).true_count
    if is_code or (values := plain_floats(cells, mark)) is None:
        return None
    is_long = (np.abs(values) >= EXACT_INTEGERS).any()
    if is_long and match_cells(cells.drop_null(), r"[-+]?[0-9]+(\.0*)?").all():
        if cells.null_count or (integers := plain_integers(cells)) is None:
            return _read_long_integers(column), partial(clean_text, context.options)
        return integers[column.codes], partial(read_numerals, context.options, None)
    if twins := _find_twins(cells, values):
        is_whole = not (values > np.floor(values)).any()
        if not (is_whole and (demand == "classes" or context.has_several_writers)):
            context.note(f"Kept {quote_all(twins)} in {quote(name)} apart, as different labels.")
            return None
    return narrow_to_integers(values[column.codes]), partial(read_numerals, context.options, mark)


def _read_long_integers(column: DictionaryColumn) -> pd.Categorical:
    """Whole numbers of any length, as sorted levels."""
    spellings = pc.unique(column.values).drop_null()
    numbers = [int(cell.partition(".")[0]) for cell in spellings.to_pylist()]
    levels: pd.Index[Any] = pd.Index(sorted(set(numbers)))
    rank = np.append(levels.get_indexer(pd.Index(numbers, dtype=levels.dtype)), -1)
    entries = pc.index_in(column.values, value_set=spellings).fill_null(-1).to_numpy()
    return pd.Categorical.from_codes(rank[entries][column.codes], levels)


def _find_twins(cells: pa.Array, values: NDArray[np.float64]) -> list[str]:
    """The spellings of the first number that has several, if any has."""
    known = ~np.isnan(values)
    if pc.count_distinct(cells.filter(known)).as_py() == len(np.unique(values[known])):
        return []
    spellings = pd.Series(cells.to_numpy(zero_copy_only=False), values)[known].drop_duplicates()
    return sorted(spellings[spellings.index[spellings.index.duplicated()].min()])


def _sort_numerals(column: pd.Categorical, mark: str) -> pd.Categorical:
    """Sort levels that are all numerals by their values, so that 9.50 comes before 10.50."""
    values = parse_floats(pa.array(column.categories.tolist(), pa.large_string()), mark)
    if values is None:
        return column
    return column.reorder_categories(column.categories[np.argsort(values, kind="stable")])


def abridge(tally: ValueCounts, options: ReadOptions) -> ValueCounts:
    """Keep a few values of each kind that `infer_type` tells apart, so that it decides alike."""
    cells = tidy_cells(tally.values, options)
    fits = {mark: match_cells(cells, f"{NUMERAL[mark]}|{NOT_FINITE}") for mark in NUMERAL}
    usual = pc.is_in(cells, value_set=pa.array(MISSING, cells.type))
    changed = pc.not_equal(normalise_cells(cells), cells).fill_null(False)
    flags = [np.asarray(flag) for flag in (cells.is_null(), usual, changed)]
    flags += [match_cells(cells, _MARKED_AMOUNT), *fits.values()]
    numeral = fits["."] | fits[","]
    kinds = _pack_flags(flags)
    kinds[numeral] += _numeral_kinds(cells.filter(numeral), options) << len(flags)
    # Spaces around a value make no new value, and must not use up the places of its kind.
    padded = np.asarray(pc.not_equal(tally.values, cells).fill_null(False))
    return tally.abridge(2 * kinds + padded, most=5 * _FEW_WORDS + 1)


def _numeral_kinds(cells: pa.Array, options: ReadOptions) -> NDArray[np.int64]:
    signs = {sign for mark in NUMERAL for sign in format_patterns(mark).values() if sign}
    marks = [f".*[{mark}].*" for mark in f".{CURRENCY}"]
    patterns = [NOT_FINITE, "[0-9]+", "-?[0-9]+", *marks, *sorted(signs)]
    flags = [match_cells(cells, pattern) for pattern in patterns]
    for mark, pattern in NUMERAL.items():
        found = parse_floats(pc.if_else(match_cells(cells, pattern), cells, None), mark)
        size = np.abs(np.zeros(len(cells)) if found is None else found)
        absent = np.isnan(without_sentinels(size if found is None else found, options))
        flags += [absent, size > 0, size == np.trunc(size), size >= EXACT_INTEGERS, size >= 2.0**63]
    return _pack_flags(flags)


def _pack_flags(flags: list[NDArray[np.bool_]]) -> NDArray[np.int64]:
    packed = np.zeros(len(flags[0]), np.int64)
    for flag in flags:
        packed = 2 * packed + flag
    return packed


def _infer_numbers(
    name: str, column: DictionaryColumn, context: Context
) -> tuple[Column, CellReader]:
    cells = column.values
    if not cells.null_count and (integers := plain_integers(cells)) is not None:
        _check_unit(name, column, integers, context)
        note_formats(name, number_formats(cells, "."), ".", context)
        read = partial(read_numerals, context.options, None)
        return without_sentinels(integers[column.codes], context.options), read
    mark = context.mark(cells) or _choose_mark(name, column, context)
    values = parse_floats(cells, mark)
    if values is None:
        row, cell = column.first(
            ~match_cells(cells.fill_null("0"), f"{NUMERAL[mark]}|{NOT_FINITE}")
        )
        cause = option("decimal") + " gives" if context.options.decimal else "other rows use"
        raise ValueError(
            f"Column {quote(name)} holds {quote(cell)} on {context.place(row)}, which does not "
            f"fit the decimal mark {mark!r} that "
            + cause
            + ". Write its numbers in one way, or pass "
            + option("categorical", name)
            + " to read it as text."
        )
    _check_unit(name, column, values, context)
    note_formats(name, number_formats(cells, mark), mark, context)
    read = partial(read_numerals, context.options, mark)
    return narrow_to_integers(without_sentinels(values[column.codes], context.options)), read


def _check_unit(
    name: str, column: DictionaryColumn, values: NDArray[Any], context: Context
) -> None:
    """The column must have one unit and, if a model is to score it, the one that it learned."""
    found = pc.extract_regex(column.values, f"(?P<unit>{UNIT})")
    learned = None if context.units is None else context.units.get(name, "")
    if not (found.is_valid().true_count or learned):
        return
    units = pc.struct_field(found, "unit").fill_null("").to_numpy(zero_copy_only=False)
    counts = np.abs(without_sentinels(values, context.options)) > 0
    if found.is_valid().true_count:
        row, cell = column.first(units != "")
        unit = units[pc.index(column.values, cell).as_py()]
        if (odd := counts & _is_other_scale(units, unit)).any():
            odd_row, odd_cell = column.first(odd)
            raise ValueError(
                f"Column {quote(name)} mixes units: {quote(cell)} on {context.place(row)} and "
                f"{quote(odd_cell)} on {context.place(odd_row)}. Write its numbers in one unit, or "
                "pass " + option("categorical", name) + " to read it as text."
            )
        context.remember(name, None, unit)
    if learned is None:
        return
    odd = (
        counts & _is_other_scale(units, learned) & ((units != "") | (not context.has_typed_numbers))
    )
    if odd.any():
        row, cell = column.first(odd)
        remedy = {
            "%": "percentages, such as 5% for 0.05. Write each value with its % sign",
            "": "plain numbers. Write its values without %, on the scale of the training data",
        }.get(learned, f"amounts in {learned}. Convert its values to {learned}")
        raise ValueError(
            f"Column {quote(name)} holds {quote(cell)} on {context.place(row)}, but the model "
            f"learned it from {remedy}."
        )


def _is_other_scale(units: NDArray[Any], unit: str) -> NDArray[np.bool_]:
    """$12 beside 12 is one scale, but 12% beside 12 or $12 beside €12 is not."""
    are_signs = (units != "") & (unit != "")
    return np.asarray((units != unit) & (are_signs | (units == "%") | (unit == "%")))


def _choose_mark(name: str, column: DictionaryColumn, context: Context) -> str:
    cells, counts = column.values, column.counts()
    if find_marks(cells):
        return max(NUMERAL, key=lambda mark: counts[match_cells(cells, NUMERAL[mark])].sum())
    usual = context.point_is_usual and "," not in context.marks
    unclear = match_cells(cells, ".*,.*" if usual else ".*[.,].*")
    if unclear.any():
        row, cell = column.first(unclear)
        mark, other = (",", ".") if "," in cell else (".", ",")
        raise ValueError(
            f"Column {quote(name)} holds {quote(cell)} on {context.place(row)}, which is "
            "ambiguous. Pass "
            + option("decimal", other)
            + f" if {mark!r} separates thousands, or "
            + option("decimal", mark)
            + " if it is the decimal mark."
        )
    return "."


def _too_long(cells: pa.Array) -> bool:
    """Whether these are strings of digits that neither int64 nor float64 can tell apart."""
    if match_cells(cells, "[0-9]+").sum() < len(cells) - cells.null_count:
        return False
    if not cells.null_count and plain_integers(cells) is not None:
        return False
    values = plain_floats(cells)
    return values is not None and bool((values >= EXACT_INTEGERS).any())


def _mostly_numbers(
    name: str, column: DictionaryColumn, numeral: NDArray[np.bool_], word: NDArray[np.bool_]
) -> bool:
    if is_identifier_name(name):
        return False
    counts = column.counts()
    numerals, words = counts[numeral].sum(), counts[word].sum()
    distinct_numerals, distinct_words = (
        len(pc.unique(column.values.filter(flags))) for flags in (numeral, word)
    )
    if distinct_words > _FEW_WORDS:
        marked = counts[word & match_cells(column.values, _MARKED_AMOUNT)].sum()
        return bool(numerals + marked > 9 * (words - marked))
    return bool(numerals >= words or distinct_numerals > 5 * distinct_words)


def _stray_word_error(
    name: str, column: DictionaryColumn, word: NDArray[np.bool_], demand: Demand, context: Context
) -> ValueError:
    row, cell = column.first(word)
    others = int(column.counts()[word].sum()) - 1
    remedy = (
        "Correct it, or pass "
        + option("na", cell if len(cell) <= 60 else ...)
        + " if it means missing"
    )
    if demand != "numbers":
        remedy += ", " + option("categorical", name) + " to read the column as text"
        remedy += ", or leave it out with " + option("drop", name, in_python="a formula without it")
    if row == 0 and not others:
        remedy += (
            ". If that row is the header, pass "
            + option("skip", ...)
            + " with the number of lines above it"
        )
        remedy += "; if it gives units, remove it"
    return ValueError(
        f"Column {quote(name)} {'must hold' if demand == 'numbers' else 'holds'} numbers, but "
        f"{quote(cell)} on {context.place(row)} is not a number"
        f"{' (and ' + pluralise(others, 'more cell') + ')' if others else ''}. " + remedy + "."
    )


def note_formats(name: str, found: list[str], mark: str, context: Context) -> None:
    if DECIMAL_COMMAS in found or THOUSANDS in found:
        context.remember(name, mark, "")
    if found:
        note = f"Read {quote(name)} as numbers with {' and '.join(dict.fromkeys(found))}"
        if LEADING_ZEROS in found:
            note += "; " + option("categorical", name) + " keeps codes as text"
        context.note(note + ".")


def _note_missing(
    name: str, written: DictionaryColumn, column: DictionaryColumn, context: Context
) -> None:
    """Note spellings of missing that may be misread: among words, NA may be Namibia."""
    if context.options.na and "" not in context.options.na:
        usual = pc.is_in(column.values, value_set=pa.array(MISSING, column.values.type))
        if kept := pc.unique(column.values.filter(usual)).to_pylist():
            context.note(
                f"Read {quote_all(kept)} in {quote(name)} as text, not as missing: "
                + option("na")
                + " replaces the usual spellings, so give each one that you need."
            )
    if context.options.na is None and column.values.null_count:
        lost = pc.utf8_trim_whitespace(written.values.filter(column.values.is_null()))
        if spellings := [cell for cell in pd.unique(lost.drop_null().to_pandas()) if cell]:
            context.note(
                f"Read {quote_all(spellings)} in {quote(name)} as missing; "
                + option("na", "")
                + " makes it a level."
            )
