"""The options for kinds of edges, calendars, levels and tables, from a file to the output."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest

import shoal
from shoal import Partition, Tracker, Update
from shoal.connectors.files.results import Spells
from shoal.stream.protocols import Snapshot

PAIRS = [pair for group in ("abcd", "wxyz") for pair in itertools.combinations(group, 2)]


def table(result):
    return pd.read_csv(io.StringIO(result.stdout))


def groups(frame):
    return sorted(map("".join, frame.sort_values("node").groupby("community")["node"].agg(list)))


@pytest.fixture
def updates(monkeypatch):
    """The settings and the edges of each call of `Tracker.update`."""
    calls, update = [], Tracker.update

    def noted(self, edges, *arguments, **options):
        calls.append((self.settings, edges))
        return update(self, edges, *arguments, **options)

    monkeypatch.setattr(Tracker, "update", noted)
    return calls


def test_weights_and_removals_reach_the_tracker(shoal_command, saved, updates):
    log = saved("t,i,j,weight,op\n1,a,b,2.5,add\n1,b,c,,add\n2,a,b,,remove\n")
    assert "line 4: this row removes an edge" in shoal_command("track", log, status=2).stderr
    assert "--lasting" in shoal_command("detect", log, status=2).stderr
    assert not updates
    shoal_command("track", log, "--lasting", "--directed")
    shoal.track(log, lasting=True, directed=True)
    for (settings, first), (_, second) in (updates[:2], updates[2:]):
        assert [settings[kind] for kind in ("lasting", "directed")] == [True, True]
        assert (first.weight.tolist(), second.removed.tolist()) == ([2.5, 1], [True])
    shoal_command("track", log, "--lasting", "--no-weights")
    shoal.track(log, lasting=True, weights=False)
    assert [edges.weight for _, edges in updates[4:]] == [None] * 4


def test_a_file_that_states_its_kind_needs_no_option(shoal_command, saved, updates):
    log = saved("% asym positive\n1 2 1 1700000000\n", "out.mail")
    assert "edges are directed" in shoal_command("track", log).stderr
    shoal_command("track", log, "--no-directed")
    shoal_command("track", log, "--method", "persistent", "--k", 2)
    assert [settings["directed"] for settings, _ in updates] == [True, False, False]


def test_two_kinds_of_id_are_asked_about(shoal_command, saved, tmp_path):
    rows = [(u, i, t) for t in range(8) for u in range(8) for i in range(8) if u // 4 != i // 4]
    frame = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])
    log = saved(frame.to_csv(index=False))
    for command in ("track", "detect", "report"):
        assert "or --no-bipartite" in shoal_command(command, log, status=2).stderr
    with pytest.raises(shoal.ShoalError, match="bipartite=True"):
        shoal.track(frame)
    assert len(table(shoal_command("track", log, "--no-bipartite", "--emit", "final"))) == 8
    assert len(shoal.track(frame, bipartite=False).partition()) == 8
    assert len(shoal.track(frame.assign(item_id=frame["item_id"] + 8)).partition()) == 16
    truth = saved("".join(f"{user},{user // 4}\n" for user in range(8)), "truth.csv")
    for name in ("a.csv", "a.jsonl", "a.parquet"):
        shoal_command("track", log, "--bipartite", "--out", out := tmp_path / name)
        assert "--side source" in shoal_command("score", out, truth, status=2).stderr
        assert (
            "ari             1.0000"
            in shoal_command("score", out, truth, "--side", "source").stdout
        )
    labels = pd.read_parquet(out).groupby(["side", "node"])["community"].last()
    assert labels["source", "0"] == labels["target", "4"] != labels["target", "0"]


def test_months_are_those_of_the_calendar(shoal_command, saved, tmp_path):
    months = pd.date_range("2016-01-01", periods=26, freq="MS")
    rows = (f"{month:%Y-%m-%d},{i},{j}\n" for month in months for i, j in PAIRS)
    log = saved("date,source,target\n" + "".join(rows))
    result = shoal_command("track", log, "--emit", "all", "--nodes-out", tmp_path / "nodes.csv")
    assert set(pd.read_csv(tmp_path / "nodes.csv")["last_seen"]) == {months[-1].timestamp()}
    assert "--window 1mo" in result.stderr
    assert table(result)["time"].unique().tolist() == [month.timestamp() for month in months]
    starts = [month.timestamp() for month in months[::3].tz_localize("America/New_York")]
    assert shoal.track(log, "1q", timezone="America/New_York").times == starts
    fitted = shoal_command("fit", log, "--window", "1q", "--timezone", "America/New_York", "-k", 2)
    assert table(fitted)["time"].unique().tolist() == starts


def test_a_spreadsheets_days_are_not_taken_for_seconds(shoal_command, saved):
    log = saved("t,i,j\n45354,a,b\n45356,a,b\n")
    assert "--time-unit spreadsheet" in shoal_command("track", log, "-w", "1d", status=2).stderr
    days = shoal.track(log, "1d", time_unit="spreadsheet").times
    assert days == [pd.Timestamp(day).timestamp() for day in ("2024-03-03", "2024-03-05")]


def test_many_graphs_in_one_file(shoal_command, saved, tmp_path):
    swap = str.maketrans("dw", "wd")
    rows = [(t, "north", i, j) for t in range(6) for i, j in PAIRS]
    rows += [(t + 3, "=south", i.translate(swap), j.translate(swap)) for t, _, i, j in rows]
    frame = pd.DataFrame(rows, columns=["time", "site", "source", "target"])
    log, nodes = saved(frame.sample(frac=1, random_state=0).to_csv()), tmp_path / "nodes.parquet"
    result = shoal_command("track", log, "--by", "site", "--emit", "final", "--nodes-out", nodes)
    expected = {"=south": ["abcw", "dxyz"], "north": ["abcd", "wxyz"]}
    assert [groups(part) for _, part in table(result).groupby("key")] == list(expected.values())
    assert {key: groups(part) for key, part in pd.read_parquet(nodes).groupby("key")} == expected
    for site, run in shoal.track(frame, by="site").items():
        alone = shoal.track(frame[frame["site"] == site])
        pd.testing.assert_frame_equal(run.to_frame().drop(columns="key"), alone.to_frame())


def test_an_output_may_not_replace_a_file_of_an_input_folder(shoal_command, cliques):
    result = shoal_command("track", cliques.parent, "--spells-out", cliques, status=2)
    assert "already uses" in result.stderr


def test_levels_and_tables_are_the_trackers(shoal_command, cliques, tmp_path):
    paths = {name: tmp_path / f"{name}.csv" for name in ("nodes", "links", "spells")}
    outputs = [word for name, path in paths.items() for word in (f"--{name}-out", path)]
    written = table(shoal_command("track", cliques, "--level", "all", "--emit", "final", *outputs))
    run = shoal.track(cliques, level="all")
    nodes, links, spells = map(pd.read_csv, paths.values())
    assert written["level"].nunique() == len(run.tracker.levels())
    for level, partition in enumerate(run.tracker.levels()):
        for rows in (written, nodes, spells[spells["until"].isna()]):
            rows = rows[rows["level"] == level]
            assert dict(zip(rows["node"], rows["community"], strict=True)) == partition.to_dict()
        own = links[links["level"] == level]["weight"]
        assert own.tolist() == pytest.approx(run.tracker.links(level=level)["weight"].tolist())
    pd.testing.assert_frame_equal(run.spells(), spells, check_dtype=False)
    finest = shoal.track(cliques, level="finest", emit="final")
    assert finest.partition().to_dict() == run.tracker.levels()[0].to_dict()
    assert list(finest.spells()) == ["node", "community", "since", "until"]


@pytest.mark.parametrize("seed", range(3))
def test_spells_give_each_nodes_community_at_every_time(seed):
    random, names = np.random.default_rng(seed), np.array(list("abcdef"), object)
    spells, truth, now = Spells("all"), {}, []
    for time in range(40):
        count, gone = random.integers(1, 3), names[random.random(6) < 0.1]
        now = [
            {n: c for n, c in level.items() if n not in gone} for level in [*now, {}, {}][:count]
        ]
        changed = []
        for level in now:
            nodes = names[random.random(6) < 0.3]
            changed.append(
                Partition(nodes, random.integers(-1, 2, len(nodes)), np.ones(len(nodes)))
            )
            level |= changed[-1].to_dict()
        update = Update(time, 1, changed[0], gone, (), {}, levels=count, by_level=tuple(changed))
        spells.write(Snapshot(time, update, changed[0]))
        truth[time] = sorted(
            (k, n, c) for k, one in enumerate(now) for n, c in one.items() if c >= 0
        )
    frame = pd.DataFrame(spells.columns()).fillna({"until": np.inf})
    for time, expected in truth.items():
        rows = frame[(frame["since"] <= time) & (time < frame["until"])]
        assert sorted(zip(rows["level"], rows["node"], rows["community"], strict=True)) == expected
