"""What a replay must know to repeat a run without repeating its output.

The journal is the mark that a transactional sink commits with the output. It reaches back to the
older of the two checkpoints that are kept, so either can be resumed from.
"""

import json
from collections.abc import Mapping
from typing import Any

from shoal.state.store import Store
from shoal.stream.graphs import Graph
from shoal.stream.windows import NO_WINDOW, Skip

# Kafka keeps 4,096 characters beside an offset. A longer journal goes to the store.
LONGEST_MARK = 4_000


class Journal:
    """The last window written of each graph, the last record rejected of each lane, and skips."""

    def __init__(self, run: str) -> None:
        self.run = run
        """Names the line of checkpoints that this output comes from."""
        self.written: dict[str | None, int] = {}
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
        return self.written.get(key, NO_WINDOW)

    def trim(self, graphs: Mapping[str | None, Graph]) -> None:
        """After a checkpoint of these graphs, drop what the checkpoint before it held already."""
        for key, window in self._saved_windows.items():
            if self.written[key] == window:
                del self.written[key]
        for key, skip in self._saved_skips:
            if self._skips[key][skip.lane, skip.edges] == skip.window:
                del self._skips[key][skip.lane, skip.edges]
        self._skips = {key: skips for key, skips in self._skips.items() if skips}
        self._saved_windows = {
            key: window
            for key, window in self.written.items()
            if key in graphs and graphs[key].last >= window
        }
        self._saved_skips = [
            (key, skip)
            for key in self._skips.keys() & graphs.keys()
            for skip in self.skips(key)
            if graphs[key].windows.lanes[skip.lane].edges >= skip.edges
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
            "written": list(self.written.items()),
            "rejected": list(self.rejected.items()),
            "skips": [[key, *skip] for key in self._skips for skip in self.skips(key)],
        }
        mark = json.dumps({"run": self.run, **(entries if store else {})}, separators=(",", ":"))
        if store and len(mark) > LONGEST_MARK:
            return json.dumps({"run": self.run, "stored": store.save_journal(entries)})
        return mark

    def read_mark(self, mark: str, store: Store | None) -> bool:
        """Take over what a mark says. False, with nothing taken, if another run made it."""
        entries: dict[str, Any] = json.loads(mark)
        if store is None or entries["run"] != self.run:
            return False
        if "stored" in entries:
            entries = store.load_journal(entries["stored"])
        self.written = dict(entries.get("written", ()))
        self.rejected = dict(entries.get("rejected", ()))
        for key, *skip in entries.get("skips", ()):
            self.note(key, Skip(*skip))
        return True
