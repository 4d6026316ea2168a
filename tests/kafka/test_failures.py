"""A test for each point of failure. The output must be that of a tracker that was never stopped."""

import json
import random
import resource
import signal
import time
from functools import cache

import pytest
from kafka import TopicPartition
from kafka.admin import ConfigResource

from tests.kafka.stage import closings, expected, snapshots

DIE = "import os, signal\ndef die(): os.kill(os.getpid(), signal.SIGKILL)\n"

# Each of these lets the first call pass, which is a new run's empty one.
IN_A_CHECKPOINT = """
from shoal.state import checkpoint
whole = checkpoint.write
def write(file, tree, *parts):
    whole(file, tree, *parts)
    if tree.get("graphs"):
        file.truncate(file.tell() // 2)
        die()
checkpoint.write = write
"""
AROUND_A_COMMIT = """
from kafka import KafkaProducer
whole, calls = KafkaProducer.commit_transaction, []
def commit(self):
    calls.append(1)
    if len(calls) < 2 or {committed}:
        whole(self)
    if len(calls) == 2:
        die()
KafkaProducer.commit_transaction = commit
"""


def limit_files(daemon, size):
    """Make the kernel refuse the process's writes past a size, as a full disk would."""
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def limit_records(stage, size):
    with stage.client.admin() as admin:
        admin.alter_configs([ConfigResource("topic", stage.out, {"max.message.bytes": str(size)})])


@cache
def truth():
    return expected(snapshots(60))


@pytest.fixture
def stream(stage):
    stage.create(partitions=2)
    truth()  # Compiles the kernels, which a daemon on a full disk could not cache.
    return snapshots(60)


@pytest.mark.slow
def test_kill_at_random_moments(stage, stream):
    daemon, draw = stage.daemon(), random.Random(1)
    for start in range(0, 60, 20):
        daemon.start().until(daemon.ready)
        for t in range(start, start + 20):
            stage.send(stream, t, t + 1)
            time.sleep(draw.uniform(0, 0.1))
        daemon.kill()
    assert stage.output(daemon.start(), 59) == truth()


@pytest.mark.parametrize(
    "fault",
    [IN_A_CHECKPOINT, *(AROUND_A_COMMIT.format(committed=done) for done in (False, True))],
    ids=["in a checkpoint", "before a commit", "after a commit"],
)
def test_kill(stage, stream, fault):
    stage.send(stream, 0, 30)
    daemon = stage.daemon().start(DIE + fault)
    assert daemon.finish() == -signal.SIGKILL
    stage.send(stream, 30)
    assert stage.output(daemon.start(), 59) == truth()
    daemon.stop()
    assert not list(stage.folder.glob("checkpoints/*.partial"))


def test_a_damaged_checkpoint_falls_back_and_says_so(stage, stream):
    daemon = stage.daemon(checkpoint={"every": "1h"})
    for stop in (20, 40):
        stage.send(stream, stop - 20, stop)
        stage.output(daemon.start(), stop - 1)
        daemon.stop()
    newest = max(stage.folder.glob("checkpoints/checkpoint-*"))
    newest.write_bytes(newest.read_bytes()[:-100])
    stage.send(stream, 40)
    assert stage.output(daemon.start(), 59) == truth()
    assert f"{newest.name} is damaged" in daemon.log
    assert daemon.metrics()["shoal_checkpoint_fallbacks_total"] == 1


@pytest.mark.slow
def test_broker_restart(stage, stream, broker):
    """One daemon is running when the broker dies, and another starts while it is down."""
    stage.client.create(f"{stage.out}-2")
    running = stage.daemon().start()
    starting = stage.daemon("late", sink={"topic": f"{stage.out}-2"}, checkpoint={"path": "late"})
    stage.send(stream, 0, 20)
    stage.output(running, 19)
    stage.send(stream, 20, 40)
    broker.kill()
    try:
        starting.start()
        for daemon in (running, starting):
            daemon.until(lambda daemon=daemon: "Kafka at" in daemon.get("/readyz")[1])
            assert daemon.get("/readyz")[0] == 503 and daemon.get("/healthz")[0] == 200
            assert daemon.metrics()["shoal_ready"] == 0
    finally:
        broker.start()
    stage.send(stream, 40)
    assert stage.output(running, 59) == truth()
    running.until(running.ready)
    starting.until(lambda: stage.client.read(f"{stage.out}-2") == truth())


