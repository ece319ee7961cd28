"""How much memory the data may take, and what follows for the size of parts."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from numbers import Real

from logitkit.messages import option
from logitkit.parts.memory import free_memory

_UNITS = {"": 1} | {
    letter + binary: (1024 if binary else 1000) ** power
    for power, letter in enumerate("kmgt", 1)
    for binary in ("", "i")
}
_LEAST_BYTES = 10_000
# Larger parts are no quicker.
_LARGEST_PART = 32 * 2**20
_DEFAULT_SHARE = 0.5


@dataclass(frozen=True)
class Budget:
    """`is_given` tells the user's own limit from the default, a share of the free memory."""

    bytes: int
    is_given: bool = True

    @classmethod
    def of(cls, memory: object) -> Budget:
        """From a number of bytes, text such as "500MB" or "2 GiB", or None for the default."""
        if isinstance(memory, Budget):
            return memory
        if memory is None:
            return cls(max(int(_DEFAULT_SHARE * free_memory()), _LEAST_BYTES), is_given=False)
        size = math.nan
        if isinstance(memory, Real):
            size = float(memory)
        elif match := re.fullmatch(r"(\d*\.?\d+) *([kmgt]i?|)b?", str(memory).strip().lower()):
            size = float(match[1]) * _UNITS[match[2]]
        if not _LEAST_BYTES <= size < math.inf:
            raise ValueError(
                option("memory")
                + f" must be a size of at least 10kB, such as '500MB' or '4GB'; got {memory!r}."
            )
        return cls(int(size))

    @property
    def utmost(self) -> int:
        """For work that cannot be done in parts, the default stretches to all that was free."""
        return self.bytes if self.is_given else int(self.bytes / _DEFAULT_SHARE)

    @property
    def part_bytes(self) -> int:
        return min(self.bytes // 16, _LARGEST_PART)

    @property
    def parts_at_once(self) -> int:
        """Work on a part takes several copies of it."""
        return self.bytes // (6 * self.part_bytes)

    def __str__(self) -> str:
        unit = "GB" if self.bytes >= 1e9 else "MB" if self.bytes >= 1e6 else "kB"
        return f"{self.bytes / _UNITS[unit[0].lower()]:.4g} {unit}"
