"""The traffic between communities, read off the tracker now and then, for the map."""

from typing import NamedTuple

import numpy as np

from shoal.state.checkpoint import Tree
from shoal.stream.tracker import Tracker

LINK = np.dtype([("source", "i8"), ("target", "i8"), ("weight", "f4")])
# A level keeps the traffic within each community, and this many of the heaviest links between two.
SPARE_LINKS = 1000
LINKS_PER_COMMUNITY = 4
# Beyond either of these, every other survey is dropped.
MOST_SURVEYS = 48
MOST_LINKS = 100_000


class Survey(NamedTuple):
    time: float
    links: np.ndarray
    """`LINK` records of all levels together, which their ids tell apart."""


class Traffic:
    """Surveys spread evenly over the snapshots, and the latest one."""

    def __init__(self) -> None:
        self.surveys: list[Survey] = []
        self._kept: list[Survey] = []
        self._stride = 1
        self._due = 0

    def wants(self, snapshots: int) -> bool:
        """Whether a survey after so many snapshots would be kept once there is a later one."""
        return snapshots >= self._due

    def survey(self, time: float, snapshots: int, tracker: Tracker, levels: int) -> None:
        if self.surveys and self.surveys[-1].time == time:
            return
        latest = Survey(time, np.concatenate([_links(tracker, level) for level in range(levels)]))
        kept = self._kept
        self.surveys = [*kept, latest]
        if self.wants(snapshots):
            kept.append(latest)
            if len(kept) > MOST_SURVEYS or sum(len(each.links) for each in kept) > MOST_LINKS:
                self._kept = kept[::-2][::-1]
                self._stride = max(self._stride, snapshots // len(self._kept))
            self._due = snapshots + self._stride

    def state(self) -> Tree:
        return {"kept": self._kept.copy(), "stride": self._stride, "due": self._due}

    def restore(self, tree: Tree) -> None:
        self._kept = [Survey(*fields) for fields in tree["kept"]]
        self.surveys, self._stride, self._due = self._kept.copy(), tree["stride"], tree["due"]


def _links(tracker: Tracker, level: int) -> np.ndarray:
    table = tracker.links("pyarrow", level=level)
    source, target, weight = (table[name].to_numpy() for name in ("source", "target", "weight"))
    within = source == target
    most = SPARE_LINKS + (1 + LINKS_PER_COMMUNITY) * np.count_nonzero(within)
    rows = np.arange(len(weight))
    if len(rows) > most:
        rows = np.sort(np.argpartition(np.where(within, np.inf, weight), -most)[-most:])
    links = np.empty(len(rows), LINK)
    links["source"], links["target"], links["weight"] = source[rows], target[rows], weight[rows]
    return links
