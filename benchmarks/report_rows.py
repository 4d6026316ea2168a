"""The report of a run and its tables, against the time that the tracking takes."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

import shoal
from benchmarks.habit_rows import SNAPSHOTS, organisation, warm_up
from benchmarks.harness import Row, timed
from shoal.cli.main import cli


def command(*words: object) -> None:
    cli([*map(str, words), "--quiet"], standalone_mode=False)


def report(scale: float, seed: int) -> Iterator[Row]:
    """A stream with habits. The report of a log costs what it takes beyond tracking that."""
    warm_up(scale)
    stream = organisation(100_000 * scale, seed)
    days = list(islice(stream, SNAPSHOTS))
    source, target = (np.concatenate([day[end] for day in days]) for end in (0, 1))
    times = np.repeat(np.arange(SNAPSHOTS), [len(day.source) for day in days])
    table = pa.table({"time": times, "source": source, "target": target})
    tracking, run = timed(partial(shoal.track, table, 1), repeats=2)
    size = f"{len(run.partition()):,} nodes"
    with tempfile.TemporaryDirectory() as folder:
        log, labels, page = (Path(folder, name) for name in ("log.parquet", "run.csv", "run.html"))
        pyarrow.parquet.write_table(table, log)
        whole = timed(partial(command, "track", log, "--window=1", "--out", labels))[0]
        seconds = timed(partial(command, "report", labels, "--out", page))[0]
        yield Row("The report of a run's labels", seconds, "shoal track", whole, size)
        seconds = timed(partial(command, "report", log, "--window=1", "--out", page))[0]
        yield Row("The report of a log, with its tracking", seconds, "shoal track", whole, size)
    tracker = run.tracker
    tables = (
        run.to_frame,
        run.spells,
        tracker.nodes,
        tracker.links,
        tracker.ties,
        tracker.communities,
    )
    for make in tables:
        seconds, rows = timed(make)
        yield Row(f"`{make.__name__}()`", seconds, "shoal.track", tracking, f"{len(rows):,} rows")


ROWS: dict[str, Callable[[float, int], Iterator[Row]]] = {"report": report}
