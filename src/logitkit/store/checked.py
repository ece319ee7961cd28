"""Values out of parsed JSON, each of the type that is expected of it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import numpy as np

from logitkit.arrays import Floats

T = TypeVar("T")


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


class Record:
    """A JSON object. A field that is absent or wrong raises a ValueError that names it."""

    def __init__(self, content: object, name: str) -> None:
        if not isinstance(content, dict):
            raise ValueError(f"{name} is not an object.")
        self.content: dict[str, Any] = content
        self.name = name

    def require(self, holds: object, key: str) -> None:
        if not holds:
            raise ValueError(f"{self.name}.{key} is not valid.")

    def get(self, key: str, is_valid: Callable[[Any], object]) -> Any:
        if key not in self.content:
            raise ValueError(f"{self.name}.{key} is absent.")
        self.require(is_valid(self.content[key]), key)
        return self.content[key]

    def optional(self, key: str, read: Callable[[str], T]) -> T | None:
        return None if self.get(key, lambda _: True) is None else read(key)

    def record(self, key: str) -> Record:
        return Record(self.get(key, lambda _: True), f"{self.name}.{key}")

    def text(self, key: str) -> str:
        return str(self.get(key, lambda value: isinstance(value, str)))

    def choice(self, key: str, choices: Collection[str]) -> str:
        return str(self.get(key, lambda value: isinstance(value, str) and value in choices))

    def flag(self, key: str) -> bool:
        return bool(self.get(key, lambda value: isinstance(value, bool)))

    def number(self, key: str) -> float:
        return float(self.get(key, is_number))

    def count(self, key: str) -> int:
        return int(self.get(key, lambda value: type(value) is int and 0 <= value < 2**63))

    def items(self, key: str, is_valid: Callable[[Any], object]) -> tuple[Any, ...]:
        return tuple(self.get(key, lambda v: isinstance(v, list) and all(map(is_valid, v))))

    def texts(self, key: str) -> tuple[str, ...]:
        return self.items(key, lambda value: isinstance(value, str))

    def vector(self, key: str, length: int) -> Floats:
        values = self.items(key, is_number)
        self.require(len(values) == length, key)
        return np.array(values, dtype=np.float64)

    def matrix(self, key: str, length: int) -> Floats:
        rows = self.items(key, lambda row: isinstance(row, list) and all(map(is_number, row)))
        self.require(len(rows) == length and len(set(map(len, rows))) == 1 and rows[0], key)
        return np.array(rows, dtype=np.float64)
