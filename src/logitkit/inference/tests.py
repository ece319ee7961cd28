"""Statistics of whole terms: Wald, likelihood-ratio and score tests, and variance inflation."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from logitkit.arrays import Floats
from logitkit.diagnoses import NotValid
from logitkit.families.ordinal import ProportionalOdds
from logitkit.families.outcomes import Outcomes
from logitkit.fitting.optimum import Optimum
from logitkit.inference.analysis import fit_submodel
from logitkit.inference.estimates import Estimates
from logitkit.inference.numerics import chi_square_test, norms
from logitkit.inference.profile import Profiler
from logitkit.inference.result import Result
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.likelihoods.ordinal import Ordinal
from logitkit.objective.rows import Block, Blocks
from logitkit.partitions.threads import numeric_context

_TEST = ("chisq", "df", "p_value")
ALL_TERMS, NONLINEAR = "(all terms)", "(nonlinear)"
_MOST_COEFFICIENTS = 1500
_WHAT = "test of proportional odds"


class Term(Hashable, Protocol):
    """Some features. One term contains another if its `factors` include all of the other's."""

    @property
    def name(self) -> str: ...
    @property
    def columns(self) -> range: ...
    @property
    def factors(self) -> frozenset[str]: ...
    def find_nonlinear_part(self) -> Floats:
        """Rows of weights on the columns, which are all zero just if every spline is straight."""


def _tabulate(rows: Iterable[tuple[str, dict[str, float]]], columns: Sequence[str]) -> pd.DataFrame:
    listed = list(rows)
    index = pd.Index([name for name, _ in listed], name="term")
    return pd.DataFrame([row for _, row in listed], index, list(columns))


def _pick_coefficients(estimates: Estimates, terms: Iterable[Term]) -> Floats:
    """A contrast for each coefficient of these terms that is not aliased."""
    positions = [j for term in terms for j in estimates.positions(term.columns)]
    contrasts = np.zeros((len(positions), estimates.size))
    contrasts[np.arange(len(positions)), positions] = 1.0
    return contrasts


def _test_terms(
    estimates: Estimates,
    terms: Sequence[Term],
    test_term: Callable[[Term], dict[str, float]],
    test_contrasts: Callable[[Floats, Floats], dict[str, float]],
) -> pd.DataFrame:
    """Test each term and then any non-linear part of it, both without the terms that contain it.

    `test_contrasts` takes those terms' contrasts, and then the ones to test.
    """
    rows = []
    for term in terms:
        rows.append((term.name, test_term(term)))
        if not len(part := term.find_nonlinear_part()):
            continue
        weights = np.zeros((len(part), len(estimates.terms)))
        weights[:, np.add(term.columns, int(estimates.intercept))] = part
        own = np.kron(np.eye(estimates.predictors), weights)
        own = np.pad(own, ((0, 0), (0, estimates.size - estimates.n_coef)))
        centred = (estimates.family.centre_contrast(row, estimates.centre) for row in own)
        test = chi_square_test(np.nan, len(own))
        if all(map(estimates.is_estimable, centred)):
            own *= ~estimates.is_aliased
            higher = _pick_coefficients(estimates, (t for t in terms if t.factors > term.factors))
            test = test_contrasts(higher, own)
        rows.append((f"{term.name} {NONLINEAR}", test))
    return _tabulate(rows, _TEST)


