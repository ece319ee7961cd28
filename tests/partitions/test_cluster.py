import gc
import os
import pickle
import signal
import socket
import sys
import time
from dataclasses import dataclass
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest

import logitkit
from logitkit.partitions import Streamed, connection, threads
from logitkit.partitions.cluster import Distributed
from logitkit.partitions.progress import watch_passes

VALUES = [np.arange(k, 3 * k + 1.0) for k in range(7)]


@dataclass
class Rows:
    """A class whose size Dask cannot tell."""

    X: np.ndarray


def spread(values, client=None):
    return Distributed.of([lambda value=value: value for value in values], client)


def drawn(seed, rows=1000):
    """Of such different sizes that the order of a sum shows in its last digits."""
    rng = np.random.default_rng(seed)
    return Rows(rng.normal(size=(rows, 10)) * 10 ** rng.uniform(-3, 3))


def stored_rows(count, rows=1000):
    return Distributed.of([partial(drawn, seed, rows) for seed in range(count)]).persist(type)[0]


def column_sums(partition):
    return partition.X.sum(axis=0)


def soon(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def transfers(client):
    """The name and size of everything that one worker has fetched from another."""
    logs = client.run(lambda dask_worker: list(dask_worker.transfer_incoming_log))
    return {(w, *sent) for w, log in logs.items() for each in log for sent in each["keys"].items()}


@pytest.fixture
def tasks(cluster, local_cluster):
    """What the scheduler knows of, starting from nothing."""
    gc.collect()
    soon(lambda: not local_cluster.scheduler.tasks)
    return local_cluster.scheduler.tasks


@pytest.mark.parametrize("count", [1, 8, 9, 70])
def test_results_come_in_the_order_of_the_partitions(cluster, count):
    partitions, expected = spread(range(count)), [str(k) for k in range(count)]
    assert partitions.each(str) == list(partitions.results(str)) == expected
    assert partitions.map(str).fold(lambda text: [text], list.__add__) == expected
    assert partitions.total(int) == count * (count - 1) // 2


def test_no_partitions_give_no_results(cluster):
    none = spread(VALUES).select([])
    assert none.each(len) == list(none.results(len)) == none.persist(len)[1] == []


def test_changes_fuse_into_one_task_for_each_partition(cluster, tasks):
    first, second = spread(VALUES).map(len).persist(int)[0], spread(VALUES).map(min).persist(int)[0]
    pairs = first.zip(second.map(int)).with_values("abcdefg").select([1, 4]).map(list)

    def executed():
        return sum(cluster.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = executed()
    assert pairs.each(tuple) == [((3, 1), "b"), ((9, 4), "e")]
    assert executed() - before == 2


def test_values_that_look_like_dask_tasks_stay_values(cluster):
    values = [(len, "abc"), [(sum, [1, 2])], {"a": (1, 2)}, None]
    assert spread(values).with_values(values).each(list) == [[value, value] for value in values]


def test_tasks_run_on_the_workers_and_keep_to_their_thread(cluster):
    seen = spread(range(4)).each(lambda _: (os.getpid(), threads._inside_task.get()))
    workers = cluster.run(os.getpid).values()
    assert all(pid in workers and run_alone for pid, run_alone in seen)


def test_regrouping_sends_each_piece_to_its_group(cluster):
    groups = spread(VALUES).shuffle(lambda x: [x[x % 3 == k] for k in range(3)], 3)
    whole = np.concatenate(VALUES)
    np.testing.assert_equal(groups.each(np.concatenate), [whole[whole % 3 == k] for k in range(3)])


def test_kept_partitions_are_made_once_and_go_with_their_last_reference(tasks):
    kept, notes = Distributed.of([partial(os.urandom, 8)] * 5).persist(bytes.hex)
    changed = kept.map(bytes.hex)
    del kept
    assert changed.each(str) == notes
    del changed
    soon(lambda: not tasks)


def test_dask_knows_the_size_of_kept_partitions(cluster, tasks):
    partitions = stored_rows(3, rows=10_000)
    sizes = [size for key, size in cluster.nbytes(summary=False).items() if "-partition-" in key[0]]
    assert sizes == pytest.approx([800_000] * len(partitions), rel=0.01)


@pytest.mark.parametrize("length", [10, 100_000])
def test_passes_move_no_rows_and_a_large_function_once(cluster, length):
    partitions, coef = stored_rows(12, rows=20_000), np.ones(length)
    expected = sum(drawn(seed, 20_000).X.sum() for seed in range(12))
    before = transfers(cluster)
    for _ in range(3):
        assert partitions.total(lambda partition: (partition.X @ coef[:10]).sum()) == pytest.approx(
            expected
        )
    large = [key[0] for _, key, size in transfers(cluster) - before if size > 10_000]
    assert all("-function-" in name for name in large)
    assert len(large) == len(set(large)) == (3 if length > 10 else 0)


def test_a_function_past_dasks_warning_size_is_sent_quietly(cluster):
    table = np.arange(1_500_000.0)
    assert list(spread([5, 7]).results(lambda k: table[k])) == [5, 7]


def test_a_worker_killed_in_a_pass_changes_no_digit(cluster, tmp_path):
    def sums_after_one_death(numbered):
        partition, number = numbered
        if number == 11 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return column_sums(partition)

    groups = stored_rows(4).shuffle(lambda partition: np.array_split(partition.X, 20), 20)
    partitions = groups.map(lambda pieces: Rows(np.concatenate(pieces))).persist(type)[0]
    del groups
    before = partitions.total(column_sums)
    np.testing.assert_allclose(before, sum(column_sums(drawn(seed)) for seed in range(4)))
    np.testing.assert_array_equal(
        partitions.with_values(range(20)).total(sums_after_one_death), before
    )
    assert int((tmp_path / "killed").read_text()) not in cluster.run(os.getpid).values()
    np.testing.assert_array_equal(partitions.total(column_sums), before)


def test_the_order_of_a_fold_is_fixed_by_the_number_of_partitions(cluster):
    def bracketed(delays):
        numbered = spread(delays).with_values(range(len(delays)))
        return numbered.fold(
            lambda partition: time.sleep(partition[0]) or partition[1], lambda *pair: pair
        )

    left, right = (((0, 1), 2), 3), ((((4, 5), 6), 7), 8)
    assert bracketed([0.1] + [0] * 8) == bracketed([0] * 8 + [0.1]) == (left, right)


def test_a_slow_reader_holds_back_the_workers(tasks, tmp_path):
    results = spread(range(100)).results(lambda k: (tmp_path / str(k)).touch())
    next(results)
    soon(lambda: all(task.state == "memory" for task in list(tasks.values())))
    assert len(list(tmp_path.iterdir())) <= 24
    results.close()
    soon(lambda: not tasks)


@pytest.mark.parametrize(
    "run",
    [
        lambda partitions, task: partitions.each(task),
        lambda partitions, task: list(partitions.results(task)),
        lambda partitions, task: partitions.total(task),
        lambda partitions, task: partitions.persist(task),
        lambda partitions, task: partitions.shuffle(lambda partition: [task(partition)], 1),
    ],
)
def test_an_error_arrives_as_it_is_and_leaves_nothing_behind(tasks, run):
    partitions = spread([*"123", "three", *"456789"])
    with pytest.raises(ValueError, match=r"^invalid literal for int.*'three'$") as caught:
        run(partitions, int)
    soon(lambda: not tasks)
    assert caught.type is ValueError


def test_an_error_does_not_wait_for_the_other_partitions(cluster, tmp_path):
    def task(number):
        if number:
            raise KeyError(number)
        soon((tmp_path / "go").exists)
        (tmp_path / "finished").touch()

    with pytest.raises(KeyError):
        spread(range(8)).total(task)
    assert not (tmp_path / "finished").exists()
    (tmp_path / "go").touch()


def test_ctrl_c_cancels_the_rest_of_the_pass(tasks, tmp_path):
    me = os.getpid()

    def task(number):
        (tmp_path / str(number)).touch()
        try:
            (tmp_path / "interrupted").touch(exist_ok=False)
        except FileExistsError:
            time.sleep(0.1)
        else:
            os.kill(me, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            spread(range(100)).each(task)
    finally:
        signal.signal(signal.SIGINT, previous)
    soon(lambda: not tasks)
    assert len(list(tmp_path.iterdir())) < 50


def test_each_pass_is_reported_from_start_to_end(cluster):
    seen, partitions = [], spread([1, 2])
    with watch_passes(lambda number, share: seen.append((number, share))):
        (
            partitions.total(int),
            partitions.each(int),
            list(partitions.results(int)),
            partitions.persist(int),
        )
        partitions.shuffle(lambda k: [k, k], 2)
    assert seen == [(number, share) for number in range(1, 6) for share in (0, 0.5, 1)]


def test_the_partitions_cannot_be_pickled_or_used_in_a_task(cluster):
    partitions = spread(VALUES)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(partitions)
    with pytest.raises(TypeError, match="cannot be pickled"):
        partitions.each(lambda _: len(partitions))


@pytest.fixture(params=[Distributed, Streamed])
def kind(request):
    """With a cluster, and with none."""
    if request.param is Distributed:
        request.getfixturevalue("cluster")
    return request.param


def test_loaders_run_with_or_without_a_cluster(kind):
    partitions = spread(VALUES)
    assert isinstance(partitions, kind)
    assert not partitions.in_memory
    assert partitions.total(len) == 49


@pytest.mark.parametrize("persisted", [False, True])
def test_the_blocks_of_an_array_become_partitions(kind, persisted):
    X = da.arange(40, chunks=7) * 2
    X = X.persist() if persisted else X
    partitions = Distributed.of_collection(X.to_delayed())
    del X
    assert isinstance(partitions, kind)
    assert partitions.fold(list, list.__add__) == list(range(0, 80, 2))


def test_a_shuffled_frame_is_computed_once_for_all_passes(kind, tmp_path):
    def load(number):
        (tmp_path / str(number)).touch(exist_ok=False)
        return pd.DataFrame({"row": np.arange(50) + 50 * number, "key": np.arange(50) % 7})

    frame = dd.from_map(load, range(4), meta={"row": int, "key": int}).shuffle("key")
    rows = Distributed.of_collection(frame.to_delayed()).map(
        lambda partition: list(partition["row"])
    )
    assert rows.total(list) == rows.total(list)
    assert sorted(rows.total(list)) == list(range(200))


def test_an_error_in_a_collection_arrives_as_it_is(kind):
    with pytest.raises(ValueError, match="'three'"):
        Distributed.of_collection([dask.delayed(int)(text) for text in ["1", "three"]]).total(int)


def test_a_connection_is_current_within_its_block_only(local_cluster):
    with connection.connect(local_cluster.scheduler_address) as client:
        assert spread(VALUES).total(len) == 49
        assert distributed.default_client() is client
    assert client.status == "closed"
    assert isinstance(spread(VALUES), Streamed)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connection, "_PATIENCE_SECONDS", 1)


@pytest.mark.parametrize("listening", [False, True])
def test_an_address_where_no_scheduler_answers_is_named(impatient, listening):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listening:
            ours.listen()
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(ValueError, match=f"No Dask scheduler answers at {address}"):
            connection.connect(address).__enter__()


@pytest.mark.parametrize("address", ["", None, 8786, "pigeon://loft", "127.0.0.1:port"])
def test_what_is_no_address_is_refused(impatient, address):
    with pytest.raises(ValueError, match="scheduler must be an address"):
        connection.connect(address).__enter__()


def test_a_cluster_without_workers_is_refused(impatient):
    with (
        distributed.LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as empty,
        pytest.raises(ValueError, match=r"has no workers.*dask worker"),
    ):
        connection.connect(empty.scheduler_address).__enter__()


def test_a_missing_extra_is_named(monkeypatch, local_cluster):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ValueError, match=r"pip install 'logitkit\[dask\]'"):
        connection.connect(local_cluster.scheduler_address).__enter__()


def test_another_version_on_the_workers_is_refused(cluster, monkeypatch):
    theirs = logitkit.__version__
    monkeypatch.setattr(logitkit, "__version__", "99")
    with pytest.raises(ValueError, match=f"worker .* has logitkit {theirs}.*logitkit 99"):
        spread(VALUES)


def test_a_worker_without_logitkit_is_refused(cluster):
    def hide():
        sys.modules["hidden"], sys.modules["logitkit"] = __import__("logitkit"), None

    cluster.run(hide)
    try:
        with pytest.raises(ValueError, match=r"worker .* has no logitkit"):
            spread(VALUES)
    finally:
        cluster.run(lambda: sys.modules.update(logitkit=sys.modules.pop("hidden")))
