"""Protobuf, by Google's runtime. A schema that the registry gives as text is compiled by protoc."""

import base64
import binascii
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_tools import protoc

from shoal.connectors.kafka.registry import Read, Schema

_MAIN = "shoal-schema.proto"


def reader(schema: Schema) -> Read:
    pool = DescriptorPool()
    for file in _compiled(schema):
        pool.Add(file)
    outermost = list(pool.FindFileByName(_MAIN).message_types_by_name.values())

    @cache
    def kind(indexes: tuple[int, ...]) -> tuple[Any, Callable[[Any], Any]]:
        descriptor = outermost[indexes[0]]
        for index in indexes[1:]:
            descriptor = descriptor.nested_types[index]
        return GetMessageClass(descriptor).FromString, plain(descriptor)

    @cache
    def plain(descriptor: Any) -> Callable[[Any], Any]:
        return _converter(descriptor, plain)

    def read(value: bytes) -> Any:
        indexes, start = _message_indexes(value)
        parse, convert = kind(indexes)
        return convert(parse(value[start:]))

    return read


def _message_indexes(value: bytes) -> tuple[tuple[int, ...], int]:
    """Which of the schema's messages this is, and where it starts.

    They are zigzag varints: a count, and then each message's place in the one around it.
    """
    if value[0] == 0:
        return (0,), 1
    numbers: list[int] = []
    at = number = shift = 0
    while not numbers or len(numbers) <= numbers[0]:
        number, shift = number | (value[at] & 0x7F) << shift, shift + 7
        if value[at] < 0x80:
            numbers.append(number >> 1)
            number = shift = 0
        at += 1
    return tuple(numbers[1:]), at


def _converter(descriptor: Any, plain: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """From a message to a dict of its single fields that are set, or have no way to be unset."""
    if descriptor.full_name == "google.protobuf.Timestamp":
        return lambda message: message.ToDatetime()
    if descriptor.file.name == "google/protobuf/wrappers.proto":
        return lambda message: message.value
    fields = [
        (field.name, field.has_presence, field.message_type, field.enum_type)
        for field in descriptor.fields
        if not field.is_repeated
    ]

    def convert(message: Any) -> dict[str, Any]:
        values = {}
        for name, optional, inner, enum in fields:
            if not optional or message.HasField(name):
                value = getattr(message, name)
                if enum and value in enum.values_by_number:
                    value = enum.values_by_number[value].name
                values[name] = plain(inner)(value) if inner else value
        return values

    return convert


def _compiled(schema: Schema) -> Any:
    """The descriptors of a schema and of all that it imports, each after what it needs."""
    with TemporaryDirectory() as scratch:
        sources, given, result = (Path(scratch, name) for name in ("sources", "given", "result"))
        sources.mkdir()
        ready = FileDescriptorSet()
        for name, text in _texts(_MAIN, schema).items():
            try:  # Some clients register the descriptor itself.
                file = FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
            except binascii.Error:
                if not (path := (sources / name).resolve()).is_relative_to(sources.resolve()):
                    raise ValueError(f"it imports {name}") from None
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
            else:
                file.name = name
                ready.file.append(file)
        given.write_bytes(ready.SerializeToString())
        options = [f"-I{sources}", f"-I{files('grpc_tools') / '_proto'}", "--include_imports"]
        wanted = [_MAIN, *(name for file in ready.file for name in file.dependency)]
        if protoc.main(
            [
                "protoc",
                *options,
                f"--descriptor_set_in={given}",
                f"-o{result}",
                *dict.fromkeys(reversed(wanted)),
            ]
        ):
            raise ValueError("protoc refuses it")
        return FileDescriptorSet.FromString(result.read_bytes()).file


def _texts(name: str, schema: Schema) -> dict[str, str]:
    texts = {name: schema.text}
    for imported, reference in schema.references.items():
        texts |= _texts(imported, reference)
    return texts
