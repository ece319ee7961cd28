"""A `Result` as JSON types and back. Reading trusts nothing."""

from __future__ import annotations

import math
from dataclasses import fields
from typing import Any

from logitkit.inference.estimates import Estimates
from logitkit.inference.family import Family, Matched, Nominal
from logitkit.inference.ordered import Ordered
from logitkit.inference.result import COVARIANCES, METHODS, Result
from logitkit.inference.strata import StrataCounts
from logitkit.store.checked import Record, is_number
from logitkit.store.model_file import NeedsUpgrade

_KINDS = {Nominal: "nominal", Ordered: "ordinal", Matched: "conditional"}


def write_result(result: Result) -> dict[str, Any]:
    family, estimates = result.family, result.estimates
    limits, p_values = result.profile_limits.items(), result.profile_p_values.items()
    return {field.name: getattr(result, field.name) for field in fields(result)} | {
        "family": {"kind": _KINDS[type(family)], **vars(family)},
        "estimates": {
            "terms": estimates.terms,
            "intercept": estimates.intercept,
            "centre": estimates.centre.tolist(),
            "centred": estimates.centred.tolist(),
            "root": None if estimates.root is None else estimates.root.tolist(),
            "aliased": estimates.aliased,
            "unmeasured": estimates.unmeasured,
            "infinite": sorted(estimates.infinite.items()),
            "unbounded": None if estimates.unbounded is None else estimates.unbounded.tolist(),
        },
        "profile_limits": [(j, *ends) for j, ends in sorted(limits) if math.isfinite(sum(ends))],
        "profile_p_values": [(j, p) for j, p in sorted(p_values) if math.isfinite(p)],
    }


def read_result(record: Record) -> Result:
    family = _family(record.record("family"))
    estimates = _estimates(record.record("estimates"), family)
    no_errors = record.optional("no_errors", record.text)
    record.require((no_errors is None) != (estimates.root is None), "no_errors")
    limits = _by_coefficient(record, "profile_limits", estimates.size, 2)
    p_values = _by_coefficient(record, "profile_p_values", estimates.size, 1)
    return Result(
        family=family,
        estimates=estimates,
        method=record.choice("method", METHODS),
        penalty=record.text("penalty"),
        converged=record.flag("converged"),
        no_errors=no_errors,
        covariance=record.choice("covariance", COVARIANCES),
        n_clusters=record.optional("n_clusters", record.count),
        sampling=record.flag("sampling"),
        n_rows=record.count("n_rows"),
        nobs=record.get("nobs", _is_positive),
        total_weight=float(record.get("total_weight", _is_positive)),
        kernel=record.number("kernel"),
        null_kernel=record.number("null_kernel"),
        saturated=record.number("saturated"),
        log_orderings=record.number("log_orderings"),
        firth_penalty=record.optional("firth_penalty", record.number),
        diagnoses=record.texts("diagnoses"),
        strata=_strata(record) if isinstance(family, Matched) else None,
        proportional_odds=_tests(record) if family.thresholds else (),
        profile_limits={j: (float(lower), float(upper)) for j, lower, upper in limits},
        profile_p_values={j: float(p) for j, p in p_values},
    )


def _is_positive(value: Any) -> bool:
    return is_number(value) and value > 0


def _is_position(value: Any, size: int) -> bool:
    return type(value) is int and 0 <= value < size


def _by_coefficient(record: Record, key: str, size: int, width: int) -> tuple[Any, ...]:
    """Lists of a coefficient's position and then `width` numbers."""

    def is_valid(item: Any) -> bool:
        is_row = isinstance(item, list) and len(item) == 1 + width
        return is_row and _is_position(item[0], size) and all(map(is_number, item))

    return record.items(key, is_valid)


def _is_count(value: Any) -> bool:
    return _is_position(value, 2**63)


def _strata(record: Record) -> StrataCounts:
    counts = record.items("strata", _is_count)
    record.require(len(counts) == len(StrataCounts._fields), "strata")
    return StrataCounts(*counts)


def _tests(record: Record) -> tuple[tuple[str, float, int], ...]:
    def is_valid(item: Any) -> bool:
        is_row = isinstance(item, list) and len(item) == 3
        return is_row and isinstance(item[0], str) and is_number(item[1]) and _is_count(item[2])

    tests = record.items("proportional_odds", is_valid)
    return tuple((name, float(chisq), df) for name, chisq, df in tests)


def _family(record: Record) -> Family:
    if (kind := record.text("kind")) not in _KINDS.values():
        raise NeedsUpgrade(f"this one knows no model of the kind {kind[:40]!r}.")
    classes = record.items("classes", lambda c: isinstance(c, str | bool) or is_number(c))
    record.require(len(set(classes)) == len(classes) > 1, "classes")
    if kind == "ordinal":
        return Ordered(classes)
    record.require(kind == "nominal" or len(classes) == 2, "classes")
    baseline = record.get("baseline", lambda j: _is_position(j, len(classes)))
    return Nominal(classes, baseline) if kind == "nominal" else Matched(classes, baseline)


def _estimates(record: Record, family: Family) -> Estimates:
    terms, intercept = record.texts("terms"), record.flag("intercept")
    predictors = len(family.predictors)
    size = predictors * len(terms) + len(family.thresholds)
    record.require(size, "terms")
    record.require(not (intercept and family.has_own_intercepts), "intercept")
    centre = record.vector("centre", len(terms))
    record.require(family.thresholds or not centre[: 1 if intercept else None].any(), "centre")
    infinite = dict(_by_coefficient(record, "infinite", size, 1))
    record.require(set(infinite.values()) <= {-1, 0, 1}, "infinite")
    unmeasured: tuple[int, ...] = ()
    if "unmeasured" in record.content:
        unmeasured = record.items("unmeasured", lambda j: _is_position(j, size))
    return Estimates(
        terms=terms,
        intercept=intercept,
        predictors=predictors,
        centre=centre,
        centred=record.vector("centred", size),
        root=record.optional("root", lambda key: record.matrix(key, size)),
        aliased=record.items("aliased", lambda j: _is_position(j, len(terms))),
        infinite=infinite,
        unbounded=record.optional("unbounded", lambda key: record.matrix(key, size)),
        thresholds=family.thresholds,
        unmeasured=unmeasured,
    )
