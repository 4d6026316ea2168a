"""The checkpoint file: a tree of JSON values and NumPy arrays, checksummed, with no pickle.

In order: the magic bytes, the format and the length of the header; the header, which is the tree
as JSON with a description in place of each array; the CRC-32 of all that; the arrays; their CRC-32.
What shards hold is in `parts`: files of the same kind, which the tree names.
"""

import json
import os
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from filelock import FileLock

from shoal.errors import ShoalError
from shoal.state.parts import Held, Place, Tree, saved, writing

FORMAT = 5
_MAGIC = b"\x89shoal\r\n"
_PREFIX = struct.Struct("<8sIQ")
_CHECKSUM = struct.Struct("<I")
_ARRAY, _PARTS = "$array", "$parts"
_PART_NAME = re.compile(r"[0-9a-f]{16}\..*")


class DamagedCheckpoint(ShoalError):
    """The bytes are not those that were written."""


@dataclass(frozen=True)
class _Beside:
    """The folder of a file's parts."""

    path: Path

    @classmethod
    def of(cls, file: str | os.PathLike[str]) -> _Beside:
        return cls(Path(f"{os.fspath(file)}.parts").absolute())

    def __str__(self) -> str:
        return str(self.path)

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def read(self, name: str) -> Tree:
        return load(self.path / name)

    def write(self, name: str, tree: Tree) -> None:
        save(self.path / name, tree)

    def remove(self, name: str) -> None:
        with suppress(OSError):
            (self.path / name).unlink()


def save(path: str | os.PathLike[str], tree: Tree, parts: bool = False) -> None:
    """Write a tree, which may have `parts`. After a crash the checkpoint is the old one or the
    new one, whole."""
    place, stem = _Beside.of(path), os.urandom(8).hex()
    try:
        with ExitStack() as stack:
            if parts:
                place.path.mkdir(exist_ok=True)
            # One save must not clear away the parts of another that is under way.
            if place.path.exists():
                stack.enter_context(FileLock(place.path / "lock"))
            with replacing(Path(path)) as file:
                write(file, tree, place, stem)
            for part in place.path.glob("*.*"):
                if _PART_NAME.fullmatch(part.name) and not part.name.startswith(stem):
                    place.remove(part.name)
    except OSError as error:
        raise ShoalError(f"cannot write {path}: {error.strerror}") from error


def load(path: str | os.PathLike[str]) -> Tree:
    """Read what `save` wrote. The arrays are writable and own their memory."""
    try:
        with Path(path).open("rb") as file:
            return read(file, str(path), _Beside.of(path))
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


def write(file: BinaryIO, tree: Tree, place: Place, stem: str) -> None:
    """Write a tree to an open file, without copying its contiguous arrays. First the shards write
    any parts to the `place`, under names that begin with the stem."""
    with writing(place, stem) as write_parts:
        _write(file, tree, write_parts)
        file.flush()


def _write(file: BinaryIO, tree: Tree, write_parts: Callable[[Held], list[str]]) -> None:
    arrays: list[np.ndarray] = []

    def describe(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, Held):
            return {_PARTS: write_parts(value)}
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


def read(file: Any, name: str, place: Place) -> Tree:
    """Read a tree from an open, seekable file, which messages call `name`. Any parts are in the
    `place`, and are not read yet."""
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
        if _PARTS in value:
            if missing := [part for part in value[_PARTS] if not place.has(part)]:
                raise DamagedCheckpoint(f"{name} lacks its part {place}/{missing[0]}")
            return saved(place, value[_PARTS])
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
