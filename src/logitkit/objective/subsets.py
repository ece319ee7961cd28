"""The chance that just these rows of a stratum are its events, given how many there are.

Each subset of that size has a chance in proportion to exp(sum of eta). Every array here has a row
for each place in a stratum and a column for each stratum. Shorter strata are padded with `ABSENT`.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from logitkit.arrays import Flags, Floats

ABSENT = -1e200


class OneEvent:
    """A softmax. The event is in the first place."""

    def __init__(self, eta: Floats) -> None:
        scores = eta - eta.max(axis=0)
        odds = np.exp(scores)
        # Summing the others apart keeps 1 - p exact where p is nearly one.
        others = odds[1:].sum(axis=0)
        self.losses: Floats = np.log1p(others + (odds[0] - 1.0)) - scores[0]
        self._chances = odds / (odds[0] + others)

    @property
    def residuals(self) -> Floats:
        return np.vstack([-self._chances[1:].sum(axis=0), self._chances[1:]])

    def covariance(self, columns: Floats, weight: Floats) -> Floats:
        """Of the events' sum of `columns` (columns by places by strata), summed over strata."""
        deviations = columns - np.einsum("jis,is->js", columns, self._chances)[:, None]
        deviations *= np.sqrt(self._chances * weight)
        flat: Floats = deviations.reshape(len(columns), -1)
        return flat @ flat.T


class ManyEvents:
    """The recursion of Gail, Lubin and Rubinstein (Biometrika 1981), in logs.

    It is read as a walk down the stratum that takes or leaves each row, with odds that depend on
    how many events are still wanted. The loss, the residuals and the covariance are then sums of
    positive terms over the walk's steps, so they keep their digits however extreme the scores.
    """

    def __init__(self, eta: Floats, is_event: Flags) -> None:
        self._is_event, self._events = is_event, is_event.sum(axis=0)
        log_odds = _log_odds_of_taking(eta, int(self._events.max()))
        wanted = self._events - is_event.cumsum(axis=0) + is_event
        observed = np.take_along_axis(log_odds, wanted[:, None], axis=1)[:, 0]
        self.losses: Floats = np.logaddexp(0.0, np.where(is_event, -observed, observed)).sum(axis=0)
        # Beyond this exp overflows, and the lesser chance is nothing anyway.
        odds = np.exp(log_odds.clip(-705.0, 705.0, out=log_odds), out=log_odds)
        self._leave = 1.0 / (1.0 + odds)
        self._take = np.multiply(odds, self._leave, out=odds)
        self._take[self._take < 1e-300] = self._leave[self._leave < 1e-300] = 0.0

    @cached_property
    def _reach(self) -> Floats:
        """The chance of coming to each place with each number of events still wanted."""
        reach = np.zeros_like(self._take)
        reach[0, self._events, np.arange(len(self._events))] = 1.0
        for place in range(len(reach) - 1):
            np.multiply(reach[place], self._leave[place], out=reach[place + 1])
            reach[place + 1, :-1] += reach[place, 1:] * self._take[place, 1:]
        return reach

    @property
    def residuals(self) -> Floats:
        taken, left = (np.einsum("ims,ims->is", self._reach, c) for c in (self._take, self._leave))
        residuals: Floats = np.where(self._is_event, -left, taken)
        return residuals

    def covariance(self, columns: Floats, weight: Floats) -> Floats:
        """Each step adds the variance of what it does to the expected sum."""
        spread = np.sqrt(self._reach * self._take * self._leave * weight)
        # What one more wanted event adds to the expected sum over the later rows.
        extra = np.zeros((len(columns), *self._take.shape[1:]))
        total = np.zeros((len(columns), len(columns)))
        for place in reversed(range(len(spread))):
            own, take = columns[:, place, None], self._take[place]
            gain = own - extra[:, 1:]
            kept = extra[:, 1:] * self._leave[place, 1:] + extra[:, :-1] * take[:-1]
            np.add(kept, own * (take[1:] - take[:-1]), out=extra[:, 1:])
            gain *= spread[place, 1:]
            flat = gain.reshape(len(columns), -1)
            total += flat @ flat.T
        return total


def _log_odds_of_taking(eta: Floats, most: int) -> Floats:
    """Places by events still wanted (0 to `most`) by strata."""
    log_odds = np.full((len(eta), most + 1, eta.shape[1]), ABSENT)
    # The log of the sum over subsets of the later rows, less that for subsets of one row fewer.
    # The sums themselves would lose every other row's digits beside one extreme score.
    ratios, spill = np.full(log_odds.shape[1:], ABSENT), np.zeros(log_odds.shape[1:])
    ratios[0] = -ABSENT
    for place in reversed(range(len(eta))):
        odds = np.subtract(eta[place], ratios[1:], out=log_odds[place, 1:])
        np.log1p(np.exp(-np.abs(odds)), out=spill[1:])
        middle = np.minimum(np.maximum(eta[place], ratios[1:]), ratios[:-1])
        np.add(middle, spill[1:] - spill[:-1], out=ratios[1:])
    return log_odds
