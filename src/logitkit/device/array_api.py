"""Finds the device of an array, and copies values between it and the host."""

from __future__ import annotations

import re
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import array_api_compat as compat
import numpy as np
from numpy.typing import NDArray

# An array of any array-API library.
Array: TypeAlias = Any

_DLPACK_HOST = 1


def is_on_device(values: Any) -> bool:
    """Whether this is an array that NumPy cannot read where it is."""
    if isinstance(values, np.ndarray) or not hasattr(values, "__dlpack_device__"):
        return False
    if compat.is_torch_array(values):
        return bool(values.device.type != "cpu")
    if not compat.is_array_api_obj(values):
        return False
    if values.__dlpack_device__()[0] != _DLPACK_HOST:
        return True
    # A simulated device keeps its arrays in host memory, but does not let NumPy see them.
    try:
        np.asarray(values)
    except RuntimeError:
        return True
    return False


def to_host(array: Array) -> NDArray[Any]:
    """Copy an array to a writable NumPy array."""
    if compat.is_torch_array(array) or compat.is_cupy_array(array):
        return np.array(np.asarray(compat.to_device(detach(array), "cpu")))
    return np.array(np.from_dlpack(array, device="cpu"))


def detach(array: Array) -> Array:
    """The array without torch's autograd graph, which would keep every temporary alive."""
    return array.detach() if compat.is_torch_array(array) else array


def use_device_of(values: Any) -> Any:
    """A context in which the array's GPU is current, since CuPy computes on the current one."""
    return values.device if compat.is_cupy_array(values) else nullcontext()


@dataclass(frozen=True)
class Place:
    """An array library and one of its devices."""

    xp: Any
    device: Any

    @classmethod
    def of(cls, array: Array) -> Place:
        return cls(compat.array_namespace(array), compat.device(array))

    def holds(self, values: Any) -> bool:
        return is_on_device(values) and Place.of(values) == self

    def put(self, values: NDArray[Any] | Array) -> Array:
        """Copy a NumPy array to this device. Any other value is returned as it is."""
        if not isinstance(values, np.ndarray):
            return values
        # torch refuses negative strides, and warns of memory that is read-only.
        return self.xp.asarray(np.require(values, requirements=["C", "W"]), device=self.device)

    def take(self, values: NDArray[Any] | Array, indices: NDArray[Any] | Array) -> Array:
        """`values[indices]` along the first axis. Either may be on the host."""
        return self.xp.take(self.put(values), self.put(indices), axis=0)

    def floats(self, array: Array) -> Array:
        return self.xp.astype(array, self.xp.float64, copy=False)

    def has_float64(self) -> bool:
        try:
            return bool(self.put(np.zeros(1)).dtype == self.xp.float64)
        except (TypeError, ValueError):
            return False
        except RuntimeError as error:
            # A card that is out of memory, or has failed, raises this too.
            if re.search("float64|fp64|double", str(error), re.IGNORECASE):
                return False
            raise
