"""A `Result` as the model file's structs, and back. Reading checks that the fields agree."""

import math
from itertools import pairwise

import numpy as np
from scipy import sparse

from logitkit.arrays import Floats
from logitkit.families.base import Family
from logitkit.families.conditional import Matched
from logitkit.families.mixed import Mixed
from logitkit.families.nominal import Nominal
from logitkit.families.ordinal import ProportionalOdds
from logitkit.families.roles import Roles, StrataCounts
from logitkit.families.survey import DesignSize
from logitkit.fitting.collinearity import Collinearities
from logitkit.inference.estimates import Estimates
from logitkit.inference.numerics import as_count
from logitkit.inference.result import Result
from logitkit.model.file import structs
from logitkit.model.file.envelope import NeedsUpgrade
from logitkit.model.file.structs import copy_fields, require

# Every family, by the name that the model file gives it.
FAMILIES: dict[str, type[Family]] = {
    own.kind: own for own in (Nominal, ProportionalOdds, Matched, Mixed)
}
_MATRICES = ("root", "unbounded", "unmeasured_directions")


def write_result(result: Result) -> structs.Result:
    family, limits = result.family, sorted(result.profile_limits.items())
    return copy_fields(
        result,
        structs.Result,
        family=family.save(),
        estimates=_write_estimates(result.estimates),
        design=result.design and tuple(result.design),
        strata=family.counts and tuple(family.counts),
        profile_limits=[(j, *ends) for j, ends in limits if math.isfinite(sum(ends))],
        profile_p_values=sorted(p for p in result.profile_p_values.items() if math.isfinite(p[1])),
    )


def _write_estimates(estimates: Estimates) -> structs.Estimates:
    names = ("centre", "centred", *_MATRICES)
    lists = {name: x.tolist() for name in names if (x := getattr(estimates, name)) is not None}
    return copy_fields(
        estimates,
        structs.Estimates,
        **lists,
        infinite=sorted(estimates.infinite.items()),
        collinearities=_write_collinearities(estimates.collinearities),
    )


def _write_collinearities(found: Collinearities | None) -> tuple[structs.Collinearity, ...]:
    if found is None:
        return ()
    columns, weights = tuple(found.weights.indices.tolist()), tuple(found.weights.data.tolist())
    runs = (slice(*ends) for ends in pairwise(found.weights.indptr))
    return tuple(
        structs.Collinearity(columns[run], weights[run], float(constant), float(tolerance))
        for run, constant, tolerance in zip(runs, found.constant, found.tolerance, strict=True)
    )


def read_result(saved: structs.Result, roles: Roles) -> Result:
    if (kind := saved.family.kind) not in FAMILIES:
        raise NeedsUpgrade(f"this one knows no model of the kind {kind[:40]!r}.")
    require(len(set(saved.family.classes)) == len(saved.family.classes) > 1, "classes")
    family = FAMILIES[kind].load(saved.family, roles, saved.strata and StrataCounts(*saved.strata))
    estimates = _read_estimates(saved.estimates, family)
    require((saved.no_errors is None) != (estimates.root is None), "no_errors")
    require(saved.strata == family.counts, "strata")
    is_ordinal = isinstance(family, ProportionalOdds)
    require(is_ordinal or not saved.proportional_odds, "proportional_odds")
    profiled = [row[0] for row in (*saved.profile_limits, *saved.profile_p_values)]
    require(max([*profiled, *saved.refitted_intercepts], default=-1) < estimates.size, "a position")
    return copy_fields(
        saved,
        Result,
        family=family,
        estimates=estimates,
        design=saved.design and DesignSize(*saved.design),
        nobs=as_count(saved.nobs),
        profile_limits={j: (lower, upper) for j, lower, upper in saved.profile_limits},
        profile_p_values=dict(saved.profile_p_values),
    )


def _read_estimates(saved: structs.Estimates, family: Family) -> Estimates:
    columns, predictors, first = len(saved.terms), len(family.predictors), int(saved.intercept)
    size, centre = predictors * columns + len(family.extras), np.array(saved.centre)
    require(not saved.intercept or (columns and not family.has_own_intercepts), "intercept")
    require(len(centre) == columns, "centre")
    # Columns are centred only where the engine has an intercept to absorb the shift.
    is_centred = family.has_engine_intercept(saved.intercept)
    require(not centre[: first if is_centred else None].any(), "centre")
    require(len(saved.centred) == size, "centred")
    require(max(saved.aliased, default=-1) < columns, "aliased")
    require(max([*dict(saved.infinite), *saved.unmeasured], default=-1) < size, "a position")
    return copy_fields(
        saved,
        Estimates,
        family=family,
        centre=centre,
        centred=np.array(saved.centred),
        infinite=dict(saved.infinite),
        **{name: _read_matrix(getattr(saved, name), size, name) for name in _MATRICES},
        collinearities=_read_collinearities(saved.collinearities, centre[first:]),
    )


def _read_matrix(rows: structs.Matrix | None, length: int, name: str) -> Floats | None:
    if rows is None:
        return None
    widths = set(map(len, rows))
    require(len(rows) == length and len(widths) <= 1, name)
    return np.array(rows, dtype=np.float64).reshape(length, max(widths, default=0))


def _read_collinearities(
    saved: tuple[structs.Collinearity, ...], centre: Floats
) -> Collinearities | None:
    if not saved:
        return None
    for own in saved:
        is_whole = 0 < len(set(own.columns)) == len(own.columns) == len(own.weights)
        require(is_whole and max(own.columns) < len(centre), "collinearities")
    weights = np.concatenate([own.weights for own in saved])
    columns = np.concatenate([own.columns for own in saved])
    starts = np.cumsum([0, *(len(own.columns) for own in saved)])
    matrix = sparse.csr_array((weights, columns, starts), (len(saved), len(centre)))
    constant, tolerance = np.array([(own.constant, own.tolerance) for own in saved]).T
    return Collinearities(matrix, centre, constant, tolerance)
