"""One graph, from any table of edges or graph file."""

from typing import Any, NamedTuple

import numpy as np

from shoal.connectors.files.reading import EdgeReader, Reading
from shoal.connectors.files.shapes import GRAPH
from shoal.connectors.files.sorting import Rows, join_rows
from shoal.connectors.files.tables import Progress
from shoal.state.edges import Edges, from_columns


class GraphFile(NamedTuple):
    """Edges, with the kind that the user asked for or else the file states."""

    edges: Edges
    directed: bool
    bipartite: bool
    notes: list[str]
    """What was left out."""


def read_graph(
    data: Any, reading: Reading | None = None, progress: Progress | None = None
) -> GraphFile:
    """The edges of one or more files, with their weights. Nodes without edges are kept."""
    reader = EdgeReader(GRAPH, reading or Reading(), removals=False)
    parts, found = list(reader.read(data, progress)), reader.found
    parts += [
        Rows(np.zeros(len(s), np.int64), s, t, np.zeros(len(s))) for s, t in found.alone if len(s)
    ]
    if not any(len(part.time) for part in parts):
        raise reader.no_rows(data)
    rows = join_rows(parts)
    directed, bipartite = (found.kinds.get(kind, False) for kind in ("directed", "bipartite"))
    edges = from_columns(rows.source, rows.target, rows.weight, bipartite=bipartite)
    return GraphFile(edges, directed, bipartite, found.notes)
