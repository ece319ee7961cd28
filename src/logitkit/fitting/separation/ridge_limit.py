"""The limit of the ridge path on separated data.

Maximum likelihood settles only the overlapping rows' fit; any direction that raises the separated
margins gives the same training probabilities, but not the same predictions for new rows. As a ridge
fades, its fit tends to the overlapping rows' fit of least norm plus ever more of the direction of
maximum margin (Rosset, Zhu and Hastie, JMLR 2004; Ji and Telgarsky, COLT 2019). That direction is
found here as the slope of the ridge path itself, far out, so it needs only sums over rows.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.sparse.linalg import splu

from logitkit.arrays import Floats
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.penalties import Penalty, moments
from logitkit.fitting.reparametrisation import Reparametrisation
from logitkit.fitting.separation.detect import Separation
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.loss import Loss, Point
from logitkit.objective.penalties import Ridge
from logitkit.objective.rows import Blocks
from logitkit.solvers.cholesky_bfgs import FactoredDirections
from logitkit.solvers.newton import Stopping, newton
from logitkit.solvers.newton_cg import ConjugateDirections

# The path is followed until the least margin is this large. Its slope there has the direction of
# maximum margin, but for rows whose margins are within a percent or two of the least.
_DEEP_MARGIN = 250.0
_STRIDE = 5.0  # the least, in log C
_GRID = 64.0  # the longest stride
_MOST_FITS = 40
_ON_THE_WAY = Stopping(tol=1e-1, max_iter=100)
_AT_THE_END = Stopping(tol=1e-6, max_iter=100)
# Beside the ridge, a penalty that makes free coefficients unique and hardly affects the others.
_SLIGHT = 1e-6
# With no Hessian the path ends when the loss falls by less than this share of the null model's.
_LEAST_FALL = 1e-9


def move_to_ridge_limit(optimum: Optimum, centred: Reparametrisation) -> Optimum:
    """An unpenalised fit to separated data, moved to where a vanishing ridge would put it.

    `centred` still has the aliased columns. If rounding defeats the search, the fit stays put.
    """
    settings = replace(optimum.settings, C=1.0, l1_ratio=0.0)
    strength = Penalty.of(optimum.problem, settings, centred).ridge
    if optimum.separation is None:
        return _follow_wide_path(optimum, strength)
    norm = _RidgeNorm(optimum, centred, strength)
    coef = _find_limit(optimum, optimum.separation, norm.matrix())
    if coef is not None:
        optimum = replace(optimum, solution=replace(optimum.solution, coef=coef))
    return replace(optimum, shared=norm.share_out(optimum.coef) if norm.aliased.size else None)


class _RidgeNorm:
    """The ridge's norm of a fit that has no aliased columns: the least among all the equivalent
    fits that do have them.
    """

    def __init__(self, optimum: Optimum, centred: Reparametrisation, strength: Floats) -> None:
        self._reparam, self._likelihood = optimum.reparam, optimum.problem.likelihood
        self._first, self.aliased = int(optimum.problem.intercept), optimum.aliased
        self._mean, deviation = moments(optimum.problem, centred)
        ratios = (strength / deviation**2)[strength > 0]
        self._slight = _SLIGHT * (ratios.min() if len(ratios) else 1.0)
        self._strength = np.where(strength > 0, strength, self._slight * deviation**2)
        self._slopes = self._reparam.kept[self._first :]
        # The aliased columns are the kept ones, with the intercept, times this.
        self._relations: Floats = np.zeros((len(strength), len(self.aliased)))
        if (null := self._reparam.null_space) is not None:
            own = sparse.csc_array(null[:, self.aliased])
            self._relations = -np.asarray(splu(own).solve(null)).T
        weights = self._relations[self._slopes]
        inverse = (weights / self._strength[self.aliased]) @ weights.T
        inverse += np.diag(1 / self._strength[self._slopes])
        self._of_slopes: Floats = np.diag(self._strength[self._slopes])
        if self.aliased.size and self._slopes.size:
            root = Cholesky(inverse).inverse_root()
            self._of_slopes = root @ root.T

    def matrix(self) -> Floats:
        """The squared norm as a quadratic form in the working parameters."""
        mixing, classes = self._reparam.mixing(), self._likelihood.predictors + 1
        slopes = mixing[self._slopes]
        form = slopes.T @ (slopes.T @ self._of_slopes).T
        if self._first:
            at_mean = (self._mean - self._reparam.centre) @ mixing
            form += self._slight * np.outer(at_mean, at_mean)
        # A ridge gives the reference class coefficients too, so that each column's sum to zero.
        by_class = np.kron(np.eye(classes - 1) - 1 / classes, form)
        return np.asarray(block_diag(by_class, self._slight * np.eye(self._likelihood.extras)))

    def share_out(self, coef: Floats) -> Floats:
        """The equivalent coefficients of least norm."""
        slope = coef[:, self._slopes] @ self._of_slopes @ self._relations[self._slopes]
        shares, centre = slope / self._strength[self.aliased], self._reparam.centre
        change = -shares @ self._relations.T
        change[:, self.aliased] = shares
        change[:, 0] -= change @ centre
        return np.asarray(coef + change)


class _SeparatingSpace:
    """The span of the separating directions, with the pinned parameters as coordinates."""

    def __init__(self, separation: Separation) -> None:
        directions, self.pinned = separation.directions, separation.pinned
        self._others = np.setdiff1d(np.arange(len(directions)), self.pinned)
        self._moves = directions[self._others] / directions[self.pinned].diagonal()

    def lift(self, weights: Floats) -> Floats:
        coef = np.empty(len(self.pinned) + len(self._others))
        coef[self.pinned], coef[self._others] = weights, self._moves @ weights
        return coef

    def project(self, gradient: Floats) -> Floats:
        """Along the first axis."""
        return np.asarray(gradient[self.pinned] + self._moves.T @ gradient[self._others])

    def project_form(self, matrix: Floats) -> Floats:
        return self.project(self.project(matrix).T)


@dataclass(frozen=True)
class _RidgeInSpan:
    """C times the separated margins' loss, plus the ridge, in the span through `base`."""

    loss: Loss
    span: _SeparatingSpace
    base: Floats
    form: Floats
    C: float
    hessian_is_exact = True

    @property
    def hessian_cost(self) -> float:
        return self.loss.hessian_cost

    def coef(self, weights: Floats) -> Floats:
        return self.base + self.span.lift(weights)

    def evaluate(self, coef: Floats) -> Point:
        _, value, gradient = self.loss.evaluate(self.coef(coef))
        slope = self.form @ coef
        value = self.C * value + float(slope @ coef) / 2
        return Point(coef, value, self.C * self.span.project(gradient) + slope)

    def hessian(self, coef: Floats) -> Floats:
        return self.C * self.span.project_form(self.loss.hessian(self.coef(coef))) + self.form

    def moves_less_than(self, limit: float, start: Floats, end: Floats) -> bool:
        # The ridge keeps the optimum finite, so no proof of that is needed.
        return True


