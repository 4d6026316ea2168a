"""Leiden's and the oracle's figures. They are slow and never change, so a file keeps them."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

FILE = Path(__file__).with_suffix(".json")


class References:
    """The stored figures. With `compute`, those that are missing are worked out and stored."""

    def __init__(self, compute: bool) -> None:
        self._compute = compute
        self._known = json.loads(FILE.read_text()) if FILE.exists() else {}

    def get(self, key: str, work: Callable[[], list[str]]) -> list[str]:
        """The cells of a stream, whose key holds all the settings that they depend on."""
        if key not in self._known:
            if not self._compute:
                sys.exit(f"{FILE.name} lacks {key!r}: run with --references first")
            self._known[key] = work()
            FILE.write_text(json.dumps(self._known, indent=1, sort_keys=True) + "\n")
            print(key, *self._known[key], sep=" | ", flush=True)
        return self._known[key]
