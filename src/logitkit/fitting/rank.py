"""Repairs to a design matrix whose columns are aliased, nearly collinear or absurdly scaled.

A Gram matrix squares the condition number, so it can only show which columns are weak. Each weak
column's residual on the others is then computed from the rows themselves, as a QR factorisation
would. A residual of rounding size means aliasing; any other takes the column's place.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.centring import weighted_median
from logitkit.fitting.problem import Problem
from logitkit.fitting.reparametrisation import Reparametrisation
from logitkit.objective.cholesky import SAFE_RANGE, Cholesky
from logitkit.objective.penalties import Ridge
from logitkit.objective.rows import Block, Blocks, Rows
from logitkit.partitions import Partitions

# A column is weak if the earlier ones explain all of it but this share.
_WEAK = 1e-3
# R's glm takes a residual this small, beside its column, for none.
_NO_RESIDUAL = 1e-11
# Each round gains six digits or more.
_ROUNDS = 4


def find_weak_columns(gram: Floats, share: float = _WEAK) -> tuple[Integers, Floats, Integers]:
    """Find the columns that earlier ones nearly explain. Return them, a row of weights for each
    that gives its residual on the other, strong columns, and the strong columns.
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


def rescale(reparam: Reparametrisation, strength: Floats) -> Reparametrisation:
    """Bring to unit size the columns whose squares would overflow or vanish."""
    partitions = reparam.rows.partitions
    squares = partitions.total(sum_squares) + strength
    extreme = np.flatnonzero(~((SAFE_RANGE[0] * 1e20 < squares) & (squares < SAFE_RANGE[1] / 1e20)))
    if not len(extreme):
        return reparam
    sizes = np.max(partitions.each(partial(_largest, extreme)), axis=0)
    extreme, sizes = extreme[sizes > 0], sizes[sizes > 0]
    combinations = np.zeros((len(extreme), len(squares)))
    combinations[np.arange(len(extreme)), extreme] = 2.0 ** -np.round(np.log2(sizes))
    return reparam.combine(extreme, combinations)


def sum_squares(partition: Blocks) -> Floats:
    return partition.gram_diagonal(np.ones(partition.design.rows))


def _largest(columns: Integers, partition: Blocks) -> Floats:
    return np.array([np.abs(partition.design.select(j).toarray()).max() for j in columns[:, None]])


def drop_aliased(reparam: Reparametrisation, problem: Problem, among: Flags) -> Reparametrisation:
    """Drop each of the columns marked `among` that depends on earlier marked ones."""
    if not among.any():
        return reparam
    single = np.concatenate([np.zeros(int(problem.intercept), dtype=bool), problem.single])
    aliased, null_space, spread = _find_aliased(reparam.select(np.flatnonzero(among)), single)
    if not len(aliased):
        return reparam
    if len(aliased) == len(among):
        raise ValueError("Every column is zero and there is no intercept: nothing to fit.")
    kept = reparam.select(np.setdiff1d(reparam.kept, aliased))
    return replace(kept, null_space=null_space, spread=spread)