@numeric_context()
def wald_tests(
    estimates: Estimates, terms: Sequence[Term], residual_df: float = math.inf
) -> pd.DataFrame:
    """Type II Wald tests, as in R's car::Anova.

    Each is the statistic for a term and those that contain it, less that for those alone, and is
    NaN where their covariance is singular. With finite `residual_df`, the p-value is from F = chisq
    / df.
    """

    def test_contrasts(higher: Floats, own: Floats) -> dict[str, float]:
        joint, chisq = sparse.csr_array(np.vstack([higher, own])), np.nan
        root = joint @ estimates.coef_root
        if len(own) and len(root) <= residual_df and ((se := norms(root)) > 0).all():
            upper = np.linalg.qr((root / se[:, None]).T, mode="r")
            if linalg.svdvals(upper)[-1] > 1e-12:
                # Each of these ratios is independent of those before it.
                ratios = linalg.solve_triangular(upper, joint @ estimates.coef / se, trans="T")
                chisq = np.square(ratios[-len(own) :]).sum()
        return chi_square_test(chisq, len(own), residual_df)

    def test_term(term: Term) -> dict[str, float]:
        higher = _pick_coefficients(estimates, (t for t in terms if t.factors > term.factors))
        return test_contrasts(higher, _pick_coefficients(estimates, [term]))

    return _test_terms(estimates, terms, test_term, test_contrasts)


@numeric_context()
def lr_tests(result: Result, optimum: Optimum, terms: Sequence[Term]) -> pd.DataFrame:
    """Type II likelihood-ratio tests: each term in the model without those that contain it."""
    estimates, profiler = result.estimates, cache(lambda: Profiler(optimum))

    def rise(contrasts: Floats) -> float:
        return profiler().rise(estimates.to_engine(contrasts))

    @cache
    def without(dropped: tuple[Term, ...]) -> tuple[float, int]:
        """The rise in deviance, and the number of parameters lost."""
        if not dropped:
            return 0.0, 0
        if optimum.firth:
            return rise(fixed := _pick_coefficients(estimates, dropped)), len(fixed)
        kept = [j for term in terms if term not in dropped for j in term.columns]
        loglik, size = fit_submodel(optimum.problem, np.array(kept, dtype=np.intp))
        return 2 * (result.ungrouped_loglik - loglik), result.n_params - size

    def test_term(term: Term) -> dict[str, float]:
        larger = without(tuple(other for other in terms if other.factors > term.factors))
        smaller = without(tuple(other for other in terms if other.factors >= term.factors))
        return chi_square_test(smaller[0] - larger[0], smaller[1] - larger[1])

    def test_contrasts(higher: Floats, own: Floats) -> dict[str, float]:
        joint = np.vstack([higher, own])
        # The likelihood in its limit says nothing of a model that lacks an infinite coefficient.
        is_finite = estimates.is_estimated[joint.any(axis=0)].all()
        return chi_square_test(rise(joint) - rise(higher) if is_finite else np.nan, len(own))

    return _test_terms(estimates, terms, test_term, test_contrasts)


@numeric_context()
def gvif(estimates: Estimates, terms: Sequence[Term]) -> pd.DataFrame:
    """Generalised variance inflation (Fox and Monette, JASA 1992): the determinant of a term's
    block in the slopes' covariance, times that of its block in the inverse.
    """
    slopes = estimates.positions(range(len(estimates.terms) - estimates.intercept))
    root = estimates.coef_root[slopes] / norms(estimates.coef_root[slopes])[:, None]
    upper = np.linalg.qr(root.T, mode="r")
    inverse_root = linalg.solve_triangular(upper, np.eye(len(slopes)))

    def inflation(term: Term) -> dict[str, float]:
        own = np.isin(slopes, estimates.positions(term.columns))
        if not own.any():
            return {"gvif": np.nan, "df": 0}
        volume = sum(np.log(linalg.svdvals(rows[own])).sum() for rows in (root, inverse_root))
        return {"gvif": float(np.exp(2 * volume)), "df": int(own.sum())}

    return _tabulate(((term.name, inflation(term)) for term in terms), ("gvif", "df"))


class Candidate(NamedTuple):
    """One of two fits to compare, with its rows."""

    result: Result
    outcomes: Outcomes
    optimum: Optimum


