import subprocess
import sys

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import shoal
from shoal.state.edges import as_edges

PAIRS = [(1, 2), (2, 30)]
NAMED = [("ann", "007"), ("None", "é")]
NEVER = [0, 0]


def listed(edges, **kinds):
    source, target, weight = as_edges(edges, **kinds)[:3]
    columns = [source.tolist(), target.tolist(), *([] if weight is None else [weight.tolist()])]
    return list(zip(*columns, strict=True))


def containers(pairs):
    source, target = map(list, zip(*pairs, strict=True))
    named = {"Time": NEVER, "DST": target, "note": ["x", "y"], "src": source}
    return [
        pairs,
        iter(pairs),
        [list(pair) for pair in pairs],
        [{"from": i, "to": j} for i, j in pairs],
        np.array(pairs),
        np.array(pairs, object),
        np.rec.fromarrays([target, source], names="j,i"),
        named,
        pd.DataFrame(named),
        pd.DataFrame(named, index=[7, 3]).convert_dtypes(),
        pd.DataFrame(named).astype("category"),
        pd.DataFrame(pairs),
        pd.DataFrame({"t": NEVER, "caller": source, "callee": target}),
        pl.DataFrame(named),
        pl.DataFrame(named).lazy(),
        pa.table(named),
        pa.concat_tables([pa.table(named)[:1], pa.table(named)[1:]]),
        pa.record_batch(named),
        nx.DiGraph(pairs).edges,
    ]


@pytest.mark.parametrize("pairs", [PAIRS, NAMED])
def test_every_container_gives_the_same_pairs(pairs):
    for edges in containers(pairs):
        assert listed(edges) == pairs, edges


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", ">i8", "u8", "f8"])
def test_any_type_of_number(dtype):
    assert listed(np.array(PAIRS, dtype)) == PAIRS


def test_any_type_of_text():
    frame = pl.DataFrame(NAMED, ["source", "target"], orient="row")
    for edges in (
        np.array(NAMED, np.dtypes.StringDType()),
        np.char.encode(np.array(NAMED), "utf-8"),
        frame.cast(pl.Categorical),
    ):
        assert listed(edges) == NAMED


@pytest.mark.parametrize(
    "edges",
    [
        [(2**70, 1), (-(2**63) - 1, 1)],
        [(1, "a"), ("b", 2)],
        [(1, "a"), (2, "b")],
        [("1", "2")],
        np.array([[2**64 - 1, 2**64 - 2], [5, 2**63]], np.uint64),
    ],
)
def test_ids_come_back_as_given(edges):
    ids = {node for pair in np.array(edges, object).tolist() for node in pair}
    assert set(shoal.Tracker().update(edges).changed.nodes.tolist()) == ids
    assert set(shoal.detect(edges).nodes.tolist()) == ids


@pytest.mark.parametrize("empty", [[], (), np.empty((0, 2)), pd.DataFrame(), nx.Graph()])
def test_no_edges(empty):
    assert listed(empty) == []


def test_weights_are_a_third_column():
    triples = [(1, 2, 0.5), (2, 3, 4.0)]
    graph = nx.Graph()
    graph.add_weighted_edges_from(triples)
    named = pl.DataFrame(triples, ["a", "b", "minutes"], orient="row")
    for edges in (triples, np.array(triples), pd.DataFrame(triples), named, graph):
        assert listed(edges) == triples


def test_weight_zero_is_no_edge_but_keeps_its_nodes():
    assert listed([("a", "b", 0), ("b", "c", 2)]) == [("a", "a", 0), ("b", "c", 2), ("b", "b", 0)]


def test_a_matrix_lists_each_pair_once_and_keeps_isolated_nodes():
    dense = np.zeros((4, 4))
    dense[0, 1] = dense[1, 0] = 2
    dense[3, 1] = 5
    for kind in (scipy.sparse.csr_array, scipy.sparse.dok_matrix):
        assert listed(kind(dense)) == [(0, 1, 2), (1, 3, 5), (2, 2, 0)]


