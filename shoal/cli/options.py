"""Options that several commands share. Nothing slow is imported here."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from shoal.errors import ShoalError

STATIC_METHODS = ("leiden", "louvain", "greedy", "spectral", "sdp", "bayesian")
TRACKER_METHODS = ("auto", "known", "learned", "persistent", "rates", "semi-supervised")


def group(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Several options as one decorator."""

    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _duration(context: Any, option: Any, value: str | None) -> int | None:
    from shoal.stream.durations import parse_duration

    try:
        return None if value is None else parse_duration(value)
    except ShoalError as error:
        raise click.BadParameter(str(error)) from None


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


def check_outputs(inputs: list[str], *outputs: str | None) -> None:
    """Refuse, before any work, an output that has no folder or would replace an input."""
    taken = {Path(path).resolve() for path in inputs if path != "-"}
    for output in outputs:
        if output is not None and output != "-":
            path = Path(output).resolve()
            if not path.parent.is_dir():
                raise ShoalError(f"cannot write {output}: there is no folder {path.parent}")
            if path in taken and not path.is_char_device():
                raise ShoalError(f"cannot write {output}: this command already uses that file")
            taken.add(path)


OUTPUT_PATH = click.Path(dir_okay=False, readable=False, allow_dash=True)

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

# Gives `columns`, `time_unit` and `date_order`: the fields of a `Reading`.
reading_options = group(
    columns_option,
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
)

# Gives `window`, in microseconds or None.
window_option = click.option(
    "--window",
    "-w",
    metavar="DURATION",
    callback=_duration,
    help="The length of a snapshot: 20s, 5m, 1h, 7d or a number of steps. "
    "By default it is picked from the data.",
)

tracker_options = group(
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
