"""The checkpoint file: a tree of JSON values and NumPy arrays, checksummed, with no pickle.

In order: the magic bytes, the format and the length of the header; the header, which is the tree
as JSON with a description in place of each array; the CRC-32 of all that; the arrays; their CRC-32.
"""

import json
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from shoal.errors import ShoalError

Tree = dict[str, Any]

FORMAT = 2
_MAGIC = b"\x89shoal\r\n"
_PREFIX = struct.Struct("<8sIQ")
_CHECKSUM = struct.Struct("<I")
_ARRAY = "$array"


class DamagedCheckpoint(ShoalError):
    """The bytes are not those that were written."""


def save(path: str | os.PathLike[str], tree: Tree) -> None:
    """Write a tree. After a crash the file is the old one or the new one, whole."""
    try:
        with replacing(Path(path)) as file:
            write(file, tree)
    except OSError as error:
        raise ShoalError(f"cannot write {path}: {error.strerror}") from error


def load(path: str | os.PathLike[str]) -> Tree:
    """Read what `save` wrote. The arrays are writable and own their memory."""
    try:
        with Path(path).open("rb") as file:
            return read(file, str(path))
    except OSError as error:
        raise ShoalError(f"cannot read {path}: {error.strerror}") from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on the disk."""
    partial = path.with_name(f"{path.name}.{os.urandom(4).hex()}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "nt":  # Windows cannot open a folder, and journals the renaming itself.
        return
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def write(file: BinaryIO, tree: Tree) -> None:
    """Write a tree to an open file, without copying its contiguous arrays."""
    arrays: list[np.ndarray] = []

    def describe(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise TypeError(f"a checkpoint cannot hold {value!r}")
        arrays.append(value)
        return {_ARRAY: _describe_dtype(value.dtype), "shape": value.shape}

    header = json.dumps(tree, default=describe, separators=(",", ":")).encode()
    head = _PREFIX.pack(_MAGIC, FORMAT, len(header)) + header
    file.write(head + _CHECKSUM.pack(zlib.crc32(head)))
    checksum = 0
    for array in arrays:
        data = _bytes_of(np.ascontiguousarray(array))
        checksum = zlib.crc32(data, checksum)
        file.write(data)
    file.write(_CHECKSUM.pack(checksum))


def read(file: Any, name: str) -> Tree:
    """Read a tree from an open, seekable file, which messages call `name`."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    prefix = file.read(_PREFIX.size)
    if len(prefix) < _PREFIX.size or not prefix.startswith(_MAGIC):
        raise DamagedCheckpoint(f"{name} is not a shoal checkpoint, or its start is damaged")
    _, version, length = _PREFIX.unpack(prefix)
    header = file.read(min(length, size))
    if file.read(_CHECKSUM.size) != _CHECKSUM.pack(zlib.crc32(prefix + header)):
        raise DamagedCheckpoint(f"{name} is damaged: its header fails its checksum")
    if version > FORMAT:
        raise ShoalError(f"{name} has format {version}; this shoal reads up to {FORMAT}: upgrade")
    checksum = 0

    def restore(value: Tree) -> Any:
        nonlocal checksum
        if _ARRAY not in value:
            return value
        array = np.empty(value["shape"], _build_dtype(value[_ARRAY]))
        data = _bytes_of(array)
        if file.readinto(data) != len(data):
            raise DamagedCheckpoint(f"{name} is damaged: it is cut short")
        checksum = zlib.crc32(data, checksum)
        return array

    tree = json.loads(header, object_hook=restore)
    if file.read(_CHECKSUM.size + 1) != _CHECKSUM.pack(checksum):
        raise DamagedCheckpoint(f"{name} is damaged: its arrays fail their checksum")
    return tree


def _bytes_of(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _describe_dtype(dtype: np.dtype) -> Any:
    """Unlike NumPy's own description this keeps the aligned flag, which kernels are typed by."""
    if dtype.subdtype:
        return [_describe_dtype(dtype.base), dtype.shape]
    if not dtype.fields:
        return dtype.str
    return {
        "names": dtype.names,
        "formats": [_describe_dtype(field[0]) for field in dtype.fields.values()],
        "offsets": [field[1] for field in dtype.fields.values()],
        "itemsize": dtype.itemsize,
        "aligned": dtype.isalignedstruct,
    }


def _build_dtype(description: Any) -> np.dtype:
    if isinstance(description, list):
        return np.dtype((_build_dtype(description[0]), tuple(description[1])))
    if isinstance(description, dict):
        description["formats"] = [_build_dtype(part) for part in description["formats"]]
    dtype = np.dtype(description)
    if dtype.hasobject:
        raise DamagedCheckpoint("a checkpoint cannot hold Python objects")
    return dtype
