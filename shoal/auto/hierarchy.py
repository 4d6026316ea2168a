"""The coarser levels: the same objective, on the ties between the communities below."""

from typing import NamedTuple

import numpy as np

from shoal.algorithms.arrays import by_label, ranks
from shoal.algorithms.graph import Graph
from shoal.algorithms.jit import kernel
from shoal.auto.constants import C
from shoal.auto.description import Blocks, Kind
from shoal.auto.dividing import cluster, scopes_of
from shoal.auto.frozen import MIDDLE, Frozen
from shoal.auto.merging import merged
from shoal.auto.reader import Reader
from shoal.auto.shards import Shard
from shoal.auto.sums import TIES
from shoal.state.levels import MOST_LEVELS

# Of all levels, one is the main one and one may be finer.
MOST_COARSER = MOST_LEVELS - 2


def ranking(
    shard: Shard,
    reader: Reader,
    sample: np.ndarray,
    positions: np.ndarray,
    volumes: np.ndarray,
    kind: Kind,
    known: np.ndarray,
    seed: int,
) -> tuple[int, list[np.ndarray], np.ndarray | None]:
    """The entries of a sample of nodes, the `ancestry` that they show of the communities that have
    these `positions`, and the share of each one's entries that lead to its kin."""
    answers = shard.ask(_crossing, sample, given=(reader, positions, len(volumes)))
    parts, tallies = zip(*answers.results, strict=True)
    frozen, counts = answers.joined(parts), np.sum(tallies, axis=0)
    own, owners = positions[shard.known.profiles["label"]], sample[frozen.owners()]
    between = contracted(owners, frozen.entries, own, len(volumes), kind.arcs)
    if not (
        found := ancestry(between, volumes, kind._replace(simple=False, habits=False), known, seed)
    ):
        return int(counts.sum()), found, None
    own, other = own[owners], own[frozen.entries["other"]]
    kin = np.bincount(own, found[0][own] == found[0][other], len(volumes))
    return int(counts.sum()), found, kin / np.maximum(counts[1:], 1)


def _crossing(
    shard: Shard, slots: np.ndarray, reader: Reader, positions: np.ndarray, count: int
) -> tuple[Frozen, np.ndarray]:
    """Some nodes' ties between two communities, and all their entries in none and then in each.
    Ties from before either end left by a move of its own are left out. Those from before a birth
    or a split still say where the new community belongs."""
    every, known = reader._replace(scale=reader.scale._replace(moves=False)), shard.known
    frozen = every.local_ties(shard, slots, np.zeros(len(slots)))
    kept, counts = np.empty(len(frozen.entries), bool), np.zeros(count + 1, int)
    since, groups = (
        known.profiles["since"] * known.watches["jumped"],
        positions[known.profiles["label"]],
    )
    _find_crossing(*frozen, slots, groups, since, reader.scale.now - MIDDLE, kept, counts)
    return frozen.only(kept), counts


@kernel
def _find_crossing(
    starts: np.ndarray,
    entries: np.ndarray,
    slots: np.ndarray,
    groups: np.ndarray,
    since: np.ndarray,
    times: np.ndarray,
    kept: np.ndarray,
    counts: np.ndarray,
) -> None:
    """`times` has the time of each age bin."""
    for place, slot in enumerate(slots):
        own = groups[slot]
        for at in range(starts[place], starts[place + 1]):
            other, moved = groups[entries[at].other], max(since[slot], since[entries[at].other])
            current = (moved == 0) | (moved < times[entries[at].last])
            counts[own + 1] += current
            kept[at] = current & (own != other) & (min(own, other) >= 0)


def contracted(
    owners: np.ndarray, entries: np.ndarray, groups: np.ndarray, count: int, arcs: bool
) -> Frozen:
    """The ties between `count` groups, each at both its ends. A tie is read at its lower end."""
    own, other = groups[owners], groups[entries["other"]]
    kept = (own != other) & (owners < entries["other"])
    entries = np.tile(entries.compress(kept), 2)
    own, other, half = own[kept], other[kept], np.count_nonzero(kept)
    entries["other"] = np.concatenate([other, own])
    entries["incoming"][half:] ^= arcs
    order, starts = by_label(np.concatenate([own, other], dtype=np.int32), count)
    return Frozen(starts.astype(np.int64), entries.take(order))


