"""What a solver returns."""

from dataclasses import dataclass
from enum import Enum

from logitkit.arrays import Floats


class Status(Enum):
    CONVERGED = "converged"
    ITERATION_LIMIT = "iteration limit"
    STALLED = "stalled"  # rounding hides any further progress
    DIVERGING = "diverging"  # the loss has all but stopped falling, yet the steps stay long
    ILL_CONDITIONED = "ill-conditioned"  # the Hessian has lost too many digits to be trusted
    OVERSHOOTING = "overshooting"  # a fixed learning rate raises the loss


@dataclass(frozen=True)
class Solution:
    coef: Floats
    status: Status
    history: list[float]  # the objective at the start and after each step
    step: Floats  # the last one proposed
    others: tuple[Floats, ...] = ()  # higher local minima, where the objective is not convex

    @property
    def converged(self) -> bool:
        return self.status is Status.CONVERGED
