"""Answers about one node or one community, as plain values, from a timeline's history."""

import math
from typing import Any

import numpy as np

from shoal.report.moves import GONE, History, real


def node(history: History, name: str) -> dict[str, Any] | None:
    """A node's community and its recorded moves, oldest first; None if it is not present."""
    moves = real(history.moves.compress(history.moves["node"] == history.numbers.get(name, -1)))
    if not len(moves) or moves["community"][-1] == GONE:
        return None
    steps = [
        {"time": _plain(time), "community": community, "confidence": _rounded(confidence)}
        for time, _, community, confidence in moves.tolist()
    ]
    return {
        "node": name,
        "community": steps[-1]["community"],
        "confidence": steps[-1]["confidence"],
        "since": steps[-1]["time"],
        "history": steps,
    }


def community(history: History, label: int, page: slice) -> dict[str, Any] | None:
    """A community's size and a page of its members, by first appearance; None if it has none."""
    latest = history.latest()
    members = latest["node"][latest["community"] == label]
    if label < 0 or not len(members):
        return None
    names = [name for name in history.named(members[page]) if name is not None]
    return {"community": label, "size": len(members), "nodes": names}


def communities(history: History, page: slice) -> dict[str, Any]:
    """How many nodes and communities there are, and a page of the latter, largest first."""
    present = history.latest()["community"]
    labels, sizes = np.unique(present[present >= 0], return_counts=True)
    order = np.argsort(-sizes, kind="stable")[page]
    return {
        "nodes": len(present),
        "count": len(labels),
        "communities": [{"community": int(labels[i]), "size": int(sizes[i])} for i in order],
    }


def _plain(time: float) -> float:
    """A time as the sinks write it: an integer when it is whole."""
    return int(time) if time.is_integer() else time


def _rounded(confidence: float) -> float | None:
    return None if math.isnan(confidence) else round(confidence, 4)