def ancestry(
    frozen: Frozen, volumes: np.ndarray, kind: Kind, known: np.ndarray, seed: int
) -> list[np.ndarray]:
    """For each coarser level, each of the frozen nodes' community there. `volumes` count their ties
    inside too. `known` has a column for each level that there was; a better one replaces it."""
    levels: list[np.ndarray] = []
    below = np.arange(frozen.n)
    while len(levels) < MOST_COARSER and len(frozen.entries):
        alone = Blocks.of(frozen, np.arange(frozen.n, dtype=np.int32), kind)
        found = _search(alone, seed)
        if len(levels) < known.shape[1]:
            old = ranks(known[:, len(levels)])
            kept = _improved(alone, ranks(scopes_of(below, old)))
            if found.saved(found.dispersion) < kept.saved(found.dispersion) + C.margin:
                found = kept
        parts = _standing_out(_graph_of(alone), volumes, found.parts)
        # A level must pay for its labels twice, or more if its ties come in large clumps.
        chance = (found.naming + C.margin) * max(C.hope * found.dispersion, 2)
        if found.fit <= chance or parts.max() + 1 == frozen.n:
            break
        levels.append(below := parts[below])
        frozen = contracted(frozen.owners(), frozen.entries, parts, parts.max() + 1, kind.arcs)
        volumes = np.bincount(parts, volumes)
    return levels


class _Level(NamedTuple):
    parts: np.ndarray
    fit: float
    naming: float
    dispersion: float
    """The variance of the ties between two communities, over what this level expects. They come in
    clumps, by node, which would flatter any finer division."""

    def saved(self, dispersion: float) -> float:
        return self.fit / dispersion - self.naming


def _search(alone: Blocks, seed: int) -> _Level:
    """Louvain at ever higher resolutions, while that helps. Large clumps of ties are damped."""
    graph, whole, resolution = _graph_of(alone), np.zeros(alone.frozen.n, np.int32), 1.0
    found = _improved(alone, cluster(graph, whole, seed, resolution))
    if found.dispersion > 2:
        graph = graph.reweighted(np.sqrt(graph.weights))
        found = _improved(alone, cluster(graph, whole, seed, resolution))
    while found.fit > 2 * found.naming:
        finer = _improved(alone, cluster(graph, whole, seed, resolution := 2 * resolution))
        if finer.saved(finer.dispersion) <= found.saved(finer.dispersion):
            break
        found = finer
    return found


def _graph_of(alone: Blocks) -> Graph:
    starts, others, links = alone.sums[:3]
    return Graph(starts, others[: starts[-1]], 2 * links[: starts[-1], TIES].astype(np.float32))


def _improved(alone: Blocks, parts: np.ndarray) -> _Level:
    """The level that is left of these parts after merges."""
    blocks = alone.joined(parts)
    blocks, groups = merged(blocks, blocks.scopes)
    parts, naming, graph = groups[parts], blocks.naming(blocks.scopes, 1)[0], _graph_of(alone)
    degrees, owners = 2 * alone.ties, np.repeat(np.arange(len(parts)), np.diff(graph.indptr))
    inside, pairs = _ties_and_exposure(graph, degrees, parts)
    # Each pair of communities expects its rate times the product of their degrees.
    rates, within = inside / np.maximum(pairs, 1e-9), parts[owners] == parts[graph.indices]
    means = np.where(within, rates[parts[owners]], rates[-1])
    means *= degrees[owners] * degrees[graph.indices]
    squares = rates**2 @ _ties_and_exposure(graph, degrees**2, parts)[1]
    squares += np.sum(graph.weights * (graph.weights - 2 * means))
    return _Level(parts, blocks.saved()[0] + naming, naming, max(squares / degrees.sum(), 1))


def _ties_and_exposure(graph: Graph, masses: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """For each part, and last for what lies between: its ties' ends, and its pairs' products."""
    own = np.repeat(parts, np.diff(graph.indptr))
    sums, squares = np.bincount(parts, masses), np.bincount(parts, masses**2)
    count = len(sums)
    ties = np.bincount(np.where(own == parts[graph.indices], own, count), graph.weights, count + 1)
    return np.array([ties, np.append(sums**2 - squares, sums.sum() ** 2 - sums @ sums)])


def _standing_out(graph: Graph, volumes: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """The parts whose members meet more than the rest do, for all their ties. The others' members
    stay alone: they have only in common that they are not of a close family."""
    ties, pairs = _ties_and_exposure(graph, volumes, parts)
    expected = (ties[-1] + 1) / max(pairs[-1], 1e-9) * pairs
    close = ties * C.mingle**2 > expected
    return ranks(np.where(close[parts], parts, -1 - np.arange(len(parts))))
