"""What an operator does: backfill, change settings, upgrade, and ask whether all is well."""

import json
import signal
from contextlib import chdir

import numpy as np
import pytest
from click.testing import CliRunner
from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition

import shoal
from scripts.rig import message
from shoal.cli.main import cli
from shoal.state import checkpoint
from tests.kafka.stage import HOUR, closings, expected, labels_of, snapshots


def check(stage):
    with chdir(stage.folder):
        return CliRunner().invoke(cli, ["run", "daemon.yaml", "--check"])


def fed(stream, tracker=None, first=0):
    tracker = tracker or shoal.Tracker()
    for t, edges in enumerate(stream, first):
        tracker.update(edges, t)
    return tracker


def labels(tracker):
    return {str(node): label for node, label in tracker.partition().to_dict().items()}


@pytest.mark.slow
def test_backfill_then_live(stage):
    stream = snapshots(30)
    stage.create(partitions=2)
    fed(stream[:20]).save(stage.folder / "past.shoal")
    stage.send(stream, 15, 25)
    daemon = stage.daemon(tracker={"start_from": "past.shoal"}, checkpoint={"every": "1h"}).start()
    stage.output(daemon, 4)
    daemon.kill()
    stage.send(stream, 25)
    output = stage.output(daemon.start(), 9)
    first, *others = closings(output)
    assert first.pop("complete") and len(output[0]["nodes"]) == 60
    assert [first, *others] == closings(expected(stream))[20:]
    assert labels_of(output) == labels(fed(stream[:-1]))
    daemon.reach("skipped_edges_total", skipped := sum(map(len, stream[15:20])))
    assert daemon.metrics()["shoal_skipped_edges_total"] == skipped


