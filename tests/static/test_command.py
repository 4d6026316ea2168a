"""`shoal detect` and `shoal simulate` on the kinds of edges."""

import networkx as nx
import pandas as pd
import pytest
from click.testing import CliRunner

import shoal
from shoal.algorithms.scores import accuracy
from shoal.cli.main import cli


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(line, status=0):
    """What the command says on standard error."""
    result = CliRunner().invoke(cli, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr


def test_two_modes_from_a_simulation_to_a_restart_with_the_same_ids():
    call("simulate --bipartite --weighted -n 100 --drift 0 --rings 0 -o log.csv --truth truth.csv")
    call("detect log.csv --bipartite --out found.csv")
    found, truth = pd.read_csv("found.csv"), pd.read_csv("truth.csv")
    both = found.merge(truth, on=["side", "node"])
    assert len(both) == 200 and accuracy(both.community_x, both.community_y) > 0.95
    renamed = found.assign(community=found.community * 7 + 3)
    renamed.to_csv("earlier.csv", index=False)
    call("detect log.csv --bipartite --init earlier.csv --seed 5 --out again.csv")
    assert pd.read_csv("again.csv").equals(renamed)
    assert "sides" in call("detect log.csv --init earlier.csv", 2)
    assert "already uses" in call("detect log.csv --init earlier.csv --out earlier.csv", 2)


def test_a_file_that_states_direction():
    graph = nx.gnp_random_graph(300, 0.015, seed=1, directed=True)
    nx.write_gexf(graph, "arcs.gexf")
    results = []
    for option, directed in (("", True), ("--no-directed", False)):
        call(f"detect arcs.gexf {option} --out found.csv")
        results.append(pd.read_csv("found.csv").set_index("node").community.to_dict())
        assert results[-1] == shoal.detect(graph, directed=directed).to_dict()
    assert results[0] != results[1]
    assert "spectral ignores that" in call("detect arcs.gexf --method spectral")
    assert "cannot read a directed" in call("detect arcs.gexf --method spectral --directed", 2)


def test_removals_are_refused():
    call("simulate --lasting -n 100 --turnover 0.2 --snapshots 3 --out changes.csv")
    assert "lasting" in call("detect changes.csv", 2)
