"""A folder of checkpoint files, on a disk or at any URL that fsspec can open."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import fsspec

from shoal.errors import ShoalError
from shoal.state import checkpoint
from shoal.state.checkpoint import Tree


class Unwritable(ShoalError):
    """The folder took no file, as when its disk is full."""


class Folder:
    """A file appears in it whole, or not at all. It can be sent to a shard."""

    def __init__(self, url: str, options: dict[str, Any] | None = None, inside: str = "") -> None:
        try:
            self.files, self.top = fsspec.url_to_fs(
                url, **{"use_listings_cache": False, **(options or {})}
            )
        except (ImportError, ValueError) as error:
            raise ShoalError(f"cannot use checkpoint.path: {error}") from error
        self.root = f"{self.top}/{inside}" if inside else self.top
        self.local = "file" in self.files.protocol
        # An object store has no folders: asked for one, it would make a bucket.
        self.objects = self.files.async_impl
        # Each remote filesystem has exceptions of its own.
        self.faults = OSError if self.local else Exception

    def __str__(self) -> str:
        return self.root if self.local else self.files.unstrip_protocol(self.root)

    def make(self) -> None:
        if self.objects:  # Listing an empty prefix lists its parent, which may be denied.
            self.files.pipe_file(f"{self.root}/lock", b"")
        else:
            self.files.makedirs(self.root, exist_ok=True)

    def create(self, name: str) -> None:
        """Add an empty file, or raise `FileExistsError`."""
        if self.local:  # fsspec would look first and create then, as two may at once.
            Path(self.root, name).touch(exist_ok=False)
        else:
            self.files.pipe_file(f"{self.root}/{name}", b"", mode="create")

    def names(self, top: bool = False) -> list[str]:
        try:
            paths = self.files.ls(self.top if top else self.root, detail=False)
        except FileNotFoundError:  # An object store has no empty folders.
            return []
        return [path.rstrip("/").rpartition("/")[2] for path in paths]

    def has(self, name: str) -> bool:
        with self.failing(Unwritable, "list"):
            return bool(self.files.exists(f"{self.root}/{name}"))

    def read(self, name: str) -> Tree:
        path = f"{self.root}/{name}"
        with self.failing(ShoalError, f"read {name} in"), self.files.open(path, "rb") as file:
            return checkpoint.read(file, f"{self}/{name}", self)

    def write(self, name: str, tree: Tree) -> None:
        """The names of any parts begin with the file's, and a dot."""
        path = f"{self.root}/{name}"
        with self.failing(Unwritable, "write to"):
            if self.local:
                with checkpoint.replacing(Path(path)) as file:
                    checkpoint.write(file, tree, self, name)
            elif self.objects:  # An object appears whole, and a small one takes one request.
                with TemporaryDirectory() as folder:
                    with (staged := Path(folder, name)).open("wb") as file:
                        checkpoint.write(file, tree, self, name)
                    self.files.put_file(str(staged), path)
            else:
                with self.files.transaction, self.files.open(path, "wb") as file:
                    checkpoint.write(file, tree, self, name)

    def remove(self, name: str) -> None:
        with suppress(self.faults):
            self.files.rm_file(f"{self.root}/{name}")

    @contextmanager
    def failing(self, kind: type[ShoalError], doing: str) -> Iterator[None]:
        try:
            yield
        except ShoalError:
            raise
        except self.faults as error:
            reason = getattr(error, "strerror", None) or error
            raise kind(f"cannot {doing} {self}: {reason}") from error
