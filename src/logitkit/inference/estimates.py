"""Coefficients and their uncertainty, without the rows that gave them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.base import Design
from logitkit.design.centring import align_centre
from logitkit.design.compiled import build_design
from logitkit.design.features import Codes, Features
from logitkit.families.base import Family
from logitkit.fitting.collinearity import Collinearities
from logitkit.fitting.optimum import Optimum
from logitkit.inference.numerics import norms, runs
from logitkit.partitions import threads

# A contrast has no robust error if the unmeasured directions move it by this share of its error.
UNMEASURED = 1e-5


@dataclass(frozen=True)
class Estimates:
    """A fit's parameters, and their covariance.

    The parameters, `centred`, are the coefficients of each linear predictor in turn, on the columns
    `terms` less their `centre`, and then the family's extra parameters. On uncentred columns, a far
    origin would cancel their digits. A *contrast* is a row of weights on the coefficients as the
    user sees them.
    """

    family: Family
    terms: tuple[str, ...]
    intercept: bool
    centre: Floats
    centred: Floats
    root: Floats | None  # a *root* of the covariance of `centred`, which is root @ root.T
    aliased: tuple[int, ...]  # columns
    infinite: dict[int, int]  # the sign of each coefficient that maximum likelihood sends away
    # Where `centred` only stands in for a limit, the columns here are the directions to it.
    unbounded: Floats | None
    unmeasured: tuple[int, ...] = ()  # coefficients of which a robust covariance can say nothing
    # The columns are directions of `centred` along which a robust covariance measures nothing,
    # each about as long as the model's own standard error that way.
    unmeasured_directions: Floats | None = None
    collinearities: Collinearities | None = None  # the reasons for `aliased`

    @classmethod
    def of(cls, optimum: Optimum, family: Family, working_root: Floats | None) -> Estimates:
        """The estimates at an optimum, given the covariance's root in the solver's coordinates."""
        problem, reparam, separation = optimum.problem, optimum.reparam, optimum.separation
        count, predictors = problem.likelihood.predictors, len(family.predictors)
        skipped = int(problem.intercept and family.has_own_intercepts)
        arrange = family.from_engine(count * len(reparam.centre) + problem.likelihood.extras)
        blocks = [*[reparam.mixing()] * count, sparse.eye_array(problem.likelihood.extras)]
        # This turns the solver's coordinates into the parameters.
        mix = sparse.csr_array(arrange @ sparse.block_diag(blocks))
        infinite: dict[int, int] = {}
        if separation is not None:
            contrasts = sparse.csr_array(arrange @ optimum.to_given)
            if len(which := np.flatnonzero(separation.moves(contrasts))):
                signs = separation.signs(contrasts[which])
                infinite = dict(zip(which.tolist(), signs.tolist(), strict=True))
        centred = mix @ optimum.solution.coef
        if count > predictors:
            # The engine gave the first class coefficients too; only differences from it matter.
            by_class = centred.reshape(count, -1)
            centred = (by_class[1:] - by_class[0]).ravel()
        return cls(
            terms=tuple(problem.term(j) for j in range(skipped, len(reparam.centre))),
            intercept=problem.intercept and not skipped,
            family=family,
            centre=reparam.centre[skipped:],
            centred=centred,
            root=None if working_root is None else np.ascontiguousarray(mix @ working_root),
            aliased=tuple((optimum.aliased - skipped).tolist()),
            infinite=infinite,
            unbounded=None if separation is None or optimum.firth else mix @ separation.directions,
            collinearities=Collinearities.of(optimum),
        )

    @property
    def predictors(self) -> int:
        return len(self.family.predictors)

    @property
    def size(self) -> int:
        return len(self.centred)

    @property
    def n_coef(self) -> int:
        """How many of the parameters are coefficients of `terms`."""
        return self.predictors * len(self.terms)

    @property
    def centred_coef(self) -> Floats:
        """A row for each linear predictor."""
        return self.centred[: self.n_coef].reshape(self.predictors, len(self.terms))

    @property
    def centred_extras(self) -> Floats:
        return self.centred[self.n_coef :]

    def uncentre(self, centred: Floats) -> Floats:
        """The user's coefficients from the parameters, along the first axis."""
        return self.family.uncentre(centred, self.centre)

    @property
    def has_ones(self) -> bool:
        """Whether `centred_design` starts with a column of ones, as extra parameters need."""
        return self.family.has_engine_intercept(self.intercept) or bool(self.family.extras)

    def expand(self, parameters: Floats) -> Floats:
        """The coefficients of `centred_design` for each row of `eta`, along the first axis."""
        if self.has_ones and not self.family.has_engine_intercept(self.intercept):
            parameters = np.insert(parameters, 0, 0.0, axis=0)
        return self.family.expand(parameters)

    def to_engine(self, contrast: Floats) -> Floats:
        """A contrast as weights on the engine's parameters."""
        return np.asarray(contrast @ self.family.from_engine(self.size))

    def is_unmeasured(self, contrasts: Floats) -> Flags:
        """Which contrasts of `centred`, along the last axis, have no robust error."""
        if self.unmeasured_directions is None or self.root is None:
            return np.zeros(contrasts.shape[:-1], dtype=bool)
        return norms(contrasts @ self.unmeasured_directions) > UNMEASURED * norms(
            contrasts @ self.root
        )

    def is_estimable(self, centred: Floats) -> bool:
        """Whether a contrast of `centred` is the same whichever aliased columns are left out."""
        if self.collinearities is None:
            # A model file of format 1 names the aliased columns, but not the reasons.
            return not centred[: self.n_coef].reshape(self.predictors, -1)[:, self.aliased].any()
        # The collinearities are among the engine's columns, which may start with an intercept.
        first = int(self.family.has_engine_intercept(self.intercept))
        size = self.n_coef + self.predictors * (first - self.intercept)
        coef = self.to_engine(centred)[:size].reshape(self.predictors, -1)
        intercepts = coef[:, :first].sum(axis=1)
        return all(map(self.collinearities.is_estimable, intercepts, coef[:, first:]))

    def positions(self, columns: range) -> Integers:
        """The coefficients of these features in every predictor, but for aliased ones."""
        kept = np.setdiff1d(np.array(columns, dtype=np.intp) + self.intercept, self.aliased)
        return (np.arange(self.predictors)[:, None] * len(self.terms) + kept).ravel()

    @cached_property
    def is_aliased(self) -> Flags:
        by_column = np.zeros((self.predictors, len(self.terms)), dtype=bool)
        by_column[:, list(self.aliased)] = True
        return np.append(by_column, np.zeros(self.size - self.n_coef, dtype=bool))

    @cached_property
    def is_estimated(self) -> Flags:
        """The coefficients that have a finite value."""
        estimated = ~self.is_aliased
        if self.unbounded is not None:
            estimated[list(self.infinite)] = False
        return estimated

    @cached_property
    def coef(self) -> Floats:
        """The user's coefficients: NaN if aliased, infinite if separated, NaN if of either sign."""
        coef = np.where(self.is_estimated, self.uncentre(self.centred), np.nan)
        if self.unbounded is not None:
            for position, sign in self.infinite.items():
                coef[position] = sign * np.inf
        return coef

    @cached_property
    def coef_root(self) -> Floats:
        assert self.root is not None
        root = np.where(self.is_estimated[:, None], self.uncentre(self.root), np.nan)
        root[list(self.unmeasured)] = np.nan
        return root

    @cached_property
    def se(self) -> Floats:
        return norms(self.coef_root)


