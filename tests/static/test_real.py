"""Public graphs with known groups."""

import networkx as nx
import pytest

import shoal
from shoal.algorithms.scores import accuracy


def giant(path):
    # Political blogs repeats some arcs without declaring itself a multigraph.
    text = path.read_text().replace("directed 1", "directed 1 multigraph 1")
    graph = nx.Graph(nx.parse_gml(text, label="id"))
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    return graph.subgraph(max(nx.connected_components(graph), key=len)).copy()


def right(graph, attribute, found):
    return accuracy(found.labels, [graph.nodes[node][attribute] for node in found.nodes])


@pytest.mark.parametrize(
    ("name", "attribute", "least_accuracy", "least_modularity"),
    [
        ("karate", "gt", 0.97, 0.419),
        ("dolphins", "gt", 0.96, 0.525),
        ("football", "value", 0.91, 0.604),
        ("polblogs", "value", 0.945, 0.426),
        ("cora", "community", 0.53, 0.81),
    ],
)
def test_spectral_and_leiden(data, name, attribute, least_accuracy, least_modularity):
    graph = giant(data / "static" / f"{name}.gml")
    edges, k = list(graph.edges), len(set(nx.get_node_attributes(graph, attribute).values()))
    for seed in range(5):
        assert right(graph, attribute, shoal.detect(edges, "spectral", k, seed)) >= least_accuracy
        groups = shoal.detect(edges, "leiden", seed=seed).to_sets()
        assert nx.community.modularity(graph, groups, weight=None) >= least_modularity


def test_without_regularisation_a_dangling_tree_captures_the_blogs(data):
    graph = giant(data / "static" / "polblogs.gml")
    found = shoal.detect(list(graph.edges), "spectral", 2, matrix="normalised")
    assert right(graph, "value", found) < 0.55
