"""The array types that the package passes around, and torch's tensors as these."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]


def convert_tensor(values: Any, name: str) -> Any:
    """A torch tensor as a NumPy array, which shares its memory if it can. Others pass through."""
    torch: Any = sys.modules.get("torch")
    if not isinstance(values, getattr(torch, "Tensor", ())):
        return values
    tensor: Any = values
    if tensor.layout != torch.strided:
        raise ValueError(f"{name} is a sparse tensor, which cannot be read. Use .to_dense().")
    # NumPy lacks bfloat16 and the 8-bit floats, all of which float32 holds exactly.
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    return tensor.numpy(force=True)
