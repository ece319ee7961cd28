"""Statistics of whole terms: joint Wald tests, likelihood-ratio tests and variance inflation."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Protocol

import numpy as np
import pandas as pd
from scipy import linalg

from logitkit.arrays import Floats
from logitkit.fitting.optimum import Optimum
from logitkit.inference.analysis import submodel
from logitkit.inference.estimates import Estimates
from logitkit.inference.numerics import chi_square_test, norms
from logitkit.inference.profile import Profiler
from logitkit.inference.result import Result
from logitkit.kernels.pool import arithmetic

_TEST = ("chisq", "df", "p_value")


class Term(Hashable, Protocol):
    """Some features. One term contains another if its `factors` include all of the other's."""

    @property
    def name(self) -> str: ...
    @property
    def columns(self) -> range: ...
    @property
    def factors(self) -> frozenset[str]: ...


def _table(
    terms: Sequence[Term], row: Callable[[Term], dict[str, float]], columns: Sequence[str]
) -> pd.DataFrame:
    index = pd.Index([term.name for term in terms], name="term")
    return pd.DataFrame([row(term) for term in terms], index, list(columns))


@arithmetic()
def wald_tests(
    estimates: Estimates, terms: Sequence[Term], residual_df: float = math.inf
) -> pd.DataFrame:
    """Type II, as car::Anova: the statistic for a term and those that contain it, less the
    statistic for those alone. It is NaN where their covariance cannot say.

    With finite `residual_df`, the p-value is from F = chisq / df.
    """

    def test(term: Term) -> dict[str, float]:
        own, chisq = estimates.positions(term.columns), np.nan
        higher = [estimates.positions(t.columns) for t in terms if t.factors > term.factors]
        joint = np.concatenate([*higher, own])
        if len(own) and len(joint) <= residual_df and (estimates.se[joint] > 0).all():
            se = estimates.se[joint]
            upper = np.linalg.qr((estimates.coef_root[joint] / se[:, None]).T, mode="r")
            if linalg.svdvals(upper)[-1] > 1e-12:
                # Each of these ratios is independent of those before it.
                ratios = linalg.solve_triangular(upper, estimates.coef[joint] / se, trans="T")
                chisq = np.square(ratios[-len(own) :]).sum()
        return chi_square_test(chisq, len(own), residual_df)

    return _table(terms, test, _TEST)


@arithmetic()
def lr_tests(result: Result, optimum: Optimum, terms: Sequence[Term]) -> pd.DataFrame:
    """Type II: each term is tested in the model without the terms that contain it."""
    estimates = result.estimates
    profiler = Profiler(optimum) if optimum.firth else None

    @cache
    def without(dropped: tuple[Term, ...]) -> tuple[float, int]:
        """The rise in deviance, and the number of parameters lost."""
        if not dropped:
            return 0.0, 0
        if profiler is not None:
            fixed = np.concatenate([estimates.positions(term.columns) for term in dropped])
            return profiler.rise(np.eye(estimates.size)[fixed]), len(fixed)
        kept = [j for term in terms if term not in dropped for j in term.columns]
        kernel, size = submodel(optimum.problem, np.array(kept, dtype=np.intp))
        return 2 * (result.kernel - kernel), result.n_params - size

    def test(term: Term) -> dict[str, float]:
        larger = without(tuple(other for other in terms if other.factors > term.factors))
        smaller = without(tuple(other for other in terms if other.factors >= term.factors))
        return chi_square_test(smaller[0] - larger[0], smaller[1] - larger[1])

    return _table(terms, test, _TEST)


@arithmetic()
def gvif(estimates: Estimates, terms: Sequence[Term]) -> pd.DataFrame:
    """Fox and Monette's (JASA 1992): the determinant of a term's block in the slopes' covariance,
    times that of its block in the inverse.
    """
    slopes = estimates.positions(range(len(estimates.terms) - estimates.intercept))
    root = estimates.coef_root[slopes] / norms(estimates.coef_root[slopes])[:, None]
    upper = np.linalg.qr(root.T, mode="r")
    inverse_root = linalg.solve_triangular(upper, np.eye(len(slopes)))

    def inflation(term: Term) -> dict[str, float]:
        own = np.isin(slopes, estimates.positions(term.columns))
        if not own.any():
            return {"gvif": np.nan, "df": 0}
        volume = _log_volume(root[own]) + _log_volume(inverse_root[own])
        return {"gvif": float(np.exp(2 * volume)), "df": int(own.sum())}

    return _table(terms, inflation, ("gvif", "df"))


def _log_volume(rows: Floats) -> float:
    return float(np.log(linalg.svdvals(rows)).sum())
