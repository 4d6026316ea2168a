"""A graph per key, over the workers of a consumer group."""

import json
import signal

import pytest

from scripts.rig import message
from tests.kafka.stage import HOUR, closings, expected, labels_of, snapshots

BY_KEY = {"by_key": True, "client": {"session_timeout_ms": 3000}}


def send(stage, streams, start, stop):
    for key, stream in streams.items():
        values = [message(t * HOUR, stream[t]) for t in range(start, stop)]
        stage.client.send(stage.edges, values, key=key.encode())


def by_graph(output):
    graphs = {}
    for record in output:
        graphs.setdefault(record["key"], []).append(record)
    return graphs


def share(workers, graphs):
    """Wait until every worker has some of the graphs, and each graph has one worker."""

    def shared():
        counts = [worker.metrics().get("shoal_graphs", 0) for worker in workers]
        return min(counts) > 0 and sum(counts) == graphs

    workers[0].until(shared)


@pytest.mark.slow
def test_three_workers_one_killed_and_one_added_give_each_graph_its_trackers_output(stage):
    streams = {f"site {number}": snapshots(12, number, nodes=24, k=2) for number in range(18)}
    stage.create(partitions=6)
    workers = [stage.daemon(f"worker-{number}", source=BY_KEY).start() for number in range(3)]
    send(stage, streams, 0, 3)
    stage.client.send(stage.edges, [message(0, [[1, 2]])])
    share(workers, 18)
    send(stage, streams, 3, 6)
    workers.pop().kill()
    send(stage, streams, 6, 9)
    workers.append(stage.daemon("added", source=BY_KEY).start())
    share(workers, 18)
    send(stage, streams, 9, 12)
    stage.output(workers[0], 18 * 11)
    for worker in workers:
        worker.stop()
    output = by_graph(stage.client.read(stage.out))
    assert output == {key: expected(stream, key) for key, stream in streams.items()}
    (letter,) = stage.client.read(f"{stage.out}.dead-letters")
    assert letter["reason"] == "the record has no key"


def test_a_frozen_worker_is_fenced(stage):
    streams = {key: snapshots(30, seed) for seed, key in enumerate("ab")}
    stage.create()
    frozen = stage.daemon("frozen", source=BY_KEY).start()
    send(stage, streams, 0, 10)
    stage.output(frozen, 18)
    frozen.process.send_signal(signal.SIGSTOP)
    send(stage, streams, 10, 20)
    heir = stage.daemon("heir", source=BY_KEY).start()
    stage.output(heir, 38)
    frozen.process.send_signal(signal.SIGCONT)
    send(stage, streams, 20, 30)
    stage.output(heir, 58)
    for worker in (frozen, heir):
        worker.until(worker.ready)
        worker.stop()
    output = by_graph(stage.client.read(stage.out))
    assert output == {key: expected(stream, key) for key, stream in streams.items()}

    stranger = stage.daemon("stranger", source=BY_KEY, checkpoint={"path": "elsewhere"}).start()
    assert stranger.finish() == 2 and "all workers must share" in stranger.log


@pytest.mark.slow
def test_a_graph_whose_nodes_are_all_forgotten_goes_and_may_return(stage):
    stream = snapshots(20)
    stage.create()
    for t, edges in enumerate(stream):
        for key in ["steady", *["brief"] * (t < 3 or t >= 15)]:
            stage.client.send(stage.edges, [message(t * HOUR, edges)], key=key.encode())
        if t == 14:
            changes = {"tracker": {"forget_after": "4h"}, "checkpoint": {"every": "1h"}}
            daemon = stage.daemon(source=BY_KEY, **changes).start()
            brief = by_graph(stage.output(daemon, 14 + 4))["brief"]
            assert labels_of(brief[:-2]) and not labels_of(brief)
            daemon.until(lambda daemon=daemon: daemon.metrics()["shoal_graphs"] == 1)
            assert json.loads(daemon.get("/graphs")[1]) == {"graphs": ["steady"]}
            daemon.kill()
    output = by_graph(stage.output(daemon.start(), 19 + 8))
    assert output["steady"] == expected(stream, "steady", forget_after=4)
    assert [each["time"] // HOUR for each in closings(output["brief"])] == [
        0,
        1,
        2,
        3,
        15,
        16,
        17,
        18,
    ]
