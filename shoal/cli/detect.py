"""`shoal detect`: the communities of one graph."""

from time import monotonic
from typing import Any

import click

from shoal.cli import options
from shoal.cli.progress import counted, progress_bar, say


def _number_or_auto(context: Any, option: Any, value: str | None) -> float | str | None:
    return value if value in (None, "auto") else click.FLOAT(value, option, context)


@click.command(
    "detect",
    epilog="""\b
Examples:
  shoal detect friends.csv
  shoal detect links.txt --columns source,target,weight --resolution auto
  shoal detect karate.gml --method spectral --k 2 --out groups.csv""",
)
@click.argument("file")
@options.columns_option
@click.option(
    "--method",
    type=click.Choice(options.STATIC_METHODS),
    default="leiden",
    show_default=True,
    metavar="NAME",
    help=f"One of {', '.join(options.STATIC_METHODS)}.",
)
@options.k_option
@click.option(
    "--resolution",
    metavar="NUMBER|auto",
    callback=_number_or_auto,
    help="leiden, louvain, greedy: higher gives smaller communities.",
)
@click.option("--rounds", type=int, help="leiden, louvain: how often to go over the whole graph.")
@click.option(
    "--matrix",
    metavar="NAME",
    help="spectral: regularised, normalised, combinatorial or adjacency.",
)
@click.option("--tau", type=float, help="spectral: the regularisation added to each degree.")
@click.option("--eigenvector", type=int, help="spectral: split in two by this eigenvector.")
@click.option("--rank", type=int, help="sdp: the rank of the relaxation.")
@click.option("--sweeps", type=int, help="bayesian, sdp: the passes over all nodes.")
@options.seed_option
@options.output_options
@options.quiet_option
def command(
    file: str,
    columns: str | None,
    out: str | None,
    format: str | None,
    quiet: bool,
    **settings: Any,
) -> None:
    """Find the communities of one graph.

    FILE has a source, a target and perhaps a weight on each row, or is GML or GraphML; - is
    standard input. Repeated edges add up. The output has the columns node, community and
    confidence.
    """
    from shoal.api.detect import detect
    from shoal.connectors.files.graphs import read_graph
    from shoal.connectors.files.reading import Reading
    from shoal.connectors.files.sinks import write_labels

    started = monotonic()
    options.check_outputs([file], out)
    with progress_bar("Reading", quiet) as progress:
        edges = read_graph(file, Reading(columns), progress).edges
    with progress_bar("Clustering", quiet):
        found = detect(edges, **{name: v for name, v in settings.items() if v is not None})
    write_labels(out, [(None, found)], format)
    say(
        f"Found {counted(len(found.sizes()), 'community')} among {counted(len(found), 'node')} "
        f"with {settings['method']}, in {monotonic() - started:.1f} s.",
        quiet,
    )
