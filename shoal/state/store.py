"""The folder of a daemon's checkpoints, on a disk or at any URL that fsspec can open.

Each owner claims the folder with a number above all before it, and puts that number in the names
of its files. An owner that finds a later claim saves no more, and what it did save sorts first.
"""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import filelock
import fsspec

from shoal.errors import ShoalError
from shoal.state import checkpoint
from shoal.state.checkpoint import DamagedCheckpoint, Tree

log = logging.getLogger(__name__)

_PARTITION = "partition-"
_SUBFOLDER = re.compile(rf"{_PARTITION}(\d+)")
_NAME = re.compile(r"(owner|checkpoint|journal)-(\d{10})-(\d{10})(\.\w+\.partial)?")


class Unwritable(ShoalError):
    """The store took no file, as when its disk is full."""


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
        try:
            self._files, self._root = fsspec.url_to_fs(
                url, **{"use_listings_cache": False, **(options or {})}
            )
        except (ImportError, ValueError) as error:
            raise ShoalError(f"cannot use checkpoint.path: {error}") from error
        self.tally = tally or Tally()
        self.current_at = time.time()
        """When the last checkpoint was last known to hold everything."""
        self._local = "file" in self._files.protocol
        # An object store has no folders: asked for one, it would make a bucket.
        self._objects = self._files.async_impl
        # Each remote filesystem has exceptions of its own.
        self._faults = OSError if self._local else Exception
        self._identity = identity
        self._partition = partition
        self._top = self._root
        if partition is not None:
            self._root += f"/{_PARTITION}{partition}"
        self._resources = ExitStack()
        self._owner = self._count = 0
        self._good: str | None = None
        self._journal: str | None = None

    def __str__(self) -> str:
        return self._root if self._local else self._files.unstrip_protocol(self._root)

    def __enter__(self) -> "Store":
        with ExitStack() as stack, self._failing(Unwritable, "write to"):
            if self._objects:  # Listing an empty prefix lists its parent, which may be denied.
                self._files.pipe_file(f"{self._root}/lock", b"")
            else:
                self._files.makedirs(self._root, exist_ok=True)
            self._check_layout()
            if self._local and self._partition is None:
                try:
                    stack.enter_context(filelock.FileLock(Path(self._root, "lock"), timeout=0))
                except filelock.Timeout:
                    raise ShoalError(f"another daemon is using the checkpoints in {self}") from None
            self._claim()
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *failure: object) -> None:
        self._resources.close()

    def partitions(self) -> list[int]:
        """The partitions that have a subfolder."""
        with self._failing(ShoalError, "list"):
            names = self._names_in(self._top)
        return sorted(int(found[1]) for name in names if (found := _SUBFOLDER.fullmatch(name)))

    def load(self, upgrade: Callable[[Tree], Tree] = lambda tree: tree) -> Tree | None:
        """The newest checkpoint that is whole, or None if there has never been one.

        It changes nothing, so it may be called without entering the store.
        """
        with self._failing(ShoalError, "list"):
            self._check_layout()
            names = [name for name in self._list("checkpoint") if not name.endswith(".partial")]
        for name in reversed(names):
            try:
                tree = upgrade(self._read(name))
            except DamagedCheckpoint as error:
                log.error("%s; falling back to the checkpoint before it", error)
                self.tally.fallbacks += 1
                continue
            self._check_identity(tree["identity"])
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
        with self._failing(Unwritable, "list"):
            if self._last_owner() > self._owner:
                raise Fenced(f"another daemon has taken over the checkpoints in {self}")

    def save_journal(self, tree: Tree) -> str:
        self._journal = self._write("journal", tree)
        return self._journal

    def load_journal(self, name: str) -> Tree:
        self._journal = name
        return self._read(name)

    def drop_old_journals(self) -> None:
        """Remove the journals before the last, once a commit has made them useless."""
        if self._journal:
            self._remove_before("journal", self._journal)
            self._journal = None

    def _check_layout(self) -> None:
        by_key = self._partition is not None
        other = "checkpoint-" if by_key else _PARTITION
        if any(name.startswith(other) for name in self._names_in(self._top)):
            raise self._changed("source.by_key", not by_key, by_key)

    def _claim(self) -> None:
        self._owner = self._last_owner()
        while True:
            self._owner += 1
            name = self._name("owner", 0)
            with suppress(FileExistsError):
                if self._local:  # fsspec would look first and create then, as two may at once.
                    Path(self._root, name).touch(exist_ok=False)
                else:
                    self._files.pipe_file(f"{self._root}/{name}", b"", mode="create")
                return self._remove_before("owner", name)

    def _last_owner(self) -> int:
        return max((int(name.split("-")[1]) for name in self._list()), default=0)

    def _name(self, kind: str, count: int) -> str:
        return f"{kind}-{self._owner:010}-{count:010}"

    def _list(self, kind: str = "") -> list[str]:
        names = self._names_in(self._root)
        return sorted(name for name in names if _NAME.fullmatch(name) and name.startswith(kind))

    def _names_in(self, folder: str) -> list[str]:
        try:
            paths = self._files.ls(folder, detail=False)
        except FileNotFoundError:  # An object store has no empty folders.
            return []
        return [path.rstrip("/").rpartition("/")[2] for path in paths]

    def _read(self, name: str) -> Tree:
        path = f"{self._root}/{name}"
        with self._failing(ShoalError, f"read {name} in"), self._files.open(path, "rb") as file:
            return checkpoint.read(file, f"{self}/{name}")

    def _write(self, kind: str, tree: Tree) -> str:
        self._count += 1
        name = self._name(kind, self._count)
        path = f"{self._root}/{name}"
        with self._failing(Unwritable, "write to"):
            self.check_owner()
            if self._local:
                with checkpoint.replacing(Path(path)) as file:
                    checkpoint.write(file, tree)
            elif self._objects:  # An object appears whole, and a small one takes one request.
                with TemporaryDirectory() as folder:
                    with (staged := Path(folder, name)).open("wb") as file:
                        checkpoint.write(file, tree)
                    self._files.put_file(str(staged), path)
            else:
                with self._files.transaction, self._files.open(path, "wb") as file:
                    checkpoint.write(file, tree)
        return name

    def _remove_before(self, kind: str, name: str, keep: str | None = None) -> None:
        with suppress(self._faults):  # The next call removes what this one could not.
            for old in self._list(kind):
                if old < name and old != keep:
                    self._files.rm_file(f"{self._root}/{old}")

    def _check_identity(self, saved: dict[str, Any]) -> None:
        for setting in sorted(saved.keys() & self._identity.keys()):
            if saved[setting] != self._identity[setting]:
                raise self._changed(setting, saved[setting], self._identity[setting])

    def _changed(self, setting: str, then: Any, now: Any) -> ShoalError:
        return ShoalError(
            f"the checkpoint in {self} was made with {setting} = {then}, not {now}: "
            "change it back, or choose another checkpoint.path to start afresh"
        )

    @contextmanager
    def _failing(self, kind: type[ShoalError], doing: str) -> Iterator[None]:
        try:
            yield
        except ShoalError:
            raise
        except self._faults as error:
            reason = getattr(error, "strerror", None) or error
            raise kind(f"cannot {doing} {self}: {reason}") from error
