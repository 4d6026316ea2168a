"""The circle of a node that is new to its community, until a review draws the circles again."""

import numpy as np
from numpy import uint64

from shoal.algorithms.jit import kernel
from shoal.auto.reader import Reader
from shoal.auto.shards import Shard

# Circles are tallied by their ids modulo this. Those of one community are mostly consecutive.
CELLS = 1021

SEAT = np.dtype([("partner", "i4"), ("share", "f4")])


def seats(
    shard: Shard, slots: np.ndarray, floors: np.ndarray, reader: Reader, pull: np.ndarray
) -> np.ndarray:
    """For each node, a partner in the circle of its community that pulls it most, or -1; and that
    circle's share of the pull."""
    found, known = np.full(len(slots), np.array((-1, 0), SEAT)), shard.known
    frozen = reader.local_ties(shard, slots, floors)
    _vote(*frozen, slots, known.numbers, known.circles, pull, np.zeros(CELLS), found)
    return found


@kernel
def _vote(
    starts: np.ndarray,
    entries: np.ndarray,
    slots: np.ndarray,
    labels: np.ndarray,
    circles: np.ndarray,
    pull: np.ndarray,
    votes: np.ndarray,
    found: np.ndarray,
) -> None:
    for place, slot in enumerate(slots):
        row, most, total = entries[starts[place] : starts[place + 1]], 0.0, 0.0
        for entry in row:
            if labels[entry.other] == labels[slot]:
                cell = uint64(circles[entry.other].id + 1) % uint64(CELLS)
                votes[cell] += pull[entry.contacts, entry.weight]
                total += pull[entry.contacts, entry.weight]
                if votes[cell] > most:
                    most, found[place].partner = votes[cell], entry.other
        found[place].share = most / max(total, 1e-30)
        for entry in row:
            if labels[entry.other] == labels[slot]:
                votes[uint64(circles[entry.other].id + 1) % uint64(CELLS)] = 0
