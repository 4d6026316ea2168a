"""The posterior of a degree-corrected Poisson block model, and Metropolis-Hastings moves on it.

With the rates and the degree factors integrated out, a partition into K unnamed blocks weighs

     1 / C(n - 1, K - 1) · Π_r n_r! (n_r - 1)! n_r^v_r / (n_r + v_r - 1)!
                         · Π_{r ≤ s} m_rs! / (1 + ω N_rs)^(m_rs + 1),

where n_r is a block's size, v_r its volume, m_rs the edges between two blocks, N_rs = n_r n_s
(halved for r = s), and ω = 2m / n² the mean rate.

Where K is given, the prior mean of the rates inside blocks is K ω, as if K equal blocks held all
the edges. With ω there, many small dense blocks are less probable than a few large ones and strays.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.arrays import renumber
from shoal.algorithms.graph import Graph
from shoal.algorithms.jit import inline, kernel
from shoal.algorithms.static.coarsen import coarsen
from shoal.algorithms.static.draws import below, uniform

# Added to each count in the neighbour-guided proposal, so that any block can be proposed.
EPSILON = 1.0
# Empty blocks kept ready. The tables are rebuilt long before a chain could fill them.
SPARE_BLOCKS = 32


class Blocks(NamedTuple):
    """A partition with its block counts. Blocks live in slots, of which the first K are in use."""

    labels: np.ndarray  # each node's slot
    slots: np.ndarray
    sizes: np.ndarray
    volumes: np.ndarray
    edges: np.ndarray  # between two slots; twice the edges inside, on the diagonal
    rate: float
    lift: float  # the prior mean of a rate inside a block, over `rate`

    @classmethod
    def of(cls, graph: Graph, labels: np.ndarray, lift: float = 1) -> Blocks:
        """Count a copy of `labels`. Blocks are numbered from 0, as they first appear."""
        labels = labels.astype(np.int32)
        count = renumber(labels)
        room, coarse = count + SPARE_BLOCKS, coarsen(graph, labels, count)
        edges = np.zeros((room, room))
        edges[coarse.rows(), coarse.indices] = coarse.weights
        sizes, volumes = np.bincount(labels, minlength=room), edges.sum(axis=1)
        rate = volumes.sum() / graph.n**2
        return cls(labels, np.arange(room), sizes, volumes, edges, rate, float(lift))

    @property
    def k(self) -> int:
        """The number of blocks in use."""
        return int(np.count_nonzero(self.sizes))


@inline
def _count_term(n: int, k: int) -> float:
    return math.lgamma(float(k)) + math.lgamma(n - k + 1.0)


@inline
def _pair_term(edges: float, pairs: float, rate: float) -> float:
    return math.lgamma(edges + 1) - (edges + 1) * math.log1p(rate * pairs)


@inline
def _block_term(size: int, volume: float, inside: float, rate: float, lift: float) -> float:
    """All that depends on one block alone; `inside` counts its edges twice."""
    if size == 0:
        return 0.0
    orders = 2 * math.lgamma(float(size)) + (volume + 1) * math.log(size)
    edges = _pair_term(inside / 2, size * size / 2, lift * rate) + inside / 2 * math.log(lift)
    return orders - math.lgamma(size + volume) + edges


@inline
def _guided(blocks: Blocks, k: int, guide: int, state: np.ndarray) -> int:
    """Draw a place among the slots, where k is a new block, by its edges with block `guide`."""
    rest = uniform(state) * (blocks.volumes[guide] + EPSILON * (k + 1))
    for place in range(k):
        rest -= blocks.edges[guide, blocks.slots[place]] + EPSILON
        if rest < 0:
            return place
    return k


@kernel
def log_posterior(blocks: Blocks, k: int) -> float:
    """The partition's log probability, up to a constant of the graph. Costs K²."""
    labels, slots, sizes, volumes, edges, rate, lift = blocks
    total = _count_term(len(labels), k)
    for place in range(k):
        block = slots[place]
        total += _block_term(sizes[block], volumes[block], edges[block, block], rate, lift)
        for before in range(place):
            other = slots[before]
            total += _pair_term(edges[block, other], sizes[block] * sizes[other], rate)
    return total


@kernel
def best_merges(
    blocks: Blocks, tries: int, state: np.ndarray, partners: np.ndarray, gains: np.ndarray
) -> None:
    """For each of the K ≥ 2 blocks of fresh counts, the best partner found and the log gain."""
    labels, _, sizes, volumes, edges, rate, lift = blocks
    k = len(partners)
    for block in range(k):
        gains[block] = -math.inf
        for attempt in range(min(tries, k)):
            other = attempt
            if k > tries:  # a neighbour of a neighbour is linked as this block is
                other = _guided(blocks, k, _guided(blocks, k, block, state), state)
                if other in (block, k):
                    other = (block + 1 + below(state, k - 1)) % k
            if other == block:
                continue
            size, volume = sizes[block] + sizes[other], volumes[block] + volumes[other]
            inside = edges[block, block] + edges[other, other] + 2 * edges[block, other]
            gain = _count_term(len(labels), k - 1) - _count_term(len(labels), k)
            gain += _block_term(size, volume, inside, rate, lift)
            gain -= _pair_term(edges[block, other], sizes[block] * sizes[other], rate)
            for third in range(k):
                if third in (block, other):
                    gain -= _block_term(
                        sizes[third], volumes[third], edges[third, third], rate, lift
                    )
                    continue
                first, second = edges[block, third], edges[other, third]
                gain += _pair_term(first + second, size * sizes[third], rate)
                gain -= _pair_term(first, sizes[block] * sizes[third], rate)
                gain -= _pair_term(second, sizes[other] * sizes[third], rate)
            if gain > gains[block]:
                partners[block], gains[block] = other, gain


