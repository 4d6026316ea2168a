"""The one reader: any table, in a file or a frame, as converted chunks in order."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa

from shoal.connectors.files.delimited import Convert, delimited_jobs
from shoal.connectors.files.inputs import Block, Input, open_input
from shoal.connectors.files.shapes import Naming
from shoal.errors import ShoalError
from shoal.state.columns import BadValue, as_table

T = TypeVar("T")
Job = Callable[[], T]
Progress = Callable[[float | None], None]

# Rows of a Parquet file that are converted at once.
CHUNK_ROWS = 1 << 20
# Each thread holds a block and its columns, so memory bounds their number.
_MOST_THREADS = 8


def is_path(data: Any) -> bool:
    """Whether an input names a file, and is not the data itself."""
    return isinstance(data, str | os.PathLike)


def read_table(
    data: Any, naming: Naming, convert: Convert[T], progress: Progress | None = None
) -> Iterator[T]:
    """Call `convert` on the columns, by role, of each chunk of rows.

    `data` is a path, "-" or a table in memory. The first chunk is converted before any other,
    the rest on several threads. A `BadValue` from `convert` comes out with its line or row.
    """
    if not is_path(data):
        yield _convert_frame(data, naming, convert)
        return
    with open_input(data) as file:
        for chunk, share in _in_order(_jobs(file, naming, convert)):
            yield chunk
            if progress:
                progress(share)


def _jobs(file: Input, naming: Naming, convert: Convert[T]) -> Iterator[tuple[Job[T], Any]]:
    """The calls that read a file, each with the share of it that is then done."""
    if file.stream.peek(4).startswith(b"PAR1"):
        yield from _parquet_jobs(file, naming, convert)
        return
    blocks = file.blocks()
    first = next(blocks, Block(b"", 1))
    if re.match(rb'(\s*+(#|//|```)[^\n]*\n)*+\s*(\[\s*)?\{\s*"', first.data):
        from shoal.connectors.files.jsonlines import json_jobs

        jobs = json_jobs(first, blocks, file.name, naming, convert)
    else:
        jobs = delimited_jobs(first, blocks, file.name, naming, convert)
    yield from ((job, file.share_read()) for job in jobs)


def _parquet_jobs(
    file: Input, naming: Naming, convert: Convert[T]
) -> Iterator[tuple[Job[T], float]]:
    import pyarrow.parquet

    on_disk = file.stream is file.raw and file.raw.seekable() and isinstance(file.raw.name, str)
    try:
        parquet = pyarrow.parquet.ParquetFile(
            file.raw.name if on_disk and file.raw.fileno() else pa.BufferReader(file.stream.read()),
            pre_buffer=False,
        )
        names = parquet.schema_arrow.names
        roles = {role: names[place] for role, place in naming.resolve(names, file.name).items()}
        done = 0
        for batch in parquet.iter_batches(CHUNK_ROWS, columns=list(roles.values())):
            columns = {role: batch[name] for role, name in roles.items()}
            job = partial(_convert_rows, columns, convert, file.name, done + 1)
            done += batch.num_rows
            yield job, done / parquet.metadata.num_rows
    except (pa.ArrowException, OSError) as error:
        raise ShoalError(f"{file.name} is not a readable Parquet file: {error}") from None


def _convert_frame(data: Any, naming: Naming, convert: Convert[T]) -> T:
    table = as_table(data)
    if table is None:
        raise ShoalError(f"expected a path or a data frame, not {type(data).__name__}")
    names = list(table)
    roles = naming.resolve(names, "the table")
    columns = {role: table[names[place]] for role, place in roles.items()}
    if len(set(map(len, columns.values()))) > 1:
        raise ShoalError("the columns of the table differ in length")
    return _convert_rows(columns, convert, "the table", 0)


def _convert_rows(columns: dict[str, Any], convert: Convert[T], name: str, first: int) -> T:
    try:
        return convert(columns)
    except BadValue as error:
        raise ShoalError(f"{name}, row {first + error.row}: {error.problem}") from None


def _in_order(jobs: Iterator[tuple[Job[T], Any]]) -> Iterator[tuple[T, Any]]:
    """Run the first job alone, then the others a few ahead of the caller."""
    for job, note in jobs:
        yield job(), note
        break
    threads = min(pa.cpu_count(), _MOST_THREADS)
    with ThreadPoolExecutor(threads, "shoal-reader") as pool:
        pending: deque[Any] = deque()
        for job, note in jobs:
            pending.append((pool.submit(job), note))
            if len(pending) > threads:
                future, done = pending.popleft()
                yield future.result(), done
        yield from ((future.result(), done) for future, done in pending)
