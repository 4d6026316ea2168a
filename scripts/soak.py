"""Run two daemons on one churning stream, kill one again and again, and compare their output.

    python -m scripts.soak --minutes 30 --kills 200

The stream has disorder and strays, and lies on three brokers, which are killed too. It also shows
the undisturbed daemon's memory and update time, quarter by quarter, and the memory of an idle
graph. The exit status is 1 if outputs differ, if other edges than the strays are late, or if
memory or update time grows.
"""

import json
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from typing import Any

import click
import numpy as np

from scripts.kafka import Broker, replicated
from scripts.rig import Client, Daemon, message, simulated

# Event time runs far faster than the clock, so that the clock closes no window in either daemon.
WINDOW = 3_600
PARTITIONS = 3
FORGET_WINDOWS = 30
CHURN = 0.01

# A partition's share of a window comes in so many records, each up to so many windows late.
RECORDS = 8
DISORDER = 0.4
# The chance that a record is followed by a stray, and how many windows ahead that may be.
STRAYS = 0.002
STRAY_WINDOWS = (10, 10_000)
# The windows that follow the last one, to close it.
TAIL = 6

# The most that the last quarter may exceed the second by. The first is for warming up.
MEMORY_GROWTH = 1.1
TIME_GROWTH = 1.5

MIB = 1 << 20


def configuration(client: Client, name: str, topic: str, method: str) -> dict[str, Any]:
    return {
        "source": {"type": "kafka", "bootstrap_servers": client.address, "topic": topic},
        "window": {"size": WINDOW, "idle": WINDOW},
        "tracker": {"method": method, "forget_after": FORGET_WINDOWS * WINDOW},
        "sink": {"type": "kafka", "topic": name},
        "checkpoint": {"path": name, "every": "2s"},
    }


def feed(client: Client, count: int, rate: float, nodes: int, seed: int) -> list[int]:
    """Send `count` snapshots and those that close them, and return the step of each stray."""
    stream = simulated(seed, nodes=nodes, k=8, degree=6, drift=0.002, churn=CHURN)
    started, draw, strays = time.monotonic(), random.Random(seed), []
    for step, edges in zip(range(count + TAIL), stream, strict=False):
        time.sleep(max(started + step / rate - time.monotonic(), 0))
        for partition in range(PARTITIONS):
            values = []
            for record, part in enumerate(np.array_split(edges[partition::PARTITIONS], RECORDS)):
                moment = step + record / RECORDS - draw.uniform(0, DISORDER)
                values.append(message(max(moment, 0) * WINDOW, part))
                if step < count - TAIL and draw.random() < STRAYS:
                    values.append(message((step + draw.uniform(*STRAY_WINDOWS)) * WINDOW, part[:1]))
                    strays.append(step)
            client.send("edges", values, partition=partition)
    return strays


def topple(brokers: list[Broker], kills: int, seconds: float) -> None:
    """Kill each broker in turn, and start it again."""
    started = time.monotonic()
    for number in range(kills):
        time.sleep(max(started + (number + 1) * seconds / (kills + 1) - time.monotonic(), 0))
        broker = brokers[number % len(brokers)]
        broker.kill()
        broker.start()


def harass(daemon: Daemon, kills: int, seconds: float, seed: int) -> None:
    """Kill at random moments. Each life lasts at least until the daemon has started to serve."""
    started, draw = time.monotonic(), random.Random(seed)
    for moment in sorted(draw.uniform(0, seconds) for _ in range(kills)):
        daemon.get("/healthz")
        due = max(started + moment, time.monotonic() + draw.uniform(0, 2))
        daemon.until(lambda due=due: time.monotonic() >= due, seconds + 10)  # type: ignore[misc]
        daemon.kill()
        daemon.start()


def digest(client: Client, topic: str, count: int) -> tuple[list[int], int, str]:
    """The times of a topic's first snapshots, their late edges, and a hash of their records."""
    times: list[int] = []
    late, checksum = 0, sha256()
    for record in client.records(topic):
        if len(times) < count:
            checksum.update(record.value)
            if (fields := json.loads(record.value))["type"] == "snapshot":
                times.append(fields["time"])
                late += fields["late"]
    return times, late, checksum.hexdigest()


