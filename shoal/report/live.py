"""The daemon's page and look-ups, apart from the server that carries them."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, unquote

import msgspec
from prometheus_client import CollectorRegistry

from shoal.report import lookup
from shoal.report.moves import History
from shoal.report.page import live_page
from shoal.report.payload import payload
from shoal.report.pulse import Pulse
from shoal.report.sink import TimelineSink
from shoal.stream.durations import to_seconds
from shoal.stream.loop import Loop
from shoal.stream.protocols import Sink
from shoal.stream.windows import NO_WINDOW

# Larger answers would keep the interpreter from the stream for more than a few milliseconds.
MOST_LISTED = 100_000
MOST_LIVE_MOVES = 100_000
USUALLY_LISTED = 1000


@dataclass
class Refusal(Exception):
    status: HTTPStatus
    reason: str


class Live:
    """The loops' thread calls `sink` and `turn`; the server's threads call `tick` and `reply`."""

    def __init__(
        self,
        registry: CollectorRegistry,
        not_ready: Callable[[], str | None] = lambda: None,
        nodes: str | None = None,
    ) -> None:
        self._not_ready = not_ready
        self._pulse = Pulse(registry)
        self._sinks: dict[int | None, TimelineSink] = {}
        self._opened: set[int | None] = set()
        self._turn = threading.Lock()

    def sink(self, partition: int | None) -> Sink:
        """The sink for a new loop over this partition."""
        self._opened.add(partition)
        return self._sinks.setdefault(partition, TimelineSink())

    def turn(self, loops: Mapping[int | None, Loop]) -> None:
        """Do what needs the trackers. Call it once a loop is open, and between steps."""
        for partition in self._opened & loops.keys():
            self._opened.remove(partition)
            for key, graph in loops[partition].graphs.items():
                if graph.last != NO_WINDOW:
                    start = to_seconds(graph.last * loops[partition].rules.window)
                    self._sinks[partition].restore(key, graph.tracker.partition(), start)
        if self._sinks.keys() - loops.keys() and not self._not_ready():
            self._sinks = {p: sink for p, sink in self._sinks.items() if p in loops}

    def tick(self) -> None:
        """Note the throughput and the lag, if it is time to."""
        self._pulse.sample()

    def reply(self, path: str, query: str) -> tuple[HTTPStatus, str, bytes]:
        """The status, content type and body for a GET, given both parts of its target as sent."""
        with self._turn:
            if path == "/":
                return HTTPStatus.OK, "text/html; charset=utf-8", live_page()
            try:
                asked = dict(parse_qsl(query, keep_blank_values=True))
                status, answer = HTTPStatus.OK, self._look_up(path, asked)
            except Refusal as refusal:
                status, answer = refusal.status, {"error": refusal.reason}
            return status, "application/json", msgspec.json.encode(answer) + b"\n"

    def history(
        self, key: str | None, node: str, side: str | None = None, level: str | int = "main"
    ) -> dict[str, Any]:
        """A node's `since` and `history`, or nothing if it is not known."""
        timeline = self._timelines.get(key)
        found = timeline and lookup.node(timeline.history, node)
        return {name: found[name] for name in ("since", "history")} if found else {}

    @property
    def _timelines(self) -> dict[str | None, Any]:
        sinks = list(self._sinks.values())
        return {key: line for sink in sinks for key, line in sink.timelines.copy().items()}

    def _look_up(self, path: str, query: dict[str, str]) -> Any:
        match path.split("/", 2)[1:]:
            case ["live.json"]:
                return self._live(query.get("key"))
            case ["graphs"]:
                return {"graphs": self._keys()}
            case ["nodes", name]:
                return _found(lookup.node(self._history(query), unquote(name)), "node")
            case ["nodes"] if "id" in query:
                return _found(lookup.node(self._history(query), query["id"]), "node")
            case ["communities"]:
                return lookup.communities(self._history(query), _page(query))
            case ["communities", text]:
                label = _number("a community's id", text)
                answer = lookup.community(self._history(query), label, _page(query))
                return _found(answer, "community")
        raise Refusal(
            HTTPStatus.NOT_FOUND,
            "try /, /metrics, /healthz, /readyz, /nodes/ID, /communities[/ID] or /graphs",
        )

    def _keys(self) -> list[str]:
        return sorted(key for key in list(self._timelines) if key is not None)

    def _history(self, query: dict[str, str]) -> History:
        if timeline := self._timelines.get(query.get("key")):
            return timeline.history
        if "key" in query:
            raise Refusal(HTTPStatus.NOT_FOUND, "no graph here has this key; see /graphs")
        if self._keys():
            raise Refusal(HTTPStatus.BAD_REQUEST, "name a graph with ?key=; see /graphs")
        raise Refusal(HTTPStatus.NOT_FOUND, "no snapshot has closed yet")

    def _live(self, key: str | None) -> dict[str, Any]:
        keys = self._keys()
        if key not in keys:
            key = keys[0] if keys else None
        timeline = self._timelines.get(key)
        return {
            "graphs": keys,
            "key": key,
            "not_ready": self._not_ready(),
            "pulse": self._pulse.samples,
            "run": payload(timeline, MOST_LIVE_MOVES) if timeline else None,
        }


def _found(answer: dict[str, Any] | None, what: str) -> dict[str, Any]:
    if answer is None:
        raise Refusal(HTTPStatus.NOT_FOUND, f"no such {what}")
    return answer


def _number(what: str, text: str, most: int = 2**63 - 1) -> int:
    if not (text.isdecimal() and len(text) <= len(str(most)) and int(text) <= most):
        raise Refusal(HTTPStatus.BAD_REQUEST, f"{what} must be a whole number from 0 to {most}")
    return int(text)


def _page(query: dict[str, str]) -> slice:
    offset = _number("offset", query.get("offset", "0"))
    limit = _number("limit", query.get("limit", str(USUALLY_LISTED)), MOST_LISTED)
    return slice(offset, offset + limit)
