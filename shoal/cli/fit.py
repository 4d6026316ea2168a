"""`shoal fit`: communities in a whole log, each window judged by its past and its future."""

import json
from time import monotonic
from typing import Any

import click

from shoal.api.fit import fit
from shoal.cli import options
from shoal.cli.logs import choose_window, load_log, take_reading
from shoal.cli.progress import counted, progress_bar, say
from shoal.connectors.files.output import replacing
from shoal.connectors.files.sinks import write_labels
from shoal.errors import ShoalError
from shoal.stream.durations import to_seconds


@click.command(
    "fit",
    epilog="""\b
Examples:
  shoal fit calls.csv --window 1d --out labels.csv --parameters model.json
  shoal fit edges.csv --window 1 --method bp --k 4 --drift 0.05 --blocks 0.012 0.001""",
)
@options.files_argument
@options.window_option
@options.reading_options
@click.option("--bipartite/--no-bipartite", default=None, hidden=True)
@click.option(
    "--method",
    type=click.Choice(["vem", "bp"]),
    default="vem",
    show_default=True,
    help="Variational EM, or belief propagation.",
)
@options.k_option
@click.option(
    "--drift",
    type=float,
    help="The chance, per snapshot, that a node draws its community again, if known.",
)
@click.option(
    "--blocks",
    type=float,
    nargs=2,
    metavar="INSIDE BETWEEN",
    help="The chances of an edge inside and between communities, if known. Needs --k.",
)
@click.option("--iterations", type=int, default=200, show_default=True, help="The most to run.")
@options.seed_option
@options.output_options
@click.option(
    "--parameters",
    type=options.OUTPUT_PATH,
    metavar="FILE",
    help="Also write the transition matrix, the block matrix and the bound, as JSON.",
)
@options.quiet_option
def command(
    files: tuple[str, ...],
    window: str | None,
    out: str | None,
    format: str | None,
    parameters: str | None,
    quiet: bool,
    bipartite: bool | None,
    **settings: Any,
) -> None:
    """Fit a model to a whole sequence of snapshots.

    FILE is a log, as for `shoal track`. Windows without an edge are left out. The output has the
    columns time, node, community and confidence, with every node at every window.
    """
    started = monotonic()
    options.check_outputs(files, out, parameters)
    settings |= {"bipartite": bipartite, "lasting": False}
    with load_log(files, take_reading(settings), quiet) as log:
        if log.kinds.get("bipartite"):
            raise ShoalError("fit takes one kind of node. For two, use `shoal track --bipartite`")
        cut = choose_window(log, window)
        snapshots = {to_seconds(cut.start(number)): edges for number, edges in log.snapshots(cut)}
        with progress_bar("Fitting", quiet):
            found = fit(snapshots.values(), **settings)
    write_labels(out, list(zip(snapshots, found, strict=True)), format)
    if parameters:
        with replacing(parameters) as target:
            target.write(f"{json.dumps(found.parameters)}\n".encode())
    say(
        f"Fitted {counted(found.parameters['k'], 'community')} to "
        f"{counted(len(found), 'snapshot')} of {cut} with "
        f"{settings['method']}, in {monotonic() - started:.1f} s.",
        quiet,
    )
