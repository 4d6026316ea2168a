"""The daemon's page and its data, apart from the server that carries them."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from time import thread_time
from typing import Any
from urllib.parse import parse_qsl

from prometheus_client import CollectorRegistry

from shoal.errors import ShoalError
from shoal.report.errands import Errands, Key
from shoal.report.moves import MAIN, Level
from shoal.report.names import names_of, parts_of
from shoal.report.page import live_page
from shoal.report.payload import payload
from shoal.report.people import People
from shoal.report.portrait import evidence
from shoal.report.pulse import Pulse
from shoal.report.sink import LiveSink
from shoal.report.timeline import Timeline
from shoal.stream.loop import Loop
from shoal.stream.messages import encode
from shoal.stream.protocols import Sink
from shoal.stream.watermark import NO_WINDOW

# Larger answers would keep the interpreter from the stream for more than a few milliseconds.
MOST_MOVES = 100_000
LEVELS = tuple("0123456789")


class Missing(Exception):
    """Why what was asked for is not here."""


class Live:
    """The loops' thread calls `sink` and `turn`; the server's threads call `tick` and `reply`.

    `nodes` is the path of a table of display names and attributes. `ask` makes a call on the loops'
    thread, or raises TimeoutError.
    """

    def __init__(
        self,
        registry: CollectorRegistry,
        not_ready: Callable[[], str | None] = lambda: None,
        nodes: str | None = None,
        ask: Callable[[Callable[[], Any]], Any] = lambda call: None,
    ) -> None:
        self._not_ready, self._ask = not_ready, ask
        self._people = People(nodes) if nodes else None
        self._pulse = Pulse(registry)
        self._errands = Errands()
        self._sinks: dict[int | None, LiveSink] = {}
        self._opened: set[int | None] = set()
        self._handed_over: set[Key] = set()
        # Requests take turns, so that however many arrive they use one core and one's memory.
        self._turn = threading.Lock()

    def sink(self, partition: int | None) -> Sink:
        """The sink for a new loop over this partition."""
        self._opened.add(partition)
        return self._sinks.setdefault(partition, LiveSink(self._run_errands))

    def turn(self, loops: Mapping[int | None, Loop]) -> None:
        """Do what needs the trackers. Call it once a loop is open, and between steps."""
        for partition in self._opened & loops.keys():
            self._opened.remove(partition)
            loop = loops[partition]
            for key, graph in loop.graphs.items():
                if graph.last != NO_WINDOW:
                    self._sinks[partition].resume(key, graph.tracker, loop.rules.start(graph.last))
        # A loop that is down keeps its graphs on show. Once all is well, they are another's.
        for partition in self._sinks.keys() - loops.keys():
            self._sinks[partition].trackers, self._sinks[partition].unsurveyed = {}, {}
            if not self._not_ready():
                self._handed_over.update(self._sinks.pop(partition).timelines)
        self._run_errands()

    def history(
        self, key: Key, node: str, side: str | None = None, level: Level = MAIN
    ) -> dict[str, Any]:
        """What `Timeline.moves_of` says of a node of a graph. Any thread may ask."""
        sink = self._holder(key)
        timeline = sink and sink.timelines.get(key)
        level = 0 if level == "finest" else level
        return timeline.moves_of(names_of([node], side and [side])[0], level) if timeline else {}

    def tick(self) -> None:
        """Note the throughput and the lag, if it is time to."""
        self._pulse.sample()

    def reply(self, path: str, query: str) -> tuple[HTTPStatus, str, bytes]:
        """The status, content type and body for a GET, given both parts of its target as sent."""
        if path == "/":
            with self._turn:
                return HTTPStatus.OK, "text/html; charset=utf-8", live_page()
        try:
            status, answer = HTTPStatus.OK, self._answer(path, dict(parse_qsl(query, True)))
        except Missing as missing:
            status, answer = HTTPStatus.NOT_FOUND, {"error": str(missing)}
        return status, "application/json", encode(answer) + b"\n"

    def _run_errands(self) -> None:
        self._errands.run(self._sinks.values())

    def _answer(self, path: str, query: dict[str, str]) -> Any:
        key = query.get("key")
        if path == "/node.json":
            return self._node(key, query.get("name", ""), query.get("level", MAIN))
        with self._turn:
            if path == "/live.json":
                return self._live(key)
            if path == "/details.json":
                return self._details(key)
        raise Missing(
            "try /, /metrics, /healthz, /readyz, /nodes/ID, /communities[/ID], /events or /graphs"
        )

    def _keys(self) -> list[str]:
        sinks = list(self._sinks.values())
        return sorted(key for sink in sinks for key in list(sink.timelines) if key is not None)

    def _holder(self, key: Key) -> LiveSink | None:
        return next((sink for sink in list(self._sinks.values()) if key in sink.timelines), None)

    def _timeline(self, key: Key) -> Timeline:
        if (sink := self._holder(key)) and (timeline := sink.timelines.get(key)):
            return timeline
        if key is None:
            reason = "no snapshot has closed"
        elif self._not_ready():
            reason = "this graph is not loaded"
        elif key in self._handed_over:
            reason = "this graph has moved to another worker"
        else:
            reason = "this graph is not here now: it may have ended, or be with another worker"
        raise Missing(reason)

    def _live(self, key: Key) -> dict[str, Any]:
        """The daemon's state, and the graph that was asked for: the first only if none was."""
        started, keys = thread_time(), self._keys()
        key = keys[0] if key is None and keys else key
        graph: dict[str, Any] = {"run": None, "missing": None}
        try:
            timeline = self._timeline(key)
            graph |= {"run": payload(timeline, MOST_MOVES), "details": self._version(key, timeline)}
            self._errands.watch(key)
        except Missing as missing:
            graph["missing"] = str(missing)
        rejections = (sink.rejection for sink in list(self._sinks.values()))
        return {
            "graphs": keys,
            "key": key,
            "not_ready": self._not_ready(),
            "troubles": self._pulse.troubles(next(filter(None, rejections), None)),
            "pulse": [sample._asdict() for sample in self._pulse.samples],
            **graph,
            "seconds": thread_time() - started,
        }

    def _version(self, key: Key, timeline: Timeline) -> str:
        """Changes when the details do, so that the page fetches them only then."""
        portrait = self._errands.portraits.get(key)
        return f"{portrait and portrait.time} {self._people and len(timeline.history.names)}"

    def _details(self, key: Key) -> dict[str, Any]:
        timeline = self._timeline(key)
        version, portrait = self._version(key, timeline), self._errands.portraits.get(key)
        return {
            "version": version,
            "portrait": portrait and portrait.plain(),
            "people": self._people and self._people.among(timeline),
        }

    def _node(self, key: Key, name: str, level: str) -> dict[str, Any]:
        """A node's moves, and its evidence if the stream gives it in time."""
        timeline, sink = self._timeline(key), self._holder(key)
        found = timeline.moves_of(name, int(level) if level in LEVELS else MAIN)
        if not found:
            raise Missing("no such node")

        def explain() -> dict[str, Any] | None:
            tracker = sink.trackers.get(key) if sink else None
            return evidence(tracker, *parts_of(name, timeline.sided)) if tracker else None

        with suppress(ShoalError, TimeoutError):
            return found | {"evidence": self._ask(explain)}
        return found
