"""`shoal report`: a run as one self-contained HTML page."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from shoal.cli.options import OUTPUT_PATH, check_outputs, tracking_options
from shoal.cli.progress import counted, progress_bar, say
from shoal.errors import ShoalError

if TYPE_CHECKING:
    from shoal.report.timeline import Timeline


@click.command(
    "report",
    epilog="""\b
Examples:
  shoal report calls.csv --window 1h --out calls.html
  shoal track calls.csv --window 1h --out run.jsonl && shoal report run.jsonl
  shoal report daemon-output.jsonl --key site-7 --title "Site 7\"""",
)
@click.argument("file")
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
@click.option("--key", metavar="KEY", help="The graph to show, from a by-key daemon's output.")
@tracking_options
def command(file: str, out: str, title: str | None, key: str | None, **settings: Any) -> None:
    """Draw a run as one self-contained HTML page.

    FILE is a log of interactions, which is tracked as by `shoal track`, or the output of a run:
    JSON Lines, or CSV or Parquet, which lack the learned parameters. - is standard input.
    """
    from shoal.connectors.files.output import replacing
    from shoal.report.page import report_page
    from shoal.report.payload import payload

    check_outputs([file], out)
    with _rereadable(file) as path:
        run = payload(_timeline(path, key, settings))
    assert run is not None
    page = report_page(title or ("report" if file == "-" else Path(file).name), run)
    with replacing(out) as target:
        target.write(page)
    totals = run["totals"]
    say(
        f"Wrote {'the page' if out == '-' else out} ({len(page) / 1e6:.1f} MB): "
        f"{counted(totals['nodes'], 'node')} in {counted(totals['communities'], 'community')}.",
        settings["quiet"],
    )


def _timeline(path: str, key: str | None, settings: dict[str, Any]) -> "Timeline":
    from shoal.report.saved import read_run

    with progress_bar("Reading", settings["quiet"]) as progress:
        timeline = read_run(path, key, progress)
    if timeline:
        source = click.get_current_context().get_parameter_source
        if any(source(name) is ParameterSource.COMMANDLINE for name in settings.keys() - {"quiet"}):
            say("This file holds labels already, so the options for tracking have no effect.")
        return timeline

    from shoal.cli.logs import track_file
    from shoal.report.sink import TimelineSink

    sink = TimelineSink(keep_names=True)
    track_file(path, [sink], **settings)
    if not sink.timelines:
        raise ShoalError(f"{path} has no edges to report on")
    return sink.timelines[None]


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
