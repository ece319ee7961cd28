"""The cause of separation: the levels, cells and 0/1 flags that lack some outcome.

The infinite coefficients do not say. When a reference level has no events, every other level's
coefficient is infinite and its own does not exist. So the outcomes are cross-tabulated by level.
Each row's level is read back from the coded columns, which every kind of storage has at hand.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, compress
from typing import Any, TypeAlias, cast

import numpy as np

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.features import Features
from logitkit.families.base import Family
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Problem
from logitkit.fitting.warnings import SeparationCause, infinite_columns, is_on_host
from logitkit.formula.encoder import Encoder
from logitkit.formula.expressions import plain_column
from logitkit.formula.levels import MISSING_LABEL
from logitkit.formula.schema import Factor, Schema
from logitkit.messages import pluralise, quote
from logitkit.objective.likelihoods.classes import ClassLikelihood
from logitkit.partitions import InMemory, Partitions

_MOST_CROSSED = 4
_MOST_COLUMNS_OF_A_TERM = 3

# Coded columns, and each row's class as the engine numbers them.
Labelled: TypeAlias = tuple[Features, Integers]


def explain_separation(
    optimum: Optimum,
    encoder: Encoder | None,
    family: Family,
    in_strata: Labelled | None = None,
) -> SeparationCause:
    """The levels that separate a fit's classes, and its infinite terms.

    Without an `encoder` each column is a term. A conditional fit holds only differences between
    rows, so it must give the rows of its informative strata.
    """
    problem, infinite = optimum.problem, infinite_columns(optimum)
    features = {j - problem.intercept for j in infinite if j >= problem.intercept}
    # A family's own intercepts are among its extra parameters, which the caller names.
    terms = ["Intercept"] if len(features) < len(infinite) and not family.has_own_intercepts else []
    terms += (
        map(problem.name, sorted(features)) if encoder is None else _name_terms(encoder, features)
    )
    candidates = None if optimum.separation is None else features
    return SeparationCause(_describe_levels(problem, encoder, family, candidates, in_strata), terms)


def _name_terms(encoder: Encoder, infinite: set[int]) -> Iterator[str]:
    """The infinite terms. Their columns are named only if they are a few among others."""
    for term in encoder.terms:
        own, width = [j for j in term.columns if j in infinite], len(term.columns)
        if len(own) == width > 1:
            yield f"{term.name} (all {width:,} columns)"
        elif len(own) > _MOST_COLUMNS_OF_A_TERM:
            yield f"{term.name} ({len(own):,} of {width:,} columns)"
        else:
            yield from (encoder.names[j] for j in own)


def _describe_levels(
    problem: Problem,
    encoder: Encoder | None,
    family: Family,
    candidates: Collection[int] | None,
    in_strata: Labelled | None,
) -> list[str]:
    """A clause for each level that separates. It takes one pass.

    Reference levels come first, since no coefficient names them, and then those with most rows.
    Only terms with a column among the `candidates` are examined; without any, only factors are.
    """
    crossings: list[Crossing]
    if encoder is None:
        crossings = [
            (_decode_flag(problem.name(j), np.array([j])),) for j in sorted(candidates or ())
        ]
    else:
        crossings = list(_list_crossings(encoder, candidates))
    if not crossings or not is_on_host(problem):
        return []
    rows: Partitions[Labelled]
    if in_strata is None:
        rows = problem.cases.map(lambda c: (c.features, cast(ClassLikelihood, c.likelihood).labels))
    else:
        rows = InMemory([in_strata])
    count = partial(_cross_tabulate, crossings, len(family.classes))
    tables = rows.fold(count, lambda these, those: list(map(np.add, these, those)))
    where = "" if in_strata is None else " in informative strata"
    found = []
    for crossing, table in zip(crossings, tables, strict=True):
        for cell in np.argwhere(_find_separating(table, family)).tolist():
            members, counts = list(zip(crossing, cell, strict=True)), table[tuple(cell)]
            levels = " with ".join(own.labels[k] for own, k in members)
            outcome, size = _describe_outcome(counts > 0, family), int(counts.sum())
            has_column = all(k != own.omitted for own, k in members)
            clause = f"{levels} has {outcome} in its {pluralise(size, 'row')}{where}"
            found.append((has_column, -size, clause))
    return [clause for _, _, clause in sorted(found)]


@dataclass(frozen=True, eq=False)
class _Decoder:
    """Reads each row's level of a factor or flag back from its coded columns.

    The position in `labels` is `constant` plus the `columns` times their `weights`. `omitted` is
    the position of the level that has no column named after it.
    """

    labels: Sequence[str]
    columns: Integers
    weights: Floats
    constant: float = 0.0
    omitted: int | None = None
    is_flag: bool = False

    def codes(self, features: Features) -> Integers | None:
        """Each row's level, or None if a supposed flag holds something other than 0 and 1."""
        x = features.select(self.columns).compact()[0].matvec(self.weights[None])[:, 0]
        if self.is_flag and not ((x == 0) | (x == 1)).all():
            return None
        return np.asarray(np.rint(x + self.constant), dtype=np.intp)


