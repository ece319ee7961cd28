import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

from logitkit.partitions import threads as pool


def blas_threads():
    return [i["num_threads"] for i in threadpoolctl.threadpool_info() if i["user_api"] == "blas"]


def test_results_keep_the_order_of_the_items():
    assert pool.run(lambda item: item * item, range(200)) == [i * i for i in range(200)]


def test_a_task_may_use_the_pool_itself():
    assert pool.run(lambda n: sum(pool.run(abs, range(n))), range(2, 6)) == [1, 3, 6, 10]


def test_a_tasks_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        pool.run(lambda item: 1 / (item - 30), range(50))


def test_omp_num_threads_of_one_keeps_work_on_the_calling_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert set(pool.run(lambda _: threading.get_ident(), range(500))) == {threading.get_ident()}


def test_blas_is_held_to_one_thread_until_the_last_user_leaves():
    with pool.numeric_context():
        pass
    with threadpoolctl.threadpool_limits(2, user_api="blas"):
        before = blas_threads()
        with pool.numeric_context():
            with pool.numeric_context():
                pass
            assert set(blas_threads()) == {1}
        assert blas_threads() == before


@pytest.fixture
def two_blas_threads():
    """Set on a thread that then ends, so that none owns OpenBLAS's limit."""
    with pool.numeric_context():
        pass

    def limit(limits):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(threadpoolctl.threadpool_limits, limits).result()

    before = threadpoolctl.threadpool_info()
    limit({"blas": 2})
    if set(blas_threads()) != {2}:
        pytest.skip("needs a BLAS with one limit for the process")
    yield
    limit(before)


def test_the_last_thread_to_leave_restores_blas_though_another_came_first(two_blas_threads):
    first = pool.numeric_context()
    with ThreadPoolExecutor(1) as other:
        other.submit(first.__enter__).result()
        with pool.numeric_context():
            other.submit(first.__exit__, None, None, None).result()
            assert set(blas_threads()) == {1}
        assert set(blas_threads()) == {2}


def test_the_user_can_still_limit_blas_after_work_on_another_thread(two_blas_threads):
    with ThreadPoolExecutor(1) as other:
        other.submit(pool.run_alone, abs, 1).result()
        with threadpoolctl.threadpool_limits(1, user_api="blas"):
            assert set(blas_threads()) == {1}


def test_blas_is_limited_while_the_users_thread_owns_the_limit(two_blas_threads):
    with threadpoolctl.threadpool_limits(2, user_api="blas"), ThreadPoolExecutor(1) as other:
        assert other.submit(pool.run_alone, lambda _: set(blas_threads()), None).result() == {1}
        assert set(blas_threads()) == {2}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_fit_has_the_users_blas_limit(two_blas_threads):
    with pool.numeric_context():
        if (child := os.fork()) == 0:
            try:
                os._exit(min(blas_threads()))
            finally:
                os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2


class LikeMkl(threading.local):
    internal_api, limit = "mkl", 8

    def get_num_threads(self):
        return self.limit

    def set_num_threads(self, limit):
        self.limit = limit


def test_a_limit_for_each_thread_is_set_and_restored_on_each(monkeypatch):
    library, threads = LikeMkl(), pool._cores()
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threadpoolctl.ThreadpoolController, "select", lambda self, **_: library)
    library.lib_controllers = [library]
    found = pool._find_blas.__wrapped__()
    monkeypatch.setattr(pool, "_find_blas", lambda: found)
    together = threading.Barrier(threads, timeout=30)

    def look(_):
        together.wait()
        return library.limit

    assert pool.run(look, range(2 * threads)) == [1] * 2 * threads
    assert library.limit == 8
    assert list(pool._executor().map(look, range(threads))) == [8] * threads


def test_overflow_in_any_thread_is_silent():
    assert pool.run(lambda x: np.exp(np.float64(x)), [1000.0] * 64) == [np.inf] * 64
