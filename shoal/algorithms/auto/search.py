"""A refit: the partition of the history with the shortest description."""

from collections.abc import Iterator

import numpy as np

from shoal.algorithms.auto.bisection import split
from shoal.algorithms.auto.blocks import Blocks
from shoal.algorithms.auto.evidence import Evidence
from shoal.algorithms.auto.faint import faint_structure
from shoal.algorithms.auto.links import links_of
from shoal.algorithms.auto.propagation import propagate
from shoal.algorithms.graph import Graph
from shoal.algorithms.jit import kernel
from shoal.algorithms.static import cluster
from shoal.algorithms.static.modularity import louvain

# Nats by which another structure must beat the current one, so that labels do not flicker.
MARGIN = 2.0
# Sweeps of belief propagation for a proposal, before and after its communities are merged. These
# only have to rank the proposals: a refit polishes the best again.
FIRST_SWEEPS, SWEEPS = 1, 3
# Louvain's resolution starts at 1 and rises by this factor for as long as that helps.
FINER = 3.0
# Rounds of splitting in one refit: each can double the number of communities.
SPLIT_ROUNDS = 3
# A community takes in any number of others in one round if it is this many times their size.
FAR_LARGER = 3
# A further proposal is made only on a sign that it is needed: the structure is faint, or this
# share of the communities can be split.
COARSE = 0.02
# Structure that saves fewer nats per node than this is faint. If Louvain finds no better, spectral
# clustering is tried.
FAINT = 0.25


def search(current: Blocks, k: int | None, seed: int) -> Blocks:
    """The best of the current labels, one community, and polished proposals; `current` on a tie."""
    evidence = current.evidence
    if k is not None:
        k = min(k, evidence.n)
        found = max(_with_k(evidence, k, seed), key=lambda blocks: (blocks.k == k, blocks.saving))
        return found if current.k != k or found.saving > current.saving + MARGIN else current
    greedy = max(_proposals(evidence, seed), key=lambda blocks: blocks.saving)
    best = max(simplified(current), greedy, key=lambda blocks: blocks.saving)
    if best.saving <= 0:
        best = Blocks(evidence, np.zeros(evidence.n, np.int32))
    for _ in range(SPLIT_ROUNDS):
        labels = split(best, best.parts.sizes > 0, 0.0, seed)
        if labels is None or (finer := _polished(evidence, labels)).saving <= best.saving:
            break
        best = finer
    if greedy.saving < FAINT * evidence.n and (faint := faint_structure(evidence, seed)):
        if faint.k > best.k and best.saving < FAINT * evidence.n:
            return faint
        best = faint if faint.saving > best.saving else best
    return best if best.saving > current.saving + MARGIN else current


def simplified(blocks: Blocks) -> Blocks:
    """Merge communities, then dissolve specks, for as long as that shortens the description."""
    best = blocks
    while blocks.k > 1:
        links, parts = links_of(blocks, blocks.span_support), blocks.parts
        saved = links.lasting - blocks.saved_apart(links.first, links.second, links.weights)
        order = (saved > 0).nonzero()[0]
        if not len(order):
            break
        order = order[np.argsort(-saved[order], kind="stable")]
        into, seen = np.arange(len(parts.sizes), dtype=np.int32), np.zeros(len(parts.sizes), bool)
        _pair_off(links.first[order], links.second[order], parts.sizes, into, seen)
        blocks = Blocks(blocks.evidence, dense(into[blocks.labels]))
        best = blocks if blocks.saving > best.saving else best
    specks = (best.worth() < 0) & (best.parts.sizes > 0)
    if 0 < np.count_nonzero(specks) < best.k:
        labels = np.where(specks[best.labels], np.int32(-1), best.labels)
        fewer = propagate(best.evidence, dense(labels), SWEEPS)[0]
        return fewer if fewer.saving > best.saving else best
    return best


def dense(labels: np.ndarray) -> np.ndarray:
    """Labels renumbered from 0 in order, without gaps; -1 stays."""
    used = np.bincount(labels + 1) > 0
    used[0] = False
    return (used.cumsum(dtype=np.int32) - 1).take(labels + 1)


def _polished(evidence: Evidence, labels: np.ndarray) -> Blocks:
    blocks = propagate(evidence, labels, FIRST_SWEEPS)[0]
    merged = simplified(blocks)
    return merged if merged is blocks else propagate(evidence, merged.labels, SWEEPS)[0]


def _graphs(evidence: Evidence) -> Iterator[Graph]:
    """The onsets; and the long-lasting pairs, where durations differ."""
    yield evidence.graph()
    if (longer := evidence.longer()).any():
        yield evidence.graph(evidence.weights * (longer**2 + 0.01))


def _proposals(evidence: Evidence, seed: int) -> Iterator[Blocks]:
    """Louvain at rising resolutions."""
    for graph in _graphs(evidence):
        resolution, saving = 1.0, -np.inf
        while True:
            labels = louvain(graph, None, seed, resolution, rounds=1)
            yield (blocks := _polished(evidence, labels))
            if blocks.saving <= saving + MARGIN or resolution > evidence.n:
                break
            resolution, saving = resolution * FINER, blocks.saving
            if saving > FAINT * evidence.n:
                finer = split(blocks, blocks.parts.sizes > 0, 0.0, seed)
                if finer is None or finer.max() + 1 - len(blocks.parts.sizes) < COARSE * blocks.k:
                    return


def _with_k(evidence: Evidence, k: int, seed: int) -> Iterator[Blocks]:
    for graph in _graphs(evidence):
        for method in ("leiden", "spectral"):
            labels = cluster(graph, method, k, seed)
            yield Blocks(evidence, labels)
            yield propagate(evidence, labels, FIRST_SWEEPS + SWEEPS)[0]


@kernel
def _pair_off(
    first: np.ndarray, second: np.ndarray, sizes: np.ndarray, into: np.ndarray, seen: np.ndarray
) -> None:
    """Write where each community goes, given links from best to worst. It merges along its best
    link, if that is also the other's best or the other is far larger, and the other stays."""
    for link in range(len(first)):
        large, small = first[link], second[link]
        if sizes[large] < sizes[small]:
            large, small = small, large
        welcome = not seen[large] or sizes[large] >= FAR_LARGER * sizes[small]
        if not seen[small] and welcome and into[large] == large:
            into[small] = large
        seen[large] = seen[small] = True
