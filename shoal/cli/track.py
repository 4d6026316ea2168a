"""`shoal track`: the communities in a log of interactions."""

import sys
from typing import Any

import click
import numpy as np
import pyarrow as pa

from shoal.cli import options
from shoal.cli.logs import track_graphs
from shoal.cli.options import OUTPUT_PATH
from shoal.connectors.files.output import is_standard
from shoal.connectors.files.results import Spells
from shoal.connectors.files.sinks import EventsSink, file_sink, write_table
from shoal.errors import ShoalError
from shoal.state.partition import make_frame
from shoal.stream.durations import SECOND, Window
from shoal.stream.tracker import Tracker


def _also(name: str, what: str) -> Any:
    return click.option(name, type=OUTPUT_PATH, metavar="FILE", help=f"Also write {what}.")


@click.command(
    "track",
    epilog="""\b
Examples:
  shoal track calls.csv --window 1h --out run.csv
  shoal track contacts.txt.gz --columns time,source,target --window 20s --emit final
  shoal track mail.parquet --columns source=from_addr,target=to_addr --out run.jsonl
  shoal track sales/ --columns source=card,target=shop,weight=amount --bipartite --window 1mo
  cat calls.csv | shoal track - --forget-after 30d --events events.csv""",
)
@options.files_argument
@options.tracking_options
@click.option("--by", metavar="COLUMN", help="Track a separate graph for each value of a column.")
@options.level_option
@click.option(
    "--emit",
    type=click.Choice(["changes", "all", "final"]),
    default="changes",
    show_default=True,
    help="Write the nodes that are new or moved, every node at every window, or the last labels.",
)
@options.output_options
@_also("--events", "births, deaths, merges and splits, as CSV. JSON Lines output has them too")
@_also("--nodes-out", "a table of the nodes at the end, with their activity and bridging")
@_also("--links-out", "a table of the traffic within and between communities at the end")
@_also("--spells-out", "a table of each stay of a node in a community")
@_also("--save", "the tracker, as a checkpoint")
def command(
    files: tuple[str, ...],
    out: str | None,
    format: str | None,
    events: str | None,
    nodes_out: str | None,
    links_out: str | None,
    spells_out: str | None,
    save: str | None,
    **settings: Any,
) -> None:
    """Follow the communities in a log of interactions.

    FILE has a time, a source and a target on each row, in any order of time. It may be CSV, TSV,
    JSON Lines, Parquet, a workbook or a graph file with times, compressed or not. It may also be
    a folder, a glob or a URL; - is standard input. The output has the columns time, node,
    community and confidence.
    """
    options.check_outputs(files, out, events, nodes_out, links_out, spells_out, save)
    if save and settings["by"] is not None:
        raise ShoalError("--save writes one tracker, and --by makes one for each graph")
    level, spells = settings["level"], Spells(settings["level"])
    sinks = [
        file_sink(out, format),
        *[EventsSink(events)] * bool(events),
        *[spells] * bool(spells_out),
    ]
    scrolling = is_standard(out) and sys.stdout.isatty()
    trackers, window = track_graphs(files, sinks, bar=not scrolling, **settings)
    for name, path in (("nodes", nodes_out), ("links", links_out)):
        if path:
            write_table(path, _table(name, trackers, level, window))
    if spells_out:
        write_table(spells_out, make_frame(spells.columns(), "pyarrow"))
    if save:
        trackers[None].save(save)


def _table(name: str, trackers: dict[str | None, Tracker], level: Any, window: Window) -> pa.Table:
    """The trackers' tables of this name, end to end, with the columns that tell them apart."""
    tables = []
    for key, tracker in trackers.items():
        for one in range(len(tracker.levels())) if level == "all" else [level]:
            table = getattr(tracker, name)("pyarrow", level=one)
            if "node" in table.column_names:
                table = table.set_column(0, "node", table["node"].cast(pa.string()))
                place = table.column_names.index("last_seen")
                table = table.set_column(place, "last_seen", _starts(table[place], window))
            for column, value in (("level", one if level == "all" else None), ("key", key)):
                if value is not None:
                    table = table.append_column(column, pa.repeat(value, len(table)))
            tables.append(table)
    return pa.concat_tables(tables) if tables else pa.table({})


def _starts(snapshots: Any, window: Window) -> pa.Array:
    """A tracker numbers its snapshots, and files give their times in seconds."""
    numbers, places = np.unique(snapshots, return_inverse=True)
    return pa.array(np.array([window.start(n) / SECOND for n in numbers.tolist()])[places])
