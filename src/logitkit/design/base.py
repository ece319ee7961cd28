"""The design matrix as the solvers see it: a few products, whatever the storage."""

from __future__ import annotations

from abc import ABC, abstractmethod

from logitkit.arrays import Floats, Integers


class Design(ABC):
    """A design matrix X of centred columns, after the intercept's column of ones if there is one.

    Coefficients, linear predictors and residuals are matrices with one row for a binary model, and
    several for a multinomial one. Products are float64 whatever is stored, and run on one thread:
    callers give each thread a `block`.
    """

    rows: int
    columns: int
    intercept: bool
    row_entries: float  # numbers stored per row, on average
    shares_out_columns = False  # whether `rmatvec` is quicker whole than block by block
    is_one_block = False  # whether it parallelises itself, so that threads would only hinder
    has_cheap_hessian = False  # whether a binary model's pass can give it for little more

    @abstractmethod
    def matvec(self, coef: Floats) -> Floats:
        """The linear predictors, coef X'."""

    @abstractmethod
    def rmatvec(self, residual: Floats) -> Floats:
        """The product residual X, which is the gradient of a loss with these residuals."""

    @abstractmethod
    def gram(self, weight: Floats) -> Floats:
        """The Gram matrix X' diag(weight) X, for weights that are not negative."""

    def with_rough_gram(self) -> Design:
        """The same matrix, whose `gram` may be taken in single precision."""
        return self

    @abstractmethod
    def gram_diagonal(self, weight: Floats) -> Floats:
        """The diagonal of `gram`."""

    @abstractmethod
    def quadratic_forms(self, matrix: Floats) -> Floats:
        """x' matrix x for each row x, where the matrix is symmetric."""

    @abstractmethod
    def gram_product(self, weight: Floats, vector: Floats) -> Floats:
        """`gram` times a vector, without forming it."""

    @abstractmethod
    def block(self, rows: slice) -> Design:
        """A view of consecutive rows."""

    @abstractmethod
    def take(self, rows: Integers) -> Design:
        """A copy of some rows."""

    @abstractmethod
    def select(self, columns: Integers) -> Design:
        """The design of some columns; the intercept, if kept, stays first."""

    @abstractmethod
    def replace(self, columns: Integers, values: Floats) -> Design:
        """A copy in which these columns hold the rows of `values`."""

    @abstractmethod
    def toarray(self) -> Floats:
        """X as a dense array. Use it on a few rows or columns at a time."""
