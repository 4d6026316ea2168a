"""The folder of a daemon's checkpoints.

Each owner claims the folder with a number above all before it, and puts that number in the names
of its files. An owner that finds a later claim saves no more, and what it did save sorts first.
"""

import logging
import re
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from shoal.errors import ShoalError
from shoal.state.checkpoint import DamagedCheckpoint, Tree
from shoal.state.folder import Folder, Unwritable

log = logging.getLogger(__name__)

_PARTITION = "partition-"
_SUBFOLDER = re.compile(rf"{_PARTITION}(\d+)")
_NAME = re.compile(r"(owner|checkpoint|journal)-(\d{10})-(\d{10})(\.[\w.]+)?")


class Fenced(ShoalError):
    """Another process has claimed the store."""


@dataclass(slots=True)
class Tally:
    """What has become of the checkpoints of this process, for its metrics."""

    saved: int = 0
    failures: int = 0
    fallbacks: int = 0
    seconds: float = 0.0


class Store:
    """Keeps the last two checkpoints of one stream.

    `identity` holds the settings that must not change under a checkpoint. A local folder that a
    living process holds is refused. The subfolder of a `partition` is taken over instead, since
    its consumer group has chosen the new owner.
    """

    def __init__(
        self,
        url: str,
        identity: dict[str, Any],
        partition: int | None = None,
        options: dict[str, Any] | None = None,
        tally: Tally | None = None,
    ) -> None:
        inside = "" if partition is None else f"{_PARTITION}{partition}"
        self._folder = Folder(url, options, inside)
        self.tally = tally or Tally()
        self.current_at = time.time()
        """When the last checkpoint was last known to hold everything."""
        self._identity = identity
        self._partition = partition
        self._resources = ExitStack()
        self._owner = self._count = 0
        self._good: str | None = None
        self._journal: str | None = None

    def __str__(self) -> str:
        return str(self._folder)

    def __enter__(self) -> Store:
        with ExitStack() as stack, self._folder.failing(Unwritable, "write to"):
            self._folder.make()
            self._check_layout()
            if self._folder.local and self._partition is None:
                try:
                    stack.enter_context(
                        filelock.FileLock(Path(self._folder.root, "lock"), timeout=0)
                    )
                except filelock.Timeout:
                    raise ShoalError(f"another daemon is using the checkpoints in {self}") from None
            self._claim()
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *failure: object) -> None:
        self._resources.close()

    def partitions(self) -> list[int]:
        """The partitions that have a subfolder."""
        with self._folder.failing(ShoalError, "list"):
            names = self._folder.names(top=True)
        return sorted(int(found[1]) for name in names if (found := _SUBFOLDER.fullmatch(name)))

    def load(
        self,
        upgrade: Callable[[Tree], Tree] = lambda tree: tree,
        take: Callable[[Tree], None] = lambda tree: None,
    ) -> Tree | None:
        """The newest checkpoint that is whole, or None if there has never been one. `take` is
        given it first, and reads its parts, which may show that it is not.

        It changes nothing, so it may be called without entering the store.
        """
        with self._folder.failing(ShoalError, "list"):
            self._check_layout()
            names = [name for name in self._list("checkpoint") if "." not in name]
        for name in reversed(names):
            try:
                tree = upgrade(self._folder.read(name))
                self._check_identity(tree["identity"])
                take(tree)
            except DamagedCheckpoint as error:
                log.error("%s; falling back to the checkpoint before it", error)
                self.tally.fallbacks += 1
                continue
            self._good = name
            log.info("resuming from %s/%s", self, name)
            return tree
        if names:
            raise ShoalError(
                f"every checkpoint in {self} is damaged: restore one, or remove the folder to "
                "start afresh"
            )
        return None

    def save(self, tree: Tree) -> None:
        """Add a checkpoint, and remove all others but the last good one."""
        started = time.monotonic()
        try:
            name = self._write("checkpoint", {**tree, "identity": self._identity})
        except Unwritable:
            self.tally.failures += 1
            raise
        self._remove_before("checkpoint", name, keep=self._good)
        self._good = name
        self.tally.saved += 1
        self.tally.seconds += time.monotonic() - started
        self.confirm()

    def confirm(self) -> None:
        """Note that nothing has happened since the last checkpoint."""
        self.current_at = time.time()

    def check_owner(self) -> None:
        with self._folder.failing(Unwritable, "list"):
            if self._last_owner() > self._owner:
                raise Fenced(f"another daemon has taken over the checkpoints in {self}")

    def save_journal(self, tree: Tree) -> str:
        self._journal = self._write("journal", tree)
        return self._journal

    def load_journal(self, name: str) -> Tree:
        self._journal = name
        return self._folder.read(name)

    def drop_old_journals(self) -> None:
        """Remove the journals before the last, once a commit has made them useless."""
        if self._journal:
            self._remove_before("journal", self._journal)
            self._journal = None

    def _check_layout(self) -> None:
        by_key = self._partition is not None
        other = "checkpoint-" if by_key else _PARTITION
        if any(name.startswith(other) for name in self._folder.names(top=True)):
            raise self._changed("source.by_key", not by_key, by_key)

    def _claim(self) -> None:
        self._owner = self._last_owner()
        while True:
            self._owner += 1
            name = self._name("owner", 0)
            with suppress(FileExistsError):
                self._folder.create(name)
                return self._remove_before("owner", name)

    def _last_owner(self) -> int:
        return max((int(name.split("-")[1]) for name in self._list()), default=0)

    def _name(self, kind: str, count: int) -> str:
        return f"{kind}-{self._owner:010}-{count:010}"

    def _list(self, kind: str = "") -> list[str]:
        names = self._folder.names()
        return sorted(name for name in names if _NAME.fullmatch(name) and name.startswith(kind))

    def _write(self, kind: str, tree: Tree) -> str:
        self._count += 1
        name = self._name(kind, self._count)
        self.check_owner()
        self._folder.write(name, tree)
        return name

    def _remove_before(self, kind: str, name: str, keep: str | None = None) -> None:
        """A file goes before its parts, whose names begin with its own."""
        with suppress(self._folder.faults):  # The next call removes what this one could not.
            for old in self._list(kind):
                if old < name and old.partition(".")[0] != keep:
                    self._folder.remove(old)

    def _check_identity(self, saved: dict[str, Any]) -> None:
        for setting in sorted(saved.keys() & self._identity.keys()):
            if saved[setting] != self._identity[setting]:
                raise self._changed(setting, saved[setting], self._identity[setting])

    def _changed(self, setting: str, then: Any, now: Any) -> ShoalError:
        return ShoalError(
            f"the checkpoint in {self} was made with {setting} = {then}, not {now}: "
            "change it back, or choose another checkpoint.path to start afresh"
        )
