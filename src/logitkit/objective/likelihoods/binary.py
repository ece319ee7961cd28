"""The binary logistic likelihood: P(label 1) = 1 / (1 + exp(-eta))."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, cast

import numpy as np

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.base import Design
from logitkit.design.compiled import Compiled
from logitkit.objective.likelihoods.base import Curvature
from logitkit.objective.likelihoods.classes import CERTAIN, ClassLikelihood


@dataclass(frozen=True)
class Binary(ClassLikelihood):
    """Two classes. A row's margin is its linear predictor, negated for label 0."""

    @property
    def _signs(self) -> Integers:
        return 2 * self.labels - 1

    def start(self, columns: int, intercept: bool) -> Floats:
        coef = np.zeros(columns)
        others, events = self.class_weights()
        if intercept and others and events:
            coef[0] = math.log(events / others)
            if self.offset is not None:
                coef[0] -= np.median(self.offset)
        return coef

    def evaluate(self, design: Design, coef: Floats) -> tuple[float, Floats]:
        outcomes = self.labels, self.weight, self.offset
        value, gradient, curvature = cast(Compiled, design).binary_loss(coef, *outcomes)
        self.keep(design, coef, curvature)
        return value, gradient

    def residuals(self, design: Design, coef: Floats) -> Floats:
        return self.weighted(self._signs / (-1.0 - np.exp(self.margins(design, coef, True))))[None]

    def probabilities(self, design: Design, coef: Floats) -> Floats:
        eta = self._eta(design, coef)
        # Neither is one less the other, so each is exact however small it is.
        with np.errstate(over="ignore"):
            return np.asarray(1 / (1 + np.exp(np.stack([eta, -eta]))))

    def row_curvature(self, design: Design, coef: Floats) -> Floats:
        if (kept := self.kept(design, coef)) is not None:
            return kept
        # exp(eta) overflows near 710; exp(-|eta|) never exceeds one.
        odds = np.exp(-np.abs(self._eta(design, coef)))
        return self.weighted(odds / np.square(1.0 + odds))

    def hessian(self, design: Design, coef: Floats) -> Floats:
        if design.has_cheap_hessian:
            return self.expansion(design, coef)[2]
        return design.gram(self.row_curvature(design, coef))

    def expands_in_one_read(self, design: Design) -> bool:
        return design.has_cheap_hessian

    def expansion(self, design: Design, coef: Floats) -> tuple[float, Floats, Floats]:
        if isinstance(design, Compiled):
            return design.binary_expansion(coef, self.labels, self.weight, self.offset)
        return super().expansion(design, coef)

    def curvature(self, design: Design, coef: Floats) -> Curvature:
        weight = self.row_curvature(design, coef)
        return Curvature(
            partial(design.gram_diagonal, weight), partial(design.gram_product, weight)
        )

    def margins(self, design: Design, coef: Floats, with_offset: bool) -> Floats:
        return self._eta(design, coef, with_offset) * self._signs

    def margin_gram(self, design: Design, chosen: Flags) -> Floats:
        return design.gram(chosen.astype(np.float64))

    def in_limit(self, separated: Flags) -> Self:
        offset = 0.0 if self.offset is None else self.offset
        return replace(self, offset=np.where(separated, CERTAIN * self._signs, offset))
