"""Repairs for columns whose Hessian loses digits: aliased, nearly collinear or absurdly scaled.

A Gram matrix squares the condition number, so it can only show which columns are weak. Each weak
column's residual on the others is then computed from the rows themselves, as a QR factorisation
would. A residual of rounding size means aliasing; any other takes the column's place.
"""

from __future__ import annotations

import numpy as np

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.centring import typical_rows
from logitkit.fitting.coordinates import Coordinates
from logitkit.fitting.problem import Problem
from logitkit.objective.blocks import Block, Blocks
from logitkit.objective.cholesky import SAFE_RANGE, Cholesky
from logitkit.objective.likelihood import Likelihood
from logitkit.objective.penalty import Ridge

# A column is weak if the earlier ones explain all of it but this share.
_WEAK = 1e-3
# R's glm takes a residual this small, beside its column, for none.
_NO_RESIDUAL = 1e-11
# Each round gains six digits or more.
_ROUNDS = 4


def weak_columns(gram: Floats, share: float = _WEAK) -> tuple[Integers, Floats, Integers]:
    """The columns that earlier ones nearly explain, a row for each that gives its residual on the
    other, strong columns, and those.
    """
    diagonal = gram.diagonal()
    scale = np.where(diagonal > 0, diagonal, 1.0) ** -0.5
    shifted = gram * scale * scale[:, None] + 1e-13 * np.eye(len(gram))
    inverse = Cholesky(shifted).inverse_root()
    is_weak = ~(np.linalg.norm(inverse, axis=0) < 1 / share) | (diagonal <= 0)
    weak, strong = np.flatnonzero(is_weak), np.flatnonzero(~is_weak)
    combinations = np.zeros((len(weak), len(gram)))
    combinations[np.arange(len(weak)), weak] = 1.0
    _remove_strong_part(combinations, gram[weak], gram, strong)
    # Duplicates and indicator columns combine by whole numbers, which leave no rounding at all.
    whole, sizes = np.round(combinations), np.sqrt(diagonal)
    is_whole = np.abs(combinations - whole) * sizes <= 1e-10 * sizes[weak, None]
    combinations[is_whole] = whole[is_whole]
    return weak, combinations, strong


def _remove_strong_part(
    combinations: Floats, products: Floats, gram: Floats, strong: Integers
) -> None:
    if len(strong) and len(combinations):
        root = Cholesky(gram[np.ix_(strong, strong)]).inverse_root()
        combinations[:, strong] -= products[:, strong] @ root @ root.T


def rescaled(coordinates: Coordinates, likelihood: Likelihood, strength: Floats) -> Coordinates:
    """Bring to unit size the columns whose squares would overflow or vanish."""
    rows = Blocks(coordinates.design, likelihood)
    squares = rows.squares(np.ones(rows.design.rows)) + strength
    extreme = np.flatnonzero(~((SAFE_RANGE[0] * 1e20 < squares) & (squares < SAFE_RANGE[1] / 1e20)))
    sizes = np.array([np.abs(rows.design.select(j).toarray()).max() for j in extreme[:, None]])
    extreme, sizes = extreme[sizes > 0], sizes[sizes > 0]
    combinations = np.zeros((len(extreme), len(squares)))
    combinations[np.arange(len(extreme)), extreme] = 2.0 ** -np.round(np.log2(sizes))
    return coordinates.combine(extreme, combinations)


def without_aliased(coordinates: Coordinates, problem: Problem, among: Flags) -> Coordinates:
    """Drop each of the columns marked `among` that depends on earlier marked ones."""
    if not among.any():
        return coordinates
    features, single = problem.features, np.zeros(len(among), dtype=bool)
    if features.dense.dtype == np.float32:
        single[int(problem.intercept) :] = features.order < features.dense.shape[1]
    aliased = _aliased(coordinates.select(np.flatnonzero(among)), problem.likelihood, single)
    if len(aliased) == len(among):
        raise ValueError("Every column is zero and there is no intercept: nothing to fit.")
    return coordinates.select(np.setdiff1d(coordinates.kept, aliased))


