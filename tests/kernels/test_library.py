"""Choosing a variant, and the checks that keep bad arguments from the kernels."""

import platform
import shutil
from pathlib import Path

import numpy as np
import pytest

from logitkit.kernels import library, variants
from logitkit.kernels.calls import Matrix, SparseRows


def test_the_widest_variant_that_linux_reports_is_chosen(monkeypatch):
    if platform.machine() != "x86_64" or not Path("/proc/cpuinfo").exists():
        pytest.skip("needs Linux on x86-64")
    monkeypatch.delenv("LOGITKIT_KERNELS", raising=False)
    flags = set(Path("/proc/cpuinfo").read_text().split())
    level = ({"avx2", "fma"} <= flags) + ({"avx512f", "avx512dq", "avx512vl"} <= flags)
    assert library.choose_variant() == ["baseline", "avx2", "avx512"][level]


def test_a_variant_can_be_named_if_the_processor_runs_it(monkeypatch):
    monkeypatch.setenv("LOGITKIT_KERNELS", "baseline")
    assert library.choose_variant() == "baseline"
    monkeypatch.setenv("LOGITKIT_KERNELS", "avx1024")
    with pytest.raises(ImportError, match="runs only: baseline"):
        library.choose_variant()


def test_a_library_built_from_other_source_is_not_loaded(monkeypatch):
    monkeypatch.setattr(library, "_DIGEST", "00000000")
    with pytest.raises(ImportError, match="pip install"):
        library.load("baseline")


X, LABELS = np.ones((4, 2)), np.zeros(4, "i4")
MATRIX = Matrix(X, np.zeros(2))


@pytest.mark.parametrize(
    "call",
    [
        lambda: Matrix(X, np.zeros(3)),
        lambda: Matrix(X, np.zeros(1), picks=np.array([2])),
        lambda: Matrix(X, np.zeros(2), SparseRows(3, np.arange(4), np.zeros(4, int), None)),
        lambda: Matrix(X, np.zeros(2), SparseRows(3, np.arange(5), np.zeros(3, int), None)),
        lambda: Matrix(X, np.zeros(2), SparseRows(3, np.arange(5), np.zeros(4, int), np.ones(3))),
        lambda: MATRIX.block(2, 5),
        lambda: MATRIX.matvec(np.ones((1, 2))),
        lambda: MATRIX.rmatvec(np.ones((2, 5))),
        lambda: MATRIX.gram(np.ones(3)),
        lambda: MATRIX.quadratic_forms(np.eye(2)),
        lambda: MATRIX.binary_loss(np.ones(3), LABELS[1:], None, None),
        lambda: MATRIX.multinomial_loss(np.ones((2, 3)), 4, LABELS, None, None),
        lambda: MATRIX.multinomial_loss(np.ones((2, 3)), 3, LABELS, None, np.ones((2, 4))),
    ],
)
def test_a_wrong_shape_never_reaches_a_kernel(call):
    with pytest.raises(ValueError, match=r"shape|among|picked|past"):
        call()


def test_labels_that_are_not_integers_are_refused():
    with pytest.raises(TypeError):
        MATRIX.binary_loss(np.ones(3), LABELS + 0.5, None, None)


def test_an_editors_files_do_not_count_as_source(tmp_path, monkeypatch):
    shutil.copytree(variants.FOLDER / "cpp", tmp_path / "cpp")
    monkeypatch.setattr(variants, "FOLDER", tmp_path)
    for name in (".gram.h.swp", "gram.h~", "squares.cpp.orig", "._gram.h"):
        (tmp_path / "cpp" / name).write_bytes(b"\xff")
    assert variants.source_digest() == library._DIGEST
    (tmp_path / "cpp" / "gram.h").write_text("")
    assert variants.source_digest() != library._DIGEST
