"""What a snapshot's news says at a glance: whose label is in doubt, and who has a burst of ties."""

import math
from functools import reduce
from operator import add

import numpy as np
from numpy import float32, uint32, uint64

from shoal.algorithms.approximate import exp, log
from shoal.algorithms.hashing import AHEAD
from shoal.algorithms.jit import kernel, prefetch
from shoal.algorithms.scratch import scratch
from shoal.algorithms.threads import spread
from shoal.auto.constants import C
from shoal.auto.rows import ENDED, IGNORED, NEW
from shoal.auto.shards import Shard

WATCH = np.dtype(
    [
        ("joined", "f8"),  # The clock when the node first had a tie, or 0.
        ("labelled", "f8"),  # The clock when it got its label.
        ("bursting", "f8"),  # The clock when `burst` was last brought up to date.
        ("burst", "f4"),  # Its new ties that its label does not explain, faded over `C.burst`.
        ("surprise", "f4"),  # By how many standard errors that is more than usual.
        ("unread", "f4"),  # Its contacts since its posterior was last worked out.
        ("proof", "f4"),  # Its novelty with its community since it got there, less with the last.
        ("before", "i4"),  # The last label that it had for long.
        ("jumped", "?"),  # Whether it left that by a move of its own.
    ],
    align=True,
)
HEARD = np.dtype(
    [
        (name, "f4")
        for name in (
            "count",  # A node's entries in a snapshot,
            "away",  # those that lead out of its community,
            "new",  # those that are new ties,
            "strange",  # and those that are both.
            "news",  # Their novelty,
            "lead",  # that with its community less that with the strongest rival,
            "proof",  # and the same less that with its last one.
        )
    ]
)
DOUBTED, BURSTING, SURER = 1, 2, 4
# A node's records are fetched this many nodes before its turn.
NEXT = 8
# Novelty is tallied in whole parts, so that the sum is the same on any number of threads or shards.
UNIT = 1024
# A row is read again only after contacts of this share of its length, so that long ones stay cheap.
LEAST_NEWS, LEAST_HUB_NEWS = 1 / 64, 1 / 4


def listen(
    shard: Shard, nodes: np.ndarray, communities: int, census: float
) -> tuple[np.ndarray, np.ndarray]:
    """What each node of a shard's snapshot has `HEARD`, and the tallies of `_hear`."""
    _, starts, entries, _ = shard.snapshot
    heard, known = scratch(len(nodes), HEARD), shard.known
    given = entries, shard.kinds, shard.novelty, known.numbers, known.watches
    rows = shard.arena.rows
    shard.rest()

    def part(start: int, stop: int) -> np.ndarray:
        votes, tallies = np.zeros(communities + 1, np.float32), np.zeros((IGNORED + 2, 2), int)
        own = nodes[start:stop], starts[start : stop + 1]
        _hear(*own, *given, rows, census, votes, tallies, heard[start:stop])
        return tallies

    return heard, reduce(add, spread(part, len(nodes), len(entries) + 4 * len(nodes)))


@kernel
def _hear(
    nodes: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    kinds: np.ndarray,
    novelty: np.ndarray,
    labels: np.ndarray,
    watches: np.ndarray,
    rows: np.ndarray,
    census: float,
    votes: np.ndarray,
    tallies: np.ndarray,
    heard: np.ndarray,
) -> None:
    """Also count the entries by kind and by whether they are inside; the last row of `tallies` has
    their novelty. A contact is at least as novel as `census`. `votes` is room for a node's novelty
    with each community, in which an edge that ends counts against: in full only if it was one of a
    few, since a margin rests on the latest edges and not on all."""
    last, least = uint64(len(entries) - 1), float32(census)
    for place, node in enumerate(nodes):
        soon = nodes[min(place + NEXT, len(nodes) - 1)]
        prefetch(labels, soon)
        prefetch(watches, soon)
        own, sums, total, rival = labels[node], heard[place], float32(0), float32(0)
        span, away, new, strange = range(uint64(starts[place]), uint64(starts[place + 1])), 0, 0, 0
        for at in span:
            prefetch(labels, entries[min(at + uint64(AHEAD), last)] >> 1)
            theirs, kind = labels[uint32(entries[at] >> 1)], kinds[at]
            weight, apart = max(novelty[at], least), theirs != own
            tallies[kind, uint32(not apart)] += 1
            vote = weight
            if kind == ENDED:
                vote = -float32(C.shrinkage / max(rows[node].length, C.shrinkage))
            votes[uint32(theirs + 1)] += vote
            total, away = total + weight, away + apart
            new, strange = new + (kind == NEW), strange + (apart & (kind == NEW))
        sums.count, sums.news = starts[place + 1] - starts[place], total
        sums.away, sums.new, sums.strange = away, new, strange
        home, inside = votes[own + 1], max(votes[own + 1], float32(0))
        sums.proof = home - votes[watches[node].before + 1]
        if own >= 0:
            tallies[IGNORED + 1, 0] += int(UNIT * (total - abs(votes[0]) - inside))
            tallies[IGNORED + 1, 1] += int(UNIT * inside)
        votes[own + 1] = 0
        for at in span:
            theirs = uint32(labels[uint32(entries[at] >> 1)] + 1)
            rival, votes[theirs] = max(rival, votes[theirs]), 0
        sums.lead = home - rival


