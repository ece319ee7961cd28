import threading

import numpy as np
import pytest
import threadpoolctl

from logitkit.kernels import pool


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
    with pool.arithmetic():
        pass
    with threadpoolctl.threadpool_limits(2, user_api="blas"):
        before = blas_threads()
        with pool.arithmetic():
            with pool.arithmetic():
                pass
            assert set(blas_threads()) == {1}
        assert blas_threads() == before


def test_overflow_in_any_thread_is_silent():
    assert pool.run(lambda x: np.exp(np.float64(x)), [1000.0] * 64) == [np.inf] * 64
