"""The binary and multinomial likelihoods, for labels, weights and offsets on a device."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, cast

import numpy as np

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.base import Design
from logitkit.device.array_api import Array, Place, to_host
from logitkit.device.matrix import DeviceDesign
from logitkit.objective.likelihoods.base import SATURATED, Curvature
from logitkit.objective.likelihoods.binary import Binary
from logitkit.objective.likelihoods.classes import ClassLikelihood
from logitkit.objective.likelihoods.multinomial import Multinomial

# Its multiples, less their whole parts, spread evenly over any regular pattern of rows.
_GOLDEN = (math.sqrt(5) - 1) / 2


class Weights:
    """Row weights on a device. `sum` and `all` run there; any other NumPy use fetches them."""

    def __init__(self, array: Array) -> None:
        self.array, self._place = array, Place.of(array)

    def sum(self) -> float:
        return float(self._place.xp.sum(self.array))

    def all(self) -> bool:
        return bool(self._place.xp.all(self.array > 0))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return to_host(self.array)


def class_totals(labels: Array, weight: Array | None, classes: int) -> Floats:
    """Each class's total weight. This is `np.bincount`, which the array API lacks."""
    xp = Place.of(labels).xp
    if weight is None:
        totals = [xp.count_nonzero(labels == k) for k in range(classes)]
    else:
        totals = [xp.sum(xp.where(labels == k, weight, 0.0)) for k in range(classes)]
    return to_host(xp.stack(totals)).astype(np.float64)