@kernel(brief=True)
def add_news(nodes: np.ndarray, news: np.ndarray, labels: np.ndarray, records: np.ndarray) -> float:
    """Add each node's novelty to its community's record. Returns the total."""
    total = 0.0
    for place, node in enumerate(nodes):
        total += news[place]
        if labels[node] >= 0:
            records[labels[node]].news += news[place]
            records[labels[node]].unsearched += news[place]
    return total


@kernel
def heed(
    nodes: np.ndarray,
    heard: np.ndarray,
    labels: np.ndarray,
    confidence: np.ndarray,
    beliefs: np.ndarray,
    watches: np.ndarray,
    rows: np.ndarray,
    rates: np.ndarray,
    horizon: float,
    now: float,
    ceiling: float,
    standing: float,
    noise: float,
    breaking: float,
    news: np.ndarray,
    flags: np.ndarray,
) -> None:
    """Lower each node's margin by a bound on what its news can say against its label, and flag it.

    Also writes each node's novelty. Good news raises the confidence of the rest. Marks can say
    about `noise` nats each, and a contact elsewhere can break a habit by `breaking` more. A
    margin is at most the `ceiling`, which is the cost of a move, and what `standing` edges say.
    """
    for place, node in enumerate(nodes):
        soon = nodes[min(place + NEXT, len(nodes) - 1)]
        prefetch(watches, soon)
        prefetch(beliefs, soon)
        prefetch(rows, soon)
        prefetch(labels, soon)
        prefetch(confidence, soon)
        own, watch, belief, sums = labels[node], watches[node], beliefs[node], heard[place]
        watch.joined = watch.joined or now
        young = now - watch.joined < C.burst or own < 0 or rates[own].prior > 1 - 1e-6
        count, length = sums.count, rows[node].length
        news[place], flags[place] = sums.news, 0
        watch.unread, watch.proof = watch.unread + count, watch.proof + sums.proof
        if own < 0:
            flags[place] = DOUBTED
        else:
            support = log(max(rates[own].ratio, float32(1)))
            gain = sums.lead * support
            gain -= noise * math.sqrt(count) + breaking * max(
                2.0 * float(sums.away) - float(count), 0.0
            )
            most = ceiling + standing * length * rates[own].inside * support
            belief.margin = min(belief.margin, most) + gain
            if belief.margin < (C.sure if gain <= 0 else C.sure / 2):
                least = LEAST_HUB_NEWS if belief.hub > 0.5 else LEAST_NEWS
                flags[place] = DOUBTED * (watch.unread >= least * length)
            elif gain > 0 and belief.hub < 0.5:
                was = belief.sure
                against = (1 - was) / max(was, 1e-9) * exp(-min(gain, 60))
                sure = 1 / (1 + max(against, exp(-min(belief.margin, ceiling))))
                confidence[node] = belief.sure = max(was, sure)
                belief.doubt = min(belief.doubt, 1 - belief.sure)
                flags[place] = SURER * (belief.sure > was)
        if burst := sums.new if young else sums.strange:
            watch.burst = watch.burst * exp(max((watch.bursting - now) / C.burst, -60)) + burst
            watch.bursting, usual = now, 0.0
            if now - watch.joined >= C.burst:
                usual = max(length - watch.burst, 0) * C.burst / (now - max(watch.joined, horizon))
                usual *= 1 if young else exp(-rates[own].penalty[0])
            watch.surprise = (watch.burst - usual - 1.5) / math.sqrt(usual + 1e-9)
            flags[place] |= BURSTING * (watch.surprise > C.surprise)
