"""A daemon whose partitions are read by Dask's workers. Its output is that of one process."""

import json
import signal

import psutil
import pytest

from scripts.cluster import Dask
from scripts.rig import Daemon, message
from tests.kafka.stage import closings, expected, snapshots
from tests.support import IMPORTABLE

IMPATIENT = "import shoal.cluster.session as s\ns.PATIENCE = 4"


@pytest.mark.slow
def test_kills_a_freeze_and_changes_of_number(stage):
    stage.create(partitions=3)
    stream, tracking = snapshots(60), {"shards": 2}
    daemon = stage.daemon(kind=Daemon, checkpoint={"every": "2s"})
    daemon.config["tracker"] = tracking

    def advance(start, stop):
        stage.send(stream, start, stop)
        stage.output(daemon, stop - 1)

    daemon.start(IMPATIENT)
    advance(0, 10)
    daemon.reach("checkpoints_total", 2)
    for start, blow in ((10, signal.SIGKILL), (20, signal.SIGSTOP)):
        stage.send(stream, start, start + 5)
        workers = psutil.Process(daemon.process.pid).children()
        workers[1].send_signal(blow)
        advance(start + 5, start + 10)
        assert not any(worker.is_running() for worker in workers)
    assert "is gone, and a shard is lost" in daemon.log and "has not answered" in daemon.log
    daemon.reach("shard_pairs", 1)
    metrics = daemon.metrics()
    assert metrics["shoal_recoveries_total"] == 2
    assert 'shoal_shard_state_bytes{shard="1"}' in daemon.get("/metrics")[1]
    assert daemon.get("/communities")[0] == 200
    stage.client.send(stage.edges, [b"no edges"], partition=1)
    daemon.until(lambda: "a bad record goes to the dead letters" in daemon.log)
    assert all(json.loads(line) for line in daemon.log.splitlines())
    daemon.kill()

    with Dask(stage.folder, environment=IMPORTABLE) as dask:
        for _ in range(2):
            dask.add_worker()
        tracking |= {"shards": 5, "scheduler": dask.address}
        daemon.start("import shoal.cluster.session as s\ns.GRACE = 2")
        advance(30, 40)
        daemon.stop()
    newest = max(stage.folder.glob("checkpoints/checkpoint-*.1.4"))
    newest.write_bytes(newest.read_bytes()[:-10])
    tracking |= {"shards": 1, "scheduler": None}
    stage.send(stream, 40)
    assert stage.output(daemon.start(), 59) == expected(stream)
    assert f"{newest.name} is damaged" in daemon.log
    assert len(stage.client.read(f"{stage.out}.dead-letters")) == 1


@pytest.mark.slow
def test_silence_closes_the_last_window(stage):
    stage.create(partitions=2)
    stream = snapshots(4)
    stage.client.send(
        stage.edges, [message(t, edges) for t, edges in enumerate(stream)], partition=1
    )
    daemon = stage.daemon(kind=Daemon, window={"size": "1s", "idle": "1s"})
    daemon.config["tracker"] = {"shards": 3}
    counts = [each["edges"] for each in closings(stage.output(daemon.start(), 4))]
    assert counts == list(map(len, stream))


def test_a_scheduler_that_cannot_be_reached_stops_the_start(stage):
    stage.create()
    with Dask(stage.folder) as dask:
        daemon = stage.daemon(kind=Daemon)
    daemon.config["tracker"] = {"shards": 2, "scheduler": dask.address}
    daemon.start("import dask.config\ndask.config.set({'distributed.comm.timeouts.connect': '1s'})")
    assert (
        daemon.finish() == 2 and f"cannot reach the Dask scheduler at {dask.address}" in daemon.log
    )
