"""`shoal track`: the communities in a log of interactions."""

import sys
from typing import Any

import click

from shoal.cli.main import importing
from shoal.cli.options import OUTPUT_PATH, check_outputs, output_options, tracking_options


@click.command(
    "track",
    epilog="""\b
Examples:
  shoal track calls.csv --window 1h --out run.csv
  shoal track contacts.txt.gz --columns time,source,target --window 20s --emit final
  shoal track mail.parquet --columns source=from_addr,target=to_addr --out run.jsonl
  cat calls.csv | shoal track - --forget-after 30d --events events.csv""",
)
@click.argument("file")
@tracking_options
@click.option(
    "--emit",
    type=click.Choice(["changes", "all", "final"]),
    default="changes",
    show_default=True,
    help="Write the nodes that are new or moved, every node at every window, or the last labels.",
)
@output_options
@click.option(
    "--events",
    type=OUTPUT_PATH,
    metavar="FILE",
    help="Also write births, deaths, merges and splits, as CSV. JSON Lines output has them too.",
)
@click.option(
    "--save", type=OUTPUT_PATH, metavar="FILE", help="Also save the tracker, as a checkpoint."
)
def command(
    file: str,
    out: str | None,
    format: str | None,
    events: str | None,
    save: str | None,
    **settings: Any,
) -> None:
    """Follow the communities in a log of interactions.

    FILE has a time, a source and a target on each row, in any order of time. It may be CSV, TSV,
    JSON Lines or Parquet, gzipped or not; - is standard input. The output has the columns time,
    node, community and confidence.
    """
    with importing():
        from shoal.cli.logs import track_file
        from shoal.connectors.files.output import is_standard
        from shoal.connectors.files.sinks import EventsSink, file_sink

    check_outputs([file], out, events, save)
    sinks = [file_sink(out, format), *([EventsSink(events)] if events else [])]
    scrolling = is_standard(out) and sys.stdout.isatty()
    tracker = track_file(file, sinks, bar=not scrolling, **settings)
    if save:
        tracker.save(save)
