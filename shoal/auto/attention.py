"""What a snapshot's news says at a glance: whose label is in doubt, and who has a burst of ties."""

import math

import numpy as np
from numpy import float32, uint32, uint64

from shoal.algorithms.approximate import exp, log
from shoal.algorithms.hashing import AHEAD
from shoal.algorithms.jit import kernel, prefetch
from shoal.auto.constants import C
from shoal.auto.rows import ENDED, IGNORED, NEW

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
DOUBTED, BURSTING = 1, 2
# Novelty is tallied in whole parts, so that the sum is the same on any number of threads.
UNIT = 1024
# A row is read again only after contacts of this share of its length, so that long ones stay cheap.
LEAST_NEWS, LEAST_HUB_NEWS = 1 / 64, 1 / 4


@kernel
def glance(
    nodes: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    kinds: np.ndarray,
    novelty: np.ndarray,
    labels: np.ndarray,
    confidence: np.ndarray,
    beliefs: np.ndarray,
    watches: np.ndarray,
    rows: np.ndarray,
    rates: np.ndarray,
    horizon: float,
    now: float,
    census: float,
    ceiling: float,
    noise: float,
    breaking: float,
    votes: np.ndarray,
    tallies: np.ndarray,
    news: np.ndarray,
    flags: np.ndarray,
) -> None:
    """Lower each node's margin by a bound on what its news can say against its label, and flag it.

    Also writes each node's novelty, and counts the entries by kind and by whether they are inside;
    the last row of `tallies` has their novelty. Good news raises the confidence of the rest.
    A contact is at least as novel as `census`; marks can say about `noise` nats each, and a
    contact elsewhere can break a habit by `breaking` more.
    """
    last = uint64(len(entries) - 1)
    for place, node in enumerate(nodes):
        own, watch, belief = labels[node], watches[node], beliefs[node]
        span = range(uint64(starts[place]), uint64(starts[place + 1]))
        watch.joined = watch.joined or now
        young = now - watch.joined < C.burst or own < 0 or rates[own].prior > 1 - 1e-6
        total = home = away = rival = burst = known = proof = float32(0)
        for at in span:
            prefetch(labels, entries[min(at + uint64(AHEAD), last)] >> 1)
            theirs, kind = labels[uint32(entries[at] >> 1)], kinds[at]
            weight = max(novelty[at], float32(census)) * float32(kind != IGNORED)
            inside = theirs == own
            tallies[kind, uint32(inside)] += 1
            known += weight * float32(theirs >= 0)
            proof += weight * (float32(inside) - float32(theirs == watch.before))
            total += weight
            away += float32(not inside)
            home += weight * float32(inside) * (float32(-1) if kind == ENDED else float32(1))
            burst += float32((kind == NEW) & (young | (not inside)))
            votes[uint32(theirs + 1)] += weight * float32(not inside)
        for at in span:
            theirs = uint32(labels[uint32(entries[at] >> 1)] + 1)
            rival, votes[theirs] = max(rival, votes[theirs]), 0
        count, length = float32(starts[place + 1] - starts[place]), rows[node].length
        news[place], flags[place] = total, 0
        watch.unread, watch.proof = watch.unread + count, watch.proof + proof
        if own < 0:
            flags[place] = DOUBTED
        else:
            tallies[IGNORED + 1, 0] += int(UNIT * (known - home * (home > 0)))
            tallies[IGNORED + 1, 1] += int(UNIT * home * (home > 0))
            gain = (home - rival) * log(max(rates[own].ratio, float32(1)))
            gain -= noise * math.sqrt(count) + breaking * max(2.0 * float(away) - float(count), 0.0)
            belief.margin = min(belief.margin, ceiling) + gain
            if belief.margin < (C.sure if gain <= 0 else C.sure / 2):
                least = LEAST_HUB_NEWS if belief.hub > 0.5 else LEAST_NEWS
                flags[place] = DOUBTED * (watch.unread >= least * length)
            elif gain > 0 and belief.hub < 0.5:
                sure = 1 / (1 + exp(-min(belief.margin, ceiling)))
                confidence[node] = belief.sure = max(belief.sure, sure)
                belief.doubt = min(belief.doubt, 1 - belief.sure)
        if burst:
            watch.burst = watch.burst * exp(max((watch.bursting - now) / C.burst, -60)) + burst
            watch.bursting, usual = now, 0.0
            if now - watch.joined >= C.burst:
                usual = max(length - watch.burst, 0) * C.burst / (now - max(watch.joined, horizon))
                usual *= 1 if young else exp(-rates[own].penalty[0])
            watch.surprise = (watch.burst - usual - 1.5) / math.sqrt(usual + 1e-9)
            flags[place] |= BURSTING * (watch.surprise > C.surprise)
