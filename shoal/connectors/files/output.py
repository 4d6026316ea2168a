"""Output files: replaced only when whole, or grown in place and cut back after a crash."""

import gzip
import mmap
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from shoal.errors import ShoalError
from shoal.state import checkpoint

# That of the gzip command: higher levels cost much time for little space.
_GZIP_LEVEL = 6

Target = str | os.PathLike[str] | None
"""A path, or None or "-" for standard output."""


def is_standard(path: Target) -> bool:
    """Whether a target means standard output."""
    return path is None or path == "-"


def suffix(path: Target) -> str:
    """The extension that says a file's format, in lower case."""
    return Path(os.fspath(path or "").lower().removesuffix(".gz")).suffix


def is_stream(path: Target) -> bool:
    """Whether a target is standard output, a pipe or a device, which can only be added to."""
    return is_standard(path) or (Path(path or "").exists() and not Path(path or "").is_file())


@contextmanager
def replacing(path: Target) -> Iterator[Any]:
    """A binary file that takes the place of `path` only if the block succeeds.

    A name that ends in .gz is compressed. Standard output, a pipe or a device is written directly.
    """
    if path is None or is_standard(path):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if is_stream(path):
        with Path(path).open("wb") as device:
            yield device
        return
    final = Path(path).resolve()
    with ExitStack() as stack:
        try:
            file: Any = stack.enter_context(checkpoint.replacing(final))
        except OSError as error:
            raise ShoalError(f"cannot write {path}: {error.strerror}") from None
        if final.exists():
            shutil.copymode(final, file.name)
        if os.fspath(path).lower().endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0))
        yield file


@contextmanager
def growing(path: Target, size: int | None) -> Iterator[Any]:
    """A binary file to add to, cut back to `size` bytes. With None it keeps what it holds."""
    if path is None or is_stream(path):
        with replacing(path) as stream:
            yield stream
        return
    if os.fspath(path).lower().endswith(".gz"):
        raise ShoalError(f"{path}: a compressed file cannot be resumed. Leave out .gz")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("a+b") as file:
        if size is not None and file.tell() < size:
            raise ShoalError(
                f"{path} has {file.tell():,} bytes, but had {size:,} at the checkpoint. "
                "Put the file back, or start afresh with another checkpoint.path"
            )
        file.seek(file.truncate(_last_line_end(file) if size is None else size))
        yield file


def _last_line_end(file: Any) -> int:
    """The size of a file without a last line that a crash cut short."""
    if not file.tell():
        return 0
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.rfind(b"\n") + 1
