"""Loads the widest variant of the kernels that this processor can run."""

import ctypes
import os
import platform
import sys
from ctypes import c_bool, c_double, c_int64, c_void_p

from logitkit.kernels.variants import FOLDER, library_name, source_digest, variants

# Each function's arguments: a pointer, an integer or a double.
_TYPES = {"p": c_void_p, "i": c_int64, "d": c_double}
_SIGNATURES = {
    "matvec": "ppp",
    "rmatvec": "ppp",
    "gram_product": "pppp",
    "binary_loss": "pppppppp",
    "matmul": "pipp",
    "rmatmul": "pipp",
    "sparse_gram_products": "pippp",
    "multinomial_loss": "piipppppp",
    "multinomial_product": "piipppp",
    "gram": "ppip",
    "gram_diagonal": "ppp",
    "quadratic_forms": "ppp",
    "check_indices": "pp",
    "count_selected": "ppp",
    "copy_selected": "ppipp",
    "copy_as_singles": "pipp",
    "quantise": "ppipp",
    "quantised_product": "iipippppp",
    "find_modes": "pi",
    "integrate_groups": "pipippppipp",
    "descend_coordinates": "iiippppppddip",
}
_DIGEST = source_digest()


def load(variant: str) -> ctypes.CDLL:
    """One variant. Its functions release the GIL, and return False if memory ran out."""
    path = FOLDER / library_name(variant, _DIGEST, sys.platform)
    if not path.exists():
        raise ImportError(
            f"logitkit's kernels are not compiled for this source: {path} is missing. "
            'Install it again, with "pip install ." or "pip install --editable ." in the checkout.'
        )
    library = ctypes.CDLL(str(path))
    for name, signature in _SIGNATURES.items():
        function = getattr(library, name)
        function.argtypes, function.restype = [_TYPES[letter] for letter in signature], c_bool
    return library


def supported_variants() -> list[str]:
    """The variants that this processor can run, narrowest first."""
    return list(variants(platform.machine()))[: load("baseline").instruction_level() + 1]


def choose_variant() -> str:
    """The widest supported variant, unless `LOGITKIT_KERNELS` names another."""
    supported = supported_variants()
    chosen = os.environ.get("LOGITKIT_KERNELS") or supported[-1]
    if chosen not in supported:
        raise ImportError(
            f"LOGITKIT_KERNELS is {chosen!r}, but this processor runs only: {', '.join(supported)}."
        )
    return chosen
