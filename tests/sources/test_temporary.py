import os
import shutil
import subprocess
import sys
import tempfile
import time

import psutil
import pyarrow as pa
import pytest

from logitkit.sources import origin
from logitkit.sources.origin import TemporaryFiles

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture
def no_proc(monkeypatch):
    monkeypatch.setattr(origin, "_DESCRIPTORS", "/absent")


def soon(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("named", [False, True])
def test_readers_have_their_own_positions_and_closing_leaves_nothing(named, tmp_path, request):
    if named:
        request.getfixturevalue("no_proc")
    children, files = psutil.Process().children(), TemporaryFiles()
    (path := files.create()).write_bytes(b"abcd")
    with path.open("rb", buffering=0) as first, pa.OSFile(os.fspath(path)) as second:
        assert [first.read(2), second.read(3), first.read(2)] == [b"ab", b"abc", b"cd"]
    assert os.name == "nt" or path.stat().st_mode & 0o777 == 0o600
    files.close()
    assert not list(tmp_path.iterdir())
    assert psutil.Process().children() == children


@linux
def test_the_path_of_a_closed_file_never_reads_a_later_one():
    files = TemporaryFiles()
    old = files.create()
    files.close()
    files.create().write_text("another table")
    with pytest.raises(ValueError, match="closed"):
        old.read_text()
    files.close()


@linux
def test_there_may_be_more_files_than_descriptors(tmp_path):
    import resource

    before, files = resource.getrlimit(resource.RLIMIT_NOFILE), TemporaryFiles()
    limit = 4 * psutil.Process().num_fds() + 40
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, before[1]))
    try:
        paths = [files.create() for _ in range(limit + 1)]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
    for number, path in enumerate(paths):
        path.write_text(str(number))
    assert [int(path.read_text()) for path in paths] == list(range(limit + 1))
    files.close()
    assert not list(tmp_path.iterdir())


def test_named_files_go_with_a_killed_process(tmp_path):
    program = """
from logitkit.sources.origin import TemporaryFiles
files = TemporaryFiles()
files._create_named().write_text("secret")
print(flush=True)
input()
"""
    line, env = [sys.executable, "-c", program], os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as process:
        process.stdout.readline()
        assert [path.read_text() for path in tmp_path.glob("*/*")] == ["secret"]
        process.kill()
    soon(lambda: not list(tmp_path.iterdir()))


def test_a_file_that_windows_cannot_delete_yet_goes_at_the_end(no_proc, tmp_path, monkeypatch):
    files = TemporaryFiles()
    monkeypatch.setattr(shutil, "rmtree", lambda folder, ignore_errors: None)
    path = files.create()
    files.close()
    assert path.exists()
    # As when this process ends.
    origin._waiting.pop().communicate(timeout=30)
    assert not list(tmp_path.iterdir())
