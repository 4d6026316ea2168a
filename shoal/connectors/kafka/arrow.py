"""Arrow IPC streams from strangers: each is measured before it is unpacked, and then validated."""

import struct
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.connectors.kafka.settings import ROLES, Fields, Limits, Malformed
from shoal.state.columns import as_ids, same_kind

_CONTINUATION = b"\xff\xff\xff\xff"
_TEXT = (pa.string(), pa.large_string(), pa.string_view())

# Places of fields in the tables of Arrow's Message.fbs.
_MESSAGE_HEADER = 2
_DICTIONARY_DATA = 1
_BATCH_BUFFERS = 2
_BATCH_COMPRESSION = 3


def is_stream(value: bytes | None) -> bool:
    return value is not None and value.startswith(_CONTINUATION)


def write(columns: dict[str, Any]) -> bytes:
    batch = pa.record_batch(columns)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue().to_pybytes()


def read(value: bytes, fields: Fields, limits: Limits) -> dict[str, Any]:
    """The columns by role. Times are numbers or datetime64; one that is left out is None."""
    size = sum(map(_unpacked_bytes, pa.ipc.MessageReader.open_stream(value)))
    limits.check_bytes(size)
    table = pa.ipc.open_stream(value).read_all()
    limits.check_batch(table.num_rows)
    table.validate()
    columns = {role: _column(table, fields, role) for role in ROLES if role != "edges"}
    text = [_check_ids(columns[role], fields.shown(role), limits) for role in ("source", "target")]
    limits.check_bytes(sum(text))
    ids = [as_ids(_whole(columns[role]), role) for role in ("source", "target")]
    columns["source"], columns["target"] = same_kind(ids)
    for role in ("time", "weight"):
        if (column := columns[role]) is None:
            continue
        timestamps = role == "time" and pa.types.is_timestamp(column.type)
        if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
            column = column.cast(pa.float64())
        elif not (timestamps or pa.types.is_integer(column.type)):
            raise Malformed(f"{fields.shown(role)} is {column.type}, not a number")
        columns[role] = (column.fill_null(1) if role == "weight" else column).to_numpy()
    if (op := columns["op"]) is not None:
        op.validate(full=True)
        limits.check_bytes(_check_ids(op.drop_null(), fields.shown("op"), None))
        columns["op"] = _whole(op).cast(pa.string())
    return columns


def lengths(text: Any) -> np.ndarray:
    """The bytes in each string of an array, from its offsets or views alone."""
    if not len(text):
        return np.empty(0, np.int32)
    buffer, start, stop = text.buffers()[1], text.offset, text.offset + len(text)
    if text.type == pa.string_view():
        return np.frombuffer(buffer, np.int32, 4 * stop)[4 * start :: 4]
    width = np.int32 if text.type == pa.string() else np.int64
    return np.diff(np.frombuffer(buffer, width, stop + 1)[start:])


def _column(table: Any, fields: Fields, role: str) -> Any:
    """The first of a role's columns that the table has. A path leads into columns of structs."""
    for name in fields.names(role):
        holder = table
        for _ in range(name.count(".")):
            holder = holder if name in holder.column_names else holder.flatten()
        if (place := holder.schema.get_field_index(name)) >= 0:
            column = holder.column(place)
            column.validate()
            if column.null_count and role not in ("weight", "op"):
                raise Malformed(f"`{name}` has a null")
            return column
    if fields.requires(role):
        raise Malformed(f"it needs one column {fields.shown(role)}")
    return None


def _whole(column: Any) -> Any:
    return column.chunk(0) if column.num_chunks == 1 else column


def _check_ids(column: Any, name: str, limits: Limits | None) -> int:
    """Check a column of integers or text, and count the bytes of its text once spelled out."""
    coded = pa.types.is_dictionary(column.type)
    kind = column.type.value_type if coded else column.type
    if kind not in _TEXT and not pa.types.is_integer(kind):
        raise Malformed(f"{name} is {kind}, not integers or text")
    total = 0
    for chunk in column.chunks:
        values = chunk.dictionary if coded else chunk
        if values.null_count:
            raise Malformed(f"{name} has a null")
        if kind in _TEXT:
            sizes = lengths(values)
            if limits:
                limits.check_ids(sizes, name)
            if coded:
                chunk.validate(full=True)
                sizes = sizes[chunk.indices.to_numpy()]
            total += int(sizes.sum(dtype=np.int64))
    column.validate(full=True)
    return total


def _unpacked_bytes(message: Any) -> int:
    """The size of a message's buffers once decompressed, which pyarrow tells only by doing it."""
    if message.type not in ("record batch", "dictionary"):
        return 0
    data = message.metadata.to_pybytes()

    def follow(table: int, field: int) -> int:
        """Where a field of a FlatBuffers table points, or 0 if the table lacks it."""
        layout = table - struct.unpack_from("<i", data, table)[0]
        if 4 + 2 * field >= struct.unpack_from("<H", data, layout)[0]:
            return 0
        place = struct.unpack_from("<H", data, layout + 4 + 2 * field)[0]
        return place and table + place + struct.unpack_from("<I", data, table + place)[0]

    try:
        batch = follow(struct.unpack_from("<I", data)[0], _MESSAGE_HEADER)
        if message.type == "dictionary":
            batch = follow(batch, _DICTIONARY_DATA)
        buffers = follow(batch, _BATCH_BUFFERS)
        count = struct.unpack_from("<I", data, buffers)[0] if buffers else 0
        spans = list(struct.iter_unpack("<QQ", data[buffers + 4 : buffers + 4 + 16 * count]))
        if not follow(batch, _BATCH_COMPRESSION):
            return sum(length for _, length in spans)
        # A compressed buffer starts with its true length, or with -1 if it was left as it was.
        body = message.body
        return sum(max(struct.unpack_from("<q", body, at)[0], size) for at, size in spans if size)
    except struct.error, TypeError, OverflowError:
        raise Malformed("its metadata is broken") from None
