"""`shoal track` as a whole process: on a large file, and on the same rows in a folder."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.harness import Row, timed
from shoal import Tracker
from shoal.algorithms.simulation import Model, Simulation
from shoal.connectors.files.labels import latest_labels, read_labels

SNAPSHOTS, NODES, DEGREE, COMMUNITIES = 30, 200_000, 10, 20
START, WINDOW = 1_700_000_000, 20


def track(*arguments: object) -> None:
    command = [sys.executable, "-m", "shoal", "track", "--quiet", "--window", f"{WINDOW}s"]
    subprocess.run([*command, *map(str, arguments)], check=True)


def labels_in(path: Path) -> dict[str, str]:
    return latest_labels(read_labels(path))


def large_log(scale: float, seed: int) -> tuple[pa.Table, list[np.ndarray]]:
    """30 million rows, and their snapshots."""
    model = Model.planted(max(round(NODES * scale), 200), COMMUNITIES, degree=DEGREE, drift=0.01)
    snapshots = list(islice(Simulation(model, seed), SNAPSHOTS))
    edges = np.concatenate(snapshots)
    times = np.repeat(START + WINDOW * np.arange(SNAPSHOTS), list(map(len, snapshots)))
    return pa.table({"time": times, "source": edges[:, 0], "target": edges[:, 1]}), snapshots


def large_file(scale: float, seed: int) -> Iterator[Row]:
    """30 million rows, against Arrow's reader on both cores plus the tracker on ready arrays."""
    table, snapshots = large_log(scale, seed)
    columns = [{"source": part[:, 0].copy(), "target": part[:, 1].copy()} for part in snapshots]
    del snapshots

    def tracker_alone() -> Tracker:
        tracker = Tracker()
        for step, snapshot in enumerate(columns):
            tracker.update(snapshot, START // WINDOW + step)
        return tracker

    tracking, tracker = timed(tracker_alone, repeats=2)
    expected = {str(node): str(label) for node, label in tracker.partition().to_dict().items()}
    formats = {
        "Parquet": (pyarrow.parquet.write_table, pyarrow.parquet.read_table),
        "CSV": (pyarrow.csv.write_csv, pyarrow.csv.read_csv),
    }
    for name, (write, read) in formats.items():
        with tempfile.TemporaryDirectory() as folder:
            log, out = Path(folder, f"log.{name.lower()}"), Path(folder, "run.csv")
            write(table, log)
            reading, _ = timed(lambda read=read, log=log: read(log).num_rows, repeats=2)
            seconds, _ = timed(lambda log=log, out=out: track(log, "--out", out), repeats=2)
            same = labels_in(out) == expected
        yield Row(
            f"shoal track, {table.num_rows:,} rows of {name}",
            seconds,
            "reading + the tracker",
            reading + tracking,
            quality="the tracker's own labels" if same else "other labels than the tracker's",
        )


def parquet_folder(scale: float, seed: int) -> Iterator[Row]:
    """The 30 million rows as a folder with a Parquet file for each snapshot, against one file."""
    table = large_log(scale, seed)[0]
    with tempfile.TemporaryDirectory() as folder:
        single, parts = Path(folder, "log.parquet"), Path(folder, "log")
        pyarrow.parquet.write_table(table, single)
        pyarrow.parquet.write_to_dataset(table, parts, ["time"], preserve_order=True)
        outs = {log: Path(folder, f"{log.name}.csv") for log in (single, parts)}
        one, many = (timed(partial(track, log, "--out", outs[log]), repeats=2)[0] for log in outs)
        same = outs[single].read_bytes() == outs[parts].read_bytes()
    yield Row(
        f"shoal track, {table.num_rows:,} rows in a Parquet folder",
        many,
        "the single file",
        one,
        quality="the same output" if same else "other output",
    )


ROWS: dict[str, Callable[[float, int], Iterator[Row]]] = {
    "file": large_file,
    "folder": parquet_folder,
}
