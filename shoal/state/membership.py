"""Who belongs to which community, under ids that last."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Event:
    """A change in the set of communities: the ids and sizes before it, and after it."""

    kind: str
    """One of "birth", "death", "merge" and "split"."""
    before: tuple[int, ...]
    after: tuple[int, ...]
    sizes_before: tuple[int, ...]
    sizes_after: tuple[int, ...]
