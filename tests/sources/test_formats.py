"""Formats that are not read are refused by name."""

import bz2
import gzip
import io
import lzma
import pickle
import sqlite3
import tarfile
import zipfile

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
from sklearn.datasets import dump_svmlight_file

from logitkit.sources import open_table

FRAME = pd.DataFrame({"x": [0.5, 0.0], "y": [0, 1]})
CSV = FRAME.to_csv().encode()


def write_sqlite(path):
    FRAME.to_sql("t", connection := sqlite3.connect(path))
    connection.close()


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("d.csv", CSV)


def write_tar(path):
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("d.csv"), io.BytesIO())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bzip2", bz2.compress(CSV)),
        ("xz", lzma.compress(CSV)),
        ("zstd", pa.compress(CSV, "zstd", asbytes=True)),
        ("LZ4", pa.compress(CSV, "lz4", asbytes=True)),
        ("ZIP", write_zip),
        ("tar", write_tar),
        ("rds", gzip.compress(b"X\n\0\0\0\x03\0\x04")),
        ("RData", gzip.compress(b"RDX3\nX\n")),
        ("Feather", FRAME.to_feather),
        ("ORC", FRAME.to_orc),
        ("pickle", pickle.dumps(FRAME)),
        ("NumPy", lambda path: np.save(path, FRAME)),
        ("MATLAB", lambda path: scipy.io.savemat(path, {"x": [1]})),
        ("SQLite", write_sqlite),
        ("DuckDB", lambda path: duckdb.connect(path).close()),
        ("JSON", FRAME.to_json),
        ("JSON", lambda path: FRAME.to_json(path, orient="records", indent=2)),
        ("JSON", lambda path: FRAME.to_json(path, orient="values")),
        ("HTML", b"\n\n<!DOCTYPE html>\n<html>"),
        ("ARFF", b"% A comment, long.\r\n\r\n" * 500 + b"@RELATION iris\r\n"),
        ("LIBSVM", lambda path: dump_svmlight_file([[0], [2]], [1, -1], str(path), comment="a")),
        ("LIBSVM", b"+1 qid:3 1:0.5 7:1e-3 \n"),
        *(("LIBSVM", b"1" * k + b" 1:-1.5e-3" * 10_000) for k in range(1, 11)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_by_name(name, content, tmp_path):
    path = tmp_path / "d.npy"
    path.write_bytes(content) if isinstance(content, bytes) else content(path)
    with pytest.raises(ValueError, match=f"is an? .*{name}.*, which is not read") as error:
        open_table(path)
    assert "encoding" not in str(error.value).replace(str(path), "")


@pytest.mark.parametrize(
    "first", ["ORC", "PARE", "BZh9", "[id]", "{a}", "% done", "X", "$FL", "@rel"]
)
def test_headers_that_begin_like_a_signature(first, opened):
    assert opened(f"{first},b\n1,2\n").columns == (first, "b")
