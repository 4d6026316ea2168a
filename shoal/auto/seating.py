"""A node's circle between two reviews: the same posterior, on its ties within its community."""

import numpy as np

from shoal.algorithms.arrays import numbered
from shoal.auto.constants import C
from shoal.auto.dividing import certain
from shoal.auto.model import RATES, Model
from shoal.auto.posterior import infer
from shoal.auto.reader import Reader
from shoal.auto.shards import Shard

SEAT = np.dtype([("fellow", "i4"), ("sure", "f4")])


def seats(
    shard: Shard,
    slots: np.ndarray,
    floors: np.ndarray,
    communities: np.ndarray,
    reader: Reader,
    model: Model,
) -> np.ndarray:
    """For each node, a member of its likeliest circle, and the chance that it is there.
    `communities` has the record of each node's own."""
    numbers, frozen = shard.known.numbers, reader.local_ties(shard, slots, floors)
    owners = frozen.owners()
    frozen = frozen.only(inside := numbers[frozen.entries["other"]] == numbers[slots][owners])
    nodes = np.concatenate([slots, frozen.entries["other"]])
    ids = shard.known.circles["id"][nodes]
    _, firsts, circles = numbered(np.where(ids < 0, -1 - numbers[nodes], ids))
    homes = communities.take(np.append(np.arange(len(slots)), owners[inside])[firsts])
    frozen.entries["other"], beliefs = circles[len(slots) :], certain(np.arange(len(firsts)))
    own = certain(circles[: len(slots)], communities["circle"])
    model = model._replace(rates=_rates(homes), chain=model.chain._replace(loyalty=1.0))
    infer(frozen, own, beliefs, model, own)
    found = np.empty(len(slots), SEAT)
    found["fellow"], found["sure"] = nodes[firsts[own["label"]]], own["sure"]
    return found


def strays(homes: np.ndarray, fellows: np.ndarray) -> np.ndarray:
    """Which nodes' ties speak against their circles, given each one's community's record, and its
    ties in its community and in its circle."""
    rates = _rates(homes)
    return fellows[0] * rates["penalty"][:, 0] - fellows[1] * np.log(rates["ratio"]) > C.margin


def _rates(homes: np.ndarray) -> np.ndarray:
    """Each circle is taken to be typical of its community."""
    rates = np.zeros(len(homes), RATES)
    rates["prior"] = rates["share"] = homes["circle"]
    rates["ratio"] = homes["closeness"]
    rates["penalty"] = np.log1p(homes["circle"] * (homes["closeness"] - 1))[:, None]
    return rates
