import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from shoal.connectors.files.graphs import read_graph
from shoal.connectors.files.log import read_log
from shoal.connectors.files.reading import Reading

TIME_FIRST, TIME_LAST = "time,source,target", "source,target,time"


@pytest.mark.slow
def test_the_school_classes_are_found(shoal_command, data, tmp_path):
    log, out = data / "temporal/High-School_data_2013.csv.gz", tmp_path / "run.csv"
    result = shoal_command("track", log, "--columns", TIME_FIRST, "--window", "20s", "--out", out)
    assert "7,375 snapshots" in result.stderr
    found = pd.read_csv(out).groupby("node")["community"].last()
    classes = pd.read_csv(data / "temporal/metadata_2013.txt", sep="\t", header=None, index_col=0)
    ari = adjusted_rand_score(classes[1][found.index], found)
    assert len(found) == 327
    assert found.min() >= 0
    assert ari >= 0.98
    scored = shoal_command("score", out, data / "temporal/metadata_2013.txt", "--json")
    assert json.loads(scored.stdout)["ari"] == pytest.approx(ari)


@pytest.mark.parametrize(
    ("name", "columns", "nodes", "rows"),
    [
        ("thiers_2011.csv", TIME_FIRST, 126, 28_561),
        ("primaryschool.csv", TIME_FIRST, 242, 125_773),
        ("tij_InVS.dat", TIME_FIRST, 92, 9_827),
        ("RFID_data.txt.gz", None, 13, 63_095),
        ("email-Eu-core-temporal.txt.gz", TIME_LAST, 986, 332_334),
        ("CollegeMsg.txt.gz", TIME_LAST, 1_899, 59_835),
    ],
)
@pytest.mark.slow
def test_every_recording_runs(shoal_command, data, name, columns, nodes, rows):
    path = data / "temporal" / name
    with read_log(path, Reading(columns)) as log:
        times, *ends = zip(*(rows[:3] for rows in log.batches()), strict=True)
    times = np.concatenate(times)
    assert len(times) == rows
    assert np.all(np.diff(times) >= 0)
    assert len({node for end in ends for part in end for node in part.tolist()}) == nodes
    named = ["--columns", columns] if columns else []
    result = shoal_command("track", path, *named, "--window", "7d", "--emit", "final")
    assert result.stdout.count("\n") == 1 + nodes


@pytest.mark.parametrize(
    ("name", "nodes", "edges"),
    [
        ("karate", 34, 78),
        ("dolphins", 62, 159),
        ("football", 115, 613),
        ("polblogs", 1_490, 19_090),
        ("cora", 2_485, 5_069),
    ],
)
def test_every_graph_runs(shoal_command, data, name, nodes, edges):
    path = data / "static" / f"{name}.gml"
    found = read_graph(path).edges
    weights = np.ones(len(found.source)) if found.weight is None else found.weight
    assert np.count_nonzero(weights) == edges
    assert shoal_command("detect", path).stdout.count("\n") == 1 + nodes


def test_groups_come_from_a_graph_file(shoal_command, data, tmp_path):
    graph, out = data / "static/karate.gml", tmp_path / "found.csv"
    shoal_command("detect", graph, "--method", "spectral", "--k", 2, "--out", out)
    assert json.loads(shoal_command("score", out, graph, "--json").stdout)["accuracy"] >= 0.97