def _find_aliased(reparam: Reparametrisation, single: Flags) -> tuple[Integers, Floats, Floats]:
    """The aliased columns, with `Reparametrisation.null_space` and `Reparametrisation.spread`.

    `single` marks the user's columns that are stored as float32.
    """
    # Rank does not depend on the sizes of rows, but one huge row would hide all the others.
    if (weight := levelling_weights(reparam.rows)) is None:
        weight = reparam.rows.weights().map(np.ones_like)
    given, noise = reparam, None
    aliased: list[int] = []
    norms, total_weight = np.zeros(len(given.centre)), float(weight.total(np.sum))
    relations = [np.empty((0, len(norms)))]
    for _ in range(_ROUNDS):
        rows = reparam.rows
        gram = rows.total_with(weight, Blocks.gram)
        if noise is None:
            norms[given.kept] = np.sqrt(gram.diagonal()) / given.mixing().sum(axis=0)
            noise = _noise(norms, np.abs(given.centre) * np.sqrt(total_weight), single)
            is_noise = np.sqrt(gram.diagonal()) <= noise @ given.mixing()
            gram[is_noise] = gram[:, is_noise] = 0.0
        weak, combinations, strong = find_weak_columns(gram)
        if not len(weak):
            break
        products = rows.total_with(weight, partial(_products, combinations))
        _remove_strong_part(combinations, products, gram, strong)
        residuals = np.sqrt(rows.total_with(weight, partial(_squares, combinations)))
        on_given = combinations @ reparam.mixing().T
        is_aliased = residuals <= np.abs(on_given) @ noise
        relations.append(on_given[is_aliased])
        aliased += reparam.kept[weak[is_aliased]].tolist()
        if is_aliased.all():
            break
        reparam = reparam.combine(weak[~is_aliased], combinations[~is_aliased])
        reparam = reparam.select(np.setdiff1d(np.arange(len(gram)), weak[is_aliased]))
    order = np.argsort(aliased)
    spread = norms / np.sqrt(total_weight)
    return np.array(aliased, dtype=np.intp)[order], np.vstack(relations)[order], spread


def levelling_weights(rows: Rows) -> Partitions[Floats] | None:
    """Row weights that shrink far outliers to ordinary size; None if there can be no such rows."""
    sizes, counts, squares = np.stack(rows.partitions.each(_typical_sizes), axis=1)
    inverse_squares = np.nan_to_num(weighted_median(sizes, counts) ** -2.0, posinf=0)
    if not np.any(squares.sum(axis=0) * inverse_squares > 1e4 * rows.count):
        return None
    return rows.partitions.map(partial(_level_rows, inverse_squares / rows.columns))


def _typical_sizes(partition: Blocks) -> Floats:
    """For each column: the median size of entries that are not zero, roughly how many those are,
    and the sum of squares.
    """
    design = partition.design
    sample = np.abs(design.take(partition.likelihood.typical_rows(design.rows)).toarray())
    sample[sample == 0] = np.nan
    sample.sort(axis=0)
    counts = np.isfinite(sample).sum(axis=0)
    sizes = sample[np.maximum(counts - 1, 0) // 2, np.arange(design.columns)]
    return np.stack([sizes, counts * design.rows, sum_squares(partition)])


def _level_rows(inverse_squares: Floats, partition: Blocks) -> Floats:
    metric = np.diag(inverse_squares)
    sizes = partition.concatenate(lambda block: block.design.quadratic_forms(metric))
    return 1 / np.clip(sizes / 100, 1, 1e200)


def _noise(centred: Floats, centre: Floats, single: Flags) -> Floats:
    """For each of the user's columns, the norm of an error too small to be information.

    `centred` and `centre` are the norms of the column's two parts.
    """
    uncentred = centred + centre
    # Text holds 15 digits of a float64. A float32 far from zero is coarse, yet still a column.
    rounding = np.where(single, np.minimum(4e-8 * uncentred, 1e-4 * centred), 4e-15 * uncentred)
    return np.asarray(_NO_RESIDUAL * centred + rounding)


def _products(combinations: Floats, partition: Blocks, weight: Floats) -> Floats:
    def products(block: Block) -> Floats:
        return block.design.rmatvec(block.design.matvec(combinations) * weight[block.rows])

    return partition.total(products, combinations.size)


def _squares(combinations: Floats, partition: Blocks, weight: Floats) -> Floats:
    return partition.total(
        lambda block: block.design.matvec(combinations) ** 2 @ weight[block.rows]
    )


def orthogonalise(
    reparam: Reparametrisation, weight: Partitions[Floats], strength: Floats
) -> Reparametrisation:
    """Replace weak columns by their residuals, under these row weights and this ridge."""
    for _ in range(_ROUNDS):
        gram = reparam.rows.total_with(weight, Blocks.gram)
        Ridge(strength, reparam.mix).add_to(gram)
        weak, combinations, _ = find_weak_columns(gram)
        if not len(weak):
            break
        reparam = reparam.combine(weak, combinations)
    return reparam
