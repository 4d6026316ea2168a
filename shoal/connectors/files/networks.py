"""Files that hold a whole graph: Matrix Market, Pajek, GEXF, GraphML and GML."""

import io
import re
from typing import Any
from xml.etree import ElementTree

import numpy as np
import scipy

from shoal.connectors.files.inputs import Block, Input, decode
from shoal.connectors.files.shapes import Naming
from shoal.errors import ShoalError
from shoal.state.columns import as_ids, find_roles
from shoal.state.networks import Network, of_matrix, of_networkx, second_mode

Table = dict[str, Any]

# A header can claim any number of nodes, and an interval any length, in a few bytes.
MOST_NODES = MOST_MOMENTS = 50_000_000
# Intervals of whole numbers count at every step, if the file spans no more steps than this.
_MOST_STEPS = 10_000
# NetworkX refuses repeated edges unless the file declares them, and few files do.
_GML_GRAPH = re.compile(r"(?m)^\s*graph\s*\[(?:(\s*directed\s+\d)?\s*multigraph\s+\d)?")


def network_table(file: Input, naming: Naming) -> Table:
    """The edges with their attributes, or the nodes with theirs if `naming` asks for nodes."""
    data, kinds = file.stream.read().removeprefix(b"\xef\xbb\xbf"), naming.found.kinds
    try:
        network, described = READERS[file.format](data, file.name, kinds)
    except ShoalError:
        raise
    except Exception as error:  # these libraries report a bad file in many ways
        raise ShoalError(f"cannot read {file.name} as {file.format}: {error}") from None
    labels = [str(label) for label in described.pop("label", ()) if label not in (None, "")]
    if len(set(labels)) == len(network.nodes):
        network = network._replace(nodes=labels)
    ids = as_ids(network.nodes, "node")
    if "node" in naming.shape.required:
        lone = len(described) == 1 and not naming.words
        return {"node": ids} | ({"community": described.popitem()[1]} if lone else described)
    if file.format not in ("GML", "GraphML"):
        kinds.setdefault("bipartite", network.second is not None)
        kinds.setdefault("directed", not kinds["bipartite"] and not np.all(network.mutual))
    network = network.oriented(kinds.get("directed", False), kinds.get("bipartite", False))
    naming.found.alone.append(
        [ids.take(end) for end in network.alone(kinds.get("bipartite", False))]
    )
    if "time" in naming.shape.required and {"start", "end"} & set(network.attributes):
        network = _at_moments(network, file.name)
    attributes = {str(name): column for name, column in network.attributes.items()}
    if "value" in attributes and not find_roles(list(attributes), ["weight"]):
        attributes["weight"] = attributes["value"]
    ends = {"source": ids.take(network.source), "target": ids.take(network.target)}
    return ends | {name: column for name, column in attributes.items() if name not in ends}


def _at_moments(network: Network, name: str) -> Network:
    """Each edge once for every moment of the file from its `start` to its `end`, as `time`."""
    size = len(network.source)
    starts, ends, short = (
        network.attributes.get(k, [None] * size) for k in ("start", "end", "open")
    )
    named = list({*starts, *ends} - {None})
    try:
        values = np.array(named, np.float64)
    except ValueError:
        values = np.array(named, str)  # ISO dates, which sort as text
    moments = np.unique(values)
    if values.dtype == float and not (values % 1).any() and np.ptp(values) <= _MOST_STEPS:
        moments = np.arange(moments[0], moments[-1] + 1)
    place = dict(zip(named, np.searchsorted(moments, values).tolist(), strict=True))
    first = np.array([place.get(start, 0) for start in starts])
    counts = np.array([place.get(end, len(moments) - 1) for end in ends]) - first + 1
    counts = np.maximum(counts - np.array(short, bool), 0)
    if counts.sum() > MOST_MOMENTS:
        raise ShoalError(
            f"the intervals of {name} make over {MOST_MOMENTS:,} timed edges. Write them as a "
            "table of changes, with an op column, and track that with --lasting"
        )
    rows = np.repeat(np.arange(size), counts)
    network = network.take(rows)
    network.attributes["time"] = moments[
        np.arange(len(rows)) + (first - counts.cumsum() + counts)[rows]
    ]
    return network


