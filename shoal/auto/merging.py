"""Joining communities for as long as that shortens the description."""

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.jit import kernel
from shoal.auto.constants import C
from shoal.auto.description import EXPOSURE, TIES, Blocks
from shoal.auto.model import pull_of

NOWHERE = np.empty(0)


class Links(NamedTuple):
    """Each community's likeliest partner: a label, -1 for none, or -2 - an outsider's label."""

    partners: np.ndarray
    cuts: np.ndarray
    """The ties to it, and the sums of their marks."""


def links_of(blocks: Blocks, families: np.ndarray, outside: np.ndarray = NOWHERE) -> Links:
    """Partners are of the same family, or else among the outsiders whose volumes are given."""
    count = len(families)
    volumes = np.concatenate([2 * blocks.whole[:, TIES], outside])
    links = Links(np.full(count, -1), np.zeros((count, 3)))
    members = np.argsort(blocks.labels, kind="stable")
    room = np.zeros((len(volumes), 4)), np.empty(len(volumes), int)
    ties, expected = blocks.inside[:, [TIES, EXPOSURE]].sum(axis=0) + 1e-9
    support = float(np.log(ties / expected))
    given = members, blocks.labels, families, volumes, pull_of(blocks.lifts(), support)
    _find_partners(*blocks.frozen, *given, *links, *room)
    return links


def merged(
    blocks: Blocks, families: np.ndarray, beliefs: np.ndarray, margin: float = 0.0, most: int = 0
) -> tuple[Blocks, np.ndarray]:
    """The merged labelling, and the group of each community. `beliefs` are in the same labels.

    With `most`, the least harmful merges go on until there are that many communities.
    """
    groups = np.arange(len(families))
    while np.count_nonzero(blocks.sizes) > max(most, 1):
        partners, cuts = links_of(blocks, families)
        if most:  # One without a link joins the largest.
            largest = blocks.sizes.argmax()
            partners[
                (partners < 0) & (blocks.sizes > 0) & (np.arange(len(partners)) != largest)
            ] = largest
        first = np.flatnonzero(partners >= 0)
        saved = blocks.saved_apart(first, partners[first], cuts[first])
        saved += np.minimum(
            _refunds(beliefs, groups, partners)[first],
            C.refund * blocks.naming_apart(first, partners[first]),
        )
        surplus = np.count_nonzero(blocks.sizes) - most
        chosen = (surplus + 1) // 2 if most else np.count_nonzero(saved < -margin)
        if not chosen:
            break
        first, into = first[np.argsort(saved, kind="stable")[:chosen]], np.arange(len(families))
        _pair_off(first, partners[first], blocks.whole[:, TIES].copy(), into, np.zeros(len(into)))
        kept, into = np.unique(into, return_inverse=True)
        blocks, families, groups = blocks.joined(into), families[kept], into[groups]
    return blocks, groups


def refunds_within(beliefs: np.ndarray, parts: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """What each group gets back of the cost of naming its parts, for labels that are in doubt.
    `parts` maps the labels of `beliefs` to the parts, and `groups` maps those on."""
    own, rival, nats = _doubts(beliefs, parts)
    counts = (own != rival) & (groups[own] == groups[rival])
    return np.bincount(groups[own], nats * counts, groups.max(initial=0) + 1)


def _refunds(beliefs: np.ndarray, groups: np.ndarray, partners: np.ndarray) -> np.ndarray:
    own, rival, nats = _doubts(beliefs, groups)
    both = np.concatenate([own, rival])
    counts = partners[both] == np.concatenate([rival, own])
    return np.bincount(both, np.tile(nats, 2) * counts, len(partners))


def _doubts(beliefs: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    torn = beliefs[(beliefs["rival"] >= 0) & (beliefs["label"] >= 0) & (beliefs["doubt"] > 1e-3)]
    nats = C.refund * np.log1p(np.minimum(torn["doubt"] / np.maximum(torn["sure"], 1e-9), 1))
    return groups[torn["label"]], groups[torn["rival"]], nats


@kernel
def _find_partners(
    starts: np.ndarray,
    entries: np.ndarray,
    members: np.ndarray,
    labels: np.ndarray,
    families: np.ndarray,
    volumes: np.ndarray,
    pulls: np.ndarray,
    partners: np.ndarray,
    cuts: np.ndarray,
    tallies: np.ndarray,
    met: np.ndarray,
) -> None:
    """A partner is the community with the most ties for its volume, where a tie pulls by its marks
    and a few count for less. `members` lists the nodes by label. Costs one pass."""
    count, found = len(partners), 0
    for place, node in enumerate(members):
        label = labels[node]
        if label < 0:
            continue
        for at in range(uint64(starts[node]), uint64(starts[node + 1])):
            entry = entries[at]
            other = labels[uint32(entry.other)] if entry.other >= 0 else count - 2 - entry.other
            if other != label and 0 <= other < len(volumes) and entry.other != -1:
                tally = tallies[uint32(other)]
                if not tally[0]:
                    met[found], found = other, found + 1
                tally[0] += 1
                tally[1] += entry.contacts
                tally[2] += entry.weight
                tally[3] += pulls[entry.contacts, entry.weight]
        if place + 1 < len(members) and labels[members[place + 1]] == label:
            continue
        most = 0.0
        for other in met[:found]:
            tally = tallies[other]
            pull = (
                tally[3] * tally[0] / (tally[0] + C.shrinkage) / (volumes[other] + volumes[label])
            )
            if pull > most and (other >= count or families[other] == families[label]):
                most, partners[label] = pull, other if other < count else count - 2 - other
                cuts[label, 0], cuts[label, 1], cuts[label, 2] = tally[0], tally[1], tally[2]
            tally[0] = tally[1] = tally[2] = tally[3] = 0
        found = 0


@kernel
def _pair_off(
    first: np.ndarray, second: np.ndarray, volumes: np.ndarray, into: np.ndarray, taken: np.ndarray
) -> None:
    """Write where each community goes, given links from best to worst. One that has taken in as
    much as half its volume takes no more in this round, since its sums are then out of date."""
    for link in range(len(first)):
        large, small = first[link], second[link]
        if volumes[large] < volumes[small]:
            large, small = small, large
        free = into[small] == small and into[large] == large and not taken[small]
        if free and (not taken[large] or 2 * (taken[large] + volumes[small]) < volumes[large]):
            into[small] = large
            taken[large] += volumes[small] + 1e-9
