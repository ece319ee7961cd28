"""The losses that a compiled design can take, with their gradients, in one read of its rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.kernels import sweeps
from logitkit.kernels.storage import frozen

if TYPE_CHECKING:
    from logitkit.design.compiled import Compiled

_NO_VALUES = np.empty(0)


class FusedLosses:
    def __init__(self, design: Compiled) -> None:
        self.design = design

    def binary_loss(
        self, coef: Floats, labels: Integers, weight: Floats | None, offset: Floats | None
    ) -> tuple[float, Floats]:
        offset = _NO_VALUES if offset is None else offset
        return self._sweep(sweeps.binary_gradient, coef[None], labels, weight, offset)

    def multinomial_loss(
        self,
        coef: Floats,
        classes: int,
        labels: Integers,
        weight: Floats | None,
        offset: Floats | None,
    ) -> tuple[float, Floats]:
        offset = np.empty((0, 0)) if offset is None else offset
        return self._sweep(sweeps.multinomial_gradient, coef, labels, weight, offset, classes)

    def _sweep(
        self,
        kernel: Any,
        coef: Floats,
        labels: Integers,
        weight: Floats | None,
        offset: Floats,
        *more: int,
    ) -> tuple[float, Floats]:
        design = self.design
        stored = design.to_stored(coef)
        gradient = np.zeros(stored.shape)
        outcome = frozen(labels), frozen(_NO_VALUES if weight is None else weight), frozen(offset)
        value = kernel(design.storage, design.start, design.stop, stored, *outcome, gradient, *more)
        return value, design.from_stored(gradient).ravel()
