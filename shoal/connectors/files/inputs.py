"""Files, perhaps compressed or in an archive, as blocks of whole lines."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import shutil
import tempfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa

from shoal.connectors.files.formats import HEAD_BYTES, format_in
from shoal.connectors.files.paths import data_files, find_files, open_file, shown, unreadable
from shoal.errors import ShoalError

# Enough rows to make the cost of a call negligible; few enough to keep several in flight.
BLOCK_BYTES = 8 << 20
# How far past a block's end to look for the quote that closes a field with line breaks in it.
_MOST_QUOTED_LINES = 1000
_UNPACKERS: dict[str, Any] = {"gzip": gzip.open, "bz2": bz2.open, "xz": lzma.open}
_UNPACKERS["zstd"] = lambda stream: pa.CompressedInputStream(stream, "zstd")
# An archive can hold itself, so only this many layers are unpacked.
_MOST_LAYERS = 4


class Block(NamedTuple):
    """Whole lines, and the number of the first."""

    data: bytes
    line: int


@dataclass
class Input:
    """An open input. `stream` gives its bytes, uncompressed."""

    name: str
    stream: Any
    format: str
    raw: Any
    """The file on disk that it comes from, if there is one."""
    resources: ExitStack

    def share_read(self) -> float | None:
        """How much of it has been read, if it is on disk."""
        size = os.fstat(self.raw.fileno()).st_size if self.raw else 0
        return self.raw.tell() / size if size else None

    def seekable(self) -> Any:
        """Its bytes in a file on disk: a temporary copy, unless they are there already."""
        if self.stream is not self.raw:
            copy = self.resources.enter_context(tempfile.TemporaryFile(prefix="shoal-"))  # noqa: SIM115
            shutil.copyfileobj(self.stream, copy)
            self.stream = self.raw = copy
        self.stream.seek(0)
        return self.stream

    def blocks(self) -> Iterator[Block]:
        """The text in order, without a byte-order mark."""
        line, block, rest = 1, b"", b""
        while data := rest + self.stream.read(BLOCK_BYTES):
            line += count_lines(block)
            if len(data) >= BLOCK_BYTES and data.isspace():
                raise ShoalError(
                    f"{self.name}, line {line}: {BLOCK_BYTES >> 20} MiB of nothing but blank lines"
                )
            block, rest = self._end_at_row(data.removeprefix(codecs.BOM_UTF8), line)
            yield Block(block, line)

    def _end_at_row(self, data: bytes, line: int) -> tuple[bytes, bytes]:
        ending = self.stream.readline(BLOCK_BYTES)
        if len(ending) == BLOCK_BYTES and not ending.endswith(b"\n"):
            cut = ending.rfind(b"\r", 0, -1) + 1  # lines end in a carriage return alone
            if not cut:
                raise ShoalError(
                    f"{self.name}, line {line + count_lines(data)}: "
                    f"a line may have at most {BLOCK_BYTES >> 20} MiB"
                )
            return data + ending[:cut], ending[cut:]
        parts = [ending]
        quotes = data.count(b'"') + ending.count(b'"') if b'"' in data or b'"' in ending else 0
        while quotes % 2 and parts[-1] and len(parts) < _MOST_QUOTED_LINES:
            parts.append(self.stream.readline(BLOCK_BYTES))
            quotes += parts[-1].count(b'"')
        return data + b"".join(parts), b""


def count_lines(data: bytes) -> int:
    """The line ends in some text, of any system."""
    count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
    return count + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)


def decode(block: Block, name: str) -> str:
    """A block as text."""
    try:
        return block.data.decode()
    except UnicodeDecodeError as error:
        line = block.line + count_lines(block.data[: error.start])
        raise ShoalError(
            f"{name}, line {line}: not UTF-8 text. Save the file as CSV in the UTF-8 encoding"
        ) from None


class _Checked(io.RawIOBase):
    """Bytes from a decompressor or a server, any of whose failures is one message."""

    def __init__(self, stream: Any, failure: str) -> None:
        self._stream, self._failure = stream, failure

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._stream.read(len(buffer))
        except ShoalError:
            raise
        except Exception as error:
            raise ShoalError(f"{self._failure}: {error}") from None
        buffer[: len(data)] = data
        return len(data)


def inputs_of(path: str) -> Generator[Input]:
    """One of `find_files`, open; or each file in it in turn, if it is a zip archive."""
    with ExitStack() as stack:
        try:
            stream = stack.enter_context(open_file(path))
        except Exception as error:  # each file system has errors of its own
            raise unreadable(path, error) from None
        name, on_disk = shown(path), path != "-" and "://" not in path and stream.seekable()
        if not on_disk:
            stream = io.BufferedReader(_Checked(stream, f"cannot read {name}"))
        yield from _unpacked(Input(name, stream, "", stream if on_disk else None, stack), 0)


def _unpacked(file: Input, layers: int) -> Iterator[Input]:
    kind = file.format = format_in(file.stream.peek(HEAD_BYTES)[:HEAD_BYTES], file.name)
    damaged = f"{file.name} is a damaged or cut-off {kind} file"
    if layers > _MOST_LAYERS:
        raise ShoalError(f"{file.name} is packed more than {_MOST_LAYERS} times over")
    if kind in _UNPACKERS:
        file.stream = io.BufferedReader(_Checked(_UNPACKERS[kind](file.stream), damaged))
        yield from _unpacked(file, layers + 1)
    elif kind != "zip":
        yield file
    else:
        try:
            archive = ZipFile(file.seekable())
            names = [name for name in archive.namelist() if not name.endswith("/")]
            if any(re.fullmatch(r"xl/workbook\.\w+|content\.xml", name) for name in names):
                file.format, names = "workbook", []
                yield file
            for name in data_files(names):
                with archive.open(name) as member, ExitStack() as stack:
                    stream = io.BufferedReader(_Checked(member, damaged))
                    inside = Input(f"{file.name}/{name}", stream, "", file.raw, stack)
                    yield from _unpacked(inside, layers + 1)
        except (BadZipFile, RuntimeError) as error:  # the second for a password or an odd method
            raise ShoalError(f"cannot unpack the zip file {file.name}: {error}") from None


@contextmanager
def open_input(data: Any) -> Iterator[Input]:
    """The first file that a path, a folder, a URL or "-" leads to."""
    with closing(inputs_of(find_files(data)[0])) as inputs:
        if (first := next(inputs, None)) is None:
            raise ShoalError(f"{shown(data)} is empty")
        yield first
