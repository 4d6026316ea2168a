"""One step of the filter: the online form of belief propagation through time (6.3.2 to 6.3.4)."""

import math

import numpy as np
from numpy import int64, uint32, uint64

from shoal.algorithms.auto.beliefs import (
    CANDIDATES,
    PRIOR,
    RATIO,
    REST,
    SCORE,
    settle,
    support,
)
from shoal.algorithms.auto.evidence import FAINTEST
from shoal.algorithms.hashing import AHEAD
from shoal.algorithms.jit import inline, kernel, prefetch
from shoal.algorithms.transitions import ENDED, KEPT, ONSET

# Weights are whole multiples of 1 / ONE, so that their sums are the same on any thread count.
ONE = 1 << 12
# In a bursty stream, persistences count in full up to this many: so long, edges are near Markov.
PLAIN_PERSISTENCES = 4
# Parameters are learned from pairs whose labels are both this sure before they are seen.
SURE = 0.9
# A node keeps its label until another is this many times as likely, so that ties do not flicker.
INERTIA = 1.1

# A row of tallies for each name: by kind of transition, its tempered weight and its plain count
# for pairs that are unsure, between communities and inside one; then the nodes' own figures.
UNSURE, BETWEEN, INSIDE = range(3)
PLAIN = 9
MOVES, EXPOSURE, CONFIDENCE, VISITS = range(18, 22)
TALLIES = 22
FINE = 1 << 24
"""The unit of MOVES and CONFIDENCE is 1 / FINE."""

PREDICT, CORRECT = 1, 2


@kernel
def temper(
    kinds: np.ndarray, repeats: np.ndarray, burstiness: float, tags: np.ndarray
) -> tuple[float, int]:
    """Tag each transition with its kind and weight; total the onsets' weight, and count repeats.

    With a `burstiness` of 1, c onsets of one pair weigh √c together; with 0 they weigh c.
    Long runs of persistences are tempered alike.
    """
    total = repeated = 0
    for row in range(len(kinds)):
        before, onset = repeats[row], kinds[row] == ONSET
        root = math.sqrt(before + np.float32(1))
        fresh = 1 - np.float32(burstiness) * (1 - root + min(before, math.sqrt(before)))
        lasting = min(np.float32(math.sqrt(PLAIN_PERSISTENCES)) / root, np.float32(1))
        lasting = 1 - np.float32(burstiness) * (1 - lasting)
        weight = np.int32((fresh if onset else lasting) * np.float32(ONE))
        tags[row] = weight << 2 | kinds[row]
        total += weight * onset
        repeated += onset & (before >= FAINTEST)
    return total / ONE, repeated


@kernel
def step(
    names: np.ndarray,
    odds: np.ndarray,
    jumps: np.ndarray,
    nodes: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    model: np.ndarray,
    kept_ratio: float,
    ended_ratio: float,
    drift: float,
    trust: float,
    clock: int,
    messages: np.ndarray,
    stages: int,
    start: int,
    stop: int,
    tallies: np.ndarray,
    scratch: np.ndarray,
    heard: np.ndarray,
    stamps: np.ndarray,
) -> None:
    """Take `nodes[start:stop]` through some `stages`. No node may be corrected before all are
    predicted."""
    own, room = (names, odds, jumps, nodes, range(start, stop)), (scratch, heard, stamps)
    if stages & PREDICT:
        _predict(*own, model, kept_ratio, ended_ratio, drift, clock, messages, tallies)
    if stages & CORRECT:
        _correct(*own, starts, entries, model, trust, messages, tallies, *room)


