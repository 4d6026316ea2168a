"""Graph formats, workbooks, archives and many files, each against the edges that were put in."""

import bz2
import gzip
import io
import lzma
import tarfile
import threading
import zipfile
from datetime import date, datetime, time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse

from shoal import ShoalError
from shoal.connectors.files.graphs import read_graph
from shoal.connectors.files.labels import latest_labels, read_attributes, read_labels
from shoal.connectors.files.log import read_log
from shoal.connectors.files.reading import Reading
from tests.files.test_reading import CLEAN, MIDNIGHT, MOMENT, ROWS, rows_of

FRAME = pd.DataFrame(ROWS, columns=["time", "source", "target"])


def graph_of(path, **reading):
    """The kind, and the edges as text such as "a-b a-c*2"; weight 0 lists a node."""
    graph = read_graph(path, Reading(**{"bipartite": None} | reading))
    source, target, weight = graph.edges[:3]
    weight = np.ones(len(source)) if weight is None else weight
    rows = list(zip(source.tolist(), target.tolist(), weight.tolist(), strict=True))
    rows = [row for row in rows if row[2]] + list({row for row in rows if not row[2]})
    kind = "bipartite" if graph.bipartite else "directed" if graph.directed else "plain"
    return kind, " ".join(sorted(f"{s}-{t}" + f"*{w:g}" * (w != 1) for s, t, w in rows))


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def gexf(graph, edges, attributes=""):
    nodes = "".join(f'<node id="{n}" label="{name}"/>' for n, name in enumerate("abc"))
    return (
        f'<?xml version="1.0"?>\n<gexf xmlns="http://gexf.net/1.3"><graph {graph}>{attributes}'
        f"<nodes>{nodes}</nodes><edges>{edges}</edges></graph></gexf>"
    )


MATRIX = "%%MatrixMarket matrix coordinate "
GRAPHS = [
    (MATRIX + "pattern symmetric\n%--\n% a note\n4 4 2\n2 1\n3 2\n", "plain", "1-2 2-3 4-4*0"),
    (MATRIX[1:] + "real general\r\n2 2 2\r\n1 2 .5\r\n2 1 3\r\n", "directed", "1-2*0.5 2-1*3"),
    (MATRIX + "integer general\n2 2 2\n1 2 4\n2 1 4\n", "plain", "1-2*4"),
    (MATRIX + "pattern general\n2 3 2\n1 1\n2 3\n", "bipartite", "1-1 1-2*0 2-3"),
    (
        '*Vertices 3\n1 "Ann L" 0.1 0.2\n2 b\n3 "c"\n*Edges 1\n1 2 2 c Red\n',
        "plain",
        "Ann L-b*2 c-c*0",
    ),
    ("% note\n*Network n\n*vertices 3\n*Arcs\n1 2\n*Edges\n2 3\n", "directed", "1-2 2-3 3-2"),
    (
        "*Vertices 3\n*Arcs\n*Edgeslist\n1 2 3\n*Partition p\n*Vertices 3\n1\n1\n2\n",
        "plain",
        "1-2 1-3",
    ),
    ("*Vertices 2\n*Matrix\n0 5\n0 0\n", "directed", "1-2*5"),
    ("*Vertices 4 2\n*Edges\n1 3\n4 2\n", "bipartite", "1-3 2-4"),
    ("% sym unweighted\n% 2 3 3\n1 2 \n2 3 \n", "plain", "1-2 2-3"),
    ("% asym posweighted\n1\t2\t3\t1700000000\n", "directed", "1-2*3"),
    ("% bip unweighted\n% 2 2 1\n1 1\n2 1\n", "bipartite", "1-1 2-1"),
    (gexf("", '<edge source="0" target="1" weight="2"/>'), "plain", "a-b*2 c-c*0"),
    (
        gexf(
            'defaultedgetype="directed"',
            '<edge source="0" target="1"/><edge source="1" target="2" type="undirected"/>',
        ),
        "directed",
        "a-b b-c c-b",
    ),
    ("# source target weight\n1 2\n2 3\n3 4 0.5\n", "plain", "1-2 2-3 3-4*0.5"),
    ("1 2\n" + "2 3\n" * 2 + "3 4 7\n", "plain", "1-2 2-3 2-3 3-4*7"),
    ("1 2 {'kind': 'a, b', 'weight': 4}\n2 3 {}\n", "plain", "1-2*4 2-3"),
    (":START_ID,:END_ID,:TYPE\n1,2,KNOWS\n", "plain", "1-2"),
    ("user,film,w\nu1,f1,\nu2,f1,3\n", "plain", "u1-f1 u2-f1*3"),
]


@pytest.mark.parametrize(("content", "kind", "edges"), GRAPHS, ids=range(len(GRAPHS)))
def test_a_graph_file_states_its_kind(saved, content, kind, edges):
    assert graph_of(saved(content, "graph")) == (kind, edges)
    assert graph_of(saved(bz2.compress(content.encode()), "graph.bz2")) == (kind, edges)


