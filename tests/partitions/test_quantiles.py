"""Exact quantiles in partitions, against NumPy, and the sharing of passes."""

import operator
import tracemalloc
from functools import partial

import numpy as np
import pytest
from parts_support import in_parts, uneven_runs

from logitkit.partitions import Budget, InMemory, Streamed
from logitkit.partitions.multipass import apply_to, fold, gather, run_passes
from logitkit.partitions.progress import watch_passes
from logitkit.partitions.quantiles import distinct_quantiles, quantiles, round_for_exact_sums

ROWS = 30_000
SHARES = np.r_[0, 0.001, np.arange(1, 7) / 7, 0.5, 1]
SHAPES = {
    "normal": lambda z: z,
    "sorted": np.sort,
    "timestamps": lambda z: 1.7e9 + z,
    "few values": np.round,
    "mostly zero": lambda z: np.where(np.abs(z) < 1, 0.0 * z, z),
    "every magnitude": lambda z: np.sign(z) * 10.0 ** (60 * np.roll(z, 1)),
    "cluster in a spread": lambda z: np.where(z < 0.5, 1 + 1e-11 * z, 10.0 ** (60 * np.roll(z, 1))),
    "each thrice": lambda z: np.tile(z[: ROWS // 3], 3),
    "constant": np.ones_like,
}


def cut(*arrays):
    runs = [slice(0), *uneven_runs(len(arrays[0])), slice(0)]
    return [tuple(array[run] for array in arrays) for run in runs]


def run(inquiry, partitions):
    passes = set()
    with watch_passes(lambda number, _: passes.add(number)):
        return run_passes(inquiry, partitions), len(passes)


def interpolated(x, shares):
    """NumPy's order statistics, joined as R joins them."""
    low, high = (np.quantile(x, shares, method=side) for side in ("lower", "higher"))
    return low + (len(x) - 1) * shares % 1 * (high - low)


@pytest.mark.parametrize("shape", SHAPES)
def test_quantiles_are_those_of_repeated_rows(shape):
    random = np.random.default_rng(0)
    x, repeats = SHAPES[shape](random.normal(size=ROWS)), random.integers(1, 5, ROWS)
    expected = interpolated(x.repeat(repeats), SHARES)
    np.testing.assert_allclose(expected, np.quantile(x.repeat(repeats), SHARES), rtol=1e-12)
    for partitions in (InMemory([(x, 1.0 * repeats)]), in_parts(cut(x, 1.0 * repeats), "10kB")):
        found, passes = run(quantiles(SHARES, partitions.partition_bytes), partitions)
        np.testing.assert_array_equal(found, expected)
    assert passes <= {"few values": 1, "constant": 1, "cluster in a spread": 3}.get(shape, 2)


@pytest.mark.parametrize("shape", SHAPES)
def test_quantiles_of_distinct_values(shape):
    x = SHAPES[shape](np.random.default_rng(1).normal(size=ROWS))
    for partitions in (InMemory([x]), in_parts([own for (own,) in cut(x)], "10kB")):
        found = run_passes(distinct_quantiles(SHARES, partitions.partition_bytes), partitions)
        np.testing.assert_array_equal(found, interpolated(np.unique(x), SHARES))


def test_fractional_weights_give_one_answer_however_the_rows_are_cut():
    random = np.random.default_rng(2)
    x, weight = random.normal(size=ROWS), random.choice([0.9, 1.1, 1.3], ROWS)
    weight, shares = round_for_exact_sums(weight, weight.sum()), np.linspace(0, 1, 200)
    partitions = in_parts(cut(x, weight), "10kB")
    whole = run_passes(quantiles(shares, None), InMemory([(x, weight)]))
    np.testing.assert_array_equal(
        run_passes(quantiles(shares, partitions.partition_bytes), partitions), whole
    )


def test_memory_is_flat():
    def partition(seed):
        return np.random.default_rng(seed).normal(size=10_000), None

    def peak(count):
        partitions = Streamed.of(
            [partial(partition, seed) for seed in range(count)], Budget.of("1MB")
        )
        tracemalloc.start()
        run_passes(quantiles(SHARES, partitions.partition_bytes), partitions)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(200) < 200 * 10_000 * 8 / 5


def spread():
    mean = (yield from fold(np.sum, operator.add)) / 4
    return (yield from fold(lambda x: np.abs(x - mean).max(), max))


def test_inquiries_share_passes():
    partitions = in_parts([np.array([1, 2]), np.array([3, 10])])
    inquiry = gather(spread(), fold(len, operator.add), apply_to(np.square, spread()), gather())
    assert run(inquiry, partitions) == ([6, 4, 71.5, []], 2)


def test_the_first_inquiry_to_be_listed_gives_the_error():
    def failing(passes):
        for _ in range(passes):
            yield from fold(len, operator.add)
        raise ValueError(f"after {passes}")

    with pytest.raises(ValueError, match="after 2"):
        run_passes(gather(failing(2), failing(0)), InMemory([[1]]))
