"""A scripted source, sinks that remember, and a tracker whose output shows all it was given."""

import zlib

import numpy as np

from shoal.state.partition import Partition
from shoal.stream.durations import SECOND
from shoal.stream.protocols import Batch, Sink, Source
from shoal.stream.update import Update


def batch(times, first=0, lane=0, key=None):
    """Edges at these seconds, whose sources count up from `first`."""
    ids = np.arange(first, first + len(times))
    return Batch((np.asarray(times) * SECOND).astype(np.int64), ids, ids + 1, lane, key)


class Listed(Source):
    def __init__(self, polls):
        self.polls = polls

    def open(self, position):
        self.done = position or 0

    def poll(self):
        if self.done == len(self.polls):
            return None
        self.done += 1
        return self.polls[self.done - 1]

    def position(self):
        return self.done


class Kept(Sink):
    def __init__(self):
        self.snapshots, self.complete = [], None

    def write(self, snapshot):
        self.snapshots.append(snapshot)

    def close(self, complete):
        self.complete = complete


class Digest:
    """Its `changed` is the window's sources, and its parameter a checksum of its whole past."""

    settings = {"lasting": False, "bipartite": False}

    def __init__(self, past=0):
        self.past = past

    def update(self, edges, t):
        ids = np.sort(edges.source)
        self.past = zlib.crc32(f"{t}{ids.tolist()}".encode(), self.past)
        self.labels = Partition(ids, ids, ids)
        return Update(t, len(ids), self.labels, ids[:0], (), {"past": self.past})

    def partition(self, level="main"):
        return self.labels

    def state(self):
        return {"past": self.past}

    @classmethod
    def from_state(cls, tree, shards):
        return cls(**tree)
