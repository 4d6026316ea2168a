"""The daemon's HTTP server: metrics, health, read-only look-ups and the live page.

It runs on threads of its own and shares no lock with the stream, so no request holds that up.
"""

import ipaddress
import logging
import socket
import socketserver
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from types import TracebackType
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from shoal.errors import ShoalError
from shoal.report import lookup
from shoal.report.moves import History
from shoal.report.page import live_page
from shoal.report.payload import payload
from shoal.report.pulse import Pulse
from shoal.report.sink import TimelineSink

log = logging.getLogger(__name__)

Check = Callable[[], str | None]
"""Says what is wrong, or None. It is called from the server's threads."""

# Larger answers would keep the interpreter from the stream for more than a few milliseconds.
MOST_LISTED = 100_000
MOST_LIVE_MOVES = 100_000
USUALLY_LISTED = 1000
# A client that sends or reads nothing for this long loses its connection, and frees its thread.
PATIENCE_SECONDS = 30
# How soon the server notices that it should stop.
POLL_SECONDS = 0.1


class Reply(NamedTuple):
    status: HTTPStatus
    content_type: str
    body: bytes


@dataclass
class Refusal(Exception):
    status: HTTPStatus
    reason: str


class HttpServer(socketserver.ThreadingTCPServer):
    """Binds when made, and serves inside a `with` block."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(
        self,
        host: str,
        port: int,
        registry: CollectorRegistry,
        timelines: TimelineSink,
        not_ready: Check = lambda: None,
        not_alive: Check = lambda: None,
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except (OSError, OverflowError) as error:
            raise ShoalError(
                f"cannot serve HTTP on {host}:{port} ({error}); change http.host or http.port"
            ) from error
        address, self.port = self.socket.getsockname()[:2]
        self.url = f"http://{f'[{host}]' if ':' in host else address}:{self.port}"
        self._private = ipaddress.ip_address(address).is_loopback
        self._registry = registry
        self._timelines = timelines.timelines
        self._checks = {"/healthz": not_alive, "/readyz": not_ready}
        self._pulse = Pulse(registry)
        # Look-ups take turns, so that however many arrive they use one core and one's memory.
        self._turn = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(
            target=self.serve_forever, args=[POLL_SECONDS], name="http", daemon=True
        ).start()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.shutdown()
        self.server_close()

    def service_actions(self) -> None:
        self._pulse.sample()

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.exception("an HTTP request failed")

    def reply(self, target: str, host: str, accept: str) -> Reply:
        """The answer to a GET of `target`, given the request's Host and Accept headers."""
        path, _, query = target.partition("?")
        if path == "/metrics":
            encode, content_type = choose_encoder(accept)
            return Reply(HTTPStatus.OK, content_type, encode(self._registry))
        if path in self._checks:
            if problem := self._checks[path]():
                return _json({"ok": False, "reason": problem}, HTTPStatus.SERVICE_UNAVAILABLE)
            return _json({"ok": True})
        try:
            # A web page can point its own domain at 127.0.0.1, and would then read node names.
            if self._private and not _is_local(host):
                raise Refusal(HTTPStatus.FORBIDDEN, "on loopback, ask for localhost or 127.0.0.1")
            with self._turn:
                if path == "/":
                    return Reply(HTTPStatus.OK, "text/html; charset=utf-8", live_page())
                return _json(self._look_up(path, dict(parse_qsl(query, keep_blank_values=True))))
        except Refusal as refusal:
            return _json({"error": refusal.reason}, refusal.status)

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
            "not_ready": self._checks["/readyz"](),
            "pulse": self._pulse.samples,
            "run": payload(timeline, MOST_LIVE_MOVES) if timeline else None,
        }


class _Handler(BaseHTTPRequestHandler):
    server: HttpServer
    timeout = PATIENCE_SECONDS

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            log.debug("an HTTP client left before its answer")

    def do_GET(self) -> None:
        headers = self.headers
        reply = self.server.reply(self.path, headers.get("Host", ""), headers.get("Accept", ""))
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(reply.body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: probes would fill the log, and paths hold node names."""


def _json(value: Any, status: HTTPStatus = HTTPStatus.OK) -> Reply:
    return Reply(status, "application/json", msgspec.json.encode(value) + b"\n")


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


def _is_local(host: str) -> bool:
    """Whether a Host header names this machine in a way that no one else's DNS controls."""
    try:
        name = urlsplit(f"//{host}").hostname or "localhost"
        if name != "localhost":
            ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