def test_a_matrix_keeps_its_direction_or_its_two_modes():
    square = scipy.sparse.csr_array([[0, 2, 0], [3, 0, 0], [0, 0, 0]])
    assert listed(square, directed=True) == [(0, 1, 2), (1, 0, 3), (2, 2, 0)]
    wide = scipy.sparse.csr_array([[4, 0, 1], [0, 0, 0]])
    assert listed(wide, bipartite=True) == [(0, 0, 4), (0, 2, 1), (1, 0, 0), (0, 1, 0)]


@pytest.mark.parametrize("convert", [lambda graph: graph, igraph.Graph.from_networkx])
def test_a_graph_keeps_its_direction_or_its_two_modes(convert):
    graph = nx.Graph([("tea", "ann", {"weight": 2}), ("ann", "jam")])
    arcs = [("ann", "jam", 1), ("ann", "tea", 2), ("jam", "ann", 1), ("tea", "ann", 2)]
    assert sorted(listed(convert(graph), directed=True)) == arcs
    assert listed(convert(nx.DiGraph([(2, 1)])), directed=True) == [(2, 1, 1)]
    nx.set_node_attributes(graph, {"ann": 0, "tea": 1, "jam": 1}, "bipartite")
    assert sorted(listed(convert(graph), bipartite=True)) == arcs[:2]
    graph.add_edge("tea", "jam")
    with pytest.raises(shoal.ShoalError, match="two nodes of one mode"):
        as_edges(convert(graph), bipartite=True)


def test_the_keys_of_a_multigraph_are_not_weights():
    graph = nx.MultiGraph([(1, 2, {"weight": 5}), (1, 2), (2, 3)])
    for view in (graph.edges, graph.edges(), graph.edges([1, 2], keys=True)):
        assert listed(view) == [(1, 2), (1, 2), (2, 3)]
    views = graph.edges(data=True), graph.edges(data="weight"), graph.edges(keys=True, data=True)
    for view in (graph, *views):
        assert listed(view) == [(1, 2, 5), (1, 2, 1), (2, 3, 1)]