@dataclass(frozen=True)
class DeviceLikelihood(ClassLikelihood):
    """A likelihood that computes its value, gradient and curvature on the device.

    Diagnosing a failed fit needs values per row, which come from a copy on the host.
    """

    labels: Array
    weight: Any = None  # given as an array, held as `Weights`
    offset: Array | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.weight, Weights | None):
            object.__setattr__(self, "weight", Weights(self.place.put(self.weight)))

    @cached_property
    def place(self) -> Place:
        return Place.of(self.labels)

    @property
    def _weights(self) -> Array | None:
        return None if self.weight is None else self.weight.array

    @abstractmethod
    def _predictor(self, run: slice, product: Array, with_offset: bool = True) -> Array:
        """The linear predictor of two classes, or a row of them for each of more."""

    @abstractmethod
    def _margins(self, run: slice, eta: Array) -> Array:
        """The margins of a `_predictor` in any order, perhaps with some zeros among them."""

    @abstractmethod
    def _terms(self, run: slice, product: Array) -> tuple[Array, Array]:
        """Each row's loss, and its residuals with a row per predictor; neither is weighted."""

    def _on_host(self, labels: Any, weight: Any, offset: Any) -> ClassLikelihood:
        """The same kind of likelihood, for NumPy arrays."""
        if self.classes == 2:
            return Binary(labels, weight, offset)
        return Multinomial(labels, weight, offset, self.classes, self.symmetric)

    @cached_property
    def _host_copy(self) -> ClassLikelihood:
        weight, offset = (None if x is None else to_host(x) for x in (self._weights, self.offset))
        return self._on_host(to_host(self.labels), weight, offset)

    def weighted(self, values: Floats | Array, run: slice = slice(None)) -> Array:
        values = self.place.put(values)
        return values if self.weight is None else values * self.weight.array[run]

    def evaluate(self, design: Design, coef: Floats) -> tuple[float, Floats]:
        def terms(run: slice, product: Array) -> tuple[Array, Array]:
            loss, residual = self._terms(run, product)
            return self.place.xp.sum(self.weighted(loss, run)), self.weighted(residual, run)

        return cast(DeviceDesign, design).sweep(coef.reshape(self.predictors, -1), terms)

    def _rows_at(self, shares: Floats) -> Integers:
        running = self.place.xp.cumulative_sum(self.weight.array)
        return to_host(self.place.xp.searchsorted(running, self.place.put(shares) * running[-1]))

    def class_weights(self) -> Floats:
        return class_totals(self.labels, self._weights, self.classes)

    def start(self, columns: int, intercept: bool) -> Floats:
        offset, rows = None, self.labels.shape[0]
        if self.offset is not None:
            middle = slice((rows - 1) // 2, rows // 2 + 1)
            offset = to_host(self.place.xp.sort(self.offset, axis=-1)[..., middle])
        # The null model depends only on each class's weight and the median offset.
        stand_in = self._on_host(np.arange(self.classes), self.class_weights(), offset)
        return stand_in.start(columns, intercept)

    def take(self, rows: slice | Integers | Array) -> Self:
        def select(values: Array | None) -> Array | None:
            if values is None or isinstance(rows, slice):
                return None if values is None else values[..., rows]
            return self.place.xp.take(values, self.place.put(rows), axis=values.ndim - 1)

        weight, offset = select(self._weights), select(self.offset)
        return replace(self, labels=select(self.labels), weight=weight, offset=offset)

    def class_rows(self) -> Integers:
        return class_totals(self.labels, None, self.classes).astype(np.intp)

    def subsample(self, rates: Floats, seed: int) -> tuple[Array, Self]:
        """A weighted sample of the rows.

        The array API has no random numbers, so it draws by the golden ratio's low-discrepancy
        sequence.
        """
        xp, rows = self.place.xp, self.labels.shape[0]
        chance = self.weighted(self.place.take(rates, self.labels))
        draws = xp.arange(seed, seed + rows, dtype=xp.float64, device=self.place.device) * _GOLDEN
        (chosen,) = xp.nonzero(draws - xp.floor(draws) < chance)
        sample, chance = self.take(chosen), xp.take(chance, chosen, axis=0)
        weight = sample.weighted(xp.where(chance < 1, 1 / chance, 1.0))
        return chosen, replace(sample, weight=weight)

    @property
    def margin_count(self) -> int:
        return int(self.labels.shape[0]) * (self.classes - 1)

    def residuals(self, design: Design, coef: Floats) -> Floats:
        return self._host_copy.residuals(design, coef)

    def row_curvature(self, design: Design, coef: Floats) -> Floats:
        return self._host_copy.row_curvature(design, coef)

    def margins(self, design: Design, coef: Floats, with_offset: bool) -> Floats:
        return self._host_copy.margins(design, coef, with_offset)

    def margin_gram(self, design: Design, chosen: Flags) -> Floats:
        return self._host_copy.margin_gram(design, chosen)

    def in_limit(self, separated: Flags) -> Self:
        return replace(self, offset=self.place.put(self._host_copy.in_limit(separated).offset))

    def largest_move(self, design: Design, limit: float, start: Floats, end: Floats) -> float:
        xp, half, moves = self.place.xp, self.predictors, []
        both = np.concatenate([start, end - start]).reshape(2 * half, -1)
        for run, product in cast(DeviceDesign, design).matvec_by_run(both):
            before = self._margins(run, self._predictor(run, product[:half, :]))
            change = self._margins(run, self._predictor(run, product[half:, :], with_offset=False))
            is_saturated = (before > SATURATED) & (before + change > SATURATED)
            moves.append(xp.max(xp.where(is_saturated, 0.0, xp.abs(change))))
        return float(xp.max(xp.stack(moves)))


def device_likelihood(
    labels: Array, classes: int, weight: Array | None, offset: Array | None
) -> DeviceLikelihood:
    """The binary or multinomial likelihood. A multinomial `offset` has a column for each class."""
    if classes == 2:
        return DeviceBinary(labels, weight, offset)
    return DeviceMultinomial(labels, weight, None if offset is None else offset.T, classes)


def softmax(eta: Array) -> Array:
    """Probabilities from linear predictors, both with a row for each class."""
    xp = Place.of(eta).xp
    odds = xp.exp(eta - xp.max(eta, axis=0))
    return odds / xp.sum(odds, axis=0)


@dataclass(frozen=True)
class DeviceBinary(DeviceLikelihood, Binary):
    def _predictor(self, run: slice, product: Array, with_offset: bool = True) -> Array:
        eta = product[0, :]
        return eta + self.offset[run] if with_offset and self.offset is not None else eta

    def _margins(self, run: slice, eta: Array) -> Array:
        return self.place.xp.where(self.labels[run] == 1, eta, -eta)

    def _terms(self, run: slice, product: Array) -> tuple[Array, Array]:
        xp = self.place.xp
        # Minus the margin's sign, so that `against` is how far the row is on its wrong side.
        signs = 1.0 - 2.0 * self.place.floats(self.labels[run])
        against = self._predictor(run, product) * signs
        is_wrong, odds = against > 0, xp.exp(-xp.abs(against))
        loss = xp.log1p(odds) + xp.where(is_wrong, against, 0.0)
        return loss, (xp.where(is_wrong, 1.0, odds) / (1.0 + odds) * signs)[None, :]

    def _variances(self, design: Design, coef: Floats) -> Array:
        xp, runs = self.place.xp, cast(DeviceDesign, design).matvec_by_run(coef[None])
        odds = xp.exp(-xp.abs(xp.concat([self._predictor(*pair) for pair in runs])))
        return self.weighted(odds / xp.square(1.0 + odds))

    def hessian(self, design: Design, coef: Floats) -> Floats:
        return design.gram(self._variances(design, coef))

    def curvature(self, design: Design, coef: Floats) -> Curvature:
        weight = self._variances(design, coef)
        return Curvature(
            partial(design.gram_diagonal, weight), partial(design.gram_product, weight)
        )


@dataclass(frozen=True)
class DeviceMultinomial(DeviceLikelihood, Multinomial):
    def _predictor(self, run: slice, product: Array, with_offset: bool = True) -> Array:
        xp = self.place.xp
        eta = product if self.symmetric else xp.concat([xp.zeros_like(product[:1, :]), product])
        return eta + self.offset[:, run] if with_offset and self.offset is not None else eta

    def _is_own(self, run: slice) -> Array:
        classes = self.place.xp.arange(self.classes, device=self.place.device)
        return classes[:, None] == self.labels[run]

    def _terms(self, run: slice, product: Array) -> tuple[Array, Array]:
        xp, is_own = self.place.xp, self._is_own(run)
        eta = self._predictor(run, product)
        eta = eta - xp.max(eta, axis=0)
        own = xp.sum(xp.where(is_own, eta, 0.0), axis=0)
        # Summing the other classes apart keeps 1 - p exact where p is nearly one.
        odds, own_odds = xp.where(is_own, 0.0, xp.exp(eta)), xp.exp(own)
        others = xp.sum(odds, axis=0)
        residual = xp.where(is_own, -others, odds)[-self.predictors :, :] / (own_odds + others)
        return xp.log1p(others + (own_odds - 1.0)) - own, residual

    def _margins(self, run: slice, eta: Array) -> Array:
        xp = self.place.xp
        return xp.sum(xp.where(self._is_own(run), eta, 0.0), axis=0) - eta

    def probabilities(self, design: Design, coef: Floats) -> Array:
        runs = cast(DeviceDesign, design).matvec_by_run(coef.reshape(self.predictors, -1))
        by_run = [softmax(self._predictor(*pair)) for pair in runs]
        return self.place.xp.concat(by_run, axis=1)

    def curvature(self, design: Design, coef: Floats) -> Curvature:
        xp, probabilities = self.place.xp, self.probabilities(design, coef)

        def diagonal() -> Floats:
            free = (probabilities[k, :] for k in range(-self.predictors, 0))
            return np.concatenate(
                [design.gram_diagonal(self.weighted(p * (1.0 - p))) for p in free]
            )

        def terms(run: slice, product: Array) -> tuple[None, Array]:
            own, change = probabilities[:, run], self._predictor(run, product, with_offset=False)
            change = own * (change - xp.sum(own * change, axis=0))
            return None, self.weighted(change[-self.predictors :, :], run)

        def multiply(vector: Floats) -> Floats:
            return cast(DeviceDesign, design).sweep(vector.reshape(self.predictors, -1), terms)[1]

        def variances() -> Floats:
            return to_host(self.weighted(probabilities * (1.0 - probabilities)))[-self.predictors :]

        return Curvature(diagonal, multiply, variances)
