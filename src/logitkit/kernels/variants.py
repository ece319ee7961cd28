"""The builds of the kernels: one shared library for each set of vector instructions.

The build runs this file too, before any dependency is installed.
"""

import zlib
from pathlib import Path

FOLDER = Path(__file__).parent
# The compiler's flags for each variant, by machine. A variant's position is the value of
# `instruction_level`, in processor.cpp, from which it can run.
_AVX2 = ["-mavx2", "-mfma"]
_AVX512 = [*_AVX2, "-mavx512f", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"]
_X86 = {"baseline": [], "avx2": _AVX2, "avx512": _AVX512}


def variants(machine: str) -> dict[str, list[str]]:
    """The variants for a `platform.machine()`, narrowest first. ARM's baseline has NEON."""
    return _X86 if machine.lower() in ("x86_64", "amd64") else {"baseline": []}


def source_digest() -> str:
    """A checksum of the C++. It is in each library's name, so that a stale one is never loaded."""
    sources = sorted([*FOLDER.glob("cpp/[a-z]*.cpp"), *FOLDER.glob("cpp/[a-z]*.h")])
    text = "".join(path.read_text("utf-8") for path in sources)
    return f"{zlib.crc32(text.encode()):08x}"


def library_name(variant: str, digest: str, system: str) -> str:
    """The file's name on a `sys.platform`."""
    return f"{variant}-{digest}.{'dll' if system == 'win32' else 'so'}"
