"""Avro, by fastavro."""

import json
from io import BytesIO
from typing import Any

import fastavro

from shoal.connectors.kafka.registry import Read, Schema
from shoal.connectors.kafka.settings import Malformed


def reader(schema: Schema) -> Read:
    parsed = _parsed(schema, {})

    def read(value: bytes) -> Any:
        data = BytesIO(value)
        message = fastavro.schemaless_reader(data, parsed, None)
        if data.tell() != len(value):
            raise Malformed("it is longer than its Avro schema says")
        return message

    return read


def _parsed(schema: Schema, named: dict[str, Any]) -> Any:
    for name, reference in schema.references.items():
        if name not in named:
            _parsed(reference, named)
    return fastavro.parse_schema(json.loads(schema.text), named)
