import subprocess
import sys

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


def listed(edges):
    source, target, weight = as_edges(edges)[:3]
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
        (pa.table({"i": [1], "j": [2], "w": [None]}), r"edge \(1, 2\)"),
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
        "assert not {'pandas', 'polars', 'networkx', 'scipy', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
