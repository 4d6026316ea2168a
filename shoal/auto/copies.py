"""What each shard is told of every node, and how that is kept true."""

import numpy as np

from shoal.algorithms.arrays import distinct
from shoal.auto.frozen import PROFILE
from shoal.auto.labels import NO_PROFILE, Labels, Topic
from shoal.auto.shards import Known
from shoal.state.stored import grown

News = dict[Topic, tuple[np.ndarray, ...]]
"""For each topic, some slots and then their values."""

_NOBODY = np.array((-1, 0), [("label", "i4"), ("sure", "f4")])
_UNMOVED = np.array((-1, False), [("before", "i4"), ("jumped", "?")])
_NO_CIRCLE = np.array((-1,), [("id", "i8")])


class Copy:
    """The fields of `Labels` that kernels read at a tie's other end."""

    def __init__(self) -> None:
        self.beliefs, self.profiles = np.zeros(0, _NOBODY.dtype), np.zeros(0, PROFILE)
        self.watches, self.circles = np.zeros(0, _UNMOVED.dtype), np.zeros(0, _NO_CIRCLE.dtype)

    @property
    def numbers(self) -> np.ndarray:
        return self.beliefs["label"]

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in vars(self).values())

    def reserve(self, capacity: int) -> None:
        self.beliefs = grown(self.beliefs, capacity, _NOBODY)
        self.profiles = grown(self.profiles, capacity, NO_PROFILE)
        self.watches = grown(self.watches, capacity, _UNMOVED)
        self.circles = grown(self.circles, capacity, _NO_CIRCLE)

    def learn(self, news: News) -> None:
        for topic, (slots, *values) in news.items():
            for column, value in zip(columns(self)[topic], values, strict=True):
                column[slots] = value


def columns(known: Known) -> dict[Topic, tuple[np.ndarray, ...]]:
    beliefs, profiles, watches = known.beliefs, known.profiles, known.watches
    return {
        "sure": (beliefs["sure"],),
        "belief": (beliefs["label"], beliefs["sure"], profiles["label"]),
        "move": (profiles["since"], watches["before"], watches["jumped"], known.circles["id"]),
        "marks": (profiles["usual"], profiles["contacts"]),
    }


def news_of(labels: Labels) -> News:
    """What has changed since the last call."""
    stale, labels.stale, news = labels.stale or {}, {}, {}
    for topic, noted in stale.items():
        slots = noted[0] if len(noted) == 1 else distinct(*noted)
        news[topic] = slots, *(column[slots] for column in columns(labels)[topic])
    return news
