"""The build hook that compiles the kernels, with the system's compiler or else with Zig's.

`LOGITKIT_TARGET` names a key of `TARGETS` to build the wheel of another platform, always with Zig.
"""

import os
import platform
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

KERNELS = Path(__file__).parent / "src" / "logitkit" / "kernels"
_names = runpy.run_path(str(KERNELS / "variants.py"))

# Unless told, Zig compiles for this very processor, and keeps debugging symbols.
ZIG = [sys.executable, "-m", "ziglang", "cc", "-mcpu=baseline", "-s"]
# Each wheel's tag, with Zig's name for the target, its machine and its `sys.platform`.
TARGETS = {
    "manylinux_2_17_x86_64": ("x86_64-linux-gnu.2.17", "x86_64", "linux"),
    "manylinux_2_17_aarch64": ("aarch64-linux-gnu.2.17", "aarch64", "linux"),
    "musllinux_1_2_x86_64": ("x86_64-linux-musl", "x86_64", "linux"),
    "macosx_11_0_x86_64": ("x86_64-macos.11.0", "x86_64", "darwin"),
    "macosx_11_0_arm64": ("aarch64-macos.11.0", "arm64", "darwin"),
    "win_amd64": ("x86_64-windows-gnu", "x86_64", "win32"),
}
# No flag may rule out NaN or infinity, or let the compiler reorder a sum.
FLAGS = shlex.split(
    "-x c++ -std=c++17 -O3 -shared -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti "
    "-ffp-contract=fast -fno-math-errno -fno-trapping-math -Wall -Wextra"
)


def find_system_compiler() -> list[str] | None:
    """`$CXX` or `c++`, if it builds a small part of the kernels."""
    # On Windows, GCC misaligns vectors on the stack, and Microsoft's compiler lacks their types.
    if sys.platform == "win32":
        return None
    command = shlex.split(os.environ.get("CXX", "c++"))
    with tempfile.TemporaryDirectory() as scratch:
        trial = [*FLAGS, KERNELS / "cpp" / "processor.cpp", "-o", Path(scratch) / "trial"]
        try:
            subprocess.run([*command, *trial], capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            return None
    return command


def compile_kernels(command: list[str], folder: Path, machine: str, system: str) -> list[Path]:
    """Compile every variant into `folder`. `$CXXFLAGS` can add to the flags, or override them."""
    sources, digest = sorted(KERNELS.glob("cpp/[a-z]*.cpp")), _names["source_digest"]()
    extra = shlex.split(os.environ.get("CXXFLAGS", ""))

    def compile_one(variant: str, flags: list[str]) -> Path:
        library = folder / _names["library_name"](variant, digest, system)
        subprocess.run([*command, *FLAGS, *flags, *extra, *sources, "-o", library], check=True)
        return library

    variants = _names["variants"](machine)
    with ThreadPoolExecutor() as pool:
        return list(pool.map(compile_one, variants, variants.values()))


class KernelsHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        # Zig is a large download.
        needs_zig = "LOGITKIT_TARGET" in os.environ or find_system_compiler() is None
        return ["ziglang>=0.14"] * needs_zig

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        machine, system = platform.machine(), sys.platform
        if tag := os.environ.get("LOGITKIT_TARGET"):
            target, machine, system = TARGETS[tag]
            command = [*ZIG, "-target", target]
        else:
            tag = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            command = find_system_compiler() or ZIG
        # Loaded by ctypes, the libraries suit any version of Python.
        build_data.update(pure_python=False, tag=f"py3-none-{tag}")
        self._scratch = tempfile.TemporaryDirectory()
        libraries = compile_kernels(command, Path(self._scratch.name), machine, system)
        if version == "editable":
            for old in [*KERNELS.glob("*.so"), *KERNELS.glob("*.dll")]:
                old.unlink()
            for library in libraries:
                shutil.copy(library, KERNELS)
        else:
            build_data["force_include"] |= {
                str(library): f"logitkit/kernels/{library.name}" for library in libraries
            }
