"""Each node's ties, side by side in one arena. A tie is stored at both its ends."""

from typing import Any

import numpy as np
from numpy import float32, uint32, uint64

from shoal.algorithms.approximate import exp
from shoal.algorithms.jit import inline, kernel, prefetch
from shoal.auto.constants import C

ROW = np.dtype([("start", "i8"), ("length", "i4"), ("room", "i4"), ("incoming", "i4")], align=True)
TIE = np.dtype(
    [
        ("last", "f8"),  # The clock at the latest contact.
        ("lag", "f4"),  # How long before that the earlier contacts were, on average.
        ("contacts", "f4"),  # The snapshots with an edge, faded up to the latest.
        ("traffic", "f4"),  # Their weights, likewise.
    ]
)

NEW, REPEATED, KEPT, ENDED, IGNORED = range(5)
"""What a snapshot's entry was to its tie. A repeat follows a pause, and a kept edge does not."""

# The least cells of the sieve through which a row is matched with a snapshot: they fit the first
# cache. A hub's has so many cells for each entry, or each of its ties would need a search.
SIEVE, CELLS_PER_ENTRY, MOST_CELLS = 4096, 16, 1 << 25


def sieve_cells(starts: np.ndarray) -> int:
    """Room for the sieve of any row of a snapshot."""
    if CELLS_PER_ENTRY * starts[-1] < SIEVE:
        return SIEVE
    most = CELLS_PER_ENTRY * int(np.diff(starts).max())
    return min(max(SIEVE, 1 << most.bit_length()), MOST_CELLS)


@inline
def span_of(row: Any) -> range:
    return range(uint64(row.start), uint64(row.start + row.length))


@kernel(brief=True)
def add_lengths(nodes: np.ndarray, rows: np.ndarray, bounds: np.ndarray) -> int:
    """Write the running total of these nodes' lengths after a 0, and return it."""
    for place, node in enumerate(nodes):
        bounds[place + 1] = bounds[place] + rows[node].length
    return int(bounds[-1])


@inline
def fade(age: float) -> float32:
    """What is left of a contact after so many rounds."""
    return exp(float32(-2 / C.memory) * min(float32(age), float32(C.memory)))


@inline
def _purge(row: Any, codes: np.ndarray, ties: np.ndarray, horizon: float) -> int:
    """Close up a row's ties that are not older than the horizon. Returns how many went."""
    to, incoming = uint64(row.start), 0
    for at in span_of(row):
        tie, code, new = ties[at], codes[at], ties[to]
        stays = tie.last >= horizon
        new.last, new.lag, new.contacts, new.traffic = tie.last, tie.lag, tie.contacts, tie.traffic
        codes[to], incoming, to = code, incoming + (code & stays), to + uint64(stays)
    row.incoming = incoming
    gone = row.length - (np.int64(to) - row.start)
    row.length -= gone
    return gone


@kernel
def purge(
    nodes: np.ndarray, rows: np.ndarray, codes: np.ndarray, ties: np.ndarray, horizon: float
) -> int:
    """Drop these nodes' expired ties, and count them. A row left empty gives up its room."""
    gone = 0
    for node in nodes:
        gone += _purge(rows[node], codes, ties, horizon)
        rows[node].room *= rows[node].length > 0
    return gone


@kernel
def relocate(
    nodes: np.ndarray,
    wanted: np.ndarray,
    places: np.ndarray,
    rows: np.ndarray,
    codes: np.ndarray,
    ties: np.ndarray,
    new_codes: np.ndarray,
    new_ties: np.ndarray,
) -> None:
    """Copy the rows that have `wanted` room to their `places` in an arena, maybe the same one."""
    for place, node in enumerate(nodes):
        if wanted[place]:
            row, to = rows[node], uint64(places[place])
            for at in span_of(row):
                new_codes[to], new_ties[to] = codes[at], ties[at]
                to += uint64(1)
            row.start, row.room = places[place], wanted[place]


@inline
def _position(entries: np.ndarray, start: int, stop: int, code: int) -> int:
    """Where a code is among some entries in order of partner, or -1."""
    low, count = start, stop - start
    while count > 1:
        half = count >> 1
        low += half * (entries[uint64(low + half - 1)] >> 1 < code >> 1)
        count -= half
    if entries[uint64(low)] == code:
        return low
    return low + 1 if low + 1 < stop and entries[uint64(low + 1)] == code else -1


