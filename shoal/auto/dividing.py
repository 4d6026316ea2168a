"""The search for communities within each of some scopes: propose, polish, merge."""

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.arrays import ranks, renumber
from shoal.algorithms.graph import Graph, allocate
from shoal.algorithms.jit import kernel
from shoal.algorithms.static.descent import descend
from shoal.algorithms.static.draws import seeded
from shoal.algorithms.static.moves import move_nodes
from shoal.auto.constants import C
from shoal.auto.description import Blocks, Kind, summed
from shoal.auto.faint import TRIES, spectral_proposals
from shoal.auto.frozen import CLASSES, ENTRY, Frozen
from shoal.auto.merging import Doubts, merged
from shoal.auto.posterior import BELIEF, infer
from shoal.state.stored import grown

# The pull of a proposal that weighs all ties alike.
EVEN = np.ones((CLASSES, CLASSES), np.float32)
# With more parts than this, Louvain may have met its limit of resolution.
MANY = 32
# Sweeps end once a smaller share of the nodes moves.
SETTLED = 0.005


class Division(NamedTuple):
    """Each node's part, as the `label` of a belief; and for each scope, the nats that they save."""

    beliefs: np.ndarray
    saved: np.ndarray
    work: int = 0
    """About how many entries the search read."""


def divide(
    frozen: Frozen,
    scopes: np.ndarray,
    kind: Kind,
    pull: np.ndarray,
    keen: np.ndarray,
    seed: int,
    known: np.ndarray | None = None,
    futile: int = 0,
) -> Division:
    """The best parts found in each scope, from the ties within it. Where none save anything, the
    scope is one part. In the scopes of the mask `keen`, faint structure is sought too.
    `known` parts, with -1 where there are none, are tried first. After some `futile` searches in a
    row, faint structure is screened with the likeliest number of parts alone."""
    inner, best = within(frozen, scopes), Division(certain(scopes), np.full(len(keen), C.margin))
    kind = kind._replace(share=1.0)
    blocks = _proposed(inner, scopes, kind, pull, seed)
    # One close part may lie among many that chance has made.
    close = grown(blocks.saved_alone(), len(keen)) > C.margin
    hopeful = keen | close | _hopeful(blocks, len(keen))
    work = 0
    if known is not None:
        work = _try(best, blocks, known, scopes)
        # A proposal with as many parts as that would be polished into much the same.
        counts = np.bincount(scopes_of(compacted(best.beliefs)["label"], scopes))
        hopeful &= keen | (counts != np.bincount(blocks.scopes))
    work += _try(best, blocks, np.where(hopeful[scopes], blocks.labels, np.int32(-1)), scopes)
    if (faint := keen & (best.saved < (1 - C.refund) * np.bincount(scopes))).any():
        for more in [[0]] * (futile >= TRIES) + [range(TRIES)]:
            before = best.saved.copy()
            for parts in spectral_proposals(inner, scopes, np.flatnonzero(faint), more, seed):
                work += _try(best, blocks, parts, scopes)
            if not (faint := best.saved > before).any():
                break
    return Division(compacted(best.beliefs), best.saved * (best.saved > C.margin), work)


def _proposed(inner: Frozen, scopes: np.ndarray, kind: Kind, pull: np.ndarray, seed: int) -> Blocks:
    """Louvain's parts. It joins small communities of a large scope, so where it has found many
    clear ones it runs again, at the resolution at which modularity is their likelihood."""
    graph, count = graph_of(inner, pull), int(scopes.max()) + 1
    parts = cluster(graph, scopes, seed, 1.0)
    blocks = Blocks.of(inner, parts, kind, scopes_of(parts, scopes))
    if not (again := np.bincount(blocks.scopes, blocks.sizes > 0, count) > MANY).any():
        return blocks
    saved, resolutions = _saved(blocks, count), blocks.resolutions()
    if not (again := again & (saved > 0) & (resolutions > C.change)).any():
        return blocks
    new = cluster(graph, scopes, seed, np.where(again, resolutions, 1))
    finer = blocks.relabelled(new, scopes_of(new, scopes))
    if (better := again & (_saved(finer, count) > saved)).all() or not better.any():
        return finer if better.any() else blocks
    new = ranks(np.where(better[scopes], new + inner.n, parts))
    return blocks.relabelled(new, scopes_of(new, scopes))