@inline
def _move_gain(
    blocks: Blocks, k: int, old: int, new: int, degree: float, ties: np.ndarray
) -> float:
    """The change in log posterior if a node with these `ties` to each block goes old to new."""
    labels, slots, sizes, volumes, edges, rate, lift = blocks
    gain, after = 0.0, k + (sizes[new] == 0) - (sizes[old] == 1)
    if after != k:
        gain = _count_term(len(labels), after) - _count_term(len(labels), k)
    between = edges[old, new] + ties[old] - ties[new]
    gain += _pair_term(between, (sizes[old] - 1) * (sizes[new] + 1), rate)
    gain -= _pair_term(edges[old, new], sizes[old] * sizes[new], rate)
    for block, sign in ((old, -1), (new, 1)):
        size, volume, inside = sizes[block], volumes[block], edges[block, block]
        gain -= _block_term(size, volume, inside, rate, lift)
        gain += _block_term(
            size + sign, volume + sign * degree, inside + 2 * sign * ties[block], rate, lift
        )
        for place in range(k):
            third = slots[place]
            if third in (old, new):
                continue
            count, pairs = edges[block, third], size * sizes[third]
            if ties[third] == 0:  # the factorials cancel
                gain -= (count + 1) * math.log1p(sign * rate * sizes[third] / (1 + rate * pairs))
            else:
                gain += _pair_term(count + sign * ties[third], pairs + sign * sizes[third], rate)
                gain -= _pair_term(count, pairs, rate)
    return gain


@kernel(allocates=True)
def sweep(
    graph: Graph,
    degrees: np.ndarray,
    blocks: Blocks,
    k: int,
    fixed: bool,
    climb: bool,
    state: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Offer each node one move per item of `counts`, which receives K after each such sweep.

    Moves follow the Metropolis-Hastings rule or, with `climb`, only go up. `fixed` keeps K.
    A move costs the node's degree plus K. Every node needs an edge, and none a self-loop.
    """
    indptr, indices, weights = graph
    labels, slots, sizes, volumes, edges, _, _ = blocks
    ties, met = np.zeros(len(slots)), np.zeros(len(slots) + 1, np.int32)
    for turn in range(len(counts)):
        for node in range(len(labels)):
            degree, entry = degrees[node], indptr[node]
            rest = uniform(state) * degree - weights[entry]
            while rest >= 0 and entry + 1 < indptr[node + 1]:
                entry += 1
                rest -= weights[entry]
            place = _guided(blocks, k, labels[indices[entry]], state)
            if place == len(slots):
                continue
            old, new = np.int64(labels[node]), slots[place]
            opens, closes = place == k, sizes[old] == 1
            if old == new or (opens and closes) or (fixed and (opens or closes)):
                continue
            count = tally_row(indptr, indices, weights, labels, node, ties, met, 0)
            gain, after = _move_gain(blocks, k, old, new, degree, ties), k + opens - closes
            forth = back = 0.0
            for seen in range(count):
                guide = met[seen]
                sign = int(guide == new) - int(guide == old)
                to_old = edges[guide, old] - ties[guide] + sign * ties[old]
                volume = volumes[guide] + sign * degree
                back += ties[guide] * (to_old + EPSILON) / (volume + EPSILON * (after + 1))
                to_new = edges[guide, new] + EPSILON
                forth += ties[guide] * to_new / (volumes[guide] + EPSILON * (k + 1))
            accepted = gain > 0 if climb else uniform(state) * forth < math.exp(gain) * back
            for seen in range(count):
                other = met[seen]
                for block, sign in ((old, -int(accepted)), (new, int(accepted))):
                    edges[block, other] += sign * ties[other]
                    edges[other, block] += sign * ties[other]
                ties[other] = 0
            if not accepted:
                continue
            labels[node] = new
            for block, sign in ((old, -1), (new, 1)):
                sizes[block] += sign
                volumes[block] += sign * degree
            if closes:
                for place in range(k):
                    if slots[place] == old:
                        slots[place], slots[k - 1] = slots[k - 1], old
            k = after
        counts[turn] = k


@inline
def tally_row(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    node: int,
    tally: np.ndarray,
    met: np.ndarray,
    count: int,
) -> int:
    """Add a node's edges to `tally`, by label, without self-loops. New labels extend met[:count].

    Returns the new count. The caller zeroes what it has read. Unsigned indices spare numba's test
    for negative ones, and counting without an `if` spares a mispredicted branch.
    """
    for entry in range(uint64(indptr[node]), uint64(indptr[node + 1])):
        other = uint32(indices[entry])
        if other != node:
            label = uint32(labels[other])
            met[uint64(count)] = label
            count += tally[label] == 0
            tally[label] += weights[entry]
    return count