def _aliased(coordinates: Coordinates, likelihood: Likelihood, single: Flags) -> Integers:
    """`single` marks the user's columns that are stored as float32."""
    # Rank does not depend on the sizes of rows, but one huge row would hide all the others.
    weight = levelling_weights(Blocks(coordinates.design, likelihood))
    given, noise = coordinates, None
    aliased: list[int] = []
    for _ in range(_ROUNDS):
        rows = Blocks(coordinates.design, likelihood)
        gram = rows.gram(weight)
        if noise is None:
            noise = _noise(given, np.sqrt(gram.diagonal()), weight.sum(), single)
            is_noise = np.sqrt(gram.diagonal()) <= noise @ given.mixing()
            gram[is_noise] = gram[:, is_noise] = 0.0
        weak, combinations, strong = weak_columns(gram)
        if not len(weak):
            break
        _remove_strong_part(combinations, _products(rows, weight, combinations), gram, strong)
        residuals = _norms(rows, weight, combinations)
        is_aliased = residuals <= np.abs(combinations @ coordinates.mixing().T) @ noise
        aliased += coordinates.kept[weak[is_aliased]].tolist()
        if is_aliased.all():
            break
        coordinates = coordinates.combine(weak[~is_aliased], combinations[~is_aliased])
        coordinates = coordinates.select(np.setdiff1d(np.arange(len(gram)), weak[is_aliased]))
    return np.array(sorted(aliased), dtype=np.intp)


def levelling_weights(rows: Blocks) -> Floats:
    """One for ordinary rows; for far outliers, what brings their squares down to size."""
    design, ones = rows.design, np.ones(rows.design.rows)
    sample = np.abs(design.take(typical_rows(design.rows, rows.likelihood.weight)).toarray())
    sample[sample == 0] = np.nan
    sample.sort(axis=0)
    middle = np.maximum(np.isfinite(sample).sum(axis=0) - 1, 0) // 2
    inverse_squares = np.nan_to_num(sample[middle, np.arange(design.columns)] ** -2.0, posinf=0)
    if not np.any(rows.squares(ones) * inverse_squares > 1e4 * design.rows):
        return ones
    metric = np.diag(inverse_squares / design.columns)
    sizes = rows.joined(lambda block: block.design.quadratic_forms(metric))
    return 1 / np.clip(sizes / 100, 1, 1e200)


def _noise(coordinates: Coordinates, norms: Floats, total_weight: float, single: Flags) -> Floats:
    """For each of the user's columns, the norm of an error too small to be information."""
    centred = np.zeros(len(coordinates.centre))
    centred[coordinates.kept] = norms / coordinates.mixing().sum(axis=0)
    uncentred = centred + np.abs(coordinates.centre) * np.sqrt(total_weight)
    # Text holds 15 digits of a float64. A float32 far from zero is coarse, yet still a column.
    rounding = np.where(single, np.minimum(4e-8 * uncentred, 1e-4 * centred), 4e-15 * uncentred)
    noise: Floats = _NO_RESIDUAL * centred + rounding
    return noise


def _products(rows: Blocks, weight: Floats, combinations: Floats) -> Floats:
    def products(block: Block) -> Floats:
        return block.design.sums(block.design.scores(combinations) * weight[block.rows])

    return rows.total(products, combinations.size)


def _norms(rows: Blocks, weight: Floats, combinations: Floats) -> Floats:
    return np.sqrt(rows.total(lambda b: b.design.scores(combinations) ** 2 @ weight[b.rows]))


def untangled(
    coordinates: Coordinates, likelihood: Likelihood, weight: Floats, strength: Floats
) -> Coordinates:
    """Replace weak columns by their residuals, under these row weights and this ridge."""
    for _ in range(_ROUNDS):
        gram = Blocks(coordinates.design, likelihood).gram(weight)
        Ridge(strength, coordinates.mix).add_to(gram)
        weak, combinations, _ = weak_columns(gram)
        if not len(weak):
            break
        coordinates = coordinates.combine(weak, combinations)
    return coordinates
