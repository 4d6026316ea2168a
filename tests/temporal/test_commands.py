"""`shoal simulate`, `fit` and `plan`, and the simulator as a source."""

import json
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import shoal
from shoal.algorithms.scores import accuracy
from shoal.algorithms.simulation import Model, Simulation
from shoal.cli.main import cli
from shoal.connectors.simulator import SimulatorSource
from shoal.state.store import Store
from shoal.stream.durations import SECOND
from shoal.stream.loop import Loop, Rules

SMALL = "simulate --nodes 200 --k 2 --degree 8 --drift 0.05 --snapshots 10"
MODEL = Model.planted(200, 2, degree=8, drift=0.05)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(line, status=0):
    result = CliRunner().invoke(cli, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status else result.stdout


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("edges.csv", pd.read_csv),
        ("edges.tsv.gz", pd.read_table),
        ("edges.parquet", pd.read_parquet),
        ("edges.jsonl", lambda path: pd.read_json(path, lines=True)),
    ],
)
def test_simulate_writes_the_simulation(name, read):
    call(f"{SMALL} --seed 3 --out {name}")
    table = read(name)
    assert list(table) == ["time", "source", "target"]
    for t, edges in enumerate(islice(Simulation(MODEL, 3), 10)):
        assert np.array_equal(table[table.time == t].to_numpy()[:, 1:], edges)


@pytest.mark.parametrize("method", ["vem", "bp"])
def test_fit_recovers_the_truth_that_simulate_wrote(method, tmp_path):
    call(f"{SMALL} --out edges.csv --truth truth.csv")
    call(f"fit edges.csv --window 1 --method {method} --out found.csv --parameters model.json")
    found, truth = (
        pd.read_csv(name).pivot(index="time", columns="node", values="community").ffill()
        for name in ("found.csv", "truth.csv")
    )
    assert accuracy(found.to_numpy().ravel(), truth.to_numpy(int).ravel()) > 0.97
    assert np.shape(json.loads((tmp_path / "model.json").read_text())["transitions"]) == (2, 2)


def test_plan_answers_in_words_and_in_json():
    line = "plan --P 0.002 0.6 --Q 0.001 0.3 --n 1000 --k 2"
    needed = shoal.plan((0.002, 0.6), (0.001, 0.3), 1000, 2).snapshots_needed
    assert f"Accuracy of 99%: {needed} snapshots" in call(line)
    assert json.loads(call(f"{line} --json"))["snapshots_needed"] == needed


def test_plan_reads_the_folder_of_a_daemon():
    rules = Rules(SECOND, lambda: shoal.Tracker(2, "learned"))
    source = SimulatorSource(MODEL, SECOND, snapshots=10, live=False)
    with Loop(source, [], rules, store=Store("saved", {})) as loop:
        loop.run()
    answer = json.loads(call("plan saved --json"))
    assert (answer["n"], answer["k"]) == (200, 2)
    assert answer["parameters"]["P"][1][1] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("plan", "P is missing"),
        ("plan nowhere", "nowhere"),
        ("plan .", "no checkpoint"),
        ("simulate --mixing 3", "mixing"),
        ("simulate --snapshots 0", "snapshots"),
        ("simulate --truth -", "standard output"),
        ("fit nowhere.csv", "nowhere.csv"),
    ],
)
def test_a_bad_call_names_its_cause(line, cause):
    assert cause in call(line, status=2)


def test_the_source_resumes_where_it_was():
    def rest(source):
        return [np.array(batch[:3]).tolist() for poll in iter(source.poll, None) for batch in poll]

    first, second = (SimulatorSource(MODEL, 20 * SECOND, 1, 6, live=False) for _ in range(2))
    first.open(None)
    assert [first.poll()[0].time[0] for _ in range(2)] == [0, 20 * SECOND]
    position = json.loads(json.dumps(first.position()))
    second.open(position)
    wanted = rest(first)
    assert len(wanted) == 4
    assert rest(second) == wanted
    with pytest.raises(shoal.ShoalError, match="other settings"):
        SimulatorSource(MODEL, 20 * SECOND, seed=2).open(position)


def test_a_live_source_waits_for_the_next_window():
    source = SimulatorSource(MODEL, 3600 * SECOND)
    source.open(None)
    assert source.poll()[0].time[0] > 1e9 * SECOND
    assert source.poll() == []
