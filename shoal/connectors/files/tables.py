"""The one reader: any table, in a file or a frame, as converted chunks in order."""

import re
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet

from shoal.connectors.files.delimited import Convert, delimited_jobs
from shoal.connectors.files.inputs import Input, inputs_of
from shoal.connectors.files.jsonlines import json_jobs
from shoal.connectors.files.networks import READERS, network_table
from shoal.connectors.files.paths import find_files, is_path, shown
from shoal.connectors.files.shapes import Naming
from shoal.connectors.files.workbooks import read_sheets
from shoal.errors import ShoalError
from shoal.state.columns import BadValue, as_table

type Job[T] = Callable[[], T]
Progress = Callable[[float | None], None]

# Rows of a Parquet file that are converted at once.
CHUNK_ROWS = 1 << 20
# Each thread holds a block and its columns, so memory bounds their number.
_MOST_THREADS = 8


class Share(NamedTuple):
    """One of so many shares of some files, or of a file's row groups."""

    number: int = 0
    total: int = 1
    consecutive: bool = False
    """Whether each has one stretch. Taking turns, all have a part of any long stretch of time."""

    def of(self, size: int) -> range:
        if self.consecutive:
            return range(size * self.number // self.total, size * (self.number + 1) // self.total)
        return range(self.number, size, self.total)


WHOLE = Share()


def read_table[T](
    data: Any,
    naming: Naming,
    convert: Convert[T],
    progress: Progress | None = None,
    share: Share = WHOLE,
) -> Generator[T]:
    """Call `convert` on the columns, by role, of each chunk of rows.

    `data` is a table in memory or what `find_files` takes. The first chunk is converted before any
    other, the rest on several threads. A `BadValue` from `convert` comes out with its line or row.
    """
    if not is_path(data):
        if (table := as_table(data)) is None:
            raise ShoalError(f"expected a path or a data frame, not {type(data).__name__}")
        yield _table_job(table, "the table", naming, convert, 0)()
        return
    empty = True
    for chunk, done in _in_order(_all_jobs(find_files(data), naming, convert, share)):
        empty = False
        yield chunk
        if progress:
            progress(done)
    if empty and share == WHOLE:
        raise ShoalError(f"{shown(data)} is empty")


def _all_jobs[T](
    paths: list[str], naming: Naming, convert: Convert[T], share: Share
) -> Iterator[tuple[Job[T], Any]]:
    """The calls that read some files, each with the part of them that is then done. Where there
    are fewer files than shares, each is cut in several."""
    naming.found.several = len(paths) > 1
    cuts = -(-share.total // len(paths))
    for done, cut in (divmod(unit, cuts) for unit in share.of(len(paths) * cuts)):
        for file in inputs_of(paths[done]):
            for job in _jobs(file, naming, convert, share._replace(number=cut, total=cuts)):
                read = file.share_read()
                yield job, (done + (read or 0)) / len(paths) if done or read else None


def _jobs[T](file: Input, naming: Naming, convert: Convert[T], share: Share) -> Iterator[Job[T]]:
    if file.format == "Parquet":
        yield from _parquet_jobs(file, naming, convert, share)
    elif share.number:  # Only Parquet can be cut, so the first share has all of another file.
        return
    elif file.format == "text":
        yield from delimited_jobs(file.blocks(), file.name, naming, convert)
    elif file.format == "JSON Lines":
        yield from json_jobs(file.blocks(), file.name, naming, convert)
    elif file.format == "workbook":
        for name, block in read_sheets(file, naming):
            yield from delimited_jobs(iter([block]), name, naming, convert)
    elif file.format in READERS:
        yield _table_job(network_table(file, naming), file.name, naming, convert, 1)
    else:
        raise ShoalError(
            f"{file.name} is in the {file.format} format, which shoal does not read. "
            "Save its edges as CSV or Parquet"
        )


def _parquet_jobs[T](
    file: Input, naming: Naming, convert: Convert[T], share: Share
) -> Iterator[Job[T]]:
    """A folder named like day=2024-01-31 gives a column to the files in it."""
    folders = re.findall(r"([^/\\=]+)=([^/\\]*)(?=[/\\])", file.name)
    try:
        disk = file.seekable()  # Arrow reads faster by name, which a temporary file may lack
        own = disk.name == file.name
        parquet = pyarrow.parquet.ParquetFile(file.name if own else disk, pre_buffer=False)
        stored = parquet.schema_arrow.names
        fixed = {key: _folder_value(value) for key, value in folders if key not in stored}
        names = [*stored, *fixed]
        roles = {role: names[place] for role, place in naming.resolve(names, file.name).items()}
        groups, wanted = range(parquet.num_row_groups), [*{*roles.values()} - {*fixed}]
        firsts = [0, *accumulate(parquet.metadata.row_group(n).num_rows for n in groups)]
        for run in [[n] for n in share.of(len(groups))] if share.total > 1 else [None]:
            done = firsts[run[0] if run else 0]
            for batch in parquet.iter_batches(CHUNK_ROWS, run, wanted):
                columns = {
                    role: pa.repeat(fixed[name], len(batch)) if name in fixed else batch[name]
                    for role, name in roles.items()
                }
                yield partial(_convert_rows, columns, convert, file.name, done + 1)
                done += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise ShoalError(f"{file.name} is not a readable Parquet file: {error}") from None


def _folder_value(text: str) -> int | str:
    return int(text) if re.fullmatch(r"[1-9]\d{0,17}", text) else unquote(text)


def _table_job[T](
    table: Mapping[Any, Any], name: str, naming: Naming, convert: Convert[T], first: int
) -> Job[T]:
    names = list(table)
    columns = {role: table[names[place]] for role, place in naming.resolve(names, name).items()}
    if len(set(map(len, columns.values()))) > 1:
        raise ShoalError(f"the columns of {name} differ in length")
    return partial(_convert_rows, columns, convert, name, first)


def _convert_rows[T](columns: dict[str, Any], convert: Convert[T], name: str, first: int) -> T:
    try:
        return convert(columns)
    except BadValue as error:
        raise ShoalError(f"{name}, row {first + error.row}: {error.problem}") from None


def _in_order[T](jobs: Iterator[tuple[Job[T], Any]]) -> Iterator[tuple[T, Any]]:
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
