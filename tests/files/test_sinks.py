import csv
import json

import numpy as np
import pytest

from shoal import Event, Partition, ShoalError, Tracker, Update
from shoal.connectors.files import source
from shoal.connectors.files.labels import latest_labels, read_labels
from shoal.connectors.files.sinks import CsvSink, EventsSink, JsonLinesSink, file_sink
from shoal.state.store import Store
from shoal.stream.loop import Loop, Rules
from shoal.stream.protocols import Sink, Snapshot

NAMES = ["=1+1", "@cmd", "+A1", "-x", "'=a", "'b", "-5", "007", "a,b", "a;=b", 'q"', "#c", "x\ny"]
SPLIT = Event("split", (0,), (0, 1), (9,), (5, 4), members=("a b", 7), revised=True, evidence=12.5)


def snapshot(time, names, gone=(), events=(), key=None):
    size = len(names)
    labels = Partition(np.array(names, object), np.arange(size), np.full(size, 0.98, np.float32))
    update = Update(0, 1, labels, np.array(gone, object), events, {"drift": 0.5})
    return Snapshot(time, update, labels, key=key)


def write(sink, *snapshots, position=None, complete=True):
    sink.open(position)
    for item in snapshots:
        sink.write(item)
    position = sink.position()
    sink.close(complete)
    return position


def test_a_formula_stays_text(tmp_path):
    write(CsvSink(path := tmp_path / "out.csv"), snapshot(20, NAMES))
    with path.open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["time", "node", "community", "confidence"]
    assert rows[0] == ["20", "'=1+1", "0", "0.98"]
    assert [row[1] for row in rows] == [f"'{name}" for name in NAMES[:5]] + NAMES[5:]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.CSV.gz", "a.jsonl", "a.parquet"])
def test_every_format_reads_back(tmp_path, name):
    write(file_sink(tmp_path / name), snapshot(0.5, NAMES), snapshot(1, ["x"], gone=["007"]))
    table = read_labels(tmp_path / name)
    first = {node: str(label) for label, node in enumerate(NAMES)}
    assert latest_labels(table, until=0.5) == first
    assert latest_labels(table) == first | {"007": "-1", "x": "0"}
    assert table["confidence"][0].as_py() == pytest.approx(0.98)


def test_events_reach_the_sinks(tmp_path):
    item = snapshot(20, ["a"], events=(SPLIT,), key="=site")
    write(EventsSink(tmp_path / "events.csv"), item)
    write(JsonLinesSink(tmp_path / "run.jsonl"), item)
    assert (tmp_path / "events.csv").read_text() == (
        "time,kind,before,after,sizes_before,sizes_after,revised,evidence,members,key\n"
        """20,split,0,0 1,9,5 4,true,12.5,"[""a b"",""7""]",'=site\n"""
    )
    record = json.loads((tmp_path / "run.jsonl").read_text().splitlines()[-1])
    assert record["events"][0]["sizes_after"] == [5, 4]
    assert record["parameters"] == {"drift": 0.5}


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl", "a.parquet"])
def test_a_failed_run_leaves_the_good_output(saved, name):
    path = saved("good", name)
    write(file_sink(path), snapshot(0, NAMES), complete=False)
    assert path.read_text() == "good"
    assert list(path.parent.iterdir()) == [path]


def test_a_replaced_file_keeps_its_permissions_and_links(saved):
    path = saved("old")
    path.chmod(0o600)
    (link := path.with_name("link.csv")).symlink_to(path)
    write(file_sink(link), snapshot(0, ["a"]))
    assert link.is_symlink()
    assert path.read_text().endswith("0,a,0,0.98\n")
    assert path.stat().st_mode & 0o777 == 0o600


def test_without_a_checkpoint_the_daemon_adds_to_a_file(saved):
    path = saved("time,node,community,confidence\n0,a,0,1\n20,b,")
    write(CsvSink(path, resumable=True), snapshot(40, ["c"]))
    assert path.read_text() == "time,node,community,confidence\n0,a,0,1\n40,c,0,0.98\n"


def test_a_resumed_file_keeps_its_columns(saved):
    events = saved("time,kind,before,after,sizes_before,sizes_after\n", "events.csv")
    write(EventsSink(events, resumable=True), snapshot(20, ["a"], events=(SPLIT,)))
    assert events.read_text().endswith("sizes_after\n20,split,0,0 1,9,5 4\n")
    with pytest.raises(ShoalError, match="Write to another file"):
        write(CsvSink(saved("time,node,community,confidence\n"), True), snapshot(0, ["a"], key="k"))


def test_an_output_that_has_shrunk_is_refused(tmp_path):
    position = write(CsvSink(path := tmp_path / "a.csv", resumable=True), snapshot(0, NAMES))
    path.write_text("time")
    with pytest.raises(ShoalError, match="at the checkpoint"):
        CsvSink(path, resumable=True).open(position)


class Crash(Sink):
    def __init__(self, time):
        self.time = time

    def write(self, snapshot):
        if snapshot.time == self.time:
            raise KeyboardInterrupt


def run_daemon(log, folder, crash_at=None):
    sinks = [file_sink(folder / name, resumable=True) for name in ("a.csv", "a.jsonl")]
    rules = Rules(20_000_000, Tracker, "all")
    store = Store(str(folder / "checkpoints"), {})
    with Loop(source.FileSource(log), [*sinks, Crash(crash_at)], rules, store) as loop:
        steps = 0
        while loop.step():
            if (steps := steps + 1) % 2 == 0:
                loop.ledger.checkpoint()
    return [(folder / name).read_bytes() for name in ("a.csv", "a.jsonl")]


def test_file_source_and_sinks_resume_without_repeats(cliques, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_POLL_ROWS", 37)
    for time in (0, 180, 420, 580):
        with pytest.raises(KeyboardInterrupt):
            run_daemon(cliques, tmp_path / "crashed", time)
    undisturbed = run_daemon(cliques, tmp_path / "undisturbed")
    assert run_daemon(cliques, tmp_path / "crashed") == undisturbed
    assert undisturbed[0].count(b"\n") == 1 + 30 * 10


def test_a_source_that_has_changed_is_refused(saved):
    file = source.FileSource(saved("t,i,j\n1,a,b\n2,a,b\n"))
    for position in ({"rows": 1, "time": 5}, {"rows": 3, "time": 2_000_000}):
        file.open(position)
        with pytest.raises(ShoalError, match="no longer starts"):
            file.poll()
