"""Kernels of algorithms 15 and 16: each node's counts per community, and the moves they suggest.

M is linear in a pair's counts (see `estimates`), so a node's score for a community needs only the
sum of its counts with that community, and new estimates apply to the whole past.
"""

from typing import NamedTuple

import numpy as np

from shoal.algorithms.jit import inline, kernel
from shoal.algorithms.records import HIGH, follow
from shoal.algorithms.temporal.estimates import (
    AGES,
    DEGREES,
    FIRST,
    LIVE,
    MEMBERS,
    ONSETS,
    PERSISTENCES,
)
from shoal.algorithms.transitions import ENDED, KEPT, ONSET

# A move must gain this many nats, so that rounding never decides a tie.
LEAST_GAIN = 1e-9


class Tally(NamedTuple):
    """Sums of the pairs' counts under some labels. A node labelled -1 is in no sum."""

    labels: np.ndarray
    sums: np.ndarray
    """By node, community and count."""
    degrees: np.ndarray
    """Each node's onsets."""
    counts: np.ndarray
    """As in `Summary`."""
    totals: np.ndarray
    """As in `Summary`."""


class History(NamedTuple):
    """The tracker's pairs, and when each node's first snapshot was."""

    records: np.ndarray
    rows: np.ndarray
    clock: int
    arrived: np.ndarray
    t: int


class Scoring(NamedTuple):
    """M_ij is `weights` times the pair's counts, plus `silence` times the two nodes' masses."""

    weights: np.ndarray
    silence: float
    corrected: bool
    """Whether a node's mass is its onsets, or else its age."""


@inline
def _add(tally: Tally, low: int, high: int, count: int, amount: float) -> None:
    a, b = tally.labels[low], tally.labels[high]
    if b >= 0:
        tally.sums[low, b, count] += amount
    if a >= 0:
        tally.sums[high, a, count] += amount
        if b >= 0:
            tally.counts[np.intp(a != b), count] += amount


@inline
def _add_degree(tally: Tally, node: int, amount: float) -> None:
    tally.degrees[node] += amount
    if tally.labels[node] >= 0:
        tally.totals[tally.labels[node], DEGREES] += amount


@kernel(allocates=True)
def add_transitions(
    tally: Tally, keys: np.ndarray, kinds: np.ndarray, first: bool, seen: np.ndarray
) -> np.ndarray:
    """Count a snapshot's transitions, in O(1) each. Returns the nodes that have an edge in it.

    `seen` is scratch space, all False before and after.
    """
    active, count = np.empty(2 * len(keys) + 1, np.int32), 0
    for row in range(len(keys)):
        low, high, kind = keys[row] >> 32, keys[row] & HIGH, kinds[row]
        if kind != KEPT:
            _add(tally, low, high, LIVE, 1.0 if kind == ONSET else -1.0)
        if kind == ENDED:
            continue
        _add(tally, low, high, ONSETS if kind == ONSET else PERSISTENCES, 1.0)
        if first:
            _add(tally, low, high, FIRST, 1.0)
        for node in (low, high):
            _add_degree(tally, node, kind == ONSET)
            active[count] = node
            count += not seen[node]
            seen[node] = True
    for row in range(count):
        seen[active[row]] = False
    return active[:count]


@kernel
def add_history(tally: Tally, history: History) -> None:
    """Fill an empty tally from every pair's record, in one pass."""
    for node in range(len(tally.labels)):
        if tally.labels[node] >= 0:
            tally.totals[tally.labels[node], MEMBERS] += 1
            tally.totals[tally.labels[node], AGES] += history.t + 1 - history.arrived[node]
    for pair in range(len(history.records)):
        record = history.records[pair]
        low, high = record.low, record.high
        if low >= 0 and high >= 0:
            _add(tally, low, high, ONSETS, record.onsets)
            _add(tally, low, high, PERSISTENCES, record.persistences)
            _add(tally, low, high, FIRST, record.first)
            _add(tally, low, high, LIVE, record.last == history.clock)
            _add_degree(tally, low, record.onsets)
            _add_degree(tally, high, record.onsets)


@kernel
def _count_node(tally: Tally, history: History, node: int, sign: float) -> None:
    """Add a node to its community's sums, or take it out of them. Costs its row."""
    label = tally.labels[node]
    if label < 0:
        return
    tally.totals[label, MEMBERS] += sign
    tally.totals[label, AGES] += sign * (history.t + 1 - history.arrived[node])
    tally.totals[label, DEGREES] += sign * tally.degrees[node]
    for community in range(len(tally.totals)):
        for count in range(4):
            amount = sign * tally.sums[node, community, count]
            tally.counts[np.intp(community != label), count] += amount
    pair = history.rows[node]
    while pair >= 0:
        record = history.records[pair]
        other, pair = follow(history.records, pair, node)
        if other >= 0:
            tally.sums[other, label, ONSETS] += sign * record.onsets
            tally.sums[other, label, PERSISTENCES] += sign * record.persistences
            tally.sums[other, label, FIRST] += sign * record.first
            tally.sums[other, label, LIVE] += sign * (record.last == history.clock)


@kernel
def remove(tally: Tally, history: History, nodes: np.ndarray) -> None:
    """Take nodes that are about to be forgotten out of every sum. Costs their rows."""
    for node in nodes:
        _count_node(tally, history, np.intp(node), -1.0)
        tally.labels[node] = -1
        pair = history.rows[node]
        while pair >= 0:
            onsets = history.records[pair].onsets
            other, pair = follow(history.records, pair, node)
            if other >= 0:
                _add_degree(tally, other, -onsets)
    for node in nodes:
        tally.degrees[node] = 0
        tally.sums[node] = 0


@inline
def _score(tally: Tally, history: History, scoring: Scoring, node: int, scores: np.ndarray) -> None:
    mass = tally.degrees[node] if scoring.corrected else history.t + 1 - history.arrived[node]
    for community in range(len(scores)):
        others = tally.totals[community, DEGREES if scoring.corrected else AGES]
        score = scoring.silence * mass * (others - mass * (community == tally.labels[node]))
        for count in range(4):
            score += scoring.weights[count] * tally.sums[node, community, count]
        scores[community] = score


@kernel(allocates=True)
def sweep(
    tally: Tally,
    history: History,
    scoring: Scoring,
    nodes: np.ndarray,
    confidence: np.ndarray,
) -> np.ndarray:
    """Move each of `nodes` in turn to the community with the largest sum of M (6.9).

    A community's last member stays. Sets each node's `confidence`, and returns those that moved.
    Costs K per node, plus the rows of those that move.
    """
    scores = np.empty(len(tally.totals))
    moved, count = np.empty(len(nodes), np.int32), 0
    for row in range(len(nodes)):
        node = np.intp(nodes[row])
        _score(tally, history, scoring, node, scores)
        label = tally.labels[node]
        best = max(label, 0)
        if label < 0 or tally.totals[label, MEMBERS] > 1:
            for community in range(len(scores)):
                if scores[community] > scores[best] + LEAST_GAIN:
                    best = community
        odds = 0.0
        for community in range(len(scores)):
            odds += np.exp(scores[community] - scores[best])
        confidence[node] = 1 / odds
        if best != label:
            _count_node(tally, history, node, -1.0)
            tally.labels[node] = best
            _count_node(tally, history, node, 1.0)
            moved[count] = node
            count += 1
    return moved[:count]


@kernel(allocates=True)
def node_scores(tally: Tally, history: History, scoring: Scoring, node: int) -> np.ndarray:
    """A node's sum of M over each community."""
    scores = np.empty(len(tally.totals))
    _score(tally, history, scoring, node, scores)
    return scores
