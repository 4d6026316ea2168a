"""What other services may ask over HTTP: nodes, communities, events and graphs, as they are now."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote

import numpy as np

from shoal.connectors.http import Reply, as_json
from shoal.daemon.desk import Desk
from shoal.errors import Interrupted
from shoal.state.levels import Level as OneLevel
from shoal.state.partition import Partition
from shoal.stream import messages
from shoal.stream.graphs import Graph
from shoal.stream.protocols import Sink, Snapshot
from shoal.stream.rules import Level
from shoal.stream.tracker import Tracker
from shoal.stream.watermark import NO_WINDOW

ROUTES = ("nodes", "communities", "events", "graphs")

# Larger answers would keep the interpreter from the stream for more than a few milliseconds.
MOST_LISTED = 100_000
USUALLY_LISTED = 1_000

# Each loop keeps so many events, with so many members each. `sink.events_topic` has them all.
KEPT_EVENTS = 1_000
KEPT_MEMBERS = 100

History = Callable[[str | None, str, str | None, OneLevel], dict[str, Any]]
"""From a graph's key, a node, its side and a level to the node's past."""


@dataclass
class Refusal(Exception):
    status: HTTPStatus
    reason: str


class RecentEvents(Sink):
    """They are part of the checkpoint, so a restart neither loses nor repeats one."""

    def __init__(self) -> None:
        self.events: deque[dict[str, Any]] = deque(maxlen=KEPT_EVENTS)

    def open(self, position: Any) -> None:
        self.events.extend(position or ())

    def write(self, snapshot: Snapshot) -> None:
        for event in snapshot.update.events:
            fields = messages.event_fields(event)
            fields["member_count"] = len(event.members)
            for name in fields.keys() & {"members", "member_sides"}:
                fields[name] = fields[name][:KEPT_MEMBERS]
            key = {} if snapshot.key is None else {"key": snapshot.key}
            self.events.append({"time": snapshot.time, **key, **fields})

    def position(self) -> Any:
        return list(self.events)


class Holding(NamedTuple):
    """What one loop has to show."""

    graphs: Mapping[str | None, Graph]
    recent: RecentEvents


class Query:
    def __init__(self, text: str) -> None:
        self.all = parse_qs(text, keep_blank_values=True)

    def get(self, name: str, choices: tuple[str, ...] = ()) -> str | None:
        first, *more = self.all.get(name, [None])
        if more or (choices and first not in (None, *choices)):
            among = f", of {', '.join(choices)}" if choices else ""
            raise Refusal(HTTPStatus.BAD_REQUEST, f"give one {name}{among}")
        return first

    def page(self) -> slice:
        offset = _number("offset", self.get("offset") or "0")
        limit = _number("limit", self.get("limit") or str(USUALLY_LISTED), MOST_LISTED)
        return slice(offset, offset + limit)


class Lookups:
    """The loops' thread keeps `holdings`, and works out each answer at the desk."""

    def __init__(self, desk: Desk, history: History, level: Level) -> None:
        self.holdings: dict[int | None, Holding] = {}
        self._desk, self._history = desk, history
        self._level: OneLevel = "main" if level == "all" else level

    def reply(self, path: str, query: str) -> Reply:
        try:
            return as_json(self._desk.ask(lambda: self._answer(path, Query(query))))
        except Refusal as refusal:
            return as_json({"error": refusal.reason}, refusal.status)
        except Interrupted as error:
            return as_json({"error": str(error)}, HTTPStatus.SERVICE_UNAVAILABLE)
        except TimeoutError:
            return as_json({"error": "the stream is busy"}, HTTPStatus.SERVICE_UNAVAILABLE)

    def _answer(self, path: str, query: Query) -> Any:
        match path.split("/", 2)[1:], query.all.get("id", []):
            case ["graphs"], _:
                return {"graphs": self._keys()}
            case ["events"], _:
                return self._events(query)
            case ["nodes", name], _:
                return self._node(unquote(name), query)
            case ["nodes"], [name]:
                return self._node(name, query)
            case ["nodes"], [_, *_] as names:
                found = self._labels(names, query)
                known = {entry["node"] for entry in found}
                return {"nodes": found, "unknown": [name for name in names if name not in known]}
            case ["communities"], _:
                return self._communities(query)
            case ["communities", text], _:
                return self._community(_number("a community's id", text), query)
        raise Refusal(
            HTTPStatus.NOT_FOUND,
            "try /nodes/ID, /nodes?id=ID&id=ID, /communities[/ID], /events or /graphs",
        )

    def _keys(self) -> list[str]:
        return sorted(key for each in self.holdings.values() for key in each.graphs if key)

    def _holding(self, query: Query) -> Holding:
        key = query.get("key")
        for holding in self.holdings.values():
            if key in holding.graphs and holding.graphs[key].last != NO_WINDOW:
                return holding
        if key is not None:
            raise Refusal(HTTPStatus.NOT_FOUND, "no graph here has this key; see /graphs")
        if self._keys():
            raise Refusal(HTTPStatus.BAD_REQUEST, "name a graph with ?key=; see /graphs")
        if not self.holdings:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "no graph is loaded; see /readyz")
        raise Refusal(HTTPStatus.NOT_FOUND, "no snapshot has closed yet")

    def _tracker(self, query: Query) -> Tracker:
        return self._holding(query).graphs[query.get("key")].tracker

    def _level_of(self, query: Query) -> Any:
        level = query.get("level")
        if level is None:
            return self._level
        return (
            level
            if level in ("main", "finest")
            else _number("a level, if not main or finest,", level)
        )

    def _labels(self, names: list[str], query: Query) -> list[dict[str, Any]]:
        tracker, side = self._tracker(query), query.get("side", ("source", "target"))
        if side and not tracker.settings["bipartite"]:
            raise Refusal(HTTPStatus.BAD_REQUEST, "this graph has no sides")
        found = tracker.lookup(list(dict.fromkeys(names)), self._level_of(query), side)
        singular = {"nodes": "node", "sides": "side", "communities": "community"}
        columns = {
            singular.get(n, n): values for n, values in messages.label_columns(found).items()
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _node(self, name: str, query: Query) -> dict[str, Any]:
        match self._labels([name], query):
            case [found]:
                level = self._level_of(query)
                return found | self._history(query.get("key"), name, found.get("side"), level)
            case []:
                raise Refusal(HTTPStatus.NOT_FOUND, "no such node")
        raise Refusal(
            HTTPStatus.BAD_REQUEST, "both sides have this id: give ?side=source or target"
        )

    def _communities(self, query: Query) -> dict[str, Any]:
        tracker = self._tracker(query)
        found = tracker.communities(self._level_of(query))
        listed = [
            {"community": each["id"], **{n: each[n] for n in ("size", "level", "parent")}}
            for each in found[query.page()]
        ]
        return {"nodes": tracker.stats()["nodes"], "count": len(found), "communities": listed}

    def _community(self, label: int, query: Query) -> dict[str, Any]:
        """An id belongs to one level, so none need be given."""
        for level, labels in enumerate(self._tracker(query).levels()):
            if len(members := np.flatnonzero(labels.labels == label)):
                shown = _names(labels, members[query.page()])
                return {"community": label, "level": level, "size": len(members), **shown}
        raise Refusal(HTTPStatus.NOT_FOUND, "no such community")

    def _events(self, query: Query) -> dict[str, Any]:
        key, kind = query.get("key"), query.get("kind", ("birth", "death", "merge", "split"))
        try:
            since = float(query.get("since") or "-inf")
        except ValueError:
            raise Refusal(HTTPStatus.BAD_REQUEST, "since must be a time in seconds") from None
        found = [
            event
            for event in reversed(self._holding(query).recent.events)
            if event.get("key") == key and kind in (None, event["kind"]) and event["time"] >= since
        ]
        return {"count": len(found), "events": found[query.page()]}


def _names(labels: Partition, rows: np.ndarray) -> dict[str, list[str]]:
    sides = {} if labels.side is None else {"sides": labels.side[rows].tolist()}
    return {"nodes": messages.text(labels.nodes[rows]), **sides}


def _number(what: str, text: str, most: int = 2**63 - 1) -> int:
    if not (text.isdecimal() and len(text) <= len(str(most)) and int(text) <= most):
        raise Refusal(HTTPStatus.BAD_REQUEST, f"{what} must be a whole number from 0 to {most}")
    return int(text)
