"""A fresh search of the whole graph, for what no split or merge leads to, and for a given k."""

import numpy as np

from shoal.algorithms.connectivity import components
from shoal.algorithms.graph import renumber
from shoal.algorithms.lineage import trace
from shoal.auto.constants import C
from shoal.auto.description import Blocks, Kind
from shoal.auto.dividing import (
    EVEN,
    Division,
    certain,
    cluster,
    compacted,
    divide,
    graph_of,
    polished,
)
from shoal.auto.frozen import CLASSES, RECENT_BIN, Frozen
from shoal.auto.merging import merged

# A tie pulls more for each class of contacts, even before marks are known to tell.
HABITUAL = EVEN * np.maximum(np.arange(CLASSES) - CLASSES // 3 + 3, 1)[:, None]


def refit(
    frozen: Frozen, labels: np.ndarray, kind: Kind, pull: np.ndarray, k: int | None, seed: int
) -> tuple[np.ndarray, float] | None:
    """Labels that are better than these, and by how many nats. Moving a node has a price, so
    that two descriptions of about the same length do not take turns."""
    whole, count = np.zeros(frozen.n, np.int32), int(labels.max()) + 1
    kind = kind._replace(habits=False)
    k = k and min(k, frozen.n)
    tries = [(pull, 1.0), (pull, C.change), (HABITUAL, 1.0), (HABITUAL, C.change)]
    found = [
        _with_count(frozen, kind, weights, resolution, k, seed)
        if k
        else polished(
            Blocks(frozen, cluster(frozen, whole, weights, seed, resolution), kind), whole
        )
        for weights, resolution in tries
    ]
    if k and k > 1:
        faint = divide(frozen, whole, kind, pull, np.ones(1, bool), seed)
        found += [faint] * int(faint.beliefs["label"].max() + 1 == k)
    best = max(found, key=lambda division: division.saved[0])
    new = compacted(best.beliefs)["label"] if best.saved[0] > 0 or k else whole
    if k and count != k:
        return new, max(float(best.saved[0]), 0.0)
    gain = float(max(best.saved[0], -np.inf if k else 0) - _kept(frozen, labels, kind).saved[0])
    continues = trace(labels, new, count, int(new.max()) + 1).continues
    alike = len(continues) == count and (continues >= 0).all() and not k
    better = gain > C.margin + C.inertia * len(frozen.entries) / frozen.n * np.count_nonzero(
        continues[new] != labels
    )
    if alike or not better:
        return None
    recent = frozen.only(frozen.entries["last"] <= RECENT_BIN)
    pieces = components(graph_of(frozen, EVEN))
    joins = _spans(new, pieces) > _spans(labels, pieces) and not k
    # What the recent ties belie is outdated, and what they alone show is a change: a review's work.
    lately, overall = (
        _fit(each, new, kind) - _fit(each, labels, kind) for each in (recent, frozen)
    )
    due = overall * len(recent.entries) / len(frozen.entries)
    steady = k or -C.margin < lately < max(due, 0) / C.mingle + C.margin
    return (new, gain) if steady and not joins else None


def _spans(labels: np.ndarray, pieces: np.ndarray) -> int:
    """How many more pieces of communities there are than communities."""
    return len(np.unique(labels.astype(np.int64) << 32 | pieces)) - len(np.unique(labels))


def _fit(frozen: Frozen, labels: np.ndarray, kind: Kind) -> float:
    """The nats that labels save, if they come free."""
    blocks = Blocks(frozen, labels, kind)
    saved = blocks.saved_over(blocks.joined(blocks.scopes), blocks.scopes)
    return float(saved[0] + blocks.naming(blocks.scopes, 1)[0])


def _with_count(
    frozen: Frozen, kind: Kind, pull: np.ndarray, resolution: float, k: int, seed: int
) -> Division:
    """Divide finely enough, then merge down to k communities."""
    whole = np.zeros(frozen.n, np.int32)
    parts = cluster(frozen, whole, pull, seed, resolution)
    while parts.max() + 1 < k and resolution < frozen.n**2:
        resolution *= 2
        parts = cluster(frozen, whole, pull, seed, resolution)
    if parts.max() + 1 < k:
        parts = np.arange(frozen.n, dtype=np.int32)
    blocks = Blocks(frozen, parts, kind)
    labels = merged(blocks, blocks.scopes, certain(parts), most=k)[0].labels
    return _kept(frozen, labels, kind)


def _kept(frozen: Frozen, labels: np.ndarray, kind: Kind) -> Division:
    """The labels after polishing, or as they are if that would empty a community."""
    labels, whole = labels.copy(), np.zeros(frozen.n, np.int32)
    count, blocks = renumber(labels), Blocks(frozen, labels, kind)
    found = polished(blocks, whole, merging=False)
    if np.bincount(found.beliefs["label"], minlength=count).min() > 1:
        return found
    return Division(certain(labels), blocks.saved_over(blocks.joined(blocks.scopes), blocks.scopes))
