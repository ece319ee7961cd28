from types import SimpleNamespace

import psutil
import pytest

from logitkit.partitions import Budget, budget

GB = 10**9
NO_LIMIT = 9223372036854771712


@pytest.fixture
def free(tmp_path, monkeypatch):
    """The gigabytes free under these groups, on a machine that has 20 of its 64 left."""
    machine = SimpleNamespace(total=64 * GB, available=20 * GB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    monkeypatch.setattr(budget, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(budget, "_MOUNT", tmp_path / "fs")

    def measure(membership, groups):
        if membership is not None:
            (tmp_path / "cgroup").write_text(membership + "\n")
        for group, files in groups.items():
            (folder := tmp_path / "fs" / group).mkdir(parents=True, exist_ok=True)
            for name, text in files.items():
                (folder / f"memory.{name}").write_text(f"{text}\n")
        return budget.free_memory() / GB

    return measure


def stat(**sizes):
    return "\n".join(f"{name} {size * GB}" for name, size in sizes.items())


def v2(limit, used, **sizes):
    return {"max": limit * GB if limit else "max", "current": used * GB, "stat": stat(**sizes)}


def v1(limit, used, **sizes):
    limit = limit * GB if limit else NO_LIMIT
    return {"limit_in_bytes": limit, "usage_in_bytes": used * GB, "stat": stat(**sizes)}


@pytest.mark.parametrize(
    ("membership", "groups", "expected"),
    [
        pytest.param(None, {}, 20, id="not Linux"),
        pytest.param("0::/a/b", {}, 20, id="not mounted"),
        pytest.param("0::/a", {"a": v2(None, 50)}, 20, id="no limit"),
        pytest.param("0::/a", {"a": v2(40, 1)}, 20, id="the machine is tighter"),
        pytest.param("0::/", {"": v2(4, 1)}, 3, id="container"),
        pytest.param("0::/a/b:c", {"a": v2(4, 1), "a/b:c": v2(None, 1)}, 3, id="parent"),
        pytest.param("0::/a/b", {"a": v2(9, 1), "a/b": v2(3, 1), "a/c": v2(1, 0)}, 2, id="own"),
        pytest.param("0::/a/b", {"a": v2(9, 8), "a/b": v2(3, 1)}, 1, id="busy siblings"),
        pytest.param("0::/a", {"a": v2(9, 1) | {"high": 5 * GB}}, 4, id="throttled"),
        pytest.param("0::/a", {"a": v2(2, 3)}, 0, id="over the limit"),
        pytest.param(
            "0::/a",
            {"a": v2(9, 9, file=7, shmem=2, active_file=1, inactive_file=4)},
            5,
            id="cache is free, shared memory is not",
        ),
        pytest.param(
            "5:cpu:/other\n4:cpuset,memory:/slurm/job/step\n0::/",
            {
                "memory": v1(None, 40),
                "memory/other": v1(1, 0),
                "memory/slurm/job": v1(8, 7, inactive_file=0, total_inactive_file=3),
                "memory/slurm/job/step": v1(None, 7),
            },
            4,
            id="version 1",
        ),
        pytest.param("4:memory:/docker/1f", {"memory": v1(4, 1)}, 3, id="host's path"),
        pytest.param(
            "4:memory:/docker/1f/job",
            {"memory": v1(9, 1), "memory/job": v1(3, 1)},
            2,
            id="group within a container",
        ),
    ],
)
def test_free_memory_is_what_the_tightest_group_has_left(free, membership, groups, expected):
    assert free(membership, groups) == expected
    assert Budget.of(None).bytes == max(expected * GB // 2, 10_000)


def test_the_process_stands_in_for_a_group_that_tells_no_usage(free, monkeypatch):
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=GB))
    assert free("0::/", {"": {"max": 4 * GB}}) == 3