@pytest.mark.parametrize("name", [lambda n: (n // 4, n % 4), lambda n: frozenset({n, "x"})])
def test_any_hashable_node_comes_back_as_given(name):
    graph = nx.relabel_nodes(nx.barbell_graph(4, 0), name)
    halves = {frozenset(map(name, half)) for half in (range(4), range(4, 8))}
    for edges in (graph, graph.edges, list(graph.edges), igraph.Graph.from_networkx(graph)):
        assert set(map(frozenset, shoal.detect(edges).to_sets())) == halves
    assert shoal.detect(nx.Graph([(0.5, "a"), ("a", 3)])).to_sets() == [{0.5, "a", 3}]


def test_op_marks_removals_and_a_missing_weight_is_one():
    rows = [{"i": 1, "j": 2}, {"i": 1, "j": 2, "op": "Remove", "w": 0}, {"i": 2, "j": 3, "w": 4}]
    for table in (rows, pl.DataFrame(rows), pa.table(pl.DataFrame(rows))):
        assert as_edges(table).removed.tolist() == [False, True, False]
        assert listed(table) == [(1, 2, 1), (1, 2, 1), (2, 3, 4)]
    assert as_edges(pd.DataFrame({"a": [1], "b": [2], "op": ["add"]})).removed is None


@pytest.mark.parametrize(
    ("names", "asks"),
    [("user_id item_id", True), ("userId movieId", True), ("gene_id disease_id", True)]
    + [("customer product", True), ("caller_id callee_id", False), ("user_id friend_id", False)]
    + [("page linked_page", False), ("source target", False), ("id1 id2", False)],
)
def test_two_kinds_of_name_with_shared_ids_are_a_question(names, asks):
    apart, shared = (pd.DataFrame([(1, 7), (n, 8)], columns=names.split()) for n in (2, 7))
    assert listed(apart, bipartite=None) == [(1, 7), (2, 8)]
    assert listed(shared, bipartite=True) == listed(shared, bipartite=False) == [(1, 7), (7, 8)]
    if asks:
        with pytest.raises(shoal.ShoalError, match="id 7 is in both.*bipartite=True"):
            as_edges(shared, bipartite=None)
    else:
        assert listed(shared, bipartite=None) == [(1, 7), (7, 8)]


def test_detect_keeps_the_isolated_nodes_of_a_graph():
    graph = nx.complete_graph(3)
    graph.add_node(9)
    assert shoal.detect(graph).to_sets() == [{0, 1, 2}, {9}]


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([(1, 2), (3, None)], "row 1 .* target is missing"),
        (np.array([[1, 2], [np.nan, 3]]), "row 1 .* source is missing"),
        (np.ma.array([[1, 2]], mask=[[0, 1]]), "target is missing"),
        (pd.DataFrame({"source": ["a", None], "target": ["b", "c"]}), "source is missing"),
        (pd.DataFrame({"i": [1, pd.NA], "j": [2, 3]}, dtype="Int64"), "source is missing"),
        (pl.DataFrame({"i": [1, 2], "j": [2, None]}), "row 1 .* target is missing"),
        ([(1.5, 2)], "1.5, but an id must be"),
        (np.array([[2.0**53, 1, 1]]), "exact integer"),
        ([("a", "b", -1)], r"edge \(a, b\) has weight -1"),
        ([("a", "b", float("nan"))], r"edge \(a, b\) has weight nan"),
        (pa.table({"i": [1], "j": [2], "w": [np.inf]}), r"row 0 .* \(1, 2\).*without weights"),
        (pd.DataFrame({"i": [1, 2], "j": [2, 3], "w": [1, np.nan]}), r"row 1 .* weight nan"),
        ({"i": [1, 1], "j": [2, 2], "op": ["add", "drop"]}, "row 1 .* 'drop' is neither add nor"),
        (np.ones((5, 4, 2), int), "one snapshot at a time"),
        (list(np.ones((5, 2, 2), int)), "an id must be"),
        (1 - np.eye(3), "may be an adjacency matrix"),
        ([((1, 2), "(1, 2)")], "two different nodes"),
        (["ab", "cd"], "edge 0 is 'ab'"),
        ([(1, 2), (3,)], "edge 1 is"),
        (np.zeros((4, 4)), r"shape \(m, 2\)"),
        (scipy.sparse.csr_array((2, 3)), "square"),
        (pd.DataFrame([[1, 2, 3, 4]]), "'source' and 'target'"),
        ("edges.csv", "not str"),
        ({"a": ["b"], "b": ["a"]}, "not dict"),
    ],
)
def test_refusals_name_the_cause(edges, message):
    with pytest.raises(shoal.ShoalError, match=message):
        as_edges(edges)


def test_a_tracker_gives_no_label_to_a_graphs_isolated_node():
    graph, tracker = nx.complete_graph(4), shoal.Tracker()
    graph.add_node(9)
    tracker.update(graph)
    assert tracker.partition().to_dict()[9] == -1


def test_an_unknown_setting_is_answered_with_the_known_ones():
    with pytest.raises(shoal.ShoalError, match="resolution.* k, init, forget_after"):
        shoal.Tracker(resolution=2)


def test_a_partition_converts():
    nodes = np.array(["a", "b", 3, "d"], object)
    found = shoal.Partition(nodes, np.array([2, 7, 7, -1]), np.array([1, 0.5, 0.75, np.nan]))
    assert found.to_dict() == {"a": 2, "b": 7, 3: 7, "d": -1}
    assert found.to_sets() == [{"b", 3}, {"a"}, {"d"}]
    assert repr(found) == (
        "Partition(4 nodes, 2 communities, sizes [2, 1], 1 unlabelled, mean confidence 0.75)"
    )
    for library in ("pandas", "polars", "pyarrow"):
        table = pa.table(found.to_frame(library))
        assert table.column_names == ["node", "community", "confidence"]
        assert table["node"].to_pylist() == ["a", "b", "3", "d"]
        assert table["community"].to_pylist() == [2, 7, 7, -1]


def test_optional_libraries_are_not_imported():
    code = (
        "import sys; from shoal.state.edges import as_edges; as_edges([(1, 2)]);"
        "assert not {'pandas', 'polars', 'networkx', 'igraph'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
