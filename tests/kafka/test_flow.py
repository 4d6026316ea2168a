"""The daemon on a real broker, with nothing going wrong but the input."""

import csv
import json
import time
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner
from kafka import KafkaProducer
from kafka.admin import ConfigResource

from scripts.rig import Client, message
from shoal.cli.main import cli
from shoal.connectors.kafka import arrow
from tests.kafka.stage import HOUR, PASSWORD, closings, expected, labels_of, snapshots


def shoal(*arguments):
    result = CliRunner().invoke(cli, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.slow
def test_the_school_recording_gives_the_labels_of_shoal_track(stage, data):
    file = [data / "temporal" / "High-School_data_2013.csv.gz", "--columns", "time,source,target"]
    stage.create(partitions=3)
    shoal("publish", *file, "--topic", stage.edges, "--bootstrap-servers", stage.client.address)
    daemon = stage.daemon(window={"size": "3m", "idle": "1s"}, checkpoint={"every": "30s"}).start()
    rows = csv.DictReader(shoal("track", *file, "--window", "3m", "--emit", "final").splitlines())
    windows = np.unique(np.loadtxt(file[0], int, usecols=0) // 180 * 180).tolist()
    for partition in range(3):  # Or else the last window would stay open for its length.
        stage.client.send(stage.edges, [message(windows[-1] + 180, [[1, 2]])], partition=partition)
    daemon.reach("snapshots_total", len(windows))
    daemon.stop()
    output = stage.client.read(stage.out)
    assert [record["time"] for record in closings(output)] == windows
    assert sum(record["late"] for record in closings(output)) == 0
    assert labels_of(output) == {row["node"]: int(row["community"]) for row in rows}
    assert len(labels_of(output)) == 327


def test_every_kind_of_message_and_bad_records_among_them(stage):
    stream = snapshots(9)
    stage.create()
    bad = [b"{oops", b'{"at": 1, "a": "x"}', b'{"at": 1, "a": null, "b": 2}', None]
    bad += [b"\xff\xff\xff\xff\x10\0\0\0broken", b'{"at": 253402300799, "a": 1, "b": 2}']
    bad += [
        b'{"at": 1700000000000, "a": 1, "b": 2}',
        b'{"at": 1, "a": 1, "b": "%s"}' % (b"x" * 2000),
    ]
    values, offsets = [], []
    for t, edges in enumerate(stream):
        if t % 3 == 0:
            values += [
                json.dumps({"at": t * HOUR, "a": str(a), "b": b}).encode()
                for a, b in edges.tolist()
            ]
        elif t % 3 == 1:
            values.append(json.dumps({"at": t * HOUR + 0.5, "edges": edges.tolist()}).encode())
        else:
            text = pa.array(edges[:, 1]).cast(pa.string())
            values.append(
                arrow.write({"at": np.full(len(edges), t * HOUR), "a": edges[:, 0], "b": text})
            )
        if t < len(bad):
            offsets.append(len(values))
            values.append(bad[t])
    stage.client.send(stage.edges, values, key=b"ignored")
    fields = {"time": "at", "source": "a", "target": "b"}
    daemon = stage.daemon(source={"fields": fields}, checkpoint={"every": "1h"}).start()
    assert stage.output(daemon, 8) == expected(stream)
    daemon.kill()

    daemon.start().reach("snapshots_total", 8)
    daemon.reach("nodes", 60)
    metrics = daemon.metrics()
    assert metrics["shoal_bad_records_total"] == 8
    assert metrics["shoal_edges_total"] == sum(map(len, stream[:-1]))
    assert metrics["shoal_p"] == pytest.approx(2) and metrics["shoal_q"] == pytest.approx(2)
    assert json.loads(daemon.get("/nodes/7")[1])["community"] == labels_of(expected(stream))["7"]
    daemon.stop()
    letters = stage.client.read(f"{stage.out}.dead-letters")
    assert [letter["offset"] for letter in letters] == offsets
    reasons = ["not JSON", "`b` is missing", "`a` is missing or null", "tombstone", "Arrow"]
    reasons += ["limits.future", "limits.future", "limits.id_bytes"]
    assert all(part in letter["reason"] for part, letter in zip(reasons, letters, strict=True))
    assert stage.client.read(stage.out) == expected(stream)
    assert all(
        {"time", "level", "message"} <= json.loads(line).keys() for line in daemon.log.splitlines()
    )


def test_windows_wait_for_every_partition_and_back_pressure_bounds_them(stage):
    stream = snapshots(40)
    stage.create(partitions=2)
    daemon = stage.daemon(limits={"open_windows": 5}).start()
    halves = [[message(t * HOUR, edges[p::2]) for t, edges in enumerate(stream)] for p in (0, 1)]
    stage.client.send(stage.edges, halves[0][:10], partition=0)
    daemon.reach("open_windows", 6)
    stage.client.send(stage.edges, halves[0][10:], partition=0)
    daemon.reach("consumer_lag", 30)
    time.sleep(0.5)
    metrics = daemon.metrics()
    assert metrics["shoal_open_windows"] <= 10 and metrics["shoal_snapshots_total"] == 0
    stage.client.send(stage.edges, halves[1], partition=1)
    assert stage.output(daemon, 39) == expected(stream)


@pytest.mark.slow
def test_windows_that_the_clock_closed_are_the_same_after_a_crash(stage):
    """One partition stays empty, and the other ends in a transaction's marker."""
    stage.create(partitions=2)
    daemon = stage.daemon(window={"size": "1s", "idle": None}, checkpoint={"every": "1h"}).start()
    producer = KafkaProducer(bootstrap_servers=stage.client.address, transactional_id=stage.edges)
    producer.init_transactions()
    for edge, end in (([8, 9], producer.abort_transaction), ([1, 2], producer.commit_transaction)):
        producer.begin_transaction()
        producer.send(stage.edges, message(100, [edge]), partition=0).get(60)
        end()
    producer.close()
    stage.output(daemon, 1)
    stage.client.send(stage.edges, [message(100, [[2, 3], [3, 4]])], partition=0)
    stage.output(daemon, 2)
    daemon.kill()
    stage.client.send(stage.edges, [message(5, [[4, 5]])], partition=1)
    output = stage.output(daemon.start(), 3)
    counts = [(each["time"], each["edges"], each["late"]) for each in closings(output)]
    assert counts == [(100, 1, 0), (101, 2, 2), (102, 1, 1)]
    assert daemon.metrics()["shoal_late_edges_total"] == 3
    assert labels_of(output).keys() == set("12345")


@pytest.mark.slow
def test_labels_are_cut_to_the_topics_limit_and_nodes_go_to_a_compacted_topic(stage):
    stream = snapshots(12, nodes=600, churn=0.05)
    stage.create(max_message_bytes=4000)
    stage.send(stream)
    nodes = f"{stage.out}-nodes"
    daemon = stage.daemon(sink={"nodes_topic": nodes}, tracker={"forget_after": "3h"}).start()
    output = stage.output(daemon, 11)
    truth = expected(stream, forget_after=3)

    def whole(records):
        """Events that do not fit come apart from their snapshot, and in parts."""
        members = [n for r in records for event in r.get("events", ()) for n in event["members"]]
        return [each | {"events": None} for each in closings(records)], members, labels_of(records)

    assert whole(output) == whole(truth)
    assert len(output) > len(truth)
    alive = labels_of(truth)
    table = {record.key.decode(): record.value for record in stage.client.records(nodes)}
    assert None in table.values()
    assert {node: json.loads(value)["community"] for node, value in table.items() if value} == alive
    with stage.client.admin() as admin:
        settings = admin.describe_configs([ConfigResource("topic", nodes)])
    assert settings["topic"][nodes]["cleanup.policy"]["value"] == "compact"


@pytest.mark.parametrize("side", ["source", "sink"])
def test_a_missing_topic_stops_the_start(stage, side):
    stage.create()
    daemon = stage.daemon(**{side: {"topic": "mistyped"}}).start()
    assert daemon.finish() == 2
    assert "'mistyped' does not exist" in daemon.log and "Traceback" not in daemon.log


def test_tls_and_sasl_with_a_secret_from_the_environment(stage, broker, monkeypatch):
    stream = snapshots(5)
    stage.create()
    client = {
        "security_protocol": "SASL_SSL",
        "ssl_cafile": str(broker.folder / "ca.pem"),
        "sasl_mechanism": "PLAIN",
        "sasl_plain_username": "ada",
        "sasl_plain_password": "${KAFKA_PASSWORD}",
        "bootstrap_timeout_ms": 1500,
    }
    source = {"bootstrap_servers": f"127.0.0.1:{broker.ports['SASL_SSL']}", "client": client}
    daemon = stage.daemon(source=source, log={"level": "debug"})

    monkeypatch.setenv("KAFKA_PASSWORD", "not-the-password")
    assert daemon.start().finish() == 2
    assert "SaslAuthenticationFailed" in daemon.log and "not-the-password" not in daemon.log

    monkeypatch.setenv("KAFKA_PASSWORD", PASSWORD)
    daemon.start()
    rows = [f"{t * HOUR},{a},{b}\n" for t, edges in enumerate(stream) for a, b in edges]
    (stage.folder / "log.csv").write_text("".join(["time,source,target\n", *rows]))
    config = stage.folder / "daemon.yaml"
    shoal("publish", stage.folder / "log.csv", "--config", config, "--format", "arrow")
    assert stage.output(daemon, 4) == expected(stream)
    daemon.stop()
    assert PASSWORD not in daemon.log
    assert not any(
        PASSWORD.encode() in file.read_bytes() for file in stage.folder.glob("checkpoints/*")
    )

    del client["ssl_cafile"]
    assert daemon.start().finish() == 2
    assert "certificate verify failed" in daemon.log
    client["ssl_cafile"] = "nowhere.pem"
    assert daemon.start().finish() == 2 and "client.ssl_cafile" in daemon.log


@pytest.mark.slow
def test_a_partition_added_while_running_is_read(stage):
    stream = snapshots(10)
    stage.create()
    stage.send(stream, 0, 5)
    daemon = stage.daemon(checkpoint={"every": "1h"}).start()
    stage.output(daemon, 4)
    with stage.client.admin() as admin:
        admin.create_partitions({stage.edges: 2})
    daemon.until(lambda: "new partition" in daemon.log)
    with closing(Client(stage.client.address)) as stage.client:
        stage.partitions = 2
        stage.send(stream, 5, 8)
        stage.output(daemon, 7)
        daemon.kill()
        stage.send(stream, 8)
        assert stage.output(daemon.start(), 9) == expected(stream)


@pytest.mark.parametrize(
    ("format", "kinds"), [("json", ["directed", "lasting"]), ("arrow", ["bipartite"])]
)
def test_every_kind_of_edge_gives_the_records_of_shoal_track(stage, format, kinds):
    """Only the weights tell the groups apart, and lasting edges change twice within a window."""
    rng, rows = np.random.default_rng(0), ["time,source,target,weight,op"]
    for t in range(9):
        for n, (a, b) in enumerate(rng.integers(30, size=(400, 2)).tolist()):
            op = rng.choice(["add", "add", "remove"]) if "lasting" in kinds else "add"
            weight = rng.choice([0, 0.5, 1]) + 9 * (a % 3 == b % 3)
            rows.append(f"{t * HOUR + n // 100},{a},{b},{weight},{op}")
    (log := stage.folder / "log.csv").write_text("\n".join(rows))
    stage.create(partitions=1 + (format == "json"))
    place = ["--topic", stage.edges, "--bootstrap-servers", stage.client.address]
    shoal("publish", log, *place, "--format", format)
    daemon = stage.daemon(tracker=dict.fromkeys(kinds, True), sink={"level": "all"}).start()
    options = ["--window", "1h", "--level", "all", *(f"--{kind}" for kind in kinds)]
    shoal("track", log, *options, "--out", stage.folder / "out.jsonl")
    truth = list(map(json.loads, (stage.folder / "out.jsonl").read_text().splitlines()))
    assert ("sides" in truth[0]) == ("bipartite" in kinds) and truth[0]["level"] == 0
    assert stage.output(daemon, 8) == [record for record in truth if record["time"] < 8 * HOUR]
