"""What a replay must know to repeat a run without repeating its output.

The journal is the mark that a transactional sink commits with the output. It reaches back to the
older of the two checkpoints that are kept, so either can be resumed from.
"""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from shoal.state.store import Store
from shoal.stream.graphs import Graph
from shoal.stream.watermark import NO_WINDOW
from shoal.stream.windows import Skip

# A mark goes out with every commit. A longer journal goes to the store.
LONGEST_MARK = 32_000


class Written(NamedTuple):
    """A graph's last window in the output, and the digest of its labels up to there."""

    window: int = NO_WINDOW
    digest: int | None = None


class Begun(NamedTuple):
    """A snapshot too large for one transaction, of which so many `pieces` are in the output."""

    window: int
    digest: int
    complete: bool
    pieces: int


class Journal:
    """The last window written of each graph, the last record rejected of each lane, and skips."""

    def __init__(self, run: str) -> None:
        self.run = run
        """Names the line of checkpoints that this output comes from."""
        self.written: dict[str | None, Written] = {}
        self.begun: dict[str | None, Begun] = {}
        self.rejected: dict[int, int] = {}
        self._skips: dict[str | None, dict[tuple[int, int], int]] = {}
        self._saved_windows: dict[str | None, int] = {}
        self._saved_skips: list[tuple[str | None, Skip]] = []

    def note(self, key: str | None, skip: Skip) -> None:
        """Record a skip. A later one at the same edge replaces it."""
        self._skips.setdefault(key, {})[skip.lane, skip.edges] = skip.window

    def skips(self, key: str | None) -> list[Skip]:
        return [Skip(*place, window) for place, window in self._skips.get(key, {}).items()]

    def last_written(self, key: str | None) -> int:
        return self.written.get(key, Written()).window

    def trim(self, graphs: Mapping[str | None, Graph], base: int) -> None:
        """After a checkpoint of these graphs, drop what the checkpoint before it held already.

        A graph that is not among them has ended, unless it has a skip at `base` or beyond: then
        a replay has yet to reach it.
        """
        for key, window in self._saved_windows.items():
            if self.last_written(key) == window:
                del self.written[key]
        for key, skip in self._saved_skips:
            if self._skips[key][skip.lane, skip.edges] == skip.window:
                del self._skips[key][skip.lane, skip.edges]
        self._skips = {key: skips for key, skips in self._skips.items() if skips}
        self._saved_windows = {
            key: window
            for key, (window, _) in self.written.items()
            if (
                graphs[key].last >= window
                if key in graphs
                else all(skip.edges < base for skip in self.skips(key))
            )
        }
        self._saved_skips = [
            (key, skip)
            for key in self._skips
            for skip in self.skips(key)
            if (graphs[key].windows.has_reached(skip) if key in graphs else skip.edges < base)
        ]

    def opening_mark(self) -> str:
        """The mark of a run that has yet to save its first checkpoint."""
        return json.dumps({"run": self.run, "opening": True})

    @staticmethod
    def is_opening(mark: str) -> bool:
        return "opening" in json.loads(mark)

    def to_mark(self, store: Store | None) -> str:
        """The journal as JSON or, if that is too long, the name under which the store has it."""
        entries = {
            "written": [[key, *written] for key, written in self.written.items()],
            "begun": [[key, *begun] for key, begun in self.begun.items()],
            "rejected": list(self.rejected.items()),
            "skips": [[key, *skip] for key in self._skips for skip in self.skips(key)],
        }
        mark = json.dumps({"run": self.run, **(entries if store else {})}, separators=(",", ":"))
        if store and len(mark) > LONGEST_MARK:
            return json.dumps({"run": self.run, "stored": store.save_journal(entries)})
        return mark

    def made(self, mark: str) -> bool:
        """Whether a mark is this run's."""
        return bool(json.loads(mark)["run"] == self.run)

    def read_mark(self, mark: str, store: Store) -> None:
        """Take over what a mark of this run says."""
        entries: dict[str, Any] = json.loads(mark)
        if "stored" in entries:
            entries = store.load_journal(entries["stored"])
        self.written = {key: Written(*rest) for key, *rest in entries.get("written", ())}
        self.begun = {key: Begun(*rest) for key, *rest in entries.get("begun", ())}
        self.rejected = dict(entries.get("rejected", ()))
        for key, *skip in entries.get("skips", ()):
            self.note(key, Skip(*skip))
