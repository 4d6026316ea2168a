"""`shoal simulate`: a stream of edges with planted communities."""

from collections.abc import Iterable, Iterator
from inspect import signature
from typing import Any

import click
import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from shoal.algorithms.simulation import Model, Simulation
from shoal.cli import options
from shoal.cli.progress import counted, progress_bar, say
from shoal.connectors.files.output import is_standard, replacing
from shoal.connectors.files.sinks import format_of, write_labels
from shoal.connectors.habits import Habits, HabitStream, Ring
from shoal.connectors.simulator import choose_model, simulate
from shoal.errors import whole
from shoal.state.edges import Edges, as_edges
from shoal.state.partition import SIDES, Partition

# Small snapshots are written together, in tables of about this many rows.
TABLE_ROWS = 1 << 18
OPERATIONS = pa.array(["add", "remove"])
DEFAULTS = {
    name: parameter.default
    for source in (Habits, Model, Model.planted)
    for name, parameter in signature(source).parameters.items()
}


def _setting(flags: str, text: str, kind: type = float) -> Any:
    """An option that is None unless given, so that the model can tell what was asked for."""
    default = DEFAULTS.get(flags.split()[0][2:].replace("-", "_"))
    shown = text if default is None or kind is bool else f"{text}  [default: {default}]"
    return click.option(*flags.split(), type=kind, is_flag=kind is bool, default=None, help=shown)


@click.command(
    "simulate",
    epilog="""\b
Examples:
  shoal simulate --out edges.csv --truth truth.csv
  shoal simulate --habits --nodes 5000 --out office.csv --truth teams.csv
  shoal simulate --nodes 100000 --k 20 --drift 0.02 --degree-tail 2.5 --out edges.parquet
  shoal simulate --snapshots 20 | shoal track - --window 1 --emit final""",
)
@_setting("--nodes -n", "The number of nodes at any time.", int)
@_setting("--k -k", "The number of communities. With habits, one per 20 nodes.", int)
@click.option("--snapshots", default=50, show_default=True, help="The number of snapshots.")
@_setting("--degree", "A node's mean number of edges in a snapshot.")
@_setting("--mixing", "The share of edges that are between communities.")
@_setting("--drift", "The chance, per snapshot, of a new community. With habits, 0.001.")
@_setting("--p11", "Block model: the chance that an edge inside a community lasts a snapshot more.")
@_setting("--q11", "Block model: the same, for an edge between communities.")
@_setting("--churn", "Block model: the chance, per snapshot, that a new node takes a node's place.")
@_setting("--degree-tail", "Block model: give degrees a power law with this exponent, above 2.")
@_setting("--size-skew", "Block model: the c-th community's size goes as c to the minus this.")
@_setting("--habits", "Simulate an organisation. Each option down to --turnover implies it.", bool)
@_setting("--divisions", "The number of divisions that hold the teams; one per 5 teams.", int)
@_setting("--ties", "The share of contacts that go to regular partners.")
@_setting("--bursts", "The standard deviation of a member's log activity over time.")
@_setting("--weekend", "The activity in the last two of every seven snapshots.")
@_setting("--hubs", "The share of contacts that are with a hub.")
@_setting("--visitors", "The ids that come once, per snapshot and member.")
@_setting("--rings", "The small dense groups that form, per snapshot.")
@_setting("--weighted", "Add the column weight.", bool)
@_setting("--directed", "Make calling and being called independent.", bool)
@_setting("--bipartite", "Make the targets another kind of node, with the same ids.", bool)
@_setting("--lasting", "Write one graph and then its changes, with the column op.", bool)
@_setting("--turnover", "The share of lasting edges that each snapshot replaces.")
@options.seed_option
@options.output_options
@click.option(
    "--truth",
    type=options.OUTPUT_PATH,
    metavar="FILE",
    help="Also write each node's true community: when it appears, and whenever it moves.",
)
@click.option(
    "--truth-of",
    type=click.Choice(["teams", "divisions", "rings"]),
    help="With habits, the communities that --truth holds.  [default: teams]",
)
@options.quiet_option
def command(
    snapshots: int,
    seed: int,
    out: str | None,
    format: str | None,
    truth: str | None,
    truth_of: str | None,
    quiet: bool,
    **settings: Any,
) -> None:
    """Write a stream of edges with planted communities.

    The model is a degree-corrected block model, in which each pair's edge follows a Markov chain
    and members may drift. With --habits it is an organisation, with teams in divisions, strong
    ties, bursts, weekends, hubs, visitors and rings. The output has the columns time, source and
    target; times are the snapshots' numbers, from 0.
    """
    options.check_outputs([], out, truth)
    if truth == "-" and is_standard(out):
        raise click.UsageError("the edges and the truth cannot both go to standard output")
    whole("snapshots", snapshots)
    model = choose_model(**settings)
    if truth_of and not (truth and isinstance(model, Habits)):
        raise click.UsageError("--truth-of needs --truth and --habits")
    simulation = simulate(model, seed)
    changes: list[tuple[int, Partition]] = []
    news = _ring_news(simulation) if truth_of == "rings" else _news(simulation, truth_of)

    def tables() -> Iterator[pa.Table]:
        for t in range(snapshots):
            yield _table(t, as_edges(next(simulation)))
            if truth:
                changes.extend((t, part) for part in next(news))
            progress((t + 1) / snapshots)

    with progress_bar("Simulating", quiet) as progress, replacing(out) as file:
        count = _write(file, format or format_of(out), _gathered(tables()))
        if truth:
            write_labels(truth, changes)
    say(f"Wrote {counted(count, 'edge')} in {counted(snapshots, 'snapshot')}.", quiet)


