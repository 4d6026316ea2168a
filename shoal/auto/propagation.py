"""Belief propagation, for communities that are faint and at rest.

The filter takes a partner's belief as it is, though that has this node's word in it. Where a tie
says little, that echo holds wrong labels in place. Here each tie carries its own message.
"""

import numpy as np

from shoal.algorithms.jit import kernel
from shoal.auto.constants import C
from shoal.auto.description import summed
from shoal.auto.frozen import Frozen
from shoal.auto.model import Model
from shoal.auto.posterior import NEVER
from shoal.auto.reader import Reader
from shoal.auto.shards import Shard

# A message has an item for each community, so there must be few.
MOST_COMMUNITIES = 16


def propagated(
    shard: Shard,
    reader: Reader,
    slots: np.ndarray,
    beliefs: np.ndarray,
    numbers: np.ndarray,
    model: Model,
) -> tuple[np.ndarray, np.ndarray]:
    """Some of the active nodes, and their better beliefs among these communities. Those who are
    sure, or in no community, are left to the filter."""
    frozen = reader.reviewed_ties(shard, slots)
    held, sure = beliefs["label"][:, None] == numbers, beliefs["sure"][:, None].clip(0.01, 0.99)
    chances = np.where(held, sure, (1 - sure) / (len(numbers) - 1)).astype(float)
    chances = propagate(frozen, chances, model._replace(rates=model.rates[numbers]))
    order = np.argsort(-chances * np.where(held, model.chain.loyalty, 1), kind="stable")[:, :2]
    beliefs["label"], beliefs["rival"] = numbers[order].T
    beliefs["sure"], beliefs["doubt"] = np.take_along_axis(chances, order, 1).T
    beliefs["settled"] = NEVER
    rows = (beliefs["margin"] < C.sure) & (beliefs["hub"] < 0.5) & (np.diff(frozen.starts) > 0)
    return slots[rows], beliefs[rows]


def propagate(frozen: Frozen, chances: np.ndarray, model: Model) -> np.ndarray:
    """Improve each node's chance of each of the model's communities. Every tie must be among
    these nodes, and listed at both its ends."""
    entries, owners, ratios = frozen.entries, frozen.owners(), model.rates["ratio"].astype(float)
    others, arcs = entries["other"].astype(np.int64), entries["incoming"].any()
    incoming, reverse = entries["incoming"], np.empty(len(entries), int)
    reverse[np.argsort((owners * np.int64(frozen.n) + others) * 2 + incoming)] = np.argsort(
        (others * frozen.n + owners) * 2 + (incoming ^ arcs)
    )
    degrees = summed(np.column_stack([1 - incoming, incoming]), owners, frozen.n)
    partners = degrees[:, ::-1] if arcs else degrees
    weights = partners / np.maximum(partners.sum(axis=0), 1)
    messages, chances, shares = chances[others], chances.copy(), weights.T @ chances
    given = model.lifts[entries["contacts"], entries["weight"]], ratios, model.rates["prior"].copy()
    room = np.empty(len(ratios))
    for _ in range(C.sweeps):
        _sweep(frozen.starts, reverse, *given, degrees, weights, shares, messages, chances, room)
    return chances


@kernel
def _sweep(
    starts: np.ndarray,
    reverse: np.ndarray,
    lifts: np.ndarray,
    ratios: np.ndarray,
    priors: np.ndarray,
    degrees: np.ndarray,
    weights: np.ndarray,
    shares: np.ndarray,
    messages: np.ndarray,
    chances: np.ndarray,
    logs: np.ndarray,
) -> None:
    """Each node in turn hears its messages, and tells each partner its chances without that
    partner's word. The communities' `shares` of the partners, out and in, follow at once, or one
    community would run away with all. Costs the entries times the communities."""
    count = len(ratios)
    for node in range(len(chances)):
        own, span = chances[node], range(starts[node], starts[node + 1])
        most, total = -np.inf, 0.0
        for k in range(count):
            product, logs[k] = priors[k] + 1e-100, 0
            for way in range(2):
                if degrees[node, way]:
                    logs[k] -= degrees[node, way] * np.log1p((ratios[k] - 1) * shares[way, k])
            for at in span:
                product *= 1 + messages[at, k] * (ratios[k] * lifts[at] - 1)
                if not 1e-200 < product < 1e200:
                    logs[k], product = logs[k] + np.log(product), 1.0
            logs[k] += np.log(product)
            most = max(most, logs[k])
        for k in range(count):
            logs[k] = np.exp(logs[k] - most)
            total += logs[k]
        for k in range(count):
            for way in range(2):
                shares[way, k] += weights[node, way] * (logs[k] / total - own[k])
            own[k] = logs[k] / total
        for at in span:
            told, total = messages[reverse[at]], 0.0
            for k in range(count):
                told[k] = own[k] / (1 + messages[at, k] * (ratios[k] * lifts[at] - 1))
                total += told[k]
            for k in range(count):
                told[k] /= total
