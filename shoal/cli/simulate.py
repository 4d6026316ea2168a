"""`shoal simulate`: a stream of edges with planted communities."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

from shoal.cli import options
from shoal.cli.progress import counted, progress_bar, say

if TYPE_CHECKING:
    import numpy as np

COLUMNS = ("time", "source", "target")
# Small snapshots are written together, in tables of about this many rows.
TABLE_ROWS = 1 << 18


def _setting(name: str, default: Any, text: str) -> Any:
    kind = int if isinstance(default, int) else float
    return click.option(*name.split(), type=kind, default=default, show_default=True, help=text)


@click.command(
    "simulate",
    epilog="""\b
Examples:
  shoal simulate --out edges.csv --truth truth.csv
  shoal simulate --nodes 100000 --k 20 --drift 0.02 --degree-tail 2.5 --out edges.parquet
  shoal simulate --snapshots 20 | shoal track - --window 1 --emit final""",
)
@_setting("--nodes -n", 1000, "The number of nodes at any time.")
@_setting("--k -k", 4, "The number of communities.")
@_setting("--snapshots", 50, "The number of snapshots.")
@_setting("--degree", 4.0, "A node's mean number of edges in a snapshot.")
@_setting("--mixing", 0.2, "The share of edges that are between communities.")
@_setting("--p11", 0.5, "The chance that an edge inside a community lasts another snapshot.")
@_setting("--q11", 0.3, "The same, for an edge between communities.")
@_setting("--drift", 0.0, "The chance, per snapshot, that a node draws its community again.")
@_setting("--churn", 0.0, "The chance, per snapshot, that a new node takes a node's place.")
@_setting("--degree-tail", None, "Give degrees a power law with this exponent, above 2.")
@_setting("--size-skew", 0.0, "Make the c-th community's size go as c to the minus this.")
@options.seed_option
@options.output_options
@click.option(
    "--truth",
    type=options.OUTPUT_PATH,
    metavar="FILE",
    help="Also write each node's true community: when it appears, and whenever it moves.",
)
@options.quiet_option
def command(
    snapshots: int,
    seed: int,
    out: str | None,
    format: str | None,
    truth: str | None,
    quiet: bool,
    **settings: Any,
) -> None:
    """Write a stream of edges with planted communities.

    The model is a degree-corrected block model, in which each pair's edge follows a Markov chain
    and members may drift. The output has the columns time, source and target; times are the
    snapshots' numbers, from 0.
    """
    import numpy as np

    from shoal.algorithms.simulation import Model, Simulation
    from shoal.connectors.files.output import is_standard, replacing
    from shoal.connectors.files.sinks import format_of, write_labels
    from shoal.errors import whole
    from shoal.state.partition import Partition

    options.check_outputs([], out, truth)
    if truth == "-" and is_standard(out):
        raise click.UsageError("the edges and the truth cannot both go to standard output")
    whole("snapshots", snapshots)
    simulation, changes = Simulation(Model.planted(**settings), seed), []

    def rows() -> Iterator[np.ndarray]:
        ids = labels = np.full(simulation.model.nodes, -1)
        for t in range(snapshots):
            edges = next(simulation)
            if truth:
                new = (simulation.ids != ids) | (simulation.labels != labels)
                ids, labels = simulation.ids.copy(), simulation.labels.copy()
                changes.append((t, Partition(ids[new], labels[new], np.ones(new.sum()))))
            progress((t + 1) / snapshots)
            yield np.column_stack([np.full(len(edges), t), edges])

    with progress_bar("Simulating", quiet) as progress, replacing(out) as file:
        count = _write(file, format or format_of(out), _gathered(rows()))
        if truth:
            write_labels(truth, changes)
    say(f"Wrote {counted(count, 'edge')} in {counted(snapshots, 'snapshot')}.", quiet)


def _gathered(parts: Iterable["np.ndarray"]) -> Iterator["np.ndarray"]:
    import numpy as np

    held, rows = [], 0
    for part in parts:
        held.append(part)
        rows += len(part) + 1
        if rows >= TABLE_ROWS:
            yield np.concatenate(held)
            held, rows = [], 0
    if held:
        yield np.concatenate(held)


def _write(file: Any, format: str, parts: Iterable["np.ndarray"]) -> int:
    """Write rows of time, source and target, and count them."""
    import msgspec
    import pyarrow as pa
    from pyarrow import csv, parquet

    schema, count = pa.schema([(name, pa.int64()) for name in COLUMNS]), 0
    separator = "\t" if format == "tsv" else ","
    writer = parquet.ParquetWriter(file, schema) if format == "parquet" else None
    if format in ("csv", "tsv"):
        file.write(f"{separator.join(COLUMNS)}\n".encode())
    for part in parts:
        table = pa.table(list(part.T), schema=schema)
        count += len(table)
        if writer:
            writer.write_table(table)
        elif format == "jsonl":
            file.write(msgspec.json.Encoder().encode_lines(table.to_pylist()))
        else:
            csv.write_csv(table, file, csv.WriteOptions(include_header=False, delimiter=separator))
    if writer:
        writer.close()
    return count
