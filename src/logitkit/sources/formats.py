"""File formats, recognised by their first bytes, and what to do about those that are not read."""

import re
import zipfile
from pathlib import Path

TEXT, GZIP, PARQUET, WORKBOOK = "text", "gzip", "Parquet", "workbook"
STATA, SPSS, SPSS_PORTABLE = "Stata", "SPSS", "SPSS portable"
SAS, SAS_TRANSPORT = "SAS", "SAS transport"

_READ = {
    GZIP: rb"\x1f\x8b",
    PARQUET: rb"PAR1\x15",
    WORKBOOK: rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    # Before Stata 13 a file began with its version, its byte order and a 1.
    STATA: rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
    SPSS: rb"\$FL[23]",
    SPSS_PORTABLE: rb".{0,200}ASCII SPSS PORT FILE",
    SAS: rb"\0{12}\xc2\xea\x81\x60",
    SAS_TRANSPORT: rb"HEADER RECORD\*{7}LIB",
}


def _load_with(call: str) -> str:
    return f"Load it with {call}, then pass the table or save it as Parquet or CSV"


_UNPACK = "Unpack it first: only gzip is read directly"
_EXPORT = "Export the table as Parquet or CSV"
# Each has its signature and its remedy.
_REFUSED = {
    "a bzip2 file": (rb"BZh[1-9]1AY&SY", _UNPACK),
    "an xz file": (rb"\xfd7zXZ\0", _UNPACK),
    "a Zstandard (zstd) file": (rb"\x28\xb5\x2f\xfd", _UNPACK),
    "an LZ4 file": (rb"\x04\x22\x4d\x18", _UNPACK),
    "a Unix compress (.Z) file": (rb"\x1f\x9d", _UNPACK),
    "a 7-Zip archive": (rb"7z\xbc\xaf\x27\x1c", _UNPACK),
    "a RAR archive": (rb"Rar!\x1a\x07", _UNPACK),
    "a tar archive": (rb".{257}ustar(\0|  \0)", "Unpack it first"),
    "an R data file (rds or RData)": (
        rb"RD[ABX][23]\n|X\n\0\0\0[\x02\x03]",
        "In R, load it and save the data frame with write.csv or arrow::write_parquet",
    ),
    "a Feather (Arrow IPC) file": (rb"ARROW1\0\0|FEA1\0", _load_with("pandas.read_feather")),
    "an ORC file": (rb"ORC[\x00-\x08\x0a-\x1f\x80-\xff].{0,1000}\0", _load_with("pandas.read_orc")),
    "an Avro file": (rb"Obj\x01", _load_with("polars.read_avro")),
    "an encrypted Parquet file": (rb"PARE.{0,3}\0", "Save it without encryption"),
    "a Python pickle": (
        rb"\x80[\x02-\x05]",
        "Opening one can run code. If you trust it, load it with pandas.read_pickle",
    ),
    "a NumPy array file": (rb"\x93NUMPY", _load_with("numpy.load")),
    "a MATLAB file": (rb"MATLAB \d\.\d MAT-file", _load_with("scipy.io.loadmat")),
    "an HDF5 file": (rb"\x89HDF\r\n", _load_with("pandas.read_hdf")),
    "an SQLite database": (rb"SQLite format 3\0", _load_with("pandas.read_sql")),
    "a DuckDB database": (rb".{8}DUCK..\0", _EXPORT),
    "an Access database": (rb"\0\x01\0\0Standard (Jet|ACE) DB", _EXPORT),
    "a SAS catalog": (rb"\0{12}\xc2\xea\x81\x63", "It holds only labels: name the .sas7bdat file"),
    "a SAS CPORT file": (
        rb"\*\*COMPRESSED\*\* |LIB CONTROL ",
        "In SAS, restore it with PROC CIMPORT, and name the .sas7bdat file",
    ),
    "a PDF document": (rb"%PDF-\d", _EXPORT),
    "an ARFF file": (
        rb"(\s*+%[^\n]*+)*+\s*+(?i:@relation)\s",
        _load_with("scipy.io.arff.loadarff"),
    ),
    "a LIBSVM (svmlight) file": (
        rb"(#[^\n]*+\n)*+([-+.,\d]++[ \t]*+\r?\n)*+[-+.,\d]++([ \t]++(qid|\d++):[-+.\deE]++)++"
        rb"[ \t]*+(#|\r|\n|[\d:]*+\Z)",
        "Load it with sklearn.datasets.load_svmlight_file, and fit logitkit.LogisticRegression",
    ),
    "a JSON file": (rb'\s*+(\[\s*+)?(\{\s*+"|\[\s*+[-\d"])', _load_with("pandas.read_json")),
    "an HTML page": (
        rb"\s*+<(?i:!doctype html|html)",
        "If a download gave it, download the raw file. For a table in it, use pandas.read_html",
    ),
    "an XML file": (rb"\s*+<\?xml ", _load_with("pandas.read_xml")),
    "a Git LFS pointer": (rb"version https://git-lfs", "Fetch the data with git lfs pull"),
}
# An ARFF file may begin with pages of comments.
_HEAD_BYTES = 2**16


def detect_format(path: Path, name: str) -> str:
    """The file's format: TEXT unless it starts as one in `_READ` does. `_REFUSED` ones raise."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    found = next((own for own, start in _READ.items() if re.match(start, head, re.DOTALL)), TEXT)
    if found == WORKBOOK and _is_plain_zip(path):
        raise ValueError(f"{name} is a ZIP archive, which is not read. {_UNPACK}.")
    if found == TEXT:
        head = head.removeprefix(b"\xef\xbb\xbf")
        for what, (start, remedy) in _REFUSED.items():
            if re.match(start, head, re.DOTALL):
                raise ValueError(f"{name} is {what}, which is not read. {remedy}.")
    return found


def _is_plain_zip(path: Path) -> bool:
    """A workbook is a ZIP archive too. A damaged one is left for its reader to describe."""
    try:
        with zipfile.ZipFile(path) as archive:
            return not any(
                own.startswith(("xl/", "xl\\", "mimetype")) for own in archive.namelist()
            )
    except zipfile.BadZipFile:
        return False