def _try(best: Division, blocks: Blocks, parts: np.ndarray, scopes: np.ndarray) -> int:
    """Polish the parts proposed for some scopes, and keep them where they are the best yet.
    `blocks` is any labelling of all the scopes' ties."""
    if parts.max() < 0:
        return 0
    if parts.min() < 0:
        inner = within(blocks.frozen, np.where(parts < 0, parts, scopes))
        blocks = Blocks.of(inner, parts, blocks.kind, scopes_of(parts, scopes))
    elif not np.array_equal(parts, blocks.labels):
        blocks = blocks.relabelled(parts, scopes_of(parts, scopes))
    found = polished(blocks, scopes)
    found.saved[found.saved < best.saved + C.margin * (best.saved > C.margin)] = 0
    better, shift = (found.saved > best.saved)[scopes], best.beliefs["label"].max() + 1
    for field in ("label", "rival"):
        found.beliefs[field] += np.where(found.beliefs[field] >= 0, shift, 0)
    best.beliefs[better] = found.beliefs[better]
    np.maximum(best.saved, found.saved, out=best.saved)
    return found.work


def polished(blocks: Blocks, scopes: np.ndarray, merging: bool = True) -> Division:
    """Alternate belief propagation with merges, while they change anything. Parts that are not
    hopeful after one sweep get no more."""
    beliefs, count, work = certain(blocks.labels, 0.8), int(scopes.max()) + 1, 0
    while True:
        for sweep in range(C.sweeps):
            before, work = blocks.labels, work + len(blocks.frozen.entries) // 2
            infer(blocks.frozen, beliefs, beliefs, blocks.model(), beliefs, doubted=True)
            blocks = blocks.relabelled(members(beliefs), blocks.scopes)
            settled = np.count_nonzero(before != blocks.labels) < SETTLED * len(scopes)
            if settled or not (sweep or _hopeful(blocks, count).any()):
                break
        if not merging:
            break
        fewer, groups = merged(blocks, blocks.scopes, Doubts.of(beliefs))
        if fewer is blocks:
            break
        blocks, beliefs = fewer, regrouped(beliefs, groups)
    # The beliefs handed back are given everyone else's label, as a refund needs them.
    given, found = certain(blocks.labels), beliefs.copy()
    infer(blocks.frozen, given, given, blocks.model(), found, doubted=True)
    same = found["label"] == beliefs["label"]
    beliefs["sure"], beliefs["doubt"] = (
        np.where(same, found["sure"], 0.5),
        np.where(same, found["doubt"], 0.5),
    )
    beliefs["rival"] = np.where(same, found["rival"], found["label"])
    saved = _saved(blocks, count) + refunds_of(beliefs, scopes, blocks.naming(blocks.scopes, count))
    return Division(beliefs, saved * (summed(blocks.sizes > 0, blocks.scopes, count) > 1), work)


def refunds_of(beliefs: np.ndarray, scopes: np.ndarray, naming: np.ndarray) -> np.ndarray:
    """What each scope gets back of its `naming` for labels in doubt, less the cost of its hubs."""
    hubs, labels = beliefs["hub"] > 0.5, beliefs["label"] + 1
    doubts = np.bincount(labels, -np.log(np.maximum(beliefs["sure"], 0.1)) * ~hubs)[1:]
    homes, most = scopes_of(beliefs["label"], scopes), np.zeros(len(naming))
    np.maximum.at(most, homes, doubts)
    # Doubt goes both ways. Around a few whom chance has made close, it is all on the outside.
    total = summed(doubts, homes, len(naming))
    total = np.minimum(total, C.change * (total - most))
    return np.minimum(total, C.refund * naming) + np.log(C.odd) * summed(hubs, scopes, len(naming))


