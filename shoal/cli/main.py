"""The `shoal` command: finds a subcommand, and turns a failure into one message."""

import signal
import warnings
from importlib import import_module
from typing import Any

import click

from shoal.errors import ShoalError

# Listed here so that `shoal --help` imports none of them.
COMMANDS = {
    "track": "Follow the communities in a log of interactions.",
    "report": "Draw a run as one self-contained HTML page.",
    "detect": "Find the communities of one graph.",
    "fit": "Fit a model to a whole sequence of snapshots.",
    "score": "Compare labels with known groups.",
    "run": "Start the daemon.",
    "publish": "Send a log of interactions to Kafka.",
    "simulate": "Write a stream of edges with planted communities.",
    "plan": "Estimate the snapshots needed for a given accuracy.",
}


class Refusal(click.ClickException):
    """A bad input: one message, and the exit status of a bad call."""

    exit_code = 2


class Commands(click.Group):
    """Imports `shoal.cli.NAME:command` when NAME is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"shoal.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ShoalError as error:
            raise Refusal(str(error)) from None
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has left
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise Refusal(f"{place}{error.strerror or error}") from None


@click.group(
    "shoal",
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="""\b
Examples:
  shoal track contacts.csv --window 20s --out run.csv
  shoal report run.csv --out report.html
  shoal detect friends.csv --method leiden
  shoal run config.yaml""",
)
@click.version_option(package_name="shoal")
def cli() -> None:
    """Track communities in a stream of edges, with lasting ids and no tuning."""


def main() -> None:
    """The entry point of the process."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are removed
    warnings.formatwarning = lambda message, *place, **line: f"Warning: {message}\n"
    cli(prog_name="shoal")