# The factors and flags of one cross-tabulation.
Crossing: TypeAlias = tuple[_Decoder, ...]


def _decode_flag(name: str, columns: Integers) -> _Decoder:
    labels = [f"{name} = 0", f"{name} = 1"]
    return _Decoder(labels, columns, np.ones(len(columns)), omitted=0, is_flag=True)


def _decode_factor(factor: Factor, reduced: bool, columns: Integers, places: Integers) -> _Decoder:
    """A factor's decoder. `places` say which of its own columns each of the `columns` repeats."""
    name = plain_column(factor.expression) or factor.name
    levels = [
        quote(level) if isinstance(level, str) else str(level)
        for level in factor.names or factor.levels
    ]
    labels = [f"{name} = {level}" for level in levels + [MISSING_LABEL] * factor.missing_level]
    positions = np.arange(len(labels), dtype=np.float64)
    if not reduced:
        return _Decoder(labels, columns, positions[places])
    if factor.contrast == "treatment":
        weights = np.delete(positions, factor.base) - factor.base
        return _Decoder(labels, columns, weights[places], factor.base, factor.base)
    solved = np.linalg.solve(np.insert(factor.contrast_matrix(), 0, 1.0, axis=1), positions)
    omitted = len(labels) - 1 if factor.contrast == "sum" else 0
    return _Decoder(labels, columns, solved[1:][places], solved[0], omitted)


def _build_decoders(schema: Schema) -> dict[int, _Decoder]:
    """A decoder for each component that has one. It can be read from a block whose other members
    are factors with a column for every level, since those columns add up to one.
    """
    decoders: dict[int, _Decoder] = {}
    start = 0
    for block in schema.blocks:
        columns = np.arange(start, start := start + schema.width(block))
        members = [(schema.components[index], reduced) for index, reduced in block]
        widths = [member.width(reduced) for member, reduced in members]
        is_full = [isinstance(member, Factor) and not reduced for member, reduced in members]
        places = np.unravel_index(np.arange(len(columns)), widths, order="F")
        for k, (member, reduced) in enumerate(members):
            index = block[k][0]
            if index in decoders or not all(is_full[:k] + is_full[k + 1 :]):
                continue
            if isinstance(member, Factor):
                decoders[index] = _decode_factor(member, reduced, columns, places[k])
            elif member.basis is None:
                decoders[index] = _decode_flag(member.name, columns)
    return decoders


def _list_crossings(encoder: Encoder, candidates: Collection[int] | None) -> Iterator[Crossing]:
    """The sets of components to tabulate: those of each candidate term, alone and together."""
    decoders = _build_decoders(encoder.schema)
    if candidates is None:
        decoders = {index: own for index, own in decoders.items() if not own.is_flag}
    seen: set[tuple[int, ...]] = set()
    for term, coding in zip(encoder.terms, encoder.schema.codings, strict=True):
        if candidates is None or any(j in candidates for j in term.columns):
            members = sorted(decoders.keys() & coding.members)
            for size in range(1, min(len(members), _MOST_CROSSED) + 1):
                seen.update(combinations(members, size))
    return (tuple(decoders[index] for index in members) for members in sorted(seen))


def _cross_tabulate(crossings: Sequence[Crossing], classes: int, rows: Labelled) -> list[Any]:
    """For each crossing, counts of rows: an axis for each member, and a last for the class.

    They are NaN if a member is no flag after all, and so stay NaN when partitions are added up.
    """
    features, labels = rows
    tables: list[Any] = []
    for crossing in crossings:
        codes = [found for own in crossing if (found := own.codes(features)) is not None]
        shape = (*(len(own.labels) for own in crossing), classes)
        if len(codes) < len(crossing):
            tables.append(np.full(shape, np.nan))
        else:
            cells = np.ravel_multi_index((*codes, labels), shape)
            tables.append(np.bincount(cells, minlength=math.prod(shape)).reshape(shape))
    return tables


def _find_separating(table: Integers, family: Family) -> Flags:
    """The cells that separate, but for those that only repeat what is true of a margin."""
    has = table > 0
    lacks = family.find_separating(has)
    for axis in range(table.ndim - 1):
        lacks &= (has != has.any(axis=axis, keepdims=True)).any(axis=-1)
    return np.asarray(lacks & has.any(axis=-1))


def _describe_outcome(has: Flags, family: Family) -> str:
    if family.event is not None:
        return "only events" if has[1] else "no events"
    present, absent = ([*map(quote, compress(family.engine_classes, own))] for own in (has, ~has))
    if len(present) == 1:
        return f"only {present[0]}"
    return f"no {' or '.join(absent)}" if len(absent) < 3 else f"only {len(present)} of the classes"
