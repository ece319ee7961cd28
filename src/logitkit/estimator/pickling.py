"""An estimator's pickled state: versioned plain data, which names no class of this package.

The model file's modules load pandas, so they are imported only for a model with factors.
"""

from typing import Any

from logitkit.first_pickles import convert_encoder
from logitkit.fitting.collinearity import Collinearities

_VERSION = 2


def write_state(attributes: dict[str, Any]) -> dict[str, Any]:
    state: dict[str, Any] = attributes | {"_version": _VERSION}
    if (encoder := state.get("_encoder")) is not None:
        from logitkit.model.file import encoding

        state["_encoder"] = encoding.write_schema(encoder.schema)
    if (found := state.get("_collinearities")) is not None:
        state["_collinearities"] = found.weights, found.centre, found.constant, found.tolerance
    return state


def read_state(state: dict[str, Any]) -> dict[str, Any]:
    attributes = dict(state)
    if (version := attributes.pop("_version", 1)) > _VERSION:
        raise ValueError(f"This pickle has format {version}, from a newer logitkit. Upgrade it.")
    if (data := state.get("_encoder")) is not None:
        from logitkit.formula.encoder import Encoder
        from logitkit.model.file import encoding

        saved = convert_encoder(data) if version == 1 else data
        attributes["_encoder"] = Encoder(encoding.read_schema(saved))
    if (found := state.get("_collinearities")) is not None:
        attributes["_collinearities"] = Collinearities(*found)
    return attributes
