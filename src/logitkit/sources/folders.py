"""The files behind a path, a folder or a glob, and the columns that their folders' names hold.

Spark, Hive, pandas and others write a table as `loans/year=2024/region=north/part-0.parquet`, and
leave `year` and `region` out of the files. This is Hive partitioning.
"""

import glob
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from logitkit.messages import pluralise, quote, quote_all

# In these, a log says which files are current; the others hold deleted or repeated rows.
_LOGGED_TABLES = {
    "_delta_log": "a Delta Lake table",
    "metadata/[v0-9]*.metadata.json": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
}
_WILDCARD = re.compile(r"[*?[]")
# As Spark, Hive and Dask name the files of one table.
_PART_NAME = re.compile(r"part[-.].*|\d+_\d+(\..*)?|.*\.part")


@dataclass(frozen=True)
class Listing:
    """The files that a path, folder or glob stands for."""

    files: list[Path]
    """In sorted order. Empty files are left out, unless there is no other."""
    inputs: list[Path]
    """The files and folders in which no output may be put."""
    keys: dict[str, dict[str, str | None]] = field(default_factory=dict)
    """Each partition column's value, by the name of the file."""
    notes: list[str] = field(default_factory=list)
    is_loose_folder: bool = False
    """Whether it is a folder with no sign that its files are parts of one table."""


def list_files(name: str) -> Listing:
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", name):
        raise ValueError(f"{quote(name)} is a URL. Only local files are read: download it first.")
    path = Path(name) if Path(name).exists() else Path(os.path.expanduser(name))  # noqa: PTH111
    if is_folder := path.is_dir():
        root, found = path, _walk(path)
    elif path.exists():
        return Listing([path], [path])
    else:
        root = Path(*takewhile(lambda part: not _WILDCARD.search(part), path.parts))
        matches = [Path(own) for own in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        within = (_walk(own) for own in matches if "=" in own.name and own.is_dir())
        found = sorted(set(filter(Path.is_file, matches)).union(*within))
    _refuse_logged_table({root, *(file.parent for file in found)})
    asked = [] if is_folder else path.parts[len(root.parts) :]
    skipped = {file for file in found if _is_bookkeeping(file.relative_to(root), asked)}
    if not (kept := [file for file in found if file not in skipped]):
        if is_folder:
            raise ValueError(f"{name} is a folder with no data files.")
        is_glob = re.search(r"[*?]", name)
        raise ValueError(
            f"No file matches {name}." if is_glob else f"The file {name} does not exist."
        )
    files = [file for file in kept if file.stat().st_size] or kept[:1]
    keys = _parse_keys(root, files, is_folder)
    # A glob that starts with a wildcard leaves the working folder free for output.
    folders = [root] if is_folder or (keys and root.parts) else []
    notes = []
    if unread := sorted(
        file for file in skipped if file.suffix in {f.suffix for f in files} - {""}
    ):
        notes.append(
            f"Skipped {pluralise(len(unread), 'file')}, such as {unread[0]}: a name that starts "
            "with _ marks unfinished or auxiliary output."
        )
    # Writers number their parts, so other names may be tables of their own, such as train and test.
    if is_folder and not keys and files[1:] and not all(re.search(r"\d", f.stem) for f in files):
        notes.append(f"Joined the files of {name}: {quote_all(file.name for file in files)}.")
    is_loose = is_folder and not (keys or all(_PART_NAME.fullmatch(file.name) for file in files))
    return Listing(files, [*kept, *folders], keys, notes, is_loose)


def _walk(folder: Path) -> list[Path]:
    import pyarrow.dataset as ds

    # Given a schema, Arrow opens no file. Its own rule for _ would drop a column such as `_year`.
    start = folder.resolve()
    dataset = ds.dataset(start, schema=pa.schema([]), ignore_prefixes=["."])
    return sorted(folder / Path(file).relative_to(start) for file in dataset.files)


def _is_bookkeeping(file: Path, asked: Collection[str]) -> bool:
    """Whether it is like `_SUCCESS` or lies in `_temporary`. `asked` are the pieces of a glob."""
    # Whoever asks for *.csv means _2024.csv too.
    parts = file.parent.parts if asked and file.suffix else file.parts
    return any(
        part.startswith("_")
        and "=" not in part
        and not any(piece.startswith("_") and fnmatch(part, piece) for piece in asked)
        for part in parts
    )


def _refuse_logged_table(folders: Iterable[Path]) -> None:
    resolved = {folder.resolve() for folder in folders}
    for folder in sorted(resolved.union(*(own.parents for own in resolved))):
        for marker, what in _LOGGED_TABLES.items():
            if glob.glob(marker, root_dir=folder):  # noqa: PTH207
                raise ValueError(
                    f"{folder} is {what}, whose files may hold deleted or repeated rows. Load it "
                    "with a library that follows its log, then pass the table or save it as "
                    "Parquet."
                )


def _parse_keys(root: Path, files: list[Path], is_folder: bool) -> dict[str, dict[str, str | None]]:
    """Only folders below the root count: those above it are the same for every row."""
    parsed: dict[Path, dict[str, str | None]] = {}
    for folder in dict.fromkeys(file.parent for file in files):
        parts = folder.relative_to(root).parts
        if is_folder and not all("=" in part for part in parts):
            raise ValueError(
                f"{root} is a folder that holds {folder}, which is not named column=value, so a "
                "column could be lost. Name a file or, to join files without their folders' "
                f"names, a glob such as '{root / '**' / ('*' + files[-1].suffix)}'."
            )
        parsed[folder] = _parse_folder([part for part in parts if "=" in part])
    names = parsed[files[0].parent]
    for file in files:
        if odd := names.keys() ^ parsed[file.parent].keys():
            raise ValueError(
                f"{files[0]} and {file} differ in the columns that their folders name: "
                f"{quote_all(sorted(odd))}. Move the stray file, or give a glob that leaves it out."
            )
    return {name: {str(file): parsed[file.parent][name] for file in files} for name in names}


def _parse_folder(parts: list[str]) -> dict[str, str | None]:
    if not parts:
        return {}
    import pyarrow.dataset as ds

    names = [unquote(part.partition("=")[0]) for part in parts]
    hive = ds.HivePartitioning(pa.schema([(name, pa.string()) for name in names]))
    try:
        values = ds.get_partition_keys(hive.parse("/".join(parts) + "/file"))
    except (pa.ArrowInvalid, UnicodeError):
        raise ValueError(f"The folder name {'/'.join(parts)!r} is not UTF-8. Rename it.") from None
    # Arrow knows Hive's word for a missing value; NULL is DuckDB's.
    return {name: None if values[name] in ("", "NULL") else values[name] for name in names}
