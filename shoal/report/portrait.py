"""The nodes as the tracker sees them at one moment: their figures, ties and evidence."""

from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.report.names import names_of
from shoal.report.payload import significant
from shoal.stream.tracker import Tracker

# Each node brings its strongest ties: as many as fit `SPARE_TIES` in all, within these bounds.
SPARE_TIES = 100_000
TIES_PER_NODE = (3, 10)
LISTED_TIES = 5
# `explain` takes one node at a time, so a report holds it for the least certain nodes alone.
MOST_EXPLAINED = 500


class Portrait(NamedTuple):
    """Taken on the tracker's thread, and put into plain values on any."""

    time: float
    nodes: pa.Table
    ties: pa.Table

    @classmethod
    def of(cls, tracker: Tracker, time: float) -> Portrait:
        nodes = tracker.nodes("pyarrow")
        top = int(np.clip(SPARE_TIES // max(len(nodes), 1), *TIES_PER_NODE))
        return cls(time, nodes, tracker.ties("pyarrow", top=top))

    @property
    def sides(self) -> list[str] | None:
        return self.nodes["side"].to_pylist() if "side" in self.nodes.column_names else None

    def plain(self) -> dict[str, Any]:
        """Columns by node, and ties between the nodes' places in them."""
        nodes = self.nodes
        figures = ("confidence", "activity", "inside", "bridging")
        return {
            "time": self.time,
            "names": names_of(nodes["node"].to_numpy(), self.sides),
            **{name: significant(nodes[name].to_numpy()) for name in figures},
            "ties": {
                "source": self._places("source"),
                "target": self._places("target"),
                "weight": significant(self.ties["weight"].to_numpy()),
            },
        }

    def evidence(self, tracker: Tracker) -> list[dict[str, Any]]:
        """The evidence of the least certain nodes."""
        confidence = self.nodes["confidence"].to_numpy()
        doubtful = self._replace(
            nodes=self.nodes.take(np.argsort(confidence, kind="stable")[:MOST_EXPLAINED])
        )
        ids = doubtful.nodes["node"].to_pylist()
        sides = doubtful.sides or repeat(None)
        return [evidence(tracker, node, side) for node, side in zip(ids, sides, strict=False)]

    def _places(self, end: str) -> list[int]:
        nodes, places = self.nodes, np.arange(len(self.nodes))
        if "side" in nodes.column_names:
            places = places[pc.equal(nodes["side"], end).to_numpy()]
        if not len(self.ties):
            return []
        found = pc.index_in(self.ties[end], nodes["node"].take(places).combine_chunks())
        return places[found.to_numpy()].tolist()


def evidence(tracker: Tracker, node: Any, side: str | None) -> dict[str, Any]:
    """What `explain` says for and against a node's label, by the names of a timeline."""

    def name(node: Any, side: str | None) -> str:
        return names_of([node], side and [side])[0]

    def listed(ties: list[dict[str, Any]]) -> list[dict[str, Any]]:
        figures = ("community", "weight", "traffic")
        return [
            {"name": name(tie["node"], tie.get("side")), **{key: tie[key] for key in figures}}
            for tie in ties
        ]

    found = tracker.explain(node, top=LISTED_TIES, side=side)
    return {
        "name": name(node, side),
        **{key: found[key] for key in ("community", "confidence", "runners_up")},
        **{key: listed(found[key]) for key in ("supporting", "opposing")},
    }
