"""`shoal track` as a whole process: on a large file, and on a real recording."""

import compileall
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import shoal
from benchmarks.harness import DATA, Row, timed
from shoal import Tracker
from shoal.algorithms import scores
from shoal.algorithms.simulation import Model, Simulation
from shoal.connectors.files.labels import as_partition, latest_labels, read_labels

SNAPSHOTS, NODES, DEGREE, COMMUNITIES = 30, 200_000, 10, 20
START, WINDOW = 1_700_000_000, 20


def track(*arguments: object) -> None:
    command = [sys.executable, "-m", "shoal", "track", "--quiet", "--window", f"{WINDOW}s"]
    subprocess.run([*command, *map(str, arguments)], check=True)


def labels_in(path: Path) -> dict[str, str]:
    return latest_labels(read_labels(path))


def large_file(scale: float, seed: int) -> Iterator[Row]:
    """30 million rows, against Arrow's reader on both cores plus the tracker on ready arrays."""
    model = Model.planted(max(round(NODES * scale), 200), COMMUNITIES, degree=DEGREE, drift=0.01)
    snapshots = list(islice(Simulation(model, seed), SNAPSHOTS))
    edges = np.concatenate(snapshots)
    times = np.repeat(START + WINDOW * np.arange(SNAPSHOTS), list(map(len, snapshots)))
    table = pa.table({"time": times, "source": edges[:, 0], "target": edges[:, 1]})
    columns = [{"source": part[:, 0].copy(), "target": part[:, 1].copy()} for part in snapshots]
    del snapshots, edges, times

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
            seconds / (reading + tracking),
            1.5,
            at_most=True,
            quality="the tracker's own labels" if same else "other labels than the tracker's",
            quality_holds=same,
        )


def school(scale: float, seed: int) -> Iterator[Row]:
    """The 2013 high school at 20 s, against warm-started Leiden on every running sum."""
    log = DATA / "temporal" / "High-School_data_2013.csv.gz"
    if not log.exists():
        print(f"skipped the school recording: there is no {log}", file=sys.stderr)
        return
    classes = labels_in(DATA / "temporal" / "metadata_2013.txt")

    def ari(path: Path) -> float:
        found = labels_in(path)
        known = {node: classes[node] for node in found}
        return scores.ari(as_partition(found).labels, as_partition(known).labels)

    compileall.compile_dir(shoal.__path__[0], quiet=2)  # as pip has, for the peer too
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours.csv"), Path(folder, "theirs.csv")
        if scale < 1:
            rows = np.loadtxt(log, np.int64, usecols=(0, 1, 2))
            np.savetxt(log := Path(folder, "part.txt"), rows[: round(scale * len(rows))], "%d")
        options = "--columns", "time,source,target", "--seed", seed, "--out", ours
        seconds, _ = timed(lambda: track(log, *options), repeats=3)
        script = Path(__file__).with_name("leiden_script.py")
        command = [sys.executable, *map(str, (script, log, WINDOW, seed, theirs))]
        peer_seconds, _ = timed(lambda: subprocess.run(command, check=True), repeats=3)
        own_ari, peer_ari = ari(ours), ari(theirs)
    yield Row(
        "shoal track, 2013 school file",
        seconds,
        "igraph Leiden script",
        peer_seconds,
        peer_seconds / seconds,
        10,
        quality=f"ARI {own_ari:.3f}, peer {peer_ari:.3f}",
        quality_holds=own_ari >= 0.98,
    )


ROWS: dict[str, Callable[[float, int], Iterator[Row]]] = {"file": large_file, "school": school}
