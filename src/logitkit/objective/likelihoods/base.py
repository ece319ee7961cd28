"""The interface of a likelihood: what the solvers need from a model of the outcome."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.base import Design

# Beyond this margin exp underflows, and a row has no part in any sum.
SATURATED = 700.0


class Curvature(NamedTuple):
    """A Hessian that is never formed."""

    diagonal: Callable[[], Floats]
    product: Callable[[Floats], Floats]
    # In a multinomial model, each row's weight in each predictor's block.
    variances: Callable[[], Floats] | None = None
    # A quicker product that is good to about three digits, for columns of ordinary size.
    rough_product: Callable[[Floats], Floats] | None = None


class Likelihood(ABC):
    """The outcomes of some rows, and their loss: the negative log-likelihood.

    Every method that takes a design gives a sum over these rows, or a value for each, so the
    results of blocks add up or join. `coef` is flat: the coefficients of each of the `predictors`
    linear predictors in turn, then `extras` parameters that belong to no column.

    A *margin* is a linear function of `coef` that says how far an outcome is on its right side.
    The loss only falls as margins grow, so data are separated when some direction raises a
    margin and lowers none.
    """

    weight: Floats | None
    offset: Floats | None
    predictors = 1
    extras = 0
    # Whether adding the same vector to every predictor's coefficients changes nothing.
    symmetric = False

    @abstractmethod
    def take(self, rows: slice | Integers) -> Self:
        """The likelihood of some rows."""

    def present_rows(self) -> Integers | None:
        """A row of weight zero is absent, whatever it holds. None if no row is."""
        return None if self.weight is None or self.weight.all() else np.flatnonzero(self.weight)

    def typical_rows(self, rows: int, count: int = 63) -> Integers:
        """`count` of the `rows`, spread evenly through their weight."""
        shares: Floats = np.arange(0.5, count) / count
        return (shares * rows).astype(np.intp) if self.weight is None else self._rows_at(shares)

    def _rows_at(self, shares: Floats) -> Integers:
        """Where the running weight reaches these shares of the whole."""
        assert self.weight is not None
        running = np.cumsum(self.weight)
        return np.asarray(np.searchsorted(running, shares * running[-1]))

    def cuts(self, wanted: Integers) -> Integers:
        """The places nearest to `wanted` at which the rows may be split into blocks."""
        return wanted

    def _eta(self, design: Design, coef: Floats, with_offset: bool = True) -> Floats:
        """Each row's linear predictor, in a model that has one and no extras."""
        eta: Floats = design.matvec(coef[None])[0]
        return eta + self.offset if with_offset and self.offset is not None else eta

    @abstractmethod
    def start(self, columns: int, intercept: bool) -> Floats:
        """Coefficients near those of the null model."""

    @abstractmethod
    def evaluate(self, design: Design, coef: Floats) -> tuple[float, Floats]:
        """The loss and its gradient."""

    @abstractmethod
    def residuals(self, design: Design, coef: Floats) -> Floats:
        """The loss's derivative in each row's linear predictors, with a row per predictor."""

    @abstractmethod
    def hessian(self, design: Design, coef: Floats) -> Floats: ...

    def expansion(self, design: Design, coef: Floats) -> tuple[float, Floats, Floats]:
        """The loss, its gradient and its Hessian."""
        return *self.evaluate(design, coef), self.hessian(design, coef)

    def expands_in_one_read(self, design: Design) -> bool:
        """Whether `expansion` takes little longer than `evaluate`."""
        return False

    def curvature(self, design: Design, coef: Floats) -> Curvature:
        """The Hessian as an operator. Likelihoods meant for very many columns never form it."""
        hessian = self.hessian(design, coef)
        return Curvature(hessian.diagonal().copy, hessian.dot)

    @abstractmethod
    def row_curvature(self, design: Design, coef: Floats) -> Floats:
        """How much each row weighs in the Hessian."""

    @property
    @abstractmethod
    def margin_count(self) -> int: ...

    @abstractmethod
    def margins(self, design: Design, coef: Floats, with_offset: bool) -> Floats:
        """Every margin, in one flat array, ordered by row."""

    def largest_move(self, design: Design, limit: float, start: Floats, end: Floats) -> float:
        """The largest change of an unsaturated margin. Below `limit`, an upper bound will do."""
        change = self.margins(design, end - start, with_offset=False)
        if (bound := np.abs(change).max(initial=0.0)) < limit:
            return float(bound)
        before = self.margins(design, start, with_offset=True)
        matters = ~(np.minimum(before, before + change) > SATURATED)
        return float(np.abs(change[matters]).max(initial=0.0))

    @abstractmethod
    def margin_gram(self, design: Design, chosen: Flags) -> Floats:
        """A' A, where the rows of A give the chosen margins."""

    @abstractmethod
    def in_limit(self, separated: Flags) -> Self:
        """The likelihood once these margins have gone to infinity."""
