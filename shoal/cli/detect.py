"""`shoal detect`: the communities of one graph."""

from time import monotonic
from typing import Any

import click

from shoal.algorithms.static import METHODS
from shoal.api.detect import check_use, detect
from shoal.cli import options
from shoal.cli.logs import load_graph, take_reading
from shoal.cli.progress import counted, progress_bar, say
from shoal.connectors.files.labels import as_partition, latest_labels, read_labels
from shoal.connectors.files.sinks import write_labels


def _number_or_auto(context: Any, option: Any, value: str | None) -> float | str | None:
    return value if value in (None, "auto") else click.FLOAT(value, option, context)


@click.command(
    "detect",
    epilog="""\b
Examples:
  shoal detect friends.csv
  shoal detect links.txt --columns source,target,weight --resolution auto
  shoal detect purchases.csv --bipartite --init yesterday.csv --out today.csv
  shoal detect karate.gml --method spectral --k 2 --out groups.csv""",
)
@options.files_argument
@options.graph_options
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
    "--init",
    metavar="FILE",
    help="leiden, louvain: earlier labels, whose ids and communities are kept where they can be.",
)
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
    files: tuple[str, ...],
    init: str | None,
    out: str | None,
    format: str | None,
    quiet: bool,
    **settings: Any,
) -> None:
    """Find the communities of one graph.

    FILE has a source, a target and perhaps a weight on each row, or is in a graph format such as
    GML; - is standard input. Repeated edges add up. The output has the columns node, community
    and confidence, and side if the graph is bipartite.
    """
    started, method = monotonic(), settings["method"]
    options.check_outputs([*files, init] if init else files, out)
    earlier = as_partition(latest_labels(read_labels(init))) if init else None
    reading = take_reading(settings)
    check_use(method, reading.directed, reading.bipartite, earlier)
    graph = load_graph(files, reading, quiet)
    directed = graph.directed and METHODS[method].reads_arcs
    if graph.directed and reading.directed is None:
        use = "--no-directed ignores that" if directed else f"{method} ignores that"
        say(f"The file says that its edges are directed; {use}.", quiet)
    with progress_bar("Clustering", quiet):
        given = {name: value for name, value in settings.items() if value is not None}
        found = detect(
            graph.edges, directed=directed, bipartite=graph.bipartite, init=earlier, **given
        )
    write_labels(out, [(None, found)], format)
    say(
        f"Found {counted(len(found.sizes()), 'community')} among {counted(len(found), 'node')} "
        f"with {method}, in {monotonic() - started:.1f} s.",
        quiet,
    )
