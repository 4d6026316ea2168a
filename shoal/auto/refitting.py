"""A fresh search of the whole graph, for what no split or merge leads to, and for a given k."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array

from shoal.algorithms.arrays import ranks, renumber
from shoal.algorithms.connectivity import components
from shoal.algorithms.lineage import trace
from shoal.auto.constants import C
from shoal.auto.description import Blocks, Kind, MarkSample, summed
from shoal.auto.dividing import (
    EVEN,
    Division,
    certain,
    cluster,
    compacted,
    divide,
    graph_of,
    polished,
    within,
)
from shoal.auto.frozen import CLASSES, RECENT_BIN, Frozen
from shoal.auto.merging import merged, strangers
from shoal.auto.reader import Reader
from shoal.auto.shards import Shard
from shoal.auto.sums import TIES

# A tie pulls more for each class of contacts, even before marks are known to tell.
HABITUAL = EVEN * np.maximum(np.arange(CLASSES) - CLASSES // 3 + 3, 1)[:, None]


class Refit(NamedTuple):
    labels: np.ndarray
    evidence: float
    inside: np.ndarray
    """The share of each community's ties' ends that lead inside it."""
    marks: MarkSample


def refitting(
    shard: Shard,
    reader: Reader,
    slots: np.ndarray,
    labels: np.ndarray,
    futile: int,
    kind: Kind,
    pull: np.ndarray,
    *given: Any,
) -> tuple[int, Refit | None]:
    """The entries of all the active nodes, and what `refit` makes of them."""
    frozen = reader.reviewed_ties(shard, slots)
    every = proposals(pull)
    # After as many fruitless searches, they take turns to screen for all.
    for tries in [[every[futile % len(every)]]] * (futile >= len(every)) + [every]:
        if not (found := refit(frozen, labels, tries, kind, pull, *given)):
            return len(frozen.entries), None
        new, gain = found
    blocks = Blocks.of(frozen, new, kind)
    return len(frozen.entries), Refit(new, gain, blocks.inside_shares(), blocks.mark_sample())


def proposals(pull: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Each is Louvain with some pull and resolution."""
    return [(pull, 1.0), (pull, C.change), (HABITUAL, 2.0), (HABITUAL, C.change)]


def refit(
    frozen: Frozen,
    labels: np.ndarray,
    tries: Sequence[tuple[np.ndarray, float]],
    kind: Kind,
    pull: np.ndarray,
    k: int | None,
    seed: int,
    price: float,
    keen: bool = False,
) -> tuple[np.ndarray, float] | None:
    """Labels that are better than these, from some of the `proposals`, and by how many nats. Moving
    a node has a `price` for each of its ties, so that two descriptions of about the same length do
    not take turns. If the search is `keen`, eigenvectors propose too."""
    whole, count = np.zeros(frozen.n, np.int32), int(labels.max()) + 1
    kind = kind._replace(habits=False)
    k = k and min(k, frozen.n)
    found = [
        _with_count(frozen, kind, weights, resolution, k, seed)
        if k
        else polished(
            Blocks.of(frozen, cluster(graph_of(frozen, weights), whole, seed, resolution), kind),
            whole,
        )
        for weights, resolution in tries
    ]
    if k != 1 and (k or keen):
        faint = divide(frozen, whole, kind, pull, np.ones(1, bool), seed)
        found += [faint] * int(not k or faint.beliefs["label"].max() + 1 == k)
    best = max(found, key=lambda division: division.saved[0])
    blocks = Blocks.of(frozen, new := best.beliefs["label"].copy(), kind)
    if not k and not (kept := blocks.sound(blocks.sizes.max())[new]).all():
        best = _kept(frozen, np.where(kept, new, np.int32(blocks.sizes.argmax())), kind)
    new = compacted(best.beliefs)["label"] if best.saved[0] > 0 or k else whole
    if k and count != k:
        return new, max(float(best.saved[0]), 0.0)
    if new.max() + 1 == count and not _spans(labels, new):  # They are the same.
        return None
    gain = float(max(best.saved[0], -np.inf if k else 0) - _kept(frozen, labels, kind).saved[0])
    continues, _, destinations = trace(labels, new, count, int(new.max()) + 1)
    degrees = np.diff(frozen.starts)
    if gain <= C.margin + price * np.fmax(degrees, degrees.mean())[continues[new] != labels].sum():
        return None
    if k:
        return new, gain
    pieces = components(graph_of(frozen, EVEN))
    if _spans(new, pieces) > _spans(labels, pieces):
        return None
    if _joins_strangers(Blocks.of(frozen, labels, kind), destinations):
        return None
    recent = frozen.only(frozen.entries["last"] <= RECENT_BIN)
    # What the recent ties belie is outdated, and what they alone show is a change: a review's work.
    lately, overall = (
        _fit(each, new, kind) - _fit(each, labels, kind) for each in (recent, frozen)
    )
    due = overall * len(recent.entries) / len(frozen.entries)
    sudden = lately > max(due, 0) / C.mingle + C.margin and _nested(labels, new)
    return (new, gain) if lately > -C.margin and not sudden else None


