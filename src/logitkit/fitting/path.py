"""Regularisation paths: the grid of C, the fits, their held-out losses and the choice of C."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.design.compiled import design_of
from logitkit.diagnoses import LogitkitWarning
from logitkit.fitting.fit import fit, fit_path, prepare
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.penalties import Penalty
from logitkit.fitting.problem import Problem
from logitkit.fitting.settings import Settings
from logitkit.fitting.warnings import diagnose
from logitkit.messages import mention
from logitkit.objective.rows import Blocks, Rows
from logitkit.partitions import threads
from logitkit.partitions.threads import numeric_context

Item = TypeVar("Item")
Result = TypeVar("Result")

# Smaller fits wait on the interpreter's lock. Larger ones fill the cores by themselves, and each
# fold under way holds a copy of its rows.
_ENTRIES_FOR_THREADS = range(1_000_000, 50_000_000)
_MOST_SCORES = 2**22
# Where no penalised column can affect the fit, every C gives the same model.
_ARBITRARY = (1e-4, 1e4)


@dataclass(frozen=True)
class Path:
    """A fit for each C. `coefs` is steps by predictors by columns, the intercept first.

    Every class of a multinomial model is a predictor. `warnings` has one warning of each kind.
    """

    coefs: Floats
    extras: Floats
    iterations: Integers
    warnings: tuple[LogitkitWarning, ...]


@numeric_context()
def trace_path(
    problem: Problem, settings: Settings, Cs: Floats, advance: Callable[[], None] = lambda: None
) -> Path:
    """Fit at `Cs`, which may be in any order, repeated or inf. `advance` follows each fit."""
    if settings.solver == "gd" or settings.firth not in (False, "auto"):
        text = "A path of values of {C} cannot go with {solver} or {firth}."
        raise ValueError(mention(text, solver="gd", firth=True))
    likelihood = problem.symmetric().likelihood
    columns = problem.intercept + problem.columns
    coefs = np.zeros((len(Cs), likelihood.predictors, columns))
    extras, iterations = np.empty((len(Cs), likelihood.extras)), np.empty(len(Cs), np.int32)
    found: dict[type, LogitkitWarning] = {}
    states = set()
    for optimum in _fit_each(problem, settings, np.unique(Cs)):
        steps, coef, solution = Cs == optimum.settings.C, optimum.least_norm_coef, optimum.solution
        if likelihood.symmetric:
            coef = for_every_class(coef, likelihood.predictors)
        coefs[steps], iterations[steps] = coef, len(solution.history) - 1
        extras[steps] = solution.coef[len(solution.coef) - likelihood.extras :]
        state = solution.status, optimum.separation is None, len(optimum.reparam.kept)
        if state not in states:
            states.add(state)
            for warning in diagnose(optimum):
                found.setdefault(type(warning), warning)
        advance()
    return Path(coefs, extras, iterations, tuple(found.values()))


def for_every_class(coef: Floats, classes: int) -> Floats:
    """The same multinomial model with no reference class."""
    if len(coef) == classes:
        return coef
    coef = np.vstack([np.zeros(coef.shape[1]), coef])
    return np.asarray(coef - coef.mean(axis=0))


def _fit_each(problem: Problem, settings: Settings, Cs: Floats) -> Iterator[Optimum]:
    if np.isfinite(Cs[0]):
        yield from fit_path(problem, settings, Cs[np.isfinite(Cs)])
    if np.isinf(Cs[-1]):
        yield fit(problem, replace(settings, C=np.inf, firth=False))


def held_out_losses(path: Path, held_out: Problem) -> Floats:
    """The loss per unit of weight at each step of the path."""
    held_out = held_out.without_absent_rows().symmetric()
    features, likelihood = held_out.features, held_out.likelihood
    slopes = path.coefs[..., int(held_out.intercept) :]
    used = np.flatnonzero(slopes.any(axis=(0, 1)))
    if 4 * len(used) < slopes.shape[-1]:
        features, slopes = features.select(used).compact()[0], slopes[..., used]
    rows, predictors = features.shape[0], likelihood.predictors
    # The linear predictors of many steps come from one product, then serve as a design's columns.
    identity, batch = np.eye(predictors).ravel(), 1 + _MOST_SCORES // (rows * predictors)
    total = rows if likelihood.weight is None else float(likelihood.weight.sum())
    losses: list[float] = []
    with numeric_context():
        for first in range(0, len(slopes), batch):
            scores = features.matvec(np.concatenate(slopes[first : first + batch]))
            for step, eta in enumerate(scores.T.reshape(-1, predictors, rows), first):
                design = design_of(eta.T + path.coefs[step, :, 0] if held_out.intercept else eta.T)
                coef = np.append(identity, path.extras[step])
                losses.append(likelihood.evaluate(design, coef)[0])
    return np.array([loss / total for loss in losses])


def map_folds(
    task: Callable[[Item], Result], folds: Sequence[Item], whole: Problem
) -> list[Result]:
    """Run `task` on each fold of `whole`, on threads where that pays. The bits are the same."""
    if whole.features.entries in _ENTRIES_FOR_THREADS:
        return threads.run(task, folds)
    return [task(fold) for fold in folds]


def mean_and_error(losses: Floats) -> tuple[Floats, Floats]:
    """The mean and its standard error over folds, the first axis. Folds with NaN are left out."""
    losses = losses[~np.isnan(losses).reshape(len(losses), -1).any(axis=1)]
    if not len(losses):
        raise ValueError(
            "No fold can be scored. A fold needs two classes to train on, and held-out rows on "
            "which the score is defined."
        )
    with np.errstate(invalid="ignore"):
        return losses.mean(axis=0), losses.std(axis=0) / np.sqrt(max(len(losses) - 1, 1))


def choose(losses: Floats, Cs: Floats, one_standard_error: bool = False) -> tuple[int, int]:
    """The best candidate and step, from losses by fold, candidate and step.

    Of the steps that tie with the best, or come within its standard error, the smallest C wins.
    """
    mean, error = mean_and_error(losses)
    candidate, best = np.unravel_index(mean.argmin(), mean.shape)
    margin = np.nan_to_num(error[candidate, best]) if one_standard_error else 0.0
    near = np.flatnonzero(mean[candidate] <= mean[candidate, best] + margin)
    return int(candidate), int(near[Cs[near].argmin()])


def choose_grid(problem: Problem, candidates: Sequence[Settings], steps: int) -> Floats:
    """Ascending values, evenly spaced in log C, that cover the path of each of the `candidates`."""
    with numeric_context():
        ends = np.clip([_find_ends(problem, replace(s, C=1.0)) for s in candidates], 1e-300, 1e300)
    return np.geomspace(ends.min(), ends.max(), steps)


def _find_ends(problem: Problem, settings: Settings) -> tuple[float, float]:
    problem, reparam, penalty = prepare(problem, settings)
    rows = reparam.rows
    gradient, curvature = _at_null_model(problem, rows, penalty)
    falls, rises = gradient.max(axis=0), -gradient.min(axis=0)
    slope = np.maximum(falls * (penalty.lower < 0), rises * (penalty.upper > 0))
    varies = ~penalty.is_free & (curvature > 0)
    if not varies.any():
        return _ARBITRARY
    slope, curvature = slope[varies].clip(0.0), curvature[varies]
    lasso, ridge = penalty.lasso[varies], penalty.ridge[varies]

    # Wide data are soon fitted perfectly, and their many rare columns should not stretch the grid.
    is_wide = problem.columns > max(rows.count, round(rows.total_weight))
    span = 1e2 if is_wide else 1e4
    evidence = slope / np.sqrt(curvature)
    matters = evidence >= (0.1 * evidence.max() if is_wide else 0.0)
    # A ridge halves a lone column's coefficient where C * curvature equals its weight.
    last_halved = np.max((ridge / curvature)[matters])
    if not settings.l1_ratio:
        return 0.1 / np.sum(curvature / ridge), span * last_halved
    if not slope.any():
        return _ARBITRARY
    # Just short of the first entry, so that rounding leaves every coefficient at zero.
    first = (1 - 1e-9) / np.max(slope / lasso)
    # Where the smallest column would enter, were its evidence as strong as any.
    last_entry = np.max((lasso / np.sqrt(curvature))[matters]) / evidence.max()
    return first, span * max(first, 0.1 * last_entry, 0.1 * last_halved)


def _at_null_model(problem: Problem, rows: Rows, penalty: Penalty) -> tuple[Floats, Floats]:
    """The loss's gradient, with a row per predictor, and its curvature along each column."""
    null, coef = _fit_null_model(problem, rows, penalty)

    def of_partition(whole: Blocks, own: Blocks) -> Floats:
        weight = own.row_curvature(coef)
        sums = whole.rmatvec(np.vstack([own.residuals(coef), weight]))
        return np.vstack([sums, whole.gram_diagonal(weight)])

    sums, (weighted, squares) = np.split(rows.total_with(null.partitions, of_partition), [-2])
    if not np.isfinite(squares).all():
        problem.require_finite()
    curvature = squares - (np.square(weighted / np.sqrt(weighted[0])) if problem.intercept else 0)
    return sums, np.where(curvature > 1e-12 * squares, curvature, 0.0)


def _fit_null_model(problem: Problem, rows: Rows, penalty: Penalty) -> tuple[Rows, Floats]:
    """The fit as C nears zero: each penalised coefficient as near zero as its bounds allow."""
    nearest = np.clip(0.0, penalty.lower, penalty.upper)
    slopes = slice(int(problem.intercept), None)
    kept = np.flatnonzero((penalty.is_free | (nearest != 0))[slopes])
    if not (problem.intercept or len(kept)):
        return rows, problem.likelihood.start(rows.columns, False)
    lower, upper = np.where(penalty.is_free, [penalty.lower, penalty.upper], nearest)[:, slopes]
    settings = Settings(C=1.0, penalty_factor=0.0, bounds=(lower[kept], upper[kept]), tol=0.0)
    smaller = problem.select(kept)
    compact = smaller.cases.map(lambda own: own._replace(features=own.features.compact()[0]))
    null = fit(replace(smaller, cases=compact), settings)
    return null.loss.rows, null.solution.coef
