"""`shoal score`: labels against known groups, or against a graph."""

import json
from typing import Any

import click

from shoal.algorithms import scores
from shoal.api.detect import quality
from shoal.cli.logs import load_graph
from shoal.cli.progress import counted, say
from shoal.connectors.files.labels import NO_LABEL, as_partition, latest_labels, read_labels
from shoal.connectors.files.reading import Reading
from shoal.errors import ShoalError


@click.command(
    "score",
    epilog="""\b
Examples:
  shoal score run.csv classes.csv
  shoal score run.jsonl staff.csv --columns node=badge,community=team --ignore visitor
  shoal score groups.csv karate.gml --graph karate.gml --json""",
)
@click.argument("labels")
@click.argument("truth", required=False)
@click.option(
    "--columns",
    metavar="NAMES",
    help="The columns of TRUTH: in order (community,node) or by name (node=badge,community=team).",
)
@click.option(
    "--ignore", multiple=True, metavar="GROUP", help="Leave out this known group. May be repeated."
)
@click.option("--side", type=click.Choice(["source", "target"]), help="Score one of two modes.")
@click.option("--at", type=float, metavar="TIME", help="Score the labels as of this time.")
@click.option("--graph", metavar="FILE", help="Also give modularity and cuts on this graph.")
@click.option("--graph-columns", metavar="NAMES", help="As --columns of `shoal detect`.")
@click.option("--json", "as_json", is_flag=True, help="Write one JSON object.")
def command(
    labels: str,
    truth: str | None,
    columns: str | None,
    ignore: tuple[str, ...],
    side: str | None,
    at: float | None,
    graph: str | None,
    graph_columns: str | None,
    as_json: bool,
) -> None:
    """Compare labels with known groups: accuracy under the best matching, ARI and NMI.

    LABELS is what track, detect or fit wrote; each node's last label counts. TRUTH has a node and
    its group on each row, or is a graph file. The nodes that are in both are scored.
    """
    if truth is None and graph is None:
        raise click.UsageError("give TRUTH, --graph or both")
    found = latest_labels(read_labels(labels), at)
    figures: dict[str, Any] = {}
    if truth is not None:
        both = [found, latest_labels(read_labels(truth, columns), at)]
        if side or not all(isinstance(next(iter(one), None), tuple) for one in both):
            both = [_without_sides(one, side) for one in both]
        figures |= _compare(both[0], both[1], ignore)
    if graph is not None:
        partition = as_partition(found)
        reading = Reading(graph_columns, bipartite=partition.side is not None)
        given = load_graph(graph, reading)
        figures |= quality(given.edges, partition, directed=given.directed)
    if as_json:
        click.echo(json.dumps(figures))
        return
    for name, value in figures.items():
        click.echo(f"{name:<15} {value if isinstance(value, int) else format(value, '.4f')}")


def _without_sides(labels: dict[Any, str], side: str | None) -> dict[Any, str]:
    """Labels by id alone: of one side, or of both if no id is on both."""
    if not isinstance(next(iter(labels), None), tuple):
        return labels
    plain = {node: label for (own, node), label in labels.items() if side in (None, own)}
    if side is None and len(plain) < len(labels):
        raise ShoalError(
            "one file has the same id as a source and as a target, and the other has no side "
            "column. Say which it means, with --side source or --side target"
        )
    return plain


def _compare(found: dict[Any, str], known: dict[Any, str], ignore: tuple[str, ...]) -> dict:
    if absent := set(ignore) - set(known.values()):
        raise ShoalError(f"--ignore: no node is in the group {min(absent)!r}")
    left_out = {*ignore, NO_LABEL}
    wanted = {node: group for node, group in known.items() if group not in left_out}
    nodes = sorted(found.keys() & wanted.keys())
    if not nodes:
        raise ShoalError(
            f"the two files have no node in common: one has {list(found)[:3]}, "
            f"the other {list(wanted)[:3]}"
        )
    for missing, lack in ((wanted.keys() - found, "label"), (found.keys() - known, "known group")):
        if missing:
            say(f"Not scored: {counted(len(missing), 'node')} with no {lack}.")
    ours, theirs = (as_partition({node: side[node] for node in nodes}) for side in (found, wanted))
    return {
        "nodes": len(nodes),
        "communities": len(ours.sizes()),
        "groups": len(theirs.sizes()),
        "accuracy": float(scores.accuracy(ours.labels, theirs.labels)),
        "ari": float(scores.ari(ours.labels, theirs.labels)),
        "nmi": float(scores.nmi(ours.labels, theirs.labels)),
    }
