"""`shoal report`: a run as one self-contained HTML page."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import click
from click.core import ParameterSource

from shoal.cli.logs import track_file
from shoal.cli.options import OUTPUT_PATH, check_outputs, files_argument, tracking_options
from shoal.cli.progress import counted, progress_bar, say
from shoal.connectors.files.output import replacing
from shoal.connectors.files.paths import shown
from shoal.errors import ShoalError
from shoal.report.moves import MAIN
from shoal.report.page import report_page
from shoal.report.payload import payload
from shoal.report.people import People
from shoal.report.portrait import Portrait
from shoal.report.saved import read_run
from shoal.report.sink import ReportSink
from shoal.report.timeline import Timeline


@click.command(
    "report",
    epilog="""\b
Examples:
  shoal report calls.csv --window 1h --nodes people.csv --out calls.html
  shoal track calls.csv --window 1h --out run.jsonl && shoal report run.jsonl
  shoal report daemon-output.jsonl --key site-7 --title "Site 7\"""",
)
@files_argument
@click.option(
    "--out",
    "-o",
    type=OUTPUT_PATH,
    default="report.html",
    show_default=True,
    metavar="FILE",
    help="Where to write the page; - is standard output.",
)
@click.option("--title", metavar="TEXT", help="The page's heading. By default, the file's name.")
@click.option("--key", metavar="KEY", help="The graph to show, from a by-key run's output.")
@click.option(
    "--nodes",
    metavar="FILE",
    help="A table with a header: the nodes' ids, and their display names (name) or attributes.",
)
@tracking_options
def command(
    files: tuple[str, ...],
    out: str,
    title: str | None,
    key: str | None,
    nodes: str | None,
    **settings: Any,
) -> None:
    """Draw a run as one self-contained HTML page.

    FILE is a log of interactions, which is tracked as by `shoal track`, or the output of a run:
    JSON Lines, CSV or Parquet, which lack the traffic and the evidence. - is standard input.
    """
    check_outputs([*files, *([nodes] if nodes else [])], out)
    people = People(nodes) if nodes else None
    with ExitStack() as stack:
        paths = [stack.enter_context(_rereadable(file)) for file in files]
        timeline, details = _read(paths, key, settings)
    run = payload(timeline)
    assert run is not None
    if people:
        details["people"] = people.among(timeline)
        named, known = len(details["people"]["names"]), len(run["names"])
        if named < known:
            both = " An id that both sides have needs a side column." if timeline.sided else ""
            say(f"{nodes} has rows for {named:,} of the {counted(known, 'node')}.{both}")
    title = title or ("report" if files[0] == "-" else Path(shown(files[0])).name)
    page = report_page(title, run, details)
    with replacing(out) as target:
        target.write(page)
    totals = run["logs"][MAIN]
    say(
        f"Wrote {'the page' if out == '-' else out} ({len(page) / 1e6:.1f} MB): "
        f"{counted(totals['nodes'], 'node')} in {counted(totals['communities'], 'community')}.",
        settings["quiet"],
    )


def _read(
    paths: list[str], key: str | None, settings: dict[str, Any]
) -> tuple[Timeline, dict[str, Any]]:
    """A file's timeline and, if it is a log to track, the details that only a tracker has."""
    with progress_bar("Reading", settings["quiet"]) as progress:
        timeline = read_run(paths, key, progress)
    if timeline:
        source = click.get_current_context().get_parameter_source
        if any(source(name) is ParameterSource.COMMANDLINE for name in settings.keys() - {"quiet"}):
            say("This file holds labels already, so the options for tracking have no effect.")
        return timeline, {}
    sink = ReportSink()
    tracker, timeline = track_file(paths, [sink], **settings), sink.timeline
    if not timeline.span:
        raise ShoalError(f"{shown(paths)} has no edges to report on")
    timeline.survey(tracker)
    portrait = Portrait.of(tracker, timeline.span[1])
    return timeline, {"portrait": portrait.plain(), "evidence": portrait.evidence(tracker)}


@contextmanager
def _rereadable(file: str) -> Iterator[str]:
    """A path that can be read twice: once to tell its kind, and once in full."""
    if file != "-" and not Path(file).is_fifo():
        yield file
        return
    with NamedTemporaryFile(prefix="shoal-") as copy, click.open_file(file, "rb") as pipe:
        shutil.copyfileobj(pipe, copy)
        copy.flush()
        try:
            yield copy.name
        except ShoalError as error:
            name = "standard input" if file == "-" else file
            raise ShoalError(str(error).replace(copy.name, name)) from None