@kernel
def absorb(
    nodes: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    codes: np.ndarray,
    ties: np.ndarray,
    horizon: float,
    previous: float,
    now: float,
    rest: float,
    lasting: bool,
    growth: float,
    again: bool,
    sieve: np.ndarray,
    found: np.ndarray,
    kinds: np.ndarray,
    novelty: np.ndarray,
    wanted: np.ndarray,
) -> int:
    """Add a snapshot to the rows that have room for it, once they have dropped their expired ties.
    For the others, write the room that is `wanted`; they are taken `again` when they have it.
    Returns the change in the rows' total length.

    Writes each entry's kind, and its novelty: 1 for a new tie, rising to that for one that has
    rested. Costs the entries, and one pass over the rows' codes.
    """
    added, step = 0, fade(now - previous)
    for place, node in enumerate(nodes):
        if again and not wanted[place]:
            continue
        row, start, stop = rows[node], starts[place], starts[place + 1]
        prefetch(rows, nodes[min(place + 12, len(nodes) - 1)])
        soon = rows[nodes[min(place + 4, len(nodes) - 1)]]
        for line in range(0, min(soon.length, 256), 16):
            prefetch(codes, soon.start + line)
        for line in range(-2, min(soon.length, 72), 3):
            prefetch(ties, soon.start + soon.length - line)
        if row.length + stop - start > row.room:
            added -= _purge(row, codes, ties, horizon) if horizon > 0 else 0
            if row.length + stop - start > row.room - row.room // 8:
                wanted[place] = min(int((row.length + stop - start) * growth), 2**31 - 1)
                continue
        mask = uint32(SIEVE - 1)
        while mask < min(CELLS_PER_ENTRY * (stop - start), len(sieve) - 1):
            mask = uint32(mask << 1 | 1)
        for entry in range(uint64(start), uint64(stop)):
            sieve[uint32(entries[entry]) & mask], kinds[entry] = entry - start + 1, NEW
        added, hits = added - row.length, uint64(0)
        for at in span_of(row):  # Without a branch, which could not be predicted.
            found[hits] = np.int64(at) - row.start
            hits += uint64(sieve[uint32(codes[at]) & mask] > 0)
        for hit in range(np.int64(hits) - 1, -1, -1):
            at = uint64(row.start + found[hit])
            match = start + sieve[uint32(codes[at]) & mask] - 1
            if entries[uint64(match)] != codes[at]:
                match = _position(entries, start, stop, codes[at])
                if match < 0:
                    continue
            own, tie = uint64(match), ties[at]
            weight = weights[own] if len(weights) else float32(1)
            if weight == 0 or tie.last < horizon:
                kinds[own], novelty[own] = ENDED if lasting else NEW, 1
                row.length, row.incoming = row.length - 1, row.incoming - (codes[at] & 1)
                end = uint64(row.start + row.length)
                codes[at], ties[at] = codes[end], ties[end]
            elif lasting:
                kinds[own], novelty[own], tie.traffic = IGNORED, 0, weight
            else:
                gap, kept = float32(now - tie.last), tie.last == previous
                left = step if kept else fade(gap)
                kinds[own] = KEPT if kept else REPEATED
                novelty[own] = float32(0) if kept else min(gap / float32(rest), float32(1))
                tie.last, tie.lag = now, gap + tie.lag * (tie.contacts - float32(1)) / tie.contacts
                tie.contacts = tie.contacts * left + float32(1)
                tie.traffic = tie.traffic * left + weight
        for entry in range(uint64(start), uint64(stop)):
            sieve[uint32(entries[entry]) & mask] = 0
            if kinds[entry] == NEW:
                weight = weights[entry] if len(weights) else float32(1)
                kinds[entry], novelty[entry] = NEW if weight else IGNORED, weight > 0
                if weight:
                    at = uint64(row.start + row.length)
                    codes[at], tie = entries[entry], ties[at]
                    tie.last, tie.lag, tie.contacts, tie.traffic = now, 0, 1, weight
                    row.length, row.incoming = row.length + 1, row.incoming + (entries[entry] & 1)
        added += row.length
    return added


@kernel
def disown(
    nodes: np.ndarray, gone: np.ndarray, rows: np.ndarray, codes: np.ndarray, ties: np.ndarray
) -> None:
    """Expire these nodes' ties to the slots in the mask `gone`."""
    for node in nodes:
        for at in span_of(rows[node]):
            if gone[codes[at] >> 1]:
                ties[at].last = -np.inf
