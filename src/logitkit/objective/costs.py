"""The cost model: the estimates of work by which a fit chooses among its methods.

Costs are counted in passes, where a pass is one evaluation of the loss and its gradient. They
come from the data's shape and never from a clock, so the same problem always takes the same steps.
"""

from logitkit.objective.rows import Rows

# The most coefficients whose Hessian is ever formed: 200 MB, and a second or so to factorise.
LARGEST_HESSIAN = 5000
# The same for a lasso's preconditioner, which is factorised again as the active set changes: 72 MB.
LARGEST_PRECONDITIONER = 3000
# A Hessian this cheap is taken at every step, as it saves about as many quasi-Newton steps.
CHEAP_HESSIAN = 2.5
# The same for a lasso, where it also spares conjugate gradients a pass for each product.
CHEAP_LASSO_HESSIAN = 4
# From so many dense columns on, Hessians are most of a pilot fit, and it tries single precision.
ROUGH_GRAM_COLUMNS = 150
# Fisher's discriminant costs one more Hessian, and is tried only where that is cheaper than this.
DISCRIMINANT_HESSIAN = 10
# Conjugate gradients usually take about this many passes where Cholesky steps take two Hessians.
CG_PASSES = 60
# They multiply by a 16-bit copy of a dense X that has more entries than this. The copy takes about
# two passes, and each product this share of one.
QUANTISED_ENTRIES, QUANTISED_PRODUCT = 1e6, 0.3
# A lasso fit usually takes about this many with a diagonal preconditioner.
LASSO_PASSES = 100
# Fetching rows from disk or a cluster makes a pass about this many times as long.
FETCHING = 4.0
# Python's overhead in one call, counted as multiplications.
OVERHEAD = 100_000
# Each of Firth's steps takes a Hessian and every row's leverage. These limits allow a few minutes.
MOST_FIRTH_COEFFICIENTS, MOST_FIRTH_WORK = 2000, 5e10


def hessian_work(rows: Rows) -> float:
    """Roughly how many passes in memory take as long as forming and factorising the Hessian."""
    predictors, width = rows.likelihood.predictors, rows.row_entries
    # In multiplications at the speed of a pass, which is slower once the rows outgrow the cache.
    # Dense products are faster, and scattered writes slower.
    speed = 3 if width <= rows.columns / 2 else 20 if rows.entries < 1e6 else 50
    gram = rows.entries * (2 + width / speed)
    hessian = gram * predictors * (predictors + 1) / 2 + rows.size**3 / 30
    return (hessian + OVERHEAD) / (rows.entries * (1 + predictors) / 2 + OVERHEAD)


def _product_work(rows: Rows) -> float:
    """The multiplications in a multinomial Hessian's product. Under 16 classes, reading is most."""
    return 2 * rows.entries * max(rows.likelihood.predictors, 16) + 100 * OVERHEAD


def gram_sample(rows: Rows, groups: int) -> float:
    """How many rows to draw for each of so many covariances that precondition those products.

    A few rows for each column give the spectrum to within a small factor. More are drawn while all
    the covariances cost under a product and a half.
    """
    affordable = 3 * _product_work(rows) / rows.row_entries**2 / groups
    return min(max(affordable, (8 if groups == 1 else 4) * rows.columns), rows.count)


def class_block_costs(rows: Rows) -> list[float]:
    """In products, the cost of one covariance for all classes, and then of one for each class.

    Either is left out if it would take more memory than 64 MB and than a quarter of X.
    """
    classes, columns, costs = rows.likelihood.predictors, rows.columns, []
    # With many more columns than that, solving with the blocks would outlast a product.
    if classes == 1 or columns > min(LARGEST_PRECONDITIONER, 2 * rows.entries / columns + 100):
        return []
    room = max(rows.entries / 4, 8e6)
    for groups in (1, classes) if rows.partitions.in_memory else (1,):
        if (factors := max(groups, 2)) * columns**2 > room:
            break
        # A class's own curvature lies in so few rows that about half the sample is drawn.
        grams = groups * gram_sample(rows, groups) * rows.row_entries**2 / (2 if groups == 1 else 4)
        work = grams + factors * columns**3 / 3
        costs.append(1 + work / _product_work(rows))
    return costs