def cluster(
    graph: Graph, scopes: np.ndarray, seed: int, resolutions: np.ndarray | float
) -> np.ndarray:
    """Louvain's communities in each scope, whose ties must all be within it."""
    degrees, labels, state = np.zeros(graph.n), np.arange(graph.n, dtype=np.int32), seeded(seed)
    if len(graph.indices):
        degrees = graph.degrees()
        volumes = np.maximum(np.bincount(scopes, degrees), 1e-9)
        volumes = volumes / resolutions
        typical = float(np.average(volumes[scopes], weights=degrees))
        masses = degrees * np.sqrt(typical / volumes)[scopes]
        move_nodes(graph, masses, labels, masses.sum() / typical, state)
        descend(graph, masses, labels, masses.sum() / typical, state)
    # A node without ties joins its scope's busiest node.
    if len(alone := np.flatnonzero(degrees == 0)):
        busiest, order = np.empty(scopes.max() + 1, int), np.argsort(degrees, kind="stable")
        busiest[scopes[order]] = order
        labels[alone] = labels[busiest[scopes[alone]]]
    renumber(labels)
    return labels


def graph_of(inner: Frozen, pull: np.ndarray) -> Graph:
    """Ties among the frozen nodes, weighted by their classes. A pair may be there twice."""
    graph = allocate(0, len(inner.entries))
    _weigh(inner.entries, pull.astype(np.float32), graph.indices, graph.weights)
    return graph._replace(indptr=inner.starts)


def within(frozen: Frozen, scopes: np.ndarray) -> Frozen:
    """The ties whose ends share a scope other than -1."""
    if not scopes.any() and frozen.entries["other"].min(initial=0) >= 0:
        return frozen
    inner = Frozen(np.zeros_like(frozen.starts), np.empty(len(frozen.entries) + 1, ENTRY))
    _keep_within(*frozen, scopes.astype(np.int32, copy=False), *inner)
    return inner._replace(entries=inner.entries[: inner.starts[-1]])


def scopes_of(parts: np.ndarray, scopes: np.ndarray) -> np.ndarray:
    """The scope of each part, given both for each node."""
    found = np.zeros(parts.max(initial=0) + 2, int)
    found[parts] = scopes
    return found[:-1]


def certain(labels: np.ndarray, sure: np.ndarray | float = 1.0) -> np.ndarray:
    """Beliefs that hold these labels."""
    beliefs = np.zeros(len(labels), BELIEF)
    beliefs["label"], beliefs["rival"], beliefs["sure"] = labels, -1, sure
    return beliefs


def members(beliefs: np.ndarray) -> np.ndarray:
    """The labels, with -1 for hubs."""
    return np.where(beliefs["hub"] > 0.5, np.int32(-1), beliefs["label"])


def regrouped(beliefs: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The beliefs with their labels mapped. Doubt within a group becomes belief in it."""
    beliefs, groups = beliefs.copy(), np.append(groups, -1)
    beliefs["label"], beliefs["rival"] = groups[beliefs["label"]], groups[beliefs["rival"]]
    same = np.flatnonzero(beliefs["label"] == beliefs["rival"])
    beliefs["sure"][same] += beliefs["doubt"][same]
    beliefs["rival"][same], beliefs["doubt"][same] = -1, 0
    return beliefs


def compacted(beliefs: np.ndarray) -> np.ndarray:
    """The beliefs with their labels numbered from 0 without gaps."""
    size = max(beliefs["label"].max(), beliefs["rival"].max()) + 2
    used = np.bincount(beliefs["label"] + 1, minlength=size)[1:] > 0
    return regrouped(beliefs, np.where(used, used.cumsum() - 1, -1))


def _hopeful(blocks: Blocks, count: int) -> np.ndarray:
    """In which scopes the parts earn more of their labels' cost than they would in noise."""
    return _saved(blocks, count) > (C.hope - 1) * blocks.naming(blocks.scopes, count)


def _saved(blocks: Blocks, count: int) -> np.ndarray:
    return grown(blocks.saved(), count)


@kernel
def _keep_within(
    starts: np.ndarray, entries: np.ndarray, scopes: np.ndarray, ends: np.ndarray, kept: np.ndarray
) -> None:
    size = uint64(0)
    for node, scope in enumerate(scopes):
        for at in range(uint64(starts[node]), uint64(starts[node + (scope >= 0)])):
            kept[size], other = entries[at], entries[at].other
            size += uint64((other >= 0) & (scopes[uint32(max(other, 0))] == scope))
        ends[node + 1] = size


@kernel
def _weigh(entries: np.ndarray, pull: np.ndarray, others: np.ndarray, weights: np.ndarray) -> None:
    for at, entry in enumerate(entries):
        others[at], weights[at] = entry.other, pull[entry.contacts, entry.weight]
