"""Topics and daemons for one test, and the output that they should give."""

import json
from itertools import islice

import shoal
from scripts.rig import message, simulated
from shoal.stream.messages import records
from shoal.stream.protocols import Snapshot
from tests.forked import Forked

PASSWORD = "correct-horse-battery"

# So long that the clock closes no window unless a test asks for it.
HOUR = 3600


def snapshots(count, seed=0, **model):
    return list(islice(simulated(seed, **{"nodes": 60, "k": 3, "drift": 0.02, **model}), count))


def expected(stream, key=None, **settings):
    """What a tracker called directly gives for all snapshots but the last, which stays open."""
    tracker = shoal.Tracker(**settings)
    updates = [tracker.update(edges, t) for t, edges in enumerate(stream[:-1])]
    made = [Snapshot(update.t * HOUR, update, update.changed, key=key) for update in updates]
    return [json.loads(record) for snapshot in made for record in records(snapshot)]


def labels_of(output):
    """What a consumer knows once it has read these records."""
    labels = {}
    for record in output:
        if record["type"] == "labels":
            labels.update(zip(record["nodes"], record["communities"], strict=True))
        elif record["type"] == "forgotten":
            labels = {node: label for node, label in labels.items() if node not in record["nodes"]}
    return labels


def closings(output):
    return [record for record in output if record["type"] == "snapshot"]


class Stage:
    def __init__(self, client, folder, name, stack):
        self.client, self.folder, self.stack = client, folder, stack
        self.edges, self.out = f"edges-{name}", f"out-{name}"
        self.partitions = 1

    def create(self, partitions=1, **out_settings):
        self.partitions = partitions
        self.client.create(self.edges, partitions)
        self.client.create(self.out, 2, **out_settings)

    def daemon(self, name="daemon", kind=Forked, **changes):
        config = {
            "source": {
                "type": "kafka",
                "bootstrap_servers": self.client.address,
                "topic": self.edges,
            },
            "window": {"size": HOUR, "idle": HOUR},
            "sink": {"type": "kafka", "topic": self.out},
            "checkpoint": {"path": "checkpoints", "every": "300ms"},
        }
        for section, values in changes.items():
            replaced = "type" in values
            config[section] = values if replaced else config.get(section, {}) | values
        return self.stack.enter_context(kind(self.folder, config, name))

    def send(self, stream, start=0, stop=None):
        """Each snapshot, shared among the partitions."""
        steps = list(enumerate(stream))[start:stop]
        for part in range(self.partitions):
            values = [message(t * HOUR, edges[part :: self.partitions]) for t, edges in steps]
            self.client.send(self.edges, values, partition=part)

    def output(self, daemon, count):
        """All that is committed, once that has at least `count` snapshots."""

        def enough():
            output = self.client.read(self.out)
            return len(closings(output)) >= count and output

        return daemon.until(enough)
