"""One graph, from a table of edges or from GML or GraphML."""

import io
import re
from typing import Any

import numpy as np

from shoal.connectors.files.inputs import Block, decode, open_input
from shoal.connectors.files.output import suffix
from shoal.connectors.files.shapes import GRAPH, Naming
from shoal.connectors.files.tables import Progress, is_path, read_table
from shoal.connectors.files.values import read_ids, read_weights
from shoal.errors import ShoalError
from shoal.state.columns import find_roles, join_ids
from shoal.state.edges import Edges, as_edges, from_columns

# NetworkX refuses repeated edges unless the file declares them, and few files do.
_GML_GRAPH = re.compile(r"(?m)^\s*graph\s*\[(?:(\s*directed\s+\d)?\s*multigraph\s+\d)?")


def is_graph_file(data: Any) -> bool:
    """Whether a path names GML or GraphML."""
    return is_path(data) and suffix(data) in (".gml", ".graphml")


def read_graph(data: Any, columns: Any = None, progress: Progress | None = None) -> Edges:
    """The edges of a file, with their weights. Nodes without edges are kept."""
    naming = Naming(GRAPH, columns)
    if is_graph_file(data):
        return _edges_of(_read_networkx(data), naming.named.get("weight"), data)

    def convert(cells: dict[str, Any]) -> tuple[Any, ...]:
        return *(read_ids(cells[end], end) for end in ("source", "target")), read_weights(cells)

    sources, targets, weights = zip(*read_table(data, naming, convert, progress), strict=True)
    if not any(map(len, sources)):
        raise ShoalError(f"{'standard input' if data == '-' else data} has no rows")
    weight = None
    if any(part is not None for part in weights):
        pairs = zip(sources, weights, strict=True)
        weight = np.concatenate([np.ones(len(s)) if w is None else w for s, w in pairs])
    return from_columns(join_ids(list(sources)), join_ids(list(targets)), weight)


def read_attribute(path: Any, name: str | None) -> dict[str, list[Any]]:
    """The columns `node` and `community`, from an attribute of a graph file's nodes."""
    graph = _read_networkx(path)
    names = sorted({key for _, values in graph.nodes(data=True) for key in values} - {"label"})
    if name is None and (found := find_roles(names, ["community"])):
        name = names[found["community"]]
    elif name is None and len(names) == 1:
        name = names[0]
    if name not in names:
        raise ShoalError(
            f"the nodes of {path} have the attributes {', '.join(names) or '(none)'}. "
            "Name the one that holds their groups with --columns community=NAME"
        )
    return {"node": list(graph), "community": [str(v) for _, v in graph.nodes(name, default="")]}


def _edges_of(graph: Any, attribute: str | None, path: Any) -> Edges:
    """Weights are the given attribute, or else `weight`, or else `value` as in much GML."""
    names = {key for *_, values in graph.edges(data=True) for key in values}
    if attribute and attribute not in names:
        raise ShoalError(f"the edges of {path} have no attribute {attribute!r}")
    if attribute is None:
        attribute = "value" if "value" in names and "weight" not in names else "weight"
    for *_, values in graph.edges(data=True):
        values["weight"] = values.get(attribute, 1)
    return as_edges(graph)


def _read_networkx(path: Any) -> Any:
    """A graph whose nodes are named by their GML labels if those are distinct, or by their ids."""
    try:
        import networkx
    except ImportError:
        raise ShoalError(f"reading {path} needs NetworkX: pip install networkx") from None
    with open_input(path) as file:
        data = file.stream.read()
    try:
        if suffix(path) == ".graphml":
            return networkx.read_graphml(io.BytesIO(data))
        text = decode(Block(data, 1), file.name).removeprefix("\ufeff")
        graph = networkx.parse_gml(_GML_GRAPH.sub(r"graph [\1 multigraph 1 ", text, 1), label=None)
    except (networkx.NetworkXError, SyntaxError, ValueError, KeyError, TypeError) as error:
        raise ShoalError(f"cannot read {path}: {error}") from None
    labels = {node: str(label) for node, label in graph.nodes("label") if label not in (None, "")}
    distinct = len(set(labels.values())) == len(graph)
    return networkx.relabel_nodes(graph, labels) if distinct else graph