def require_comparable(first: Result, second: Result) -> None:
    """Raise NotValid for what rules out `compare` and can be seen without the rows."""
    for result in (first, second):
        result.require_likelihood("likelihood-ratio test")
        if result.method == "firth":
            raise NotValid(
                "No likelihood-ratio test: Firth's fits of two models have different penalties. "
                "Use lr_tests() on the larger one, or fit both with firth=False."
            )
    if {first.family.name, second.family.name} == {"binary", "mixed"}:
        raise NotValid(
            "No likelihood-ratio test: only one fit has a random intercept. random_test() tests "
            "that, allowing for its boundary."
        )
    if first.family.name != second.family.name:
        raise NotValid(
            f"No likelihood-ratio test: one fit is {first.family.name} and the other "
            f"{second.family.name}, so neither is nested in the other."
        )
    if first.n_rows != second.n_rows:
        raise NotValid(
            f"The fits use different rows ({first.n_rows:,} and {second.n_rows:,}). Fit both to "
            "the same rows, leaving out any with a missing value in either model."
        )


@numeric_context()
def compare(first: Candidate, second: Candidate) -> dict[str, float]:
    """The likelihood-ratio test of two nested fits, in either order."""
    small, large = sorted((first, second), key=lambda candidate: candidate.result.n_params)
    if not _has_same_outcomes(small, large):
        raise NotValid("The fits must have the same rows, response and weights, and they do not.")
    if not np.array_equal(small.outcomes.case_units, large.outcomes.case_units):  # type: ignore[arg-type]
        raise NotValid("The fits must have the same strata or groups, and they do not.")
    rows, family = large.optimum.loss.rows.partitions.whole(), large.result.family
    if not _spans(*family.remove_nuisance(rows, _probes(small, large), large.outcomes)):
        raise NotValid(
            "The fits are not nested: on the same rows, the larger model must be able to "
            "reproduce every term and offset of the smaller. Compare them by AIC instead."
        )
    if small.result.n_params == large.result.n_params:
        raise NotValid("The fits are the same model, so there is nothing to test.")
    chisq = 2 * (large.result.ungrouped_loglik - small.result.ungrouped_loglik)
    return chi_square_test(chisq, large.result.n_params - small.result.n_params)


def _has_same_outcomes(one: Candidate, other: Candidate) -> bool:
    return (
        one.result.family.classes == other.result.family.classes
        and np.array_equal(one.outcomes.response, other.outcomes.response)
        and np.array_equal(one.outcomes.weights, other.outcomes.weights)
        and np.array_equal(one.outcomes.totals, other.outcomes.totals)
    )


def _probes(small: Candidate, large: Candidate) -> Floats:
    """Vectors that the large model spans if it nests the small one: a random mixture of the small
    model's columns, and the difference between the offsets.
    """
    rows = small.optimum.loss.rows.partitions.whole()
    sizes = np.sqrt(rows.gram_diagonal(np.ones(rows.design.rows)))
    mixture = rows.matvec(np.random.default_rng(0).uniform(1, 2, (1, len(sizes))) / sizes)
    one, other = (_offset(candidate) for candidate in (small, large))
    return np.vstack([mixture, one - other])


def _offset(candidate: Candidate) -> Floats:
    offset, row = candidate.outcomes.case_offset, candidate.outcomes.cases.row
    return np.zeros((1, len(row))) if offset is None else offset


def _spans(rows: Blocks, probes: Floats) -> bool:
    """Whether every probe is a combination of the design matrix's columns."""
    root = Cholesky(rows.gram(np.ones(rows.design.rows))).inverse_root()

    def unexplained(values: Floats) -> Floats:
        return values - rows.matvec(rows.rmatvec(values) @ root @ root.T)

    # A second round removes what rounding left of the first.
    residual = unexplained(unexplained(probes))
    return bool((np.linalg.norm(residual, axis=1) <= 1e-7 * np.linalg.norm(probes, axis=1)).all())


