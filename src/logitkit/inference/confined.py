"""The directions of the coefficients that only one cluster, stratum or row informs.

Along such a direction every other unit's score is zero. The scores sum to zero at the optimum, so
that unit's is too, and a sandwich sees no variance there however much there is.

Leaving out each unit in turn would cost a factorisation for each. Instead every unit gets two
pseudo-random numbers, a and b. A direction shares its information among the units, and under those
shares a and b have a variance, which is zero just when one unit has it all. Three reweighted
Hessians give the variances of all directions, however many units there are.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.inference.clusters import hash_keys
from logitkit.objective.blocks import Blocks
from logitkit.parts import Parts

# A share of the information this small is none.
_NEGLIGIBLE = 1e-10
# The relative error of a long sum in a Hessian, with room to spare.
_ROUNDING = 1e-13


def confined_directions(
    parts: Parts[tuple[Blocks, Integers]], coef: Floats, root: Floats
) -> Floats:
    """Orthonormal columns that `root` turns into those directions.

    Each part comes with the key of each row's unit; `root @ root.T` is the inverse information.
    """
    hessians = parts.total(partial(_reweighted_hessians, coef))
    a, b, squares = root.T @ hessians @ root
    scaled = np.sqrt(hessians[0].diagonal())[:, None] * root

    def is_zero(variances: Floats, directions: Floats) -> Any:
        # A direction in which columns nearly cancel magnifies the rounding.
        return variances < _NEGLIGIBLE + _ROUNDING * np.square(scaled @ directions).sum(axis=0)

    # This leaves the directions that stay in the model when their rows are multiplied by a or b.
    variances, axes = np.linalg.eigh(squares - a @ a - b @ b)
    closed = axes[:, is_zero(variances, axes)]
    # Of those, the ones that a merely rescales lie within a single unit.
    means, axes = np.linalg.eigh(closed.T @ a @ closed)
    found = closed @ axes
    variances = np.square(a @ found - found * means).sum(axis=0)
    # A separating direction has no information in any unit, and so a mean of zero.
    return np.asarray(found[:, is_zero(variances, found) & (means > 0.5)])


def _reweighted_hessians(coef: Floats, pair: tuple[Blocks, Integers]) -> Floats:
    """With each row weighted by its unit's a, b and a² + b², where a and b lie from 1 to 2."""
    part, keys = pair
    a, b = 1 + np.array(np.divmod(hash_keys(keys), np.uint64(2**32))) / 2**32

    def hessian(factor: Floats) -> Floats:
        likelihood: Any = part.likelihood
        blocks = Blocks(part.design, replace(likelihood, weight=part.row_weights() * factor))
        return blocks.total(lambda own: own.likelihood.hessian(own.design, coef), len(coef) ** 2)

    return np.array([hessian(factor) for factor in (a, b, a**2 + b**2)])
