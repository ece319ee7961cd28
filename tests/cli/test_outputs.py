import errno
import os
from pathlib import Path

import pytest

from logitkit.cli.outputs import check_writable
from logitkit.files import replace_atomically


def test_a_forbidden_folder_is_tried_once(tmp_path, monkeypatch):
    """On Windows it passes `os.access`, and then `tempfile` tries name after name."""
    tries = []

    def forbid(path, *_):
        tries.append(path)
        assert len(tries) == 1
        raise PermissionError(errno.EACCES, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", forbid)
        with pytest.raises(ValueError, match=r"Cannot write .*m.json: Permission denied"):
            check_writable(tmp_path / "m.json")


def test_the_check_leaves_no_file(tmp_path):
    (folder := tmp_path / "empty").mkdir()
    check_writable(folder / "m.json")
    assert not list(folder.iterdir())


def test_a_draft_that_cannot_be_deleted_does_not_hide_the_error(tmp_path, monkeypatch):
    def in_use(path):
        raise PermissionError(errno.EACCES, "The file is in use")

    monkeypatch.setattr(Path, "unlink", in_use)
    with pytest.raises(ValueError, match="Bad row"), replace_atomically(tmp_path / "scored.csv"):
        raise ValueError("Bad row.")