@pytest.mark.slow
def test_where_a_new_daemon_starts(stage):
    stream = snapshots(9)
    stage.create()
    for t in range(6):
        stage.client.send(stage.edges, [message(t * HOUR, stream[t])], timestamp_ms=(t + 1) * 1000)
    stage.client.create(latest := f"{stage.out}-latest")
    timed = stage.daemon(source={"start": "1970-01-01T00:00:04Z"}).start()
    changes = {"sink": {"topic": latest}, "checkpoint": {"path": "latest", "every": "1h"}}
    late = stage.daemon("late", source={"start": "latest"}, **changes).start()
    late.until(late.ready)
    late.kill()
    stage.send(stream, 6)
    late.start().until(lambda: len(closings(stage.client.read(latest))) == 2)
    assert [each["time"] // HOUR for each in closings(stage.client.read(latest))] == [6, 7]
    assert [each["time"] // HOUR for each in closings(stage.output(timed, 5))] == [3, 4, 5, 6, 7]


@pytest.mark.slow
def test_limits_topics_and_the_sink_change_without_loss(stage):
    stream = snapshots(30, churn=0.05)
    stage.create()
    stage.send(stream, 0, 10)
    daemon = stage.daemon().start()
    stage.output(daemon, 9)
    assert "will be accepted, with 1 graph" in check(stage).stdout
    daemon.stop()
    tracker = fed(stream[:9])
    tracker.configure(forget_after=4, memory=64 << 20)

    old, stage.edges = stage.edges, f"{stage.edges}-new"
    stage.client.create(stage.edges)
    stage.send(stream, 10, 20)
    limits = {"forget_after": "4h", "memory_mib": 64}
    daemon = stage.daemon(tracker=limits, checkpoint={"every": "1h"}).start()
    stage.output(daemon, 19)
    daemon.kill()
    daemon.start().reach("snapshots_total", 10)
    daemon.stop()
    output = stage.client.read(stage.out)
    assert [each["time"] // HOUR for each in closings(output)] == list(range(19))
    assert labels_of(output) == labels(fed(stream[9:19], tracker, 9))

    stage.out = f"out-{old}"
    stage.client.create(stage.out)
    stage.send(stream, 20)
    sink = {"nodes_topic": f"{stage.out}-nodes", "events_topic": f"{stage.out}-events"}
    daemon = stage.daemon(tracker=limits, sink=sink).start()
    output = stage.output(daemon, 10)
    assert labels_of(output) == labels(fed(stream[19:29], tracker, 19))
    table = {r.key.decode(): r.value for r in stage.client.records(sink["nodes_topic"])}
    assert {n: json.loads(v)["community"] for n, v in table.items() if v} == labels(tracker)

    daemon.stop()
    daemon = stage.daemon(tracker={"directed": True})
    (stage.folder / "daemon.yaml").write_text(json.dumps(daemon.config))
    assert check(stage).exit_code == 2 and "directed = False, not True" in check(stage).stderr


# A version that puts the other ends of edges elsewhere, and so has other labels.
ANOTHER_VERSION = """
from shoal import Tracker
whole = Tracker.update
Tracker.update = lambda self, e, t: whole(self, e._replace(target=(e.target + 7) % 60), t)
"""


@pytest.mark.slow
def test_a_replay_under_another_version_leaves_no_stale_label(stage):
    stream = snapshots(20)
    stage.create()
    stage.send(stream, 0, 10)
    daemon = stage.daemon(checkpoint={"every": "1h"}).start()
    stage.output(daemon, 9)
    daemon.kill()
    stage.send(stream, 10)
    output = stage.output(daemon.start(ANOTHER_VERSION), 19)
    other = [np.column_stack([edges[:, 0], (edges[:, 1] + 7) % 60]) for edges in stream[:-1]]
    assert labels_of(output) == labels(fed(other)) != labels(fed(stream[:-1]))
    assert [each["time"] // HOUR for each in closings(output) if "complete" in each] == [9]
    assert len(closings(output)) == 19


def test_a_crashed_daemon_of_format_1_resumes_from_its_offsets_and_its_mark(stage):
    """It had saved 5 records, the last in an open window, and then written up to window 6."""
    stream = snapshots(12)
    stage.create()
    stage.client.send(stage.edges, [b"read before the checkpoint"] * 5)
    stage.send(stream, 5)
    with stage.client.admin() as admin:
        topic_id = str(admin.describe_topics([stage.edges])[0]["topic_id"])
    windows = {"lanes": [[0, 4, 99, None, 0]], "open": [[4, {"ids": list(stream[4].T), "late": 0}]]}
    settings = {"method": "auto", "k": None, "init": "auto", "seed": 0}
    identity = {f"tracker.{name}": value for name, value in settings.items()}
    identity |= dict.fromkeys(("source.group", "dead_letters.path"))
    for part, topic in (("source", stage.edges), ("sink", stage.out)):
        identity |= dict.fromkeys(f"{part}.{key}" for key in ("path", "events", "nodes_topic"))
        identity |= {f"{part}.type": "kafka", f"{part}.topic": topic, "window.size": "1h"}
    tree = {
        "run": "old",
        "source": {"topic_id": topic_id, "offsets": [[0, 5]], "keys": []},
        "sinks": [None] * 3,
        "graphs": [[None, {"windows": windows, "tracker": fed(stream[:4]).state(), "last": 3}]],
        "identity": identity,
    }
    (folder := stage.folder / "checkpoints").mkdir()
    checkpoint.save(folder / "checkpoint-0000000001-0000000002", tree)
    name = f"shoal.{stage.edges}.{stage.out}.output"
    producer = KafkaProducer(bootstrap_servers=stage.client.address, transactional_id=name)
    producer.init_transactions()
    producer.begin_transaction()
    mark = OffsetAndMetadata(0, '{"run":"old","written":[[null,6]],"rejected":[],"skips":[]}', -1)
    producer.send_offsets_to_transaction({TopicPartition(stage.out, 0): mark}, name)
    producer.commit_transaction()
    producer.close()

    daemon = stage.daemon(checkpoint={"every": "1h"}).start()
    output = stage.output(daemon, 4)
    assert [each["time"] // HOUR for each in closings(output)] == [7, 8, 9, 10]
    assert labels_of(output) == labels(fed(stream[:-1]))
    assert daemon.metrics()["shoal_bad_records_total"] == 0

    # From now on the group may expire or be reset.
    daemon.kill()
    with stage.client.admin() as admin:
        admin.alter_group_offsets(
            name, {TopicPartition(stage.out, 0): OffsetAndMetadata(0, "", -1)}
        )
    daemon.start().reach("snapshots_total", 7)
    daemon.stop()
    assert stage.client.read(stage.out) == output


@pytest.mark.slow
def test_a_displaced_daemon_that_restarts_leaves_the_live_one_alone(stage):
    stream = snapshots(10)
    stage.create()
    stage.send(stream, 0, 5)
    first = stage.daemon().start()
    stage.output(first, 4)
    first.kill()
    second = stage.daemon("second", checkpoint={"path": "second"}).start()
    stage.output(second, 8)
    assert first.start().finish() == 2 and "has taken over this output" in first.log
    stage.send(stream, 5)
    stage.output(second, 13)
    assert second.metrics()["shoal_recoveries_total"] == 0


SMALL_TRANSACTIONS = """
import os
from shoal.connectors.kafka import sink
sink.TRANSACTION_RECORDS = 25
whole, calls = sink.KafkaSink.commit, []
def commit(self, mark):
    whole(self, mark)
    calls.append(mark)
    if len(calls) == {last}:
        os.kill(os.getpid(), 9)
sink.KafkaSink.commit = commit
"""


def test_a_snapshot_takes_many_transactions_and_a_crash_among_them_repeats_nothing(stage):
    stream = snapshots(5, nodes=200)
    stage.create()
    stage.send(stream)
    nodes, events = f"{stage.out}-nodes", f"{stage.out}-events"
    sink = {"nodes_topic": nodes, "events_topic": events}
    daemon = stage.daemon(sink=sink, checkpoint={"every": "1h"})
    assert daemon.start(SMALL_TRANSACTIONS.format(last=4)).finish() == -signal.SIGKILL
    assert len(list(stage.client.records(nodes, "read_uncommitted"))) == 75
    assert not list(stage.client.records(stage.out, "read_uncommitted"))
    truth = expected(stream)
    assert stage.output(daemon.start(SMALL_TRANSACTIONS.format(last=0)), 4) == truth
    changes = [(r["time"], node) for r in truth if r["type"] == "labels" for node in r["nodes"]]
    assert [(record["time"], record["node"]) for record in stage.client.read(nodes)] == changes
    timed = [
        {"time": each["time"], **event} for each in closings(truth) for event in each["events"]
    ]
    assert stage.client.read(events) == timed != []
    shown = json.loads(daemon.get("/events")[1])["events"]
    assert [event["after"] for event in reversed(shown)] == [event["after"] for event in timed]


FAULTS = """
import os
from kafka import KafkaProducer, errors
from shoal.daemon import service
from shoal.stream import health
health.STUCK_SECONDS, service.RETRY_SECONDS, service.LOOPING_SECONDS = 0, 0.2, 0
whole = KafkaProducer.commit_transaction
def commit(self):
    if os.path.exists("failing"):
        raise errors.KafkaTimeoutError("planted")
    whole(self)
KafkaProducer.commit_transaction = commit
"""


@pytest.mark.slow
def test_never_ready_while_broken(stage):
    stage.create()
    daemon = stage.daemon(window={"size": "200ms", "idle": None}).start(FAULTS)
    daemon.until(daemon.ready)

    def shows(cause, words, meanwhile=lambda: None):
        daemon.until(lambda: meanwhile() or words in daemon.get("/readyz")[1])
        daemon.until(lambda: f'"cause": "{cause}"' in daemon.log)
        assert f'shoal_trouble{{cause="{cause}"}} 1.0' in daemon.get("/metrics")[1]

    def send(time):
        stage.client.send(stage.edges, [message(time, [[1, 2]])] * 20)

    stage.client.send(stage.edges, [b'{"meta": {"at": 1}}'] * 10)
    shows("rejecting", "most records are dead letters; the last: `time` is missing")
    send(1)
    daemon.until(daemon.ready)
    stage.output(daemon, 1)

    (failing := stage.folder / "failing").touch()
    send(2)
    shows("retrying", "planted")
    recoveries = daemon.metrics()["shoal_recoveries_total"]
    while daemon.metrics()["shoal_recoveries_total"] < recoveries + 2:
        assert not daemon.ready()
    failing.unlink()
    daemon.until(daemon.ready)
    stage.output(daemon, 2)

    shows("stuck", "time stands still in partition 0", lambda: send(1000))
    daemon.until(daemon.ready)


@pytest.mark.slow
def test_the_text_of_ids_counts_against_the_budget(stage):
    stage.create()
    for t in range(13):
        names = [f"{t}-{n}".ljust(1000, "x") for n in range(800)]
        edges = list(zip(names[::2], names[1::2], strict=True))
        stage.client.send(stage.edges, [message(t * HOUR, edges)])
    daemon = stage.daemon(tracker={"memory_mib": 4}).start()
    daemon.reach("snapshots_total", 12)
    daemon.reach("evicted_nodes_total", 1)
    metrics = daemon.metrics()
    assert 0 < 1000 * metrics["shoal_nodes"] <= metrics["shoal_memory_bytes"] <= 4 << 20
