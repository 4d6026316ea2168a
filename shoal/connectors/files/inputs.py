"""A file or standard input, perhaps compressed, as blocks of whole lines."""

import codecs
import gzip
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shoal.errors import ShoalError

# Enough rows to make the cost of a call negligible; few enough to keep several in flight.
BLOCK_BYTES = 8 << 20
# How far past a block's end to look for the quote that closes a field with line breaks in it.
_MOST_QUOTED_LINES = 1000


class Block(NamedTuple):
    """Whole lines, and the number of the first."""

    data: bytes
    line: int


@dataclass
class Input:
    """An open input. `stream` gives its bytes, uncompressed."""

    name: str
    stream: Any
    raw: Any

    def share_read(self) -> float | None:
        """How much of it has been read, unless it is a pipe."""
        size = os.fstat(self.raw.fileno()).st_size if self.raw.seekable() else 0
        return self.raw.tell() / size if size else None

    def blocks(self) -> Iterator[Block]:
        """The text in order, without a byte-order mark."""
        line, block, rest = 1, b"", b""
        while data := rest + self.stream.read(BLOCK_BYTES):
            line += count_lines(block)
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


@contextmanager
def open_input(path: str | os.PathLike[str]) -> Iterator[Input]:
    """Open a path, or standard input for "-"."""
    name = "standard input" if path == "-" else os.fspath(path)
    with ExitStack() as stack:
        try:
            raw: Any = (
                sys.stdin.buffer
                if path == "-"
                else stack.enter_context(Path(path).expanduser().open("rb"))
            )
        except OSError as error:
            raise ShoalError(f"cannot read {name}: {error.strerror}") from None
        packed = raw.peek(2).startswith(b"\x1f\x8b")
        try:
            yield Input(name, gzip.GzipFile(fileobj=raw) if packed else raw, raw)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ShoalError(f"{name} is a damaged or cut-off gzip file: {error}") from None
