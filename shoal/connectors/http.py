"""The daemon's HTTP server: metrics and health, and the way to its look-ups and its live page.

It runs on threads of its own, so no client holds the stream up.
"""

import base64
import hmac
import ipaddress
import logging
import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import suppress
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from types import TracebackType
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

import msgspec
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from shoal.errors import ShoalError

log = logging.getLogger(__name__)

Check = Callable[[], str | None]
"""Says what is wrong, or None. It is called from the server's threads."""

Reply = tuple[HTTPStatus, str, bytes]
"""A status, a content type and a body."""

# A client that sends or reads nothing for this long loses its connection, and frees its thread.
PATIENCE_SECONDS = 30
# How soon the server notices that it should stop.
POLL_SECONDS = 0.1


class Site(NamedTuple):
    """What the server serves."""

    registry: CollectorRegistry
    reply: Callable[[str, str], Reply]
    """Answers a path and a query, as they were sent, that may show nodes."""
    not_ready: Check = lambda: None
    not_alive: Check = lambda: None
    tick: Callable[[], None] = lambda: None
    """Called several times a second."""


class HttpServer(socketserver.ThreadingTCPServer):
    """Binds when made, and serves inside a `with` block."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, host: str, port: int, site: Site, token: str | None = None) -> None:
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
        self._site, self._token = site, token
        self._checks = {"/healthz": site.not_alive, "/readyz": site.not_ready}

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
        self._site.tick()

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.exception("an HTTP request failed")

    def reply(self, target: str, headers: Message) -> Reply:
        """The answer to a GET of `target`."""
        path, _, query = target.partition("?")
        if path == "/metrics":
            encode, content_type = choose_encoder(headers.get("Accept", ""))
            return HTTPStatus.OK, content_type, encode(self._site.registry)
        given = _token_in(headers.get("Authorization", ""))
        trusted = self._token is None or hmac.compare_digest(given, self._token.encode())
        if path in self._checks:
            if problem := self._checks[path]():
                # The reason may quote a record.
                reason = problem if trusted else "give http.token to see why"
                return as_json({"ok": False, "reason": reason}, HTTPStatus.SERVICE_UNAVAILABLE)
            return as_json({"ok": True})
        # A web page can point its own domain at 127.0.0.1, and would then read node names.
        if self._private and not _is_local(headers.get("Host", "")):
            reason = "on loopback, ask for localhost or 127.0.0.1"
            return as_json({"error": reason}, HTTPStatus.FORBIDDEN)
        if not trusted:
            reason = "give http.token as a bearer token, or as the password"
            return as_json({"error": reason}, HTTPStatus.UNAUTHORIZED)
        return self._site.reply(path, query)


class _Handler(BaseHTTPRequestHandler):
    server: HttpServer
    timeout = PATIENCE_SECONDS

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            log.debug("an HTTP client left before its answer")

    def do_GET(self) -> None:
        status, content_type, body = self.server.reply(self.path, self.headers)
        self.send_response(status)
        if status == HTTPStatus.UNAUTHORIZED:
            self.send_header("WWW-Authenticate", 'Basic realm="shoal", charset="UTF-8"')
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: probes would fill the log, and paths hold node names."""


def as_json(value: Any, status: HTTPStatus = HTTPStatus.OK) -> Reply:
    return status, "application/json", msgspec.json.encode(value) + b"\n"


def _token_in(authorization: str) -> bytes:
    """A bearer token, or the password that a browser has asked its user for."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.encode("latin-1", "replace") if scheme.lower() == "bearer" else b""


def _is_local(host: str) -> bool:
    """Whether a Host header names this machine in a way that no one else's DNS controls."""
    try:
        name = urlsplit(f"//{host}").hostname or "localhost"
        if name != "localhost":
            ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
