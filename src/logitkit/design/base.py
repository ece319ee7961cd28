"""The few products through which the rest of the engine sees the columns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from logitkit.arrays import Floats, Integers

if TYPE_CHECKING:
    from logitkit.design.fused import FusedLosses


class Design(ABC):
    """A matrix X of centred columns, the intercept's column of ones first if there is one.

    Coefficients, scores and residuals have a row for each linear predictor. Products are
    float64 whatever is stored, and run on one thread: callers share out `block`s.
    """

    rows: int
    columns: int
    row_entries: float  # numbers stored per row, on average
    shares_out_columns = False  # whether `sums` is quicker whole than block by block
    is_one_block = False  # whether it shares out its own rows, so that threads would only hinder

    @property
    def fused(self) -> FusedLosses | None:
        """Kernels that take a loss and its gradient in one read of this storage, if it has any."""
        return None

    @abstractmethod
    def matvec(self, coef: Floats) -> Floats:
        """coef X'."""

    @abstractmethod
    def rmatvec(self, residual: Floats) -> Floats:
        """residual X."""

    @abstractmethod
    def gram(self, weight: Floats) -> Floats:
        """X' diag(weight) X, for weights that are not negative."""

    @abstractmethod
    def gram_diagonal(self, weight: Floats) -> Floats:
        """The diagonal of `gram`."""

    @abstractmethod
    def quadratic_forms(self, matrix: Floats) -> Floats:
        """x' matrix x for each row x, where the matrix is symmetric."""

    def gram_product(self, weight: Floats, vector: Floats) -> Floats:
        """`gram` times a vector, without forming it."""
        product: Floats = self.rmatvec(self.matvec(vector[None]) * weight)[0]
        return product

    @abstractmethod
    def block(self, rows: slice) -> Design:
        """A run of rows, on the same storage."""

    @abstractmethod
    def take(self, rows: Integers) -> Design:
        """A copy of some rows."""

    @abstractmethod
    def select(self, columns: Integers) -> Design:
        """Some columns; the intercept, if kept, stays first."""

    @abstractmethod
    def replace(self, columns: Integers, values: Floats) -> Design:
        """A copy in which these columns hold the rows of `values`."""

    @abstractmethod
    def toarray(self) -> Floats:
        """Every entry: for a few rows or columns at a time."""
