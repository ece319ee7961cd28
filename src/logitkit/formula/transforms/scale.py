"""`center(x)` and `scale(x)`: subtract the training mean, and divide by the standard deviation."""

from __future__ import annotations

import operator
from typing import ClassVar

import numpy as np

from logitkit.formula.expressions import Expression
from logitkit.formula.moments import Extent, Moments
from logitkit.formula.transforms.base import Inline, Options, TrainingSize, register
from logitkit.partitions.multipass import Multipass, fold, gather


@register
class Scale(Inline, frozen=True):
    """(x - center) / scale. Each option is a number, True to learn it, or False to leave it out."""

    function = "scale"
    options: ClassVar[tuple[str, ...]] = ("center", "scale", "ddof")

    center: float
    scale: float | None

    @classmethod
    def learn(cls, options: Options, size: TrainingSize) -> Multipass[Scale]:
        if not all(isinstance(value, int | float) for value in options.values()):
            raise ValueError("center, scale and ddof must be numbers, True or False.")
        center, scale = options.get("center", True), options.get("scale", True)
        ddof = options.get("ddof", 1)
        extent, moments = yield from gather(
            fold(lambda values: Extent.of(values[0]), operator.add),
            fold(lambda values: Moments.of(*values), operator.add),
        )
        if not np.isfinite([extent.low, extent.high]).all():
            raise ValueError("the values to centre or scale include inf or NaN.")
        with np.errstate(all="ignore"):
            center = float(moments.mean if center is True else center)
            if scale is True:
                if extent.low == extent.high:
                    raise ValueError("a constant cannot be scaled: every value would be NaN.")
                scale = np.sqrt(moments.about(center).second / (moments.weight - ddof))
        if not np.isfinite([center, float(scale)]).all():
            raise ValueError("the centre or scale is inf or NaN.")
        return cls(center, None if scale is False else float(scale))

    def apply(self, x: Expression) -> Expression:
        centred = ("-", x, ("number", self.center))
        return centred if self.scale is None else ("/", centred, ("number", self.scale))


@register
class Center(Scale, frozen=True):
    function = "center"
    options = ()

    @classmethod
    def learn(cls, options: Options, size: TrainingSize) -> Multipass[Scale]:
        return Scale.learn({"scale": False}, size)