def _find_limit(optimum: Optimum, separation: Separation, form: Floats) -> Floats | None:
    rows, span = optimum.reparam.rows, _SeparatingSpace(separation)
    base, in_span = separation.finite_part(optimum.solution.coef), span.project_form(form)
    if not np.isfinite(in_span).all():
        return None
    base = base - span.lift(Cholesky(in_span).solve(span.project(form @ base)))
    if len(span.pinned) == 1:
        return separation.towards_limit(rows, base)
    apart = rows.in_limit(separation.separated.map(np.logical_not))
    # Where a few rare levels separate, only their rows are left.
    apart = apart.gather_if_few(apart.curvatures(np.zeros(rows.size)).map(lambda own: own > 0))
    weights = _find_path_slope(_RidgeInSpan(Loss(apart), span, base, in_span, 1.0))
    if weights is None:
        return None
    direction = span.lift(weights)
    pairs = rows.partitions.zip(separation.separated)
    least = pairs.fold(lambda own: own[0].margins(direction)[own[1]].min(initial=np.inf), min)
    return separation.towards_limit(rows, base, direction) if least > 0 else None


def _least_margin(coef: Floats, partition: Blocks) -> float:
    return float(partition.margins(coef, with_offset=True).min(initial=np.inf))


def _find_path_slope(ridge: _RidgeInSpan) -> Floats | None:
    """The path's change per unit of log C. Each fit starts on the line through the last two."""
    weights: Floats = np.zeros(len(ridge.form))
    slope: Floats = np.zeros(len(ridge.form))
    # Start where the ridge is weak along every coordinate.
    curvature = ridge.span.project_form(ridge.loss.hessian(ridge.base)).diagonal()
    ratios = (ridge.form.diagonal() / curvature)[curvature > 0]
    log_C, stride, depth = float(np.log(ratios.max())) if len(ratios) else 0.0, np.inf, 0.0
    for _ in range(_MOST_FITS):
        ridge = replace(ridge, C=float(np.exp(log_C)))
        start = ridge.evaluate(weights + slope * (stride if slope.any() else 0.0))
        stopping = _AT_THE_END if depth > _DEEP_MARGIN / 5 else _ON_THE_WAY
        solution = newton(ridge, FactoredDirections(ridge), start, stopping)
        if not np.isfinite(solution.history[-1]):
            break
        weights, slope = solution.coef, (solution.coef - weights) / stride
        depth = ridge.loss.rows.partitions.fold(partial(_least_margin, ridge.coef(weights)), min)
        if depth >= _DEEP_MARGIN and slope.any():
            break
        # The last fits are at round values of log C, so that no storage's start affects them.
        following = min(log_C + max(depth, _STRIDE), (log_C // _GRID + 1) * _GRID)
        log_C, stride = following, following - log_C
    return slope if slope.any() else None


def _follow_wide_path(optimum: Optimum, strength: Floats) -> Optimum:
    """With too many coefficients to find the separating directions, a very weak ridge serves."""
    rows = optimum.reparam.rows
    is_multinomial = rows.likelihood.predictors > 1
    if is_multinomial:
        rows = rows.with_likelihoods(lambda own: replace(own, symmetric=True))
    plain, coef = Loss(rows), rows.likelihood.start(rows.columns, optimum.problem.intercept)
    curvature = rows.by_column(plain.curvature(coef).diagonal()).mean(axis=0)
    matters = (strength > 0) & (curvature > 0)
    if not matters.any():
        return optimum
    C, slope = float(np.median((strength / curvature)[matters])), np.zeros(rows.size)
    history = [plain.evaluate(coef).value]
    for _ in range(_MOST_FITS):
        loss = Loss(rows, Ridge(strength / C))
        start = min(loss.evaluate(coef + slope), loss.evaluate(coef), key=lambda at: at.value)
        solution = newton(loss, ConjugateDirections(loss), start, Stopping(1e-2, 30))
        coef, slope = solution.coef, (solution.coef - coef) * (len(history) > 1)
        history.append(plain.evaluate(coef).value)
        if not history[-2] - history[-1] > _LEAST_FALL * history[0]:
            break
        C *= np.exp(_STRIDE)
    if is_multinomial:
        coef = (rows.by_column(coef)[1:] - rows.by_column(coef)[0]).ravel()
    return replace(optimum, solution=replace(optimum.solution, coef=coef, history=history))
