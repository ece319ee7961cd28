"""A multistart search among the local minima of Firth's objective, which is not convex.

By the Cauchy-Binet formula the information's determinant is a sum over sets of rows, so the
penalised likelihood is a mixture of log-concave functions. Its modes differ in which rows have the
leverage: a far row can be held near the boundary for the sake of its information, or be let go.
So each new descent starts from a known minimum with one row let go or brought in, or with all
margins scaled. The lowest minima are tried first. No start depends on the order of the rows.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import cast

import numpy as np

from logitkit.arrays import Floats
from logitkit.fitting.subspace import Minimum, Planes, normals
from logitkit.objective.costs import OVERHEAD
from logitkit.objective.firth import FirthLoss, influential_contrasts

# The error allowed in a minimum's value, and the least difference between two that are distinct.
_ERROR, DISTINCT = 1e-5, 1e-4
# Minima further than this above the least are not started from.
_REACH = 3.0
# A start this far above its minimum, on a slope that leads back to it, is not worth many passes.
_HOPELESS = 30.0
# Contrasts with a larger squared cosine than this gain and lose their leverage together.
_PARALLEL = 0.9
_MOST_MOVES = 12
_REPEATS = (30.0, 4.0, 1000.0)
_SCALES = (-1.0, 3.0, -0.5)
_JUMPS = (16.0, 2.0, 8.0, 4.0) * 2
# The work, in multiplications or so, spent on starts that find nothing better.
_WORK = 6e7
_MOST_PATIENCE = 80


def step_work(objective: FirthLoss) -> float:
    """Multiplications in one Newton step, with Python's overhead counted as some more."""
    rows = objective.loss.rows
    return 2.0 * OVERHEAD + objective.contrast_count * (100 + rows.row_entries * rows.size)


def choose_patience(objective: FirthLoss) -> int:
    """How many starts in a row may fail before the search for the estimate ends."""
    return int(np.clip(_WORK / step_work(objective), 6, _MOST_PATIENCE))


def search(
    planes: Planes,
    values: Floats,
    known: Sequence[Minimum],
    starts: Iterable[Floats],
    patience: int,
) -> list[Minimum]:
    """Find the distinct minima on the plane of `values`, least first.

    They are those `known`, and those reached from `starts` and from other minima. The search ends
    after `patience` failures in a row; each further minimum adds a tenth to that number.
    """
    minima: list[Minimum] = []
    moves: dict[int, Iterator[tuple[Minimum, Floats]]] = {}

    def keep(found: Minimum) -> None:
        if all(abs(found.value - other.value) > DISTINCT for other in minima):
            proposed = _propose_starts(planes, values, found.coef, patience)
            moves[id(found)] = zip(repeat(found), proposed)
            minima.append(found)
            minima.sort(key=lambda minimum: minimum.value)

    def is_futile(end: Floats, value: float, root: Floats) -> bool:
        near = [other.coef - end for other in minima if abs(other.value - value) < 0.02]
        if not near:
            return False
        return bool(np.square(np.linalg.solve(root, np.transpose(near))).sum(0).min() < 0.02)

    def descend(start: Floats) -> None:
        if (found := planes.minimise(values, start, _ERROR, is_futile)) is not None:
            keep(found)

    for minimum in known:
        keep(minimum)
    for start in starts:
        descend(start)
    failures = 0
    while minima and failures < patience * (1 + (len(minima) - 1) / 10):
        least = minima[0]
        open_ = (moves[id(other)] for other in minima if other.value < least.value + _REACH)
        if (move := next(chain.from_iterable(open_), None)) is None:
            break
        if not _is_hopeless(cast(FirthLoss, planes.objective), *move):
            descend(move[1])
        failures = failures + 1 if minima[0] is least else 0
    return minima


def _is_hopeless(objective: FirthLoss, origin: Minimum, start: Floats) -> bool:
    """Whether one evaluation rules out a start. Small problems can afford to try them all."""
    if objective.dense is not None:
        return False
    _, value, gradient = objective.evaluate(start)
    return value > origin.value + _HOPELESS and bool(gradient @ (start - origin.coef) >= 0)


def _propose_starts(
    planes: Planes, values: Floats, coef: Floats, patience: int
) -> Iterator[Floats]:
    """Starts on the same plane, the likeliest first; none if no row could make a second minimum."""
    objective = cast(FirthLoss, planes.objective)
    if objective.dense is not None and not np.isfinite(objective.evaluate(coef).value):
        return
    root = objective.root(coef)
    contrasts = influential_contrasts(objective.loss.rows, coef, root @ root.T)
    across = normals(planes.fixed, root)
    along = np.eye(len(coef)) - across @ across.T
    whitened = contrasts.vectors @ root @ along
    spread = np.square(whitened).sum(axis=1)
    products = np.square(whitened @ whitened.T)
    is_parallel = products > _PARALLEL * np.outer(spread, spread)
    # Each direction raises one margin by one, at the least cost to the rest.
    directions = whitened @ root.T / spread[:, None]

    def rank(cost: Floats, below: float) -> Iterator[int]:
        is_left = cost < below
        for _ in range(_MOST_MOVES):
            if not is_left.any():
                return
            yield (best := int(np.argmin(np.where(is_left, cost, np.inf))))
            is_left[best] = False
            is_left &= ~is_parallel[best]

    # The variance of each margin's estimate without its own row and those parallel to it.
    leverage = (products * is_parallel) @ contrasts.variance / spread
    freed = spread / np.maximum(1 - leverage, 1e-12)
    is_held = (leverage > 0.15) & (freed > 4)
    let_go = [
        coef + 2 * np.sqrt(freed[j]) * directions[j]
        for j in rank(np.where(is_held, -freed * leverage, np.inf), np.inf)
    ]
    brought_in = [
        coef - (contrasts.margin[j] - 1) * directions[j]
        for j in rank(contrasts.entry_cost(spread), max(patience / 8, 1.0))
    ]
    kinds: list[Iterable[Floats]] = [let_go, brought_in]
    if objective.dense is not None and (let_go or brought_in):
        ray = root @ along @ np.linalg.solve(root, coef)
        weaker = (planes.repeat(times).minimise(values, coef, 0.03) for times in _REPEATS)
        noise = np.random.default_rng(0).standard_normal((len(_JUMPS), len(coef))) @ along @ root.T
        jumps = (
            coef + (size / 2 - 1) * ray + size * x for size, x in zip(_JUMPS, noise, strict=True)
        )
        kinds += [
            (minimum.coef for minimum in weaker if minimum is not None),
            chain((coef + scale * ray for scale in _SCALES), jumps),
        ]
    # The kinds take turns, and no start is computed before it is needed.
    turns = deque(map(iter, kinds))
    while turns:
        if (start := next(kind := turns.popleft(), None)) is not None:
            turns.append(kind)
            yield start