def _check_size(nodes: int, name: str) -> None:
    if nodes > MOST_NODES:
        raise ShoalError(f"{name} declares {nodes:,} nodes, and at most {MOST_NODES:,} are read")


def _matrix_market(data: bytes, name: str, kinds: dict[str, bool]) -> tuple[Network, Table]:
    """Nodes count from 1, as in the file. A matrix that is not square has two modes."""
    data = b"%%" + data.lstrip(b"% \r\n")
    height, width, _, _, field, _ = scipy.io.mminfo(io.BytesIO(data))
    _check_size(max(height, width), name)
    if field == "complex":
        raise ValueError("complex numbers cannot be weights")
    matrix = scipy.sparse.csr_array(scipy.io.mmread(io.BytesIO(data), spmatrix=False))
    bipartite = kinds.get("bipartite", height != width)
    if not bipartite:
        matrix.resize((max(height, width),) * 2)
    directed = not bipartite and (matrix != matrix.T).nnz > 0
    network = of_matrix(matrix, directed, bipartite)
    return network._replace(nodes=network.nodes + 1), {}


def _pajek(data: bytes, name: str, kinds: dict[str, bool]) -> tuple[Network, Table]:
    """NetworkX's reader knows neither two modes, lists of neighbours nor times."""
    edges: list[Table] = []
    section, labels, first_mode, row = "", [], 0, 0  # type: str, list[Any], int, int
    for number, line in enumerate(decode(Block(data, 1), name).splitlines(), 1):
        words = [word.strip('"') for word in re.findall(r'"[^"]*"|\[.*\]|\S+', line)]
        try:
            if not words or words[0][:1] in "%#":
                continue
            if words[0][0] == "*":
                section, row = words[0][1:].lower(), 0
                if section == "vertices" and labels:
                    break  # a project file goes on to partitions and other networks
                if section == "vertices":
                    _check_size(int(words[1]), name)
                    labels, first_mode = [None] * int(words[1]), int([*words, 0][2])
            elif section == "vertices":
                labels[int(words[0]) - 1] = [*words, None][1]
            elif section == "matrix":
                row += 1
                cells = enumerate(map(float, words), first_mode + 1)
                edges += [{"ends": (row, j), "weight": w} for j, w in cells if w]
            elif section in ("arcs", "edges", "arcslist", "edgeslist"):
                edges += [
                    edge | {"mutual": section[0] == "e"} for edge in _pajek_edges(words, section)
                ]
            if edges and not 0 < min(ends := edges[-1]["ends"]) <= max(ends) <= len(labels):
                raise ValueError
        except ShoalError:
            raise
        except ValueError, IndexError:
            raise ShoalError(
                f"{name}, line {number}: not a line of *{section}: {line[:200]!r}"
            ) from None
    nodes = np.arange(len(labels)) + 1
    places = {n: n - 1 for edge in edges for n in edge["ends"] if 0 < n <= len(nodes)}
    network = _listed(nodes, places, edges)
    return network._replace(second=nodes > first_mode if first_mode else None), {"label": labels}


def _pajek_edges(words: list[str], section: str) -> list[Table]:
    """From `1 2 0.5 [3-5,9-*]`, or from a node and its neighbours."""
    words = words[words[0].endswith(":") :]  # the number of a relation
    if section.endswith("list"):
        return [{"ends": (int(words[0]), int(word))} for word in words[1:]]
    edge: Table = {"ends": (int(words[0]), int(words[1]))}
    if len(words) > 2 and re.match(r"[-+.\d]", words[2]):
        edge["weight"] = words[2]
    spans = re.findall(r"(\d+)(?:-(\d+|\*))?", "".join(w for w in words[2:] if w.startswith("[")))
    return [edge | {"start": a, "end": None if b == "*" else b or a} for a, b in spans] or [edge]