def show_quarters(samples: list[dict[str, float]]) -> bool:
    """Print each quarter's figures, and say whether they are flat."""
    print("quarter  memory MiB  update ms   nodes     pairs  forgotten so far")
    memory, update = [], []
    for start, stop in pairwise(np.linspace(0, len(samples) - 1, 5).astype(int)):
        first, last = samples[start], samples[stop]
        seconds, count = (
            last[name] - first[name]
            for name in ("shoal_update_seconds_sum", "shoal_update_seconds_count")
        )
        part = samples[start : stop + 1]
        memory.append(np.median([each["process_resident_memory_bytes"] for each in part]) / MIB)
        update.append(1000 * seconds / max(count, 1))
        sizes = (last[f"shoal_{name}"] for name in ("nodes", "pairs", "forgotten_nodes_total"))
        row = "{:7} {:11.1f} {:10.2f} {:7.0f} {:9.0f} {:17.0f}"
        print(row.format(len(memory), memory[-1], update[-1], *sizes))
    growth = memory[3] / memory[1], update[3] / update[1]
    print("last quarter over second: memory {:.3f}, update time {:.2f}".format(*growth))
    return growth[0] <= MEMORY_GROWTH and growth[1] <= TIME_GROWTH


def idle_graph_bytes(client: Client, folder: Path, graphs: int, method: str) -> float:
    """What each of many graphs of 20 nodes adds to a worker's resident memory."""
    client.create("keyed")
    config = configuration(client, "idle", "keyed", method)
    config["source"]["by_key"] = True
    stream = simulated(nodes=20, k=2)
    values = [message(step * WINDOW, next(stream)) for step in range(6)]
    resident = []
    with Daemon(folder, config, "idle").start() as daemon:
        for start, stop in pairwise([0, graphs // 10, graphs // 10 + graphs]):
            for number in range(start, stop):
                client.send("keyed", values, key=b"%d" % number)
            daemon.reach("snapshots_total", stop * (len(values) - 1))
            resident.append(daemon.metrics()["process_resident_memory_bytes"])
    return (resident[1] - resident[0]) / graphs


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--minutes", default=30.0, help="How long the stream lasts.")
@click.option("--kills", default=200, help="How often one daemon gets SIGKILL.")
@click.option("--broker-kills", default=3, help="How often a broker does.")
@click.option("--rate", default=10.0, help="Snapshots a second.")
@click.option("--nodes", default=2_000, help="Nodes at a time; 1% are replaced in each snapshot.")
@click.option("--graphs", default=1_000, help="Idle graphs to measure; 0 for none.")
@click.option("--method", default="auto")
@click.option("--seed", default=0)
def main(
    minutes: float,
    kills: int,
    broker_kills: int,
    rate: float,
    nodes: int,
    graphs: int,
    method: str,
    seed: int,
) -> None:
    count = int(minutes * 60 * rate)
    with (
        tempfile.TemporaryDirectory(prefix="shoal-soak-") as scratch,
        replicated(folder := Path(scratch)) as brokers,
        closing(Client(",".join(broker.address for broker in brokers))) as client,
        ThreadPoolExecutor() as pool,
        Daemon(folder, configuration(client, "steady", "edges", method), "steady") as steady,
        Daemon(folder, configuration(client, "killed", "edges", method), "killed") as killed,
    ):
        client.create("edges", PARTITIONS)
        for daemon in (steady, killed):
            daemon.start().until(daemon.ready)
        feeding = pool.submit(feed, client, count, rate, nodes, seed)
        harassing = pool.submit(harass, killed, kills, minutes * 60, seed)
        toppling = pool.submit(topple, brokers, broker_kills, minutes * 60)
        steady.reach("snapshots_total", 1)
        samples = [steady.metrics()]
        while not feeding.done():
            time.sleep(0.5)
            samples.append(steady.until(steady.metrics))
        strays = feeding.result()
        toppling.result()
        harassing.result()
        for daemon, topic in ((steady, "steady"), (killed, "killed")):
            daemon.until(lambda topic=topic: len(digest(client, topic, count)[0]) >= count)  # type: ignore[misc]
            daemon.until(daemon.ready)
            daemon.stop()
        flat = show_quarters(samples)
        times, late, checksum = digest(client, "killed", count)
        once = times == [step * WINDOW for step in range(count)]
        equal = checksum == digest(client, "steady", count)[2]
        print(f"{count} snapshots, {samples[-1]['shoal_edges_total']:.0f} edges, {kills} kills")
        print(f"each snapshot once and in order: {once}; equal to the undisturbed output: {equal}")
        print(f"{broker_kills} brokers killed; {len(strays)} strays, and {late} late edges")
        if graphs:
            print(
                f"an idle graph: {idle_graph_bytes(client, folder, graphs, method) / 1024:.0f} KiB"
            )
    raise SystemExit(0 if flat and once and equal and late == len(strays) else 1)


if __name__ == "__main__":
    main()