def _align(estimates: Estimates, features: Features) -> tuple[Features, Floats]:
    return align_centre(features, estimates.centre[int(estimates.intercept) :])


def centred_design(estimates: Estimates, features: Features) -> Design:
    """The design matrix of these features, centred as in the fit."""
    return build_design(*_align(estimates, features), estimates.has_ones)


def linear_predictors(estimates: Estimates, features: Features, offset: Floats | None) -> Floats:
    """The linear predictors of some rows. Each depends on its own row alone, to the last bit, so
    equal rows tie. BLAS would not promise that, and the compiled kernels take a second to load.
    """
    features, centre = _align(estimates, features)
    coef = estimates.centred_coef
    stored = np.zeros((estimates.predictors, features.stored_width))
    stored[:, features.order] = coef[:, int(estimates.intercept) :]
    eta = np.zeros((estimates.predictors, features.shape[0]))
    if estimates.intercept:
        eta += coef[:, :1]
    for run in runs(features.shape[0], 16 * estimates.predictors):
        for j, column in enumerate(features.dense[run].T):
            eta[:, run] += stored[:, j, None] * np.subtract(column, centre[j], dtype=np.float64)
    indexed, rest = features.indexed, stored[:, len(centre) :]
    if isinstance(indexed, Codes):
        for codes in indexed.codes.T:
            eta += rest.take(codes, axis=1)
    elif indexed is not None:
        eta += (indexed @ rest.T).T
    if offset is not None:
        eta += offset
    return estimates.family.add_extras(eta, estimates.centred_extras)


def predictor_covariances(design: Design, root: Floats) -> Floats:
    """The covariance of each row's linear predictors: predictors by predictors by rows."""
    if not design.columns:
        return np.zeros((1, 1, design.rows))
    predictors = len(root) // design.columns
    blocks = root.reshape(predictors, design.columns, -1).transpose(0, 2, 1)
    directions = np.ascontiguousarray(blocks).reshape(-1, design.columns)

    def of_run(run: slice) -> Floats:
        etas = design.block(run).matvec(directions).reshape(predictors, root.shape[1], -1)
        return np.asarray(np.einsum("kri,lri->kli", etas, etas))

    return np.concatenate(threads.run(of_run, runs(design.rows, len(directions))), axis=-1)


def is_unbounded(estimates: Estimates, design: Design) -> Flags:
    """The rows that a separating direction moves."""
    moved = np.zeros(design.rows, dtype=bool)
    if estimates.unbounded is not None:
        for direction in estimates.expand(estimates.unbounded).T.reshape(-1, design.columns):
            if direction.any():
                size = np.sqrt(design.quadratic_forms(np.diag(direction**2)))
                moved |= np.abs(design.matvec(direction[None].copy())[0]) > 1e-8 * size
    return moved
