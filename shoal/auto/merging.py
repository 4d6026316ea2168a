"""Joining communities for as long as that shortens the description."""

import math
from typing import NamedTuple

import numpy as np

from shoal.algorithms.arrays import ranks
from shoal.algorithms.jit import kernel
from shoal.auto.constants import C
from shoal.auto.description import EXPOSURE, Blocks
from shoal.auto.sums import CONTACTS, TIES, WEIGHT

NOWHERE = np.empty(0)


class Links(NamedTuple):
    """Each community's likeliest partner: a label, -1 for none, or -2 - an outsider's label."""

    partners: np.ndarray
    cuts: np.ndarray
    """The columns of the ties to it."""


class Doubts(NamedTuple):
    """For each node that is torn between two labels: those, and the nats that this wins back of
    the cost of naming them."""

    own: np.ndarray = np.empty(0, np.int32)
    rival: np.ndarray = np.empty(0, np.int32)
    nats: np.ndarray = NOWHERE

    @classmethod
    def of(cls, beliefs: np.ndarray) -> Doubts:
        torn = beliefs.take(np.flatnonzero(beliefs["doubt"] > 1e-3))
        torn = torn.compress((torn["rival"] >= 0) & (torn["label"] >= 0))
        odds = np.minimum(torn["doubt"] / np.maximum(torn["sure"], 1e-9), 1)
        return cls(torn["label"], torn["rival"], C.refund * np.log1p(odds))

    def within(self, groups: np.ndarray) -> np.ndarray:
        """What each group of labels gets back."""
        own = groups[self.own]
        return np.bincount(own, self.nats * (own == groups[self.rival]), groups.max(initial=0) + 1)

    def toward(self, groups: np.ndarray, partners: np.ndarray) -> np.ndarray:
        """What each group of labels gets back together with its partner."""
        own, rival, count = groups[self.own], groups[self.rival], len(partners)
        first = np.bincount(own, self.nats * (partners[own] == rival), count)
        return first + np.bincount(rival, self.nats * (partners[rival] == own), count)


NO_DOUBTS = Doubts()


def links_of(blocks: Blocks, families: np.ndarray, outside: np.ndarray = NOWHERE) -> Links:
    """Partners are of the same family, or else among the outsiders whose volumes are given."""
    links = Links(np.empty(len(families), int), np.zeros((len(families), 4)))
    volumes = np.concatenate([2 * blocks.ties, [np.inf], outside])
    ties, expected = blocks.inside[:, TIES].sum() + 1e-9, blocks.inside[:, EXPOSURE].sum() + 1e-9
    intercept, *slopes = blocks.marks.line(*blocks.mark_sums())
    line = intercept + min(math.log(ties / expected), 1), *slopes
    _find_partners(*blocks.sums[:3], families.astype(int, copy=False), volumes, *line, *links)
    return links


def strangers(across: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Whether communities hardly meet, given the ties inside the lesser. The objective would still
    join two that are never active at once, only to save the cost of their labels."""
    return across < C.growth * inside


def merged(
    blocks: Blocks,
    families: np.ndarray,
    doubts: Doubts = NO_DOUBTS,
    margin: float = 0.0,
    most: int = 0,
    tried: np.ndarray | None = None,
    members: np.ndarray | None = None,
) -> tuple[Blocks, np.ndarray]:
    """The merged labelling, and the group of each community. `doubts` are in the same labels.

    With `most`, the least harmful merges go on until there are that many communities. The groups
    to be `tried` are each weighed whole first, since no two of their parts need gain by a merge.
    Standing communities, whose `members` are counted, stay apart if they are `strangers`.
    """
    groups = np.arange(len(families))
    if tried is not None:
        tried = ranks(families << 32 | tried)
        saved = blocks.saved_over(blocks.joined(tried), tried) + doubts.within(tried)
        if (joining := (saved < -margin)[tried]).any():
            keys = np.where(joining, -1 - tried, groups)
            _, kept, groups = np.unique(keys, return_index=True, return_inverse=True)
            blocks, families = blocks.joined(groups), families[kept]
    while np.count_nonzero(blocks.sizes) > max(most, 1):
        partners, cuts = links_of(blocks, families)
        if most:  # One without a link joins the largest.
            largest = blocks.sizes.argmax()
            partners[
                (partners < 0) & (blocks.sizes > 0) & (np.arange(len(partners)) != largest)
            ] = largest
        if not len(first := np.flatnonzero(partners >= 0)):
            break
        saved = blocks.saved_apart(first, partners[first], cuts[first])
        saved += np.minimum(
            doubts.toward(groups, partners)[first],
            C.refund * blocks.naming_apart(first, partners[first]),
        )
        if members is not None:
            ties = np.maximum(blocks.inside[:, TIES], 2 * np.bincount(groups, members))
            saved[strangers(cuts[first, TIES], np.minimum(ties[first], ties[partners[first]]))] = 0
        surplus = np.count_nonzero(blocks.sizes) - most
        chosen = (surplus + 1) // 2 if most else np.count_nonzero(saved < -margin)
        if not chosen:
            break
        first, into = first[np.argsort(saved, kind="stable")[:chosen]], np.arange(len(families))
        _pair_off(first, partners[first], blocks.ties, into, np.zeros(len(into)))
        kept = into == np.arange(len(into))
        into = (kept.cumsum() - 1)[into]
        blocks, families, groups = blocks.joined(into), families[kept], into[groups]
    return blocks, groups


@kernel(brief=True)
def _find_partners(
    starts: np.ndarray,
    others: np.ndarray,
    links: np.ndarray,
    families: np.ndarray,
    volumes: np.ndarray,
    intercept: float,
    contacts: float,
    weight: float,
    partners: np.ndarray,
    cuts: np.ndarray,
) -> None:
    """A partner is the community with the most ties for its volume, where a few count for less.
    A tie pulls by its nats, which are linear in its marks."""
    count = len(partners)
    for label in range(count):
        most, partners[label] = 0.0, -1
        for at in range(starts[label], starts[label + 1]):
            other, link = others[at], links[at]
            if other == label or other >= len(volumes):
                continue
            nats = intercept * link[TIES] + contacts * link[CONTACTS] + weight * link[WEIGHT]
            pull = max(nats, link[TIES] / 50) * link[TIES] / (2 * link[TIES] + C.shrinkage)
            pull /= volumes[other] + volumes[label]
            if pull > most and (other >= count or families[other] == families[label]):
                most, partners[label] = pull, other if other < count else count - 1 - other
                for column in range(4):
                    cuts[label, column] = 2 * link[column]


@kernel(brief=True)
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
