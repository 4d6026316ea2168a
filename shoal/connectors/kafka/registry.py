"""A schema registry's wire format: a zero byte, a schema's id, and then Avro, Protobuf or JSON.

Each record is read with the schema that wrote it, so schemas may evolve while the fields stay.
"""

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from shoal.connectors.kafka.settings import Malformed, SchemaRegistry
from shoal.connectors.kafka.web import NotFound, Service, basic
from shoal.errors import ShoalError

HEAD_BYTES = 5

# Ids that the registry does not know are remembered too, and damaged records bring any number.
MOST_SCHEMAS = 10_000

_NO_SUCH_SCHEMA = b"40403"

Read = Callable[[bytes], Any]
"""From a record's bytes, after the head, to plain values."""


class Schema(NamedTuple):
    text: str
    references: dict[str, Schema]


def is_framed(value: bytes | None) -> bool:
    return value is not None and len(value) >= HEAD_BYTES and value[0] == 0


def codec(format: str) -> Any:
    """The module that reads "avro" or "protobuf", whose libraries are extras."""
    try:
        return import_module(f"shoal.connectors.kafka.{format}")
    except ImportError as error:
        raise ShoalError(f"to read {format}, install shoal's extra `{format}`: {error}") from None


class Registry:
    """Reads framed records whose schemas `fetch` has been asked for."""

    def __init__(self, settings: SchemaRegistry) -> None:
        login = basic(settings.username, settings.password) if settings.username else None
        login = f"Bearer {settings.token}" if settings.token else login
        self._service = Service("schema_registry.url", settings.url, login, settings.ssl_cafile)
        self._readers: dict[bytes, Read] = {}

    def fetch(self, values: Iterable[bytes | None]) -> None:
        """Get the schemas of these records. Raises `Interrupted` while the registry is down."""
        if len(self._readers) > MOST_SCHEMAS:
            self._readers.clear()
        for head in {value[:HEAD_BYTES] for value in values if value} - self._readers.keys():
            if is_framed(head):
                self._readers[head] = self._reader(int.from_bytes(head[1:]))

    def read(self, value: bytes) -> Any:
        try:
            return self._readers[value[:HEAD_BYTES]](value[HEAD_BYTES:])
        except Malformed:
            raise
        except Exception as error:  # Damaged bytes make these libraries raise errors of any kind.
            number = int.from_bytes(value[1:HEAD_BYTES])
            raise Malformed(f"it does not fit its schema {number}: {error!r:.200}") from None

    def _reader(self, number: int) -> Read:
        try:
            answer = self._service.ask(f"/schemas/ids/{number}")
        except NotFound as error:
            if _NO_SUCH_SCHEMA not in error.body:
                raise ShoalError(f"{error}, but not as a schema registry does") from None
            return _refusing(f"the schema registry has no schema {number}")
        format = (answer.get("schemaType") or "avro").lower()
        if format == "json":
            return msgspec.json.decode
        if format not in ("avro", "protobuf"):
            return _refusing(f"its schema {number} is of the type {format}")
        make, schema = codec(format).reader, self._schema(answer)
        try:
            return make(schema)
        except Exception as error:
            raise ShoalError(f"cannot use the registry's schema {number}: {error}") from error

    def _schema(self, answer: dict[str, Any]) -> Schema:
        references = {
            each["name"]: self._schema(
                self._service.ask(
                    f"/subjects/{quote(each['subject'], safe='')}/versions/{each['version']}"
                )
            )
            for each in answer.get("references") or ()
        }
        return Schema(answer["schema"], references)


def _refusing(reason: str) -> Read:
    def refuse(value: bytes) -> None:
        raise Malformed(reason)

    return refuse