def test_full_disk_under_the_checkpoints(stage, stream):
    stage.send(stream, 0, 20)
    daemon = stage.daemon().start()
    stage.output(daemon, 19)
    limit_files(daemon, 100)
    stage.send(stream, 20, 40)
    daemon.reach("checkpoint_failures_total", 1)
    stage.output(daemon, 39)
    assert "cannot write to" in daemon.log
    daemon.kill()
    stage.send(stream, 40)
    assert stage.output(daemon.start(), 59) == truth()


@pytest.mark.slow
def test_a_file_sink_resumes_after_a_full_disk_and_a_kill(stage, stream):
    file = stage.folder / "out.jsonl"
    daemon = stage.daemon(sink={"type": "jsonl", "path": file.name}, checkpoint={"every": "1h"})

    def holds(count):
        return file.exists() and file.read_text().count('"snapshot"') >= count

    stage.send(stream, 0, 20)
    stage.client.send(stage.edges, [b"bad"], partition=0)
    daemon.start().until(lambda: holds(19))
    limit_files(daemon, file.stat().st_size + 50)
    stage.send(stream, 20, 40)
    assert daemon.finish() == 2
    assert "File too large" in daemon.log and "Traceback" not in daemon.log
    daemon.start().until(lambda: holds(39))
    daemon.kill()
    stage.send(stream, 40)
    daemon.start().until(lambda: holds(59))
    daemon.stop()
    assert list(map(json.loads, file.read_text().splitlines())) == truth()
    assert json.loads((stage.folder / "dead-letters.jsonl").read_text())["offset"] == 20


@pytest.mark.slow
def test_a_lowered_size_limit_that_each_record_still_fits(stage, stream):
    stage.send(stream, 0, 20)
    daemon = stage.daemon(checkpoint={"every": "1h"}).start()
    stage.output(daemon, 19)
    limit_records(stage, 1500)
    stage.send(stream, 20)
    assert stage.output(daemon, 59) == truth()


@pytest.mark.parametrize("every", ["300ms", "1h"])
@pytest.mark.slow
def test_failed_send(stage, stream, every):
    stage.send(stream, 0, 20)
    daemon = stage.daemon(checkpoint={"every": every}).start()
    stage.output(daemon, 19)
    limit_records(stage, 200)
    stage.send(stream, 20)
    assert daemon.finish() == 2
    assert "MessageSizeTooLarge" in daemon.log and "Traceback" not in daemon.log
    assert len(closings(stage.client.read(stage.out))) == 19
    limit_records(stage, 1_000_000)
    assert stage.output(daemon.start(), 59) == truth()


def test_offsets_gone_through_retention(stage, stream):
    stage.send(stream, 0, 20)
    daemon = stage.daemon().start()
    stage.output(daemon, 19)
    daemon.stop()
    with stage.client.admin() as admin:
        stage.send(stream, 20)
        admin.delete_records({TopicPartition(stage.edges, 1): 30})
    assert daemon.start().finish() == 2
    assert "offset 20 of partition 1 is no longer in the topic" in daemon.log
    assert "Traceback" not in daemon.log


@pytest.mark.slow
def test_where_there_are_no_locks_the_later_daemon_wins(stage, stream):
    no_locks = "import fcntl; fcntl.flock = lambda *arguments: None"
    stage.send(stream, 0, 20)
    first, second = (stage.daemon(name, checkpoint={"every": "1h"}) for name in ("first", "second"))
    stage.output(first.start(no_locks), 19)
    second.start(no_locks).until(second.ready)
    stage.send(stream, 20)
    assert first.finish() == 2 and "taken over the checkpoints" in first.log
    assert stage.output(second, 59) == truth()


@pytest.mark.slow
def test_a_checkpoint_serves_one_daemon_and_one_window(stage, stream):
    stage.send(stream)
    first = stage.daemon().start()
    stage.output(first, 59)
    second = stage.daemon("second").start()
    assert second.finish() == 2 and "another daemon is using the checkpoints" in second.log
    first.stop()
    changed = stage.daemon(window={"size": "20s"}).start()
    assert changed.finish() == 2 and "window.size = 1h, not 20s" in changed.log
    assert stage.client.read(stage.out) == truth()