def require_testable(result: Result) -> None:
    """Raise NotValid unless `score_tests` applies to this fit."""
    estimates, thresholds = result.estimates, len(result.family.classes) - 1
    if (
        not isinstance(result.family, ProportionalOdds)
        or thresholds < 2
        or result.n_params == thresholds
    ):
        raise NotValid(f"No {_WHAT}: it needs a term, and three or more ordered classes.")
    result.require_errors(_WHAT)
    if result.is_robust:
        raise NotValid(f"No {_WHAT}: it assumes independent rows, without sampling weights.")
    if estimates.unbounded is not None:
        raise NotValid(f"No {_WHAT}: the data are separated and some coefficients are infinite.")
    if thresholds * (1 + estimates.n_coef) > _MOST_COEFFICIENTS:
        raise NotValid(f"No {_WHAT}: it would compare over {_MOST_COEFFICIENTS:,} coefficients.")


@numeric_context()
def score_tests(
    result: Result, optimum: Optimum, terms: Sequence[Term]
) -> tuple[tuple[str, float, int], ...]:
    """The score test of proportional odds (Peterson and Harrell, Applied Statistics 1990).

    The alternative gives each threshold coefficients of its own, for all terms or for one. It is
    never fitted: its gradient and observed information at the fit are enough.

    Returns the name, statistic and degrees of freedom for all terms together, and then for each.
    """
    rows, coef, reparam = optimum.loss.rows, optimum.solution.coef, optimum.reparam
    thresholds = len(result.family.classes) - 1
    size = thresholds * rows.columns
    sums = rows.total(lambda block: _score_and_information(block, coef), size**2)
    score, information = sums[0], sums[1:]
    # What the fitted parameters explain is taken out; the first threshold keeps their slopes.
    fitted = result.family.expand_engine(optimum.covariance_root())
    shared = information @ fitted
    score, left = score - shared @ (score @ fitted), information - shared @ shared.T
    later = np.eye(thresholds)[:, 1:]

    def test(columns: Floats) -> tuple[float, int]:
        freed = np.kron(later, columns)
        sizes = np.sqrt((freed * (information @ freed)).sum(axis=0))
        freed = freed[:, sizes > 0] / sizes[sizes > 0]
        variances, axes = np.linalg.eigh(freed.T @ left @ freed)
        # No row may bear on some coefficient, as when a level is absent around a threshold.
        known = variances > 1e-10
        chisq = np.square(score @ freed @ axes[:, known]) @ (1 / variances[known])
        return float(chisq), int(known.sum())

    to_working = np.linalg.inv(reparam.mixing()[reparam.kept].toarray())
    to_working /= np.abs(to_working).max(axis=0)  # or squares of extreme units would overflow
    tests = [(ALL_TERMS, *test(np.eye(rows.columns)[:, 1:]))]
    for term in terms:
        tests.append((term.name, *test(to_working[:, np.isin(reparam.kept - 1, term.columns)])))
    return tuple(tests)


def _score_and_information(block: Block, coef: Floats) -> Floats:
    """The score, and below it the information, with coefficients for each threshold."""
    design, likelihood, _ = block
    assert isinstance(likelihood, Ordinal)
    scores = likelihood.margin_scores(design, coef)
    own, across = likelihood.margin_information(design, coef)
    score = np.zeros((likelihood.classes + 1, design.columns))
    grid = np.zeros(score.shape * 2)
    for k in np.unique(likelihood.labels):
        rows = np.flatnonzero(likelihood.labels == k)
        of_class = design.take(rows)
        score[k : k + 2] += of_class.rmatvec(scores.take(rows, axis=1)) * [[1.0], [-1.0]]
        grid[k, :, k] += of_class.gram(own[0, rows])
        grid[k + 1, :, k + 1] += of_class.gram(own[1, rows])
        grid[k, :, k + 1] = grid[k + 1, :, k] = -of_class.gram(across[rows])
    return np.vstack([score[1:-1].ravel(), grid[1:-1, :, 1:-1].reshape(score[1:-1].size, -1)])
