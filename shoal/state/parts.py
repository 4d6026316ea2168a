"""The parts of a checkpoint, which shards write and read for themselves. The checkpoint's own
file names them, and is written last."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Protocol

from shoal.cluster.crew import Group
from shoal.errors import ShoalError

Tree = dict[str, Any]
Part = Callable[[], Tree]
"""Gives a part's tree. It can be sent to the site that is to read it."""


class Place(Protocol):
    """A folder, which can be sent to a site. It has the name "" if it exists."""

    def has(self, name: str) -> bool: ...

    def read(self, name: str) -> Tree: ...

    def write(self, name: str, tree: Tree) -> None: ...

    def remove(self, name: str) -> None:
        """Remove a file if that can be done."""


@dataclass(frozen=True)
class Held:
    """In a tree, the states of a group's objects, good until the next update."""

    group: Group
    state: Callable[[Any], Tree]

    def write(self, place: Place, names: list[str]) -> None:
        """Have each site write its part."""
        self.group.ask(_write, {n: (self.state, place, name) for n, name in enumerate(names)})
        if not all(map(place.has, names)):
            raise _not_shared(place)

    def __iter__(self) -> Iterator[Part]:
        """Fetches every part."""
        return (partial(dict, tree) for tree in self.group.each(self.state))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


@contextmanager
def writing(place: Place, stem: str) -> Iterator[Callable[[Held], list[str]]]:
    """Gives a function that has parts written, under names that begin with the stem and a dot.
    After a failure they are removed, or they would keep a full disk full."""
    written: list[list[str]] = []

    def write(held: Held) -> list[str]:
        written.append([f"{stem}.{len(written)}.{n}" for n in range(held.group.crew.count)])
        held.write(place, written[-1])
        return written[-1]

    try:
        yield write
    except BaseException:
        for name in chain(*written):
            place.remove(name)
        raise


def saved(place: Place, names: list[str]) -> list[Part]:
    return [partial(_read, place, name) for name in names]


def without_parts(tree: Tree) -> Tree:
    """A tree that can be checked by a process that could not hold its parts."""
    branches = {name: without_parts(each) for name, each in tree.items() if isinstance(each, dict)}
    return tree | branches | ({"parts": []} if "parts" in tree else {})


def _write(held: Any, state: Callable[[Any], Tree], place: Place, name: str) -> None:
    if not place.has(""):
        raise _not_shared(place)
    place.write(name, state(held))


def _read(place: Place, name: str) -> Tree:
    if not place.has(name):
        raise _not_shared(place)
    return place.read(name)


def _not_shared(place: Place) -> ShoalError:
    return ShoalError(
        f"a worker does not see the same {place} as this process: shards write and read their "
        "parts of a checkpoint themselves, so it must be on storage that all share"
    )