def _gexf(data: bytes, name: str, kinds: dict[str, bool]) -> tuple[Network, Table]:
    """NetworkX's reader drops timestamps, and refuses open intervals and mixed directions."""
    [graph] = ElementTree.fromstring(data).findall("{*}graph")
    titles = {
        (group.get("class"), item.get("id")): item.get("title")
        for group in graph.iterfind("{*}attributes")
        for item in group
    }

    def values(item: Any, kind: str) -> list[tuple[Any, Any]]:
        found = item.iterfind("{*}attvalues/{*}attvalue")
        return [(titles.get((kind, key := v.get("for", v.get("id"))), key), v) for v in found]

    def spans(item: Any) -> list[Table]:
        moment = item.get("timestamp")
        start, end = (item.get(key, item.get(key + "open", moment)) for key in ("start", "end"))
        given = {"start": start, "end": end, "open": "endopen" in item.attrib}
        stamps = re.findall(r"[^<\[\]>,\s]+", item.get("timestamps", ""))
        return [given] if start or end else [{"start": t, "end": t} for t in stamps]

    edges: list[Table] = []
    for item in graph.iterfind(".//{*}edge"):
        way, given = item.get("type", graph.get("defaultedgetype")), values(item, "edge")
        edge = {"weight": item.get("weight")} | {key: value.get("value") for key, value in given}
        edge |= {"ends": (item.get("source"), item.get("target")), "mutual": way != "directed"}
        weighed = [(v, {"weight": v.get("value")}) for k, v in given if k.lower() == "weight"]
        spells = item.findall("{*}spells/*") + item.findall("{*}slices/*")
        timed = [weight | span for part, weight in weighed for span in spans(part)]
        timed = timed or [span for spell in spells for span in spans(spell)] or spans(item)
        edges += [edge | span for span in timed] or [edge]
    nodes = graph.findall(".//{*}node")
    described = _columns([{k: v.get("value") for k, v in values(n, "node")} for n in nodes])
    places = {node.get("id"): place for place, node in enumerate(nodes)}
    network = _listed([node.get("id") for node in nodes], places, edges)
    second = second_mode(described.get("bipartite", []))
    return network._replace(second=second), described | {"label": [n.get("label") for n in nodes]}


def _listed(nodes: Any, places: dict[Any, int], edges: list[Table]) -> Network:
    """From edges that each have their `ends`, perhaps `mutual`, and any attributes."""
    if unknown := {node for edge in edges for node in edge["ends"]} - places.keys():
        raise ValueError(f"an edge has the node {unknown.pop()}, which is not declared")
    ends = np.array([[places[node] for node in edge.pop("ends")] for edge in edges], np.int64)
    mutual = np.array([edge.pop("mutual", False) for edge in edges], bool)
    return Network(nodes, *ends.reshape(-1, 2).T, _columns(edges), mutual)  # type: ignore


def _columns(rows: list[Table]) -> Table:
    return {key: [row.get(key) for row in rows] for key in {k: 0 for row in rows for k in row}}


def _by_networkx(data: bytes, name: str, kinds: dict[str, bool]) -> tuple[Network, Table]:
    """GraphML, whose nodes go by their ids, or GML."""
    try:
        import networkx  # optional
    except ImportError:
        raise ShoalError(f"reading {name} needs NetworkX: pip install networkx") from None
    if is_xml := data.lstrip().startswith(b"<"):
        graph = networkx.read_graphml(io.BytesIO(data))
    else:
        text = _GML_GRAPH.sub(r"graph [\1 multigraph 1 ", decode(Block(data, 1), name), 1)
        graph = networkx.parse_gml(text, label=None)
    described = _columns([values for _, values in graph.nodes(data=True)])
    return of_networkx(graph), described | ({"label": []} if is_xml else {})


READERS = {"Matrix Market": _matrix_market, "Pajek": _pajek, "GEXF": _gexf}
READERS |= {"GraphML": _by_networkx, "GML": _by_networkx}