@pytest.mark.parametrize("write", [nx.write_gexf, nx.write_pajek, nx.write_graphml, nx.write_gml])
def test_what_networkx_writes_is_read_back(tmp_path, write):
    graph = nx.relabel_nodes(nx.gnm_random_graph(12, 30, seed=1, directed=True), "n {}".format)
    nx.set_edge_attributes(graph, {e: n + 2.0 for n, e in enumerate(graph.edges)}, "weight")
    nx.set_node_attributes(graph, {node: node[-1] for node in graph}, "team")
    write(graph, path := tmp_path / "graph")
    arcs = " ".join(sorted(f"{s}-{t}*{w:g}" for s, t, w in graph.edges(data="weight")))
    assert graph_of(path, directed=True) == ("directed", arcs)
    if write is not nx.write_pajek:
        assert latest_labels(read_labels(path)) == dict(graph.nodes(data="team"))


def test_an_option_overrules_the_file(tmp_path):
    scipy.io.mmwrite(path := tmp_path / "a.mtx", scipy.sparse.csr_array([[0, 2], [-1, 0]]))
    with pytest.raises(ShoalError, match=r"edge \(2, 1\).*--no-weights"):
        graph_of(path)
    assert graph_of(path, weights=False, directed=False) == ("plain", "1-2 2-1")
    assert graph_of(path, weights=False, bipartite=True) == ("bipartite", "1-2 2-1")


ZEEK = "#separator \\x09\n#path\tconn\n#fields\tts\tuid\tid.orig_h\tid.resp_h\tbytes\n#types\tx\n"
TIMED = [
    "*Vertices 3\n1 a\n2 b\n3 c\n*Edges\n1 2 1 [1-*]\n2 3 1 [1,3]\n",
    gexf(
        'mode="dynamic"',
        '<edge source="0" target="1" start="1"/><edge source="1" target="2"><spells>'
        '<spell start="1" endopen="2"/><spell timestamp="3"/></spells></edge>',
    ),
    gexf(
        'mode="dynamic"',
        '<edge source="0" target="1"/><edge source="1" target="2"><attvalues><attvalue for="w" '
        'value="2" end="1"/><attvalue for="w" value="4" start="3"/></attvalues></edge>',
        '<attributes class="edge"><attribute id="w" title="weight"/></attributes>',
    ),
    ZEEK
    + '1\t"C1\ta\tb\t-\n1\tC2\tb\tc\t9\n2\tC3\ta\tb\t1\n'
    + "3\tC4\ta\tb\t1\n3\tC5\tb\tc\t1\n#close\tx\n",
]


@pytest.mark.parametrize("content", TIMED, ids=range(len(TIMED)))
def test_times_in_graph_files(saved, content):
    expected = [(1, "a", "b"), (1, "b", "c"), (2, "a", "b"), (3, "a", "b"), (3, "b", "c")]
    assert rows_of(saved(content)) == expected


def test_zeek_columns_go_by_their_names(saved):
    path = saved(TIMED[-1])
    named = "source=id.resp_h,target=id.orig_h,weight=bytes"
    assert graph_of(path, columns=named)[1] == "b-a b-a b-a c-b c-b*9"


@pytest.mark.parametrize("columns", [None, "source,target,weight,time"])
def test_a_dynamic_konect_file_has_removals(saved, columns):
    path = saved("% asym dynamic\n% 2 2 2\n1 2 +1 10\n1 2 -1 20\n", "out.follows")
    with read_log(path, Reading(columns, bipartite=None, lasting=None)) as log:
        [rows] = log.batches()
        assert log.kinds == {"directed": True, "bipartite": False, "lasting": True}
    assert (rows.time.tolist(), rows.removed.tolist()) == ([10e6, 20e6], [False, True])


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this export"])
    for title, rows in {
        "one": [["Calls"], [], ["Time", "From", "To"], [datetime(2024, 1, 31, 14, 5, 9), 7, "007"]],
        "two": [["date", "time", "i", "j"], [date(2024, 1, 31), time(0, 1), "a\tb", 12345678901]],
    }.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path := tmp_path / "calls.xlsx")
    assert rows_of(path) == [(MIDNIGHT + 60, "a\tb", "12345678901"), (MOMENT, "7", "007")]
    assert read_log(path).notes == ["Left out the sheet 'Sheet', which lacks the columns."]
    book["one"].append(["soon", 1, 2])
    book.save(path)
    with pytest.raises(ShoalError, match="sheet 'one', line 5: the time 'soon'"):
        rows_of(path)


PACKERS = {
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zstd": partial(pa.compress, codec="zstd", asbytes=True),
    "zip": lambda data: zipped({"a/log": data, "__MACOSX/a/._log": "x", "README.txt": "x"}),
}


@pytest.mark.parametrize("packer", PACKERS)
def test_anything_may_be_compressed(saved, packer):
    FRAME.to_excel(workbook := io.BytesIO(), index=False)
    lines = FRAME.to_json(orient="records", lines=True).encode()
    for data in (CLEAN.encode(), lines, FRAME.to_parquet(), workbook.getvalue()):
        assert rows_of(saved(PACKERS[packer](data))) == ROWS
    with pytest.raises(ShoalError, match=f"{packer} file"):
        rows_of(saved(PACKERS[packer](FRAME.to_parquet())[:-20]))