def _joins_strangers(blocks: Blocks, destinations: np.ndarray) -> bool:
    groups = ranks(np.where(destinations < 0, -1 - np.arange(len(destinations)), destinations))
    ties, largest = blocks.inside[:, TIES], np.zeros(groups.max() + 1)
    np.maximum.at(largest, groups, ties)
    inside = summed(ties, groups)
    return bool(strangers(blocks.joined(groups).inside[:, TIES] - inside, inside - largest).any())


def _nested(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether splits alone, or merges alone, account for most of the difference."""
    table = coo_array((np.ones(len(first)), (first, second))).tocsr()
    fewer, more = sorted(len(first) - table.max(axis=axis).sum() for axis in (0, 1))
    return bool(C.change * fewer < more)


def _spans(labels: np.ndarray, pieces: np.ndarray) -> int:
    """How many more pieces of communities there are than communities."""
    return len(np.unique(labels.astype(np.int64) << 32 | pieces)) - len(np.unique(labels))


def _fit(frozen: Frozen, labels: np.ndarray, kind: Kind) -> float:
    """The nats that labels save, if they come free."""
    blocks = Blocks.of(frozen, labels, kind)
    return float(blocks.saved()[0] + blocks.naming(blocks.scopes, 1)[0])


def _with_count(
    frozen: Frozen, kind: Kind, pull: np.ndarray, resolution: float, k: int, seed: int
) -> Division:
    """Divide finely enough, then merge down to k communities."""
    parts = cluster(graph_of(frozen, pull), np.zeros(frozen.n, np.int32), seed, resolution)
    while (count := parts.max() + 1) < k:
        # Halve the largest parts, as far as may be between the communities within them.
        finer, sizes = (
            cluster(graph_of(within(frozen, parts), pull), parts, seed, 1.0),
            np.bincount(parts),
        )
        chosen = np.argsort(-sizes, kind="stable")[: k - count]
        for number, part in enumerate(chosen[2 * sizes[chosen] > sizes.max()], count):
            nodes = np.flatnonzero(parts == part)
            parts[nodes[np.argsort(finer[nodes], kind="stable")[len(nodes) // 2 :]]] = number
    blocks = Blocks.of(frozen, parts, kind)
    labels = merged(blocks, blocks.scopes, most=k)[0].labels
    return _kept(frozen, labels, kind)


def _kept(frozen: Frozen, labels: np.ndarray, kind: Kind) -> Division:
    """The labels after polishing, or as they are if that would empty a community."""
    labels, whole = labels.copy(), np.zeros(frozen.n, np.int32)
    count, blocks = renumber(labels), Blocks.of(frozen, labels, kind)
    found = polished(blocks, whole, merging=False)
    if np.bincount(found.beliefs["label"], minlength=count).min() > 1:
        return found
    return Division(certain(labels), blocks.saved())
