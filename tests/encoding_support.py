"""An encoder on its way through the model file."""

import json

from logitkit.formula.encoder import Encoder
from logitkit.model.file.encoding import read_schema, write_schema


def to_json(encoder):
    return json.loads(json.dumps(write_schema(encoder.schema)))


def from_json(content):
    strict = json.loads(json.dumps(content, allow_nan=False))
    return Encoder(read_schema(strict))


def reloaded(encoder):
    return from_json(to_json(encoder))
