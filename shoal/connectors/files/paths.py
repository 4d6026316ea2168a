"""From paths, folders, globs and URLs to the files that they name."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from glob import glob
from pathlib import Path
from typing import Any

import fsspec

from shoal.errors import ShoalError

# What lies beside the data in a folder or an archive: .crc, _SUCCESS, __MACOSX/, ~$lock.xlsx.
_NOT_DATA = re.compile(r"(?i)(^|/)([._~][^=/]*(/|$)|(readme|licen[cs]e|thumbs\.db)[^/]*$)")


def is_path(data: Any) -> bool:
    """Whether an input names one or more files, and is not the data itself."""
    names = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(name, str | os.PathLike) for name in names)


def shown(data: Any) -> str:
    """An input's name for a message, without a URL's password or query."""
    if not is_path(data):
        return "the table"
    if isinstance(data, list | tuple):
        return ", ".join(map(shown, data))
    name = "standard input" if data == "-" else os.fspath(data)
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", name) if "://" in name else name


def find_files(data: Any) -> list[str]:
    """The files of each name in turn, and each of them once."""
    names = map(os.fspath, data if isinstance(data, list | tuple) else [data])
    return list(dict.fromkeys(file for name in names for file in _files_of(name)))


def data_files(names: Iterable[str], root: str = "") -> list[str]:
    """Those of a folder's files that hold data, with part-2 before part-10."""
    names = list(names)
    if any("_delta_log/" in name or name.endswith(".metadata.json") for name in names):
        raise ShoalError(
            f"{root} is a Delta Lake or Iceberg table, whose folder may also hold deleted rows. "
            "Export it as Parquet"
        )
    wanted = (name for name in names if not _NOT_DATA.search(name.removeprefix(root)))
    return sorted(wanted, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))


def _files_of(name: str) -> list[str]:
    if "://" in name:
        files = _remote_files(name)
    elif (path := Path(name).expanduser()).is_dir():
        inside = (file.as_posix() for file in path.rglob("*") if file.is_file())
        files = data_files(inside, "" if path == Path() else path.as_posix())
    elif name == "-" or path.exists() or not re.search(r"[*?\[]", name):
        return [name if name == "-" else os.fspath(path)]
    else:
        found = data_files(glob(path.as_posix(), recursive=True), re.split(r"[*?\[]", name)[0])  # noqa: PTH207
        files = [file for match in found for file in _files_of(match)]
    if not files:
        raise ShoalError(f"cannot read {shown(name)}: it has no files")
    return files


def _remote_files(url: str) -> list[str]:
    """A web address without * is one file, since its server cannot say what is a folder."""
    if url.startswith("http") and "*" not in url.partition("?")[0]:
        return [url]
    try:
        system, path = fsspec.url_to_fs(url)
        found = system.expand_path(path, recursive=True)
        files = data_files(filter(system.isfile, found), path.partition("*")[0])
    except Exception as error:  # each file system has errors of its own
        raise unreadable(url, error) from None
    _, chained, outer = url.partition("::")
    return [system.unstrip_protocol(file) + chained + outer for file in files]


@contextmanager
def open_file(name: str) -> Iterator[Any]:
    """The bytes of one of `find_files`."""
    if name == "-":
        yield sys.stdin.buffer
    elif "://" not in name:
        with Path(name).open("rb") as file:
            yield file
    else:
        system, path = fsspec.url_to_fs(name)
        streamed = {"block_size": 0} if name.startswith("http") else {}
        with system.open(path, **streamed) as file:
            yield file


def unreadable(name: str, error: BaseException) -> ShoalError:
    """Say why a file cannot be read."""
    error = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
    missing = isinstance(error, FileNotFoundError)
    reason = getattr(error, "strerror", None) or ("No such file" if missing else str(error))
    return ShoalError(f"cannot read {shown(name)}: {re.sub(r', url=.*', '', reason)}")