def _news(stream: Simulation | HabitStream, truth_of: str | None) -> Iterator[list[Partition]]:
    """After each snapshot, the true labels that are new."""
    level, last = int(truth_of == "divisions"), np.full((2, 1), -1)
    while True:
        if isinstance(stream, Simulation):
            now, targets = np.array([stream.ids, stream.labels]), None
        else:
            now = np.array([np.arange(stream.habits.nodes), stream.levels[level]])
            targets = stream.target_levels[level] if stream.habits.bipartite else None
        ids, labels = now[:, (now != last).any(axis=0)]
        parts = [_labelled(ids, labels, None if targets is None else 0)]
        if targets is not None and stream.t == 1:
            parts.append(_labelled(now[0], targets, 1))
        last = now
        yield parts


def _ring_news(stream: Any) -> Iterator[list[Partition]]:
    """After each snapshot, -1 for the members of ended rings, and a number for each new ring."""
    running: list[Ring] = []
    count = 0
    while True:
        news = [(ring, -1) for ring in running if ring.stop < stream.t]
        for ring in (running := stream.rings):
            if ring.start == stream.t - 1:
                news.append((ring, count))
                count += 1
        sides = (0, 1) if stream.habits.bipartite else (None,)
        yield [
            _labelled(ring.targets if side else ring.members, label, side)
            for ring, label in news
            for side in sides
        ]


def _labelled(ids: np.ndarray, labels: np.ndarray | int, side: int | None) -> Partition:
    sides = None if side is None else SIDES[np.full(len(ids), side)]
    return Partition(ids, np.full(len(ids), labels), np.ones(len(ids)), sides)


def _table(t: int, edges: Edges) -> pa.Table:
    columns = {"time": np.full(len(edges.source), t), "source": edges.source}
    columns["target"] = edges.target
    if edges.weight is not None:
        columns["weight"] = edges.weight
    if edges.removed is not None:
        columns["op"] = OPERATIONS.take(edges.removed.astype(np.int8))
    return pa.table(columns)


def _gathered(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held, rows = [], 0
    for table in tables:
        held.append(table)
        rows += len(table) + 1
        if rows >= TABLE_ROWS:
            yield pa.concat_tables(held)
            held, rows = [], 0
    if held:
        yield pa.concat_tables(held)


def _write(file: Any, format: str, tables: Iterable[pa.Table]) -> int:
    """Write tables that have the same columns, and count their rows."""
    separator, writer, count = "\t" if format == "tsv" else ",", None, 0
    text = csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
    for number, table in enumerate(tables):
        count += len(table)
        if format == "parquet":
            writer = writer or parquet.ParquetWriter(file, table.schema)
            writer.write_table(table)
        elif format == "jsonl":
            file.write(msgspec.json.Encoder().encode_lines(table.to_pylist()))
        else:
            if number == 0:
                file.write(f"{separator.join(table.column_names)}\n".encode())
            csv.write_csv(table, file, text)
    if writer:
        writer.close()
    return count