@inline
def _predict(
    names: np.ndarray,
    odds: np.ndarray,
    jumps: np.ndarray,
    nodes: np.ndarray,
    rows: range,
    model: np.ndarray,
    kept_ratio: float,
    ended_ratio: float,
    drift: float,
    clock: int,
    messages: np.ndarray,
    tallies: np.ndarray,
) -> None:
    """Age these nodes' beliefs by the drift since their last update, and write their messages.

    A message is the support that each kind of transition lends, then twice the name, plus one if
    it is sure. Costs O(1) per node.
    """
    for row in rows:
        soon = nodes[min(row + AHEAD // 2, len(nodes) - 1)]
        prefetch(names, soon)
        prefetch(odds, soon)
        prefetch(jumps, soon)
        node = uint32(nodes[row])
        name, steps = uint32(names[node, 0]), (clock - names[node, REST]) & 0x7FFFFFFF
        names[node, REST] = clock
        if name and drift:
            tallies[name, EXPOSURE] += steps
            redraw = drift if steps == 1 else 1 - (1 - drift) ** np.float64(steps)
            redraws, outside = drift * steps, 1.0
            for place in range(CANDIDATES + 1):
                prior = model[uint32(names[node, place]), PRIOR] if place < REST else outside
                outside = max(outside - prior, 0.0)
                stayed = (1 - redraw) * odds[node, place]
                odds[node, place] = mass = stayed + redraw * prior
                jumps[node, place] = (stayed * jumps[node, place] + redraws * prior) / (
                    mass + 1e-38
                )
        sure = odds[node, 0]
        other = min((1 - sure) * model[0, RATIO], sure)
        messages[node, ONSET] = math.log(support(model[name, RATIO], sure, other))
        messages[node, KEPT] = math.log(support(kept_ratio, sure, other))
        messages[node, ENDED] = math.log(support(ended_ratio, sure, other))
        messages[node, 3] = 2 * name + (name > 0 and sure >= SURE)


@inline
def _correct(
    names: np.ndarray,
    odds: np.ndarray,
    jumps: np.ndarray,
    nodes: np.ndarray,
    rows: range,
    starts: np.ndarray,
    entries: np.ndarray,
    model: np.ndarray,
    trust: float,
    messages: np.ndarray,
    tallies: np.ndarray,
    scratch: np.ndarray,
    heard: np.ndarray,
    stamps: np.ndarray,
) -> None:
    """Update these nodes' beliefs from their neighbours' messages, times `trust`, and tally what
    the parameters are learned from. Costs O(1) per entry, and writes only these nodes' rows."""
    for row in range(len(stamps)):
        stamps[row] = -1
    last = uint64(len(entries) - 1)
    for row in rows:
        node = uint32(nodes[row])
        own = uint32(messages[node, 3])
        mine = uint32(own >> 1)
        stamps[0] = row
        count = onsets = 0
        for place in range(CANDIDATES):
            name = uint32(names[node, place])
            heard[count], count, stamps[name] = name, count + (stamps[name] != row), row
        for entry in range(uint64(starts[row]), uint64(starts[row + 1])):
            prefetch(messages, entries[min(entry + uint64(AHEAD), last), 0])
            other, tag = uint32(entries[entry, 0]), entries[entry, 1]
            kind, weight, theirs = uint32(tag & 3), tag >> 2, uint32(messages[other, 3])
            name = uint32(theirs >> 1)
            heard[uint32(count)], count, stamps[name] = name, count + (stamps[name] != row), row
            scratch[name, SCORE] += messages[other, kind] * (weight * trust / ONE)
            onsets += weight * ((kind == ONSET) & (name > 0))
            cell = uint32(3 * kind + (own & theirs & 1) * (1 + (own == theirs)))
            tallies[mine, cell] += weight
            tallies[mine, cell + uint32(PLAIN)] += 1
        moved = settle(
            names, odds, jumps, node, model, onsets * trust / ONE, heard, int64(count), scratch
        )
        tallies[mine, MOVES] += int(moved * FINE)
        tallies[mine, CONFIDENCE] += int(odds[node, 0] * FINE)
        tallies[mine, VISITS] += 1


@kernel
def report(
    names: np.ndarray,
    odds: np.ndarray,
    nodes: np.ndarray,
    labels: np.ndarray,
    confidence: np.ndarray,
    moves: np.ndarray,
) -> int:
    """Write these nodes' confidence, and count those whose best label is not theirs in `labels`.
    They go in the first row of `moves`, and those labels in the second."""
    count = 0
    for node in nodes:
        stays = (names[node, 1] == labels[node] + 1) & (odds[node, 1] * INERTIA > odds[node, 0])
        place = np.uint8(stays & (names[node, 1] > 0))
        confidence[node] = odds[node, place] if names[node, 0] else 0
        moves[0, count], moves[1, count] = node, names[node, place] - 1
        count += labels[node] != moves[1, count]
    return count