def test_many_files(tmp_path, monkeypatch):
    (tmp_path / "logs/more").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    FRAME[2:].to_csv("logs/part-1.csv")
    FRAME[:1].to_parquet("logs/more/part-2.parquet")
    FRAME[1:2].iloc[:, ::-1].to_csv("logs/part-3.csv.gz", sep=";")
    for name in ("_SUCCESS", ".part-1.csv.crc", "part-4.csv"):
        (tmp_path / "logs" / name).write_text("" if name[0] == "p" else "junk")
    parts = list(tmp_path.rglob("part-*"))
    (tmp_path / "all.zip").write_bytes(zipped({path.name: path.read_bytes() for path in parts}))
    for data in (
        "logs",
        "./logs/",
        "logs/*",
        "logs/**/part-*",
        parts,
        [*parts, parts[0]],
        "all.zip",
    ):
        assert rows_of(data) == ROWS, data
    assert rows_of("zip://*.gz::all.zip") == ROWS[1:2]
    with pytest.raises(ShoalError, match="it has no files"):
        rows_of("logs/*.tsv")
    (tmp_path / "logs/part-5.csv").write_text("t,i,j\nsoon,a,b\n")
    with pytest.raises(ShoalError, match="part-5.csv, line 2"):
        rows_of("logs")


def test_the_folders_of_partitioned_parquet_are_columns(tmp_path):
    frame = FRAME.assign(date="2024-01-31", site=["a/b", "c", "c"]).drop(columns="time")
    frame.to_parquet(tmp_path, partition_cols=["date", "site"])
    assert rows_of(tmp_path) == [(MIDNIGHT, *row[1:]) for row in ROWS]
    keys = [rows.key.to_pylist() for rows in read_log(tmp_path, Reading(by="site")).batches()]
    assert keys == [["a/b"], ["c", "c"]]
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log/0.json").touch()
    with pytest.raises(ShoalError, match="Delta Lake"):
        rows_of(tmp_path)


def test_urls(tmp_path):
    for name, part in {"a.csv": FRAME[:1], "b/c.csv": FRAME[1:]}.items():
        fsspec.filesystem("memory").pipe(f"/logs/{name}", part.to_csv().encode())
    assert rows_of("memory://logs") == rows_of("memory://logs/**/*.csv") == ROWS
    FRAME.to_parquet(tmp_path / "log.parquet")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            host = f"127.0.0.1:{server.server_port}"
            assert rows_of(f"http://{host}/log.parquet?v=1") == ROWS
            with pytest.raises(ShoalError, match="cannot read .*/gone.csv.*404") as refusal:
                rows_of(f"http://ann:secret@{host}/gone.csv?token=secret")
            assert "secret" not in str(refusal.value)
        finally:
            server.shutdown()
    with pytest.raises(ShoalError, match="cannot read nothing://a"):
        rows_of("nothing://a")


def tarred():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("log.csv"))
    return buffer.getvalue()


REFUSED = {
    "DOT": lambda: "digraph calls {\n a -> b\n}\n",
    "tar": tarred,
    "GDF": lambda: "nodedef>name VARCHAR\na\nedgedef>node1 VARCHAR,node2 VARCHAR\na,b\n",
    "UCINET": lambda: "DL N=2\nFORMAT=EDGELIST1\nDATA:\n1 2\n",
    "node-link JSON": lambda: '{"nodes": [{"id": 1}], "edges": [{"source": 1, "target": 1}]}',
    "HTML": lambda: "<!DOCTYPE html>\n<html>\n<p>Not found</p>\n",
    "blank lines": lambda: gzip.compress(b"\n" * (9 << 20), 1) * 1000,
    "no row in its first": lambda: gzip.compress(b"#\n" * (5 << 20), 1),
    "adjacency matrix": lambda: ",a,b,c\na,0,1,1\nb,1,0,0\nc,1,0,0\n",
    "is empty": lambda: " \r\n" * 2_000_000,
    "1,000,000 columns": lambda: ("c," * 999_999 + "c\n") * 2,
    "packed more than": lambda: gzip.compress(zipped({"a": zipped({"a": bz2.compress(tarred())})})),
    "declares 9,000,000,000 nodes": lambda: "*Vertices 9000000000\n",
    "line 3: not a line of .edges": lambda: "*Vertices 2\n*Edges\n1 3\n",
    "as Matrix Market": lambda: MATRIX + "real general\n2 2 2\n1 2 1\n",
    "not declared": lambda: gexf("", '<edge source="0" target="9"/>'),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_the_format_or_the_limit(saved, message):
    with pytest.raises(ShoalError, match=message):
        read_graph(saved(REFUSED[message]()))


def test_attributes_of_nodes_are_text(saved):
    table = read_attributes(saved('Staff;;\nName;ID;Age\n"Lee; Ann";007;31\nBo;8;\n'))
    assert table.to_pydict() == {
        "node": ["007", "8"],
        "Name": ["Lee; Ann", "Bo"],
        "Age": ["31", ""],
    }
