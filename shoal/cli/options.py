"""Options that several commands share."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from shoal.connectors.files.paths import find_files
from shoal.errors import ShoalError
from shoal.stream.durations import parse_window

STATIC_METHODS = ("leiden", "louvain", "greedy", "spectral", "sdp", "bayesian")
TRACKER_METHODS = ("auto", "known", "learned", "persistent", "rates", "semi-supervised")


def group(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Several options as one decorator."""

    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _window(context: Any, option: Any, value: str | None) -> str | None:
    try:
        if value is not None:
            parse_window(value)
    except ShoalError as error:
        raise click.BadParameter(str(error)) from None
    return value


def _level(context: Any, option: Any, value: str) -> str | int:
    if not value.isdecimal() and value not in ("main", "finest", "all"):
        raise click.BadParameter(f"write main, finest, all or a number from 0, not {value!r}")
    return int(value) if value.isdecimal() else value


def _settings(context: Any, option: Any, values: tuple[str, ...]) -> dict[str, Any]:
    settings = {}
    for value in values:
        name, sign, text = value.partition("=")
        if not sign:
            raise click.BadParameter(f"write NAME=VALUE, not {value!r}")
        try:
            settings[name.replace("-", "_")] = json.loads(text)
        except ValueError:
            settings[name.replace("-", "_")] = text
    return settings


def check_outputs(inputs: Sequence[str], *outputs: str | None) -> None:
    """Refuse, before any work, an output that has no folder or would replace an input."""
    taken = {
        Path(path).resolve()
        for path in find_files([i for i in inputs if i != "-" and "://" not in i])
    }
    for output in outputs:
        if output is not None and output != "-":
            path = Path(output).resolve()
            if not path.parent.is_dir():
                raise ShoalError(f"cannot write {output}: there is no folder {path.parent}")
            if path in taken and not path.is_char_device():
                raise ShoalError(f"cannot write {output}: this command already uses that file")
            taken.add(path)


OUTPUT_PATH = click.Path(dir_okay=False, readable=False, allow_dash=True)

files_argument = click.argument("files", nargs=-1, required=True, metavar="FILE...")
columns_option = click.option(
    "--columns",
    metavar="NAMES",
    help="The leading columns of a file without a header, in order (source,target,time), "
    "or the header's names for them (source=caller,target=callee).",
)
k_option = click.option(
    "--k", "-k", type=click.IntRange(1), metavar="K", help="The number of communities, if known."
)
seed_option = click.option(
    "--seed", type=click.IntRange(0), default=0, metavar="N", help="The seed of random choices."
)
quiet_option = click.option("--quiet", "-q", is_flag=True, help="No progress bar and no summary.")

# These and the next three groups give fields of a `Reading`.
cell_options = group(
    columns_option,
    click.option(
        "--split",
        metavar="TEXT",
        help="What separates several ids in one cell. Lists of mail addresses need no option.",
    ),
    click.option(
        "--weights/--no-weights",
        default=True,
        help="Count a column of weights, as by default, or ignore it.",
    ),
)

kind_options = group(
    click.option(
        "--directed/--no-directed",
        default=None,
        help="Keep a to b apart from b to a. By default, only if the file's format says so.",
    ),
    click.option(
        "--bipartite/--no-bipartite",
        default=None,
        help="Sources and targets are two kinds of node, so source 7 is not target 7.",
    ),
)

graph_options = group(cell_options, kind_options)

reading_options = group(
    cell_options,
    click.option(
        "--time-unit",
        type=click.Choice(["s", "ms", "us", "ns", "spreadsheet"]),
        help="The unit of numeric times. By default their size tells.",
    ),
    click.option(
        "--date-order",
        type=click.Choice(["dmy", "mdy"]),
        help="How to read 01/02/2024, where no date in the file tells.",
    ),
    click.option(
        "--timezone",
        metavar="ZONE",
        help="Where days, weeks and months start, and the zone of dates that name none, "
        "such as Europe/Paris. By default UTC.",
    ),
)

window_option = click.option(
    "--window",
    "-w",
    metavar="DURATION",
    callback=_window,
    help="The length of a snapshot: 20s, 5m, 1h, 7d, 1mo, 1q, 1y or a number of steps. "
    "By default it is picked from the data.",
)

level_option = click.option(
    "--level",
    default="main",
    show_default=True,
    callback=_level,
    metavar="main|finest|all|N",
    help="The level of communities to write. 0 is the finest.",
)

tracker_options = group(
    kind_options,
    click.option(
        "--lasting/--no-lasting",
        default=None,
        help="An edge stays until a row whose op is remove ends it.",
    ),
    click.option(
        "--method",
        type=click.Choice(TRACKER_METHODS),
        default="auto",
        show_default=True,
        metavar="NAME",
        help=f"One of {', '.join(TRACKER_METHODS)}.",
    ),
    k_option,
    click.option(
        "--init",
        default="auto",
        metavar="NAME|FILE",
        help=f"The first labels: from {', '.join(STATIC_METHODS)}, random, or a file of labels.",
    ),
    click.option(
        "--forget-after", metavar="DURATION", help="Drop a node that is silent for this long."
    ),
    click.option(
        "--memory",
        type=click.IntRange(1),
        metavar="MIB",
        help="The tracker's memory budget, in MiB.",
    ),
    click.option(
        "--shards",
        type=click.IntRange(1),
        default=1,
        metavar="N",
        help="Share the graph among so many Dask workers. The labels are the same.",
    ),
    click.option(
        "--scheduler",
        metavar="ADDRESS",
        help="Their scheduler. Without one, workers are started on this machine.",
    ),
    click.option(
        "--option",
        "options",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_settings,
        help="A setting of the method, with a JSON value. May be repeated.",
    ),
    seed_option,
)

output_options = group(
    click.option(
        "--out",
        "-o",
        type=OUTPUT_PATH,
        metavar="FILE",
        help="Write here, not to standard output. The extension picks the format.",
    ),
    click.option(
        "--format",
        type=click.Choice(["csv", "tsv", "jsonl", "parquet"]),
        help="The format, whatever the extension.",
    ),
)

# All that `cli.logs.track_file` takes.
tracking_options = group(window_option, reading_options, tracker_options, quiet_option)
