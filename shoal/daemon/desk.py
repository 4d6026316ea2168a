"""Lets other threads ask the trackers, which belong to the loops' thread."""

from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, Queue
from time import monotonic
from typing import Any

from shoal.stream.protocols import Sink, Snapshot

PATIENCE_SECONDS = 30

# After answering, the stream has this many times as long to itself, however many are asking.
STREAM_SHARE = 4


class Desk(Sink):
    """As a sink, it answers between the snapshots of a backlog."""

    def __init__(self) -> None:
        # A SimpleQueue waits for ever if a signal's handler outlasts the timeout of `get`.
        self._calls: Queue[tuple[Callable[[], Any], Future[Any]]] = Queue()
        self._open_at = 0.0

    def ask[T](self, call: Callable[[], T]) -> T:
        """Have the loops' thread make a call. Raises TimeoutError if it stays busy."""
        answer: Future[T] = Future()
        self._calls.put((call, answer))
        try:
            return answer.result(PATIENCE_SECONDS)
        finally:
            answer.cancel()

    def serve(self, idle: float = 0.0) -> None:
        """Make the calls that wait, and those that come within `idle` seconds."""
        if not idle and (self._calls.empty() or monotonic() < self._open_at):
            return
        started, count = monotonic(), self._calls.qsize()
        while count > 0 or monotonic() < started + idle:
            try:
                call, answer = self._calls.get(timeout=max(started + idle - monotonic(), 0))
            except Empty:
                break
            count -= 1
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(call())
                except Exception as error:
                    answer.set_exception(error)
        if not idle:
            self._open_at = started + (1 + STREAM_SHARE) * (monotonic() - started)

    def write(self, snapshot: Snapshot) -> None:
        self.serve()
