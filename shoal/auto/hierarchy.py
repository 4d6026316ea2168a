"""The coarser levels: the same search, on the ties between the communities of the level below."""

import numpy as np
from scipy.special import gammaln

from shoal.auto.constants import C
from shoal.auto.description import Blocks, Kind
from shoal.auto.dividing import EVEN, Division, certain, cluster, polished, scopes_of
from shoal.auto.frozen import Frozen
from shoal.state.levels import MOST_LEVELS

# Of all levels, one is the main one and one may be finer.
MOST_COARSER = MOST_LEVELS - 2


def contracted(
    owners: np.ndarray, entries: np.ndarray, groups: np.ndarray, count: int, arcs: bool
) -> Frozen:
    """The ties between `count` groups, each at both its ends. A tie is read at its lower end."""
    own, other = groups[owners], groups[entries["other"]]
    kept = (own != other) & (own >= 0) & (other >= 0) & (owners < entries["other"])
    entries = np.tile(entries.compress(kept), 2)
    own, other, half = own[kept], other[kept], np.count_nonzero(kept)
    entries["other"] = np.concatenate([other, own])
    entries["incoming"][half:] ^= arcs
    owners = np.concatenate([own, other])
    starts = np.append(0, np.bincount(owners, minlength=count).cumsum())
    return Frozen(starts, entries.take(np.argsort(owners, kind="stable")))


def kin_shares(own: np.ndarray, other: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """The share of each community's entries that lead to its parent's other communities."""
    kin = (own != other) & (other >= 0) & (parents[own] == parents[other])
    near, every = (np.bincount(own + 1, each, len(parents) + 1)[1:] for each in (kin, None))
    return near / np.maximum(every, 1)


def ancestry(frozen: Frozen, kind: Kind, known: np.ndarray, seed: int) -> list[np.ndarray]:
    """For each coarser level, each of the frozen nodes' community there. `known` has a column for
    each level that there was. That is polished, and only a clearly better one replaces it."""
    levels: list[np.ndarray] = []
    below = np.arange(frozen.n)
    while len(levels) < MOST_COARSER and len(frozen.entries):
        # The ties of two communities come in clumps, by node, which flatter any finer division.
        # So that must save half as much again, and a level must pay for its labels twice.
        found, resolution = _search(frozen, kind, 1.0, seed), C.change
        while found.saved[0] > 0:
            finer = _search(frozen, kind, resolution, seed)
            if 2 * finer.saved[0] <= 3 * found.saved[0]:
                break
            found, resolution = finer, resolution * C.change
        if len(levels) < known.shape[1]:
            old = np.unique(known[:, len(levels)], return_inverse=True)[1]
            kept = _improved(frozen, scopes_of(below, old).astype(np.int32), kind)
            found = kept if kept.saved[0] * (1 + C.growth) > found.saved[0] else found
        linked = np.diff(frozen.starts) > 0
        parts = np.where(linked, found.beliefs["label"], -1 - np.arange(frozen.n))
        parts = np.unique(parts, return_inverse=True)[1]
        sizes = np.bincount(parts[linked])
        if found.saved[0] <= C.margin + gammaln(sizes.sum()) - gammaln(sizes[sizes > 0]).sum():
            break
        levels.append(below := parts[below])
        frozen = contracted(frozen.owners(), frozen.entries, parts, parts.max() + 1, kind.arcs)
    return levels


def _search(frozen: Frozen, kind: Kind, resolution: float, seed: int) -> Division:
    whole = np.zeros(frozen.n, np.int32)
    return _improved(frozen, cluster(frozen, whole, EVEN, seed, resolution), kind)


def _improved(frozen: Frozen, parts: np.ndarray, kind: Kind) -> Division:
    """The parts, polished if that helps. It may not where a few communities have most ties."""
    blocks = Blocks.of(frozen, parts, kind)
    if (saved := blocks.saved())[0] <= 0:
        return Division(certain(parts), saved)
    found = polished(blocks, np.zeros(frozen.n, np.int32))
    return found if found.saved[0] >= saved[0] else Division(certain(parts), saved)
