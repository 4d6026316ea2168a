"""The pair counts as a weighted graph: the whole history, or only its latest stretch."""

import math
from functools import cached_property

import numpy as np
from numpy import uint32

from shoal.algorithms.auto.incidence import Incidence, by_node
from shoal.algorithms.graph import Graph
from shoal.algorithms.hashing import AHEAD
from shoal.algorithms.jit import inline, kernel, prefetch
from shoal.algorithms.scratch import scratch
from shoal.algorithms.threads import spread

SPANS = 6
"""Pairs fall in classes by how long their edges last: 1, 2, 3-4, 5-8, 9-16 or more snapshots.
Classes, not a Markov chain, because real durations are heavy-tailed and differ between pairs."""

# A pair that has faded below this share of one onset is left out.
FAINTEST = 0.02
# The dispersion is measured as if this many more pairs were unexplained: a perfect fit to a
# handful of pairs proves little.
DOUBTED_PAIRS = 1.0


class Evidence:
    """Pairs with a tempered weight and a class of duration, on nodes renumbered from 0."""

    def __init__(self, keys: np.ndarray, weights: np.ndarray, spans: np.ndarray, n: int) -> None:
        """Take pairs keyed by slots below n. The keys are renumbered in place."""
        slots, degrees = np.empty(n, np.int32), np.zeros(n)
        self.n, self.squares = _renumber(keys, weights, slots, degrees, np.empty(n, np.int32))
        self.slots, self.degrees = slots[: self.n], degrees[: self.n]
        self.keys, self.weights, self.spans = keys, weights, spans
        self.total = float(self.degrees.sum() / 2)

    def within(self, labels: np.ndarray, chosen: np.ndarray) -> "Evidence":
        """The pairs inside the communities of a mask. Its `slots` are nodes of this evidence."""
        rows = scratch(len(self.keys), np.int32)
        rows = rows[: _within(self.keys, labels, chosen, rows)]
        return Evidence(
            self.keys.take(rows), self.weights.take(rows), self.spans.take(rows), self.n
        )

    def untempered(self) -> "Evidence":
        """The same pairs, weighed by their plain counts."""
        return Evidence(self.keys, np.maximum(self.weights, self.weights**2), self.spans, self.n)

    def find(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The node of each slot (or some other node), and whether it has one."""
        places = np.minimum(np.searchsorted(self.slots, slots), self.n - 1)
        return places, self.slots[places] == slots

    def longer(self) -> np.ndarray:
        """Each pair's class of duration above the least, capped lest a few outweigh the rest."""
        return np.minimum(self.spans - self.spans.min(), SPANS // 2).astype(np.float32)

    @property
    def typical(self) -> float:
        """The weight of one independent observation, were the graph sparse."""
        return self.squares / self.total

    @cached_property
    def dispersion(self) -> float:
        """The variance over the mean of the weights, about what the degrees alone predict.

        It is `typical` in a sparse graph, and less in one so dense that most pairs are alike.
        """
        squares = (self.degrees**2).sum()
        rate = self.total / (2 * self.total**2 - squares / 2)
        misfit = self.squares - 2 * rate * _agreement(self.keys, self.weights, self.degrees)
        misfit += rate**2 * (squares**2 - (self.degrees**4).sum()) / 2
        doubt = DOUBTED_PAIRS * self.squares / len(self.keys)
        return float(min((max(misfit, 0) + doubt) / self.total, self.typical))

    @cached_property
    def incidence(self) -> Incidence:
        """Each node's pairs, tagged with their positions."""
        positions = np.arange(len(self.keys), dtype=np.int32)
        return by_node(self.keys, positions, np.zeros(self.n, np.int32))

    def graph(self, weights: np.ndarray | None = None) -> Graph:
        """The graph of the pairs' weights, or of other positive values."""
        _, starts, entries = self.incidence
        weights = self.weights if weights is None else weights.astype(np.float32)
        return Graph(starts, np.ascontiguousarray(entries[:, 0]), weights.take(entries[:, 1]))


@inline
def fetch_end(values: np.ndarray, keys: np.ndarray, pair: int) -> None:
    """Start loading the value at a later pair's higher end. Lower ends mostly come in order."""
    prefetch(values, uint32(keys[uint32(min(pair + AHEAD, len(keys) - 1))]))


@inline
def tempered(onsets: float) -> float:
    """What a pair's onsets weigh: bursts are not independent, and faded counts stay linear."""
    return min(onsets, math.sqrt(onsets))


@inline
def span_of(onsets: float, persistences: float) -> int:
    """The class of a pair's mean duration."""
    span = 0
    for bound in (0.5, 1.5, 3.5, 7.5, 15.5):
        span += persistences > bound * onsets
    return span


def collect(
    records: np.ndarray, unit: float, clock: int, recent: bool, slow: bool, present: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Keys, weights and spans of the pairs among `present` slots, in one pass over the records.

    Pairs weigh all their onsets, and at least one while in contact; or, present or not, only
    their `recent` ones.
    In a `slow` graph an edge that goes on counts as long: its age only says when it came.
    """
    columns = [scratch(len(records), kind) for kind in (np.int64, np.float32, np.uint8)]

    def work(start: int, stop: int) -> slice:
        parts = (column[start:stop] for column in (records, *columns))
        return slice(start, start + _collect(*parts, unit, clock, recent, slow, present))

    size = 0
    for part in spread(work, len(records)):  # Close the gaps that threads have left.
        for column in columns if part.start else ():
            column[size : size + part.stop - part.start] = column[part]
        size += part.stop - part.start
    return tuple(column[:size] for column in columns)


@kernel
def _collect(
    records: np.ndarray,
    keys: np.ndarray,
    weights: np.ndarray,
    spans: np.ndarray,
    unit: float,
    clock: int,
    recent: bool,
    slow: bool,
    present: np.ndarray,
) -> int:
    count, scale = 0, 1 / unit
    for record in records:
        live = record.last == clock
        onsets = record.recent if recent else max(record.onsets * scale, 1.0 * live)
        if onsets >= FAINTEST and min(record.low, record.high) >= 0:
            keys[count] = np.int64(record.low) << 32 | record.high
            weights[count] = tempered(np.float32(onsets))
            going_on = (math.inf if slow else unit) if live else 0.0
            spans[count] = span_of(record.onsets, record.persistences + going_on)
            count += recent or present[uint32(record.low)] & present[uint32(record.high)]
    return count


@kernel
def outdate(
    records: np.ndarray, unit: float, clock: int, recent: bool, changed: np.ndarray, trace: float
) -> None:
    """Cut the history of pairs with an end in the mask `changed` to the share `trace`, but keep
    their present edge and, if asked, their `recent` onsets."""
    for record in records:
        if changed[record.low] or changed[record.high]:
            record.recent *= recent
            onsets = max(
                max(record.recent, int(record.last == clock)) * unit, record.onsets * trace
            )
            if record.onsets > onsets:
                record.persistences *= onsets / record.onsets
                record.onsets = onsets


@kernel
def _renumber(
    keys: np.ndarray,
    weights: np.ndarray,
    slots: np.ndarray,
    degrees: np.ndarray,
    places: np.ndarray,
) -> tuple[int, float]:
    """Number the nodes that occur, in order, and list their slots and degrees. Returns their
    count and Σ weight²."""
    n, squares, count = len(slots), 0.0, 0
    for pair in range(len(keys)):
        degrees[uint32(keys[pair] >> 32)] += weights[pair]
        degrees[uint32(keys[pair])] += weights[pair]
        squares += weights[pair] ** 2
    for slot in range(n):
        places[slot], slots[count], degrees[count] = count, slot, degrees[slot]
        count += degrees[count] > 0
    if count < n:
        for pair in range(len(keys)):
            low, high = places[uint32(keys[pair] >> 32)], places[uint32(keys[pair])]
            keys[pair] = np.int64(low) << 32 | high
    return count, squares


@kernel
def _within(keys: np.ndarray, labels: np.ndarray, chosen: np.ndarray, rows: np.ndarray) -> int:
    count = 0
    for pair in range(len(keys)):
        fetch_end(labels, keys, pair)
        label, rows[uint32(count)] = labels[uint32(keys[pair] >> 32)], pair
        count += (label == labels[uint32(keys[pair])]) & chosen[uint32(label)]
    return count


@kernel
def _agreement(keys: np.ndarray, weights: np.ndarray, degrees: np.ndarray) -> float:
    total = 0.0
    for pair in range(len(keys)):
        total += weights[pair] * degrees[uint32(keys[pair] >> 32)] * degrees[uint32(keys[pair])]
    return total
