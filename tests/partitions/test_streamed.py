import errno
import io
import mmap
import os
import tempfile
import threading

import numpy as np
import pytest
from parts_support import in_parts

from logitkit.partitions import Budget, InMemory, Streamed
from logitkit.partitions.disk import Spool
from logitkit.partitions.progress import watch_passes

VALUES = [np.arange(k, 3 * k + 1.0) for k in range(7)]


@pytest.fixture(params=[InMemory, in_parts])
def partitions(request):
    return request.param(VALUES)


def test_results_come_in_the_order_of_the_partitions(partitions):
    assert partitions.map(len).fold(lambda n: [n], list.__add__) == [1, 3, 5, 7, 9, 11, 13]
    assert partitions.total(np.sum) == np.concatenate(VALUES).sum()


def test_partitions_pair_up_and_can_be_picked(partitions):
    pairs = partitions.map(len).zip(partitions.map(min)).with_values("abcdefg").select([1, 4])
    assert pairs.each(lambda partition: partition) == [((3, 1), "b"), ((9, 4), "e")]


def test_regrouping_sends_each_piece_to_its_group(partitions):
    groups = partitions.shuffle(lambda x: [x[x % 3 == k] for k in range(3)], 3).each(np.concatenate)
    whole = np.concatenate(VALUES)
    for k, group in enumerate(groups):
        np.testing.assert_array_equal(group, whole[whole % 3 == k])


def test_kept_partitions_are_made_once():
    made = []
    loaders = [lambda x=x: made.append(1) or x for x in VALUES]
    kept, notes = Streamed.of(loaders, Budget.of("1MB")).persist(len)
    assert notes == kept.each(len) == kept.each(len)
    assert len(made) == len(VALUES)


def test_only_a_few_partitions_are_loaded_at_once():
    lock, loaded, most = threading.Lock(), [0], [0]

    def load():
        with lock:
            loaded[0] += 1
            most[0] = max(most[0], loaded[0])

    budget = Budget.of("1MB")
    for _ in Streamed.of([load] * 50, budget).results(lambda partition: partition):
        with lock:
            loaded[0] -= 1
    assert most[0] <= budget.partitions_at_once


def test_each_pass_is_reported_from_start_to_end():
    seen = []
    with watch_passes(lambda number, share: seen.append((number, share))):
        for _ in range(2):
            in_parts([1, 2]).each(str)
        InMemory([1, 2]).each(str)
    assert seen == [(1, 0), (1, 0.5), (1, 1), (2, 0), (2, 0.5), (2, 1)]


@pytest.mark.parametrize("length", [0, 5, 300_000])
def test_a_spool_gives_back_what_it_was_given(length, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    values = [{"x": np.arange(length + 0.0), "y": np.ones((3, k), order="F")} for k in range(3)]
    spool = Spool()
    for value, load in [(value, spool.add(value)) for value in values]:
        np.testing.assert_equal(load(), value)
    assert not list(tmp_path.iterdir())


def test_a_mapping_that_moves_the_position_as_on_windows_spoils_no_write(tmp_path, monkeypatch):
    real_map, readers = mmap.mmap, []

    def map_from_start(descriptor, *args, **options):
        os.lseek(descriptor, 0, os.SEEK_SET)
        return real_map(descriptor, *args, **options)

    class Interrupted(io.FileIO):
        def write(self, data):
            if readers:
                (reader := readers.pop()).start()
                reader.join(0.1)
            return super().write(data)

    monkeypatch.setattr(mmap, "mmap", map_from_start)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Interrupted(tmp_path / "t", "w+"))
    spool, large = Spool(), np.arange(300_000.0)
    load = spool.add(large)
    readers.append(reader := threading.Thread(target=load))
    assert spool.add("small")() == "small"
    reader.join()
    np.testing.assert_array_equal(load(), large)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")  # noqa: PTH110
def test_a_full_disk_is_named_and_the_file_is_closed(monkeypatch):
    with open("/dev/full", "r+b", buffering=0) as full:  # noqa: PTH123
        monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: full)
        with pytest.raises(ValueError, match=f"{os.strerror(errno.ENOSPC)}.*TMPDIR"):
            in_parts(VALUES).persist(len)
        assert full.closed


@pytest.mark.parametrize(
    ("memory", "size"),
    [("500MB", 5e8), ("1.5 gb", 1.5e9), ("2GiB", 2**31), ("64k", 64e3), (10**6, 1e6), (2e9, 2e9)],
)
def test_sizes_are_read_as_people_write_them(memory, size):
    assert Budget.of(memory).bytes == size


@pytest.mark.parametrize("memory", ["500", "lots", "-1GB", 0, True, "1,5GB", float("nan")])
def test_other_sizes_are_refused(memory):
    with pytest.raises(ValueError, match=r"memory must be a size.*500MB"):
        Budget.of(memory)
