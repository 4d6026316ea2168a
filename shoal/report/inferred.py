"""Births, deaths, merges and splits, inferred from a table of labels, which does not list them."""

from collections import Counter, defaultdict
from itertools import repeat

from shoal.stream.update import Event


class Lifecycles:
    """A new community is a split if most of its nodes come from one other, and else a birth.

    Likewise, one that empties is a merge if most of its nodes go to one other, and else a death.
    """

    def __init__(self) -> None:
        self._labels: dict[str, int] = {}
        self._sizes: Counter[int] = Counter()

    def move(self, nodes: list[str], labels: list[int]) -> list[Event]:
        """Give distinct nodes these labels, all at once."""
        pairs = Counter(zip(map(self._labels.get, nodes, repeat(-1)), labels, strict=True))
        self._labels.update(zip(nodes, labels, strict=True))
        flows = {(old, new): count for (old, new), count in pairs.items() if old != new}
        before = {label: self._sizes[label] for pair in flows for label in pair if label >= 0}
        for (source, target), count in flows.items():
            self._sizes[source] -= count
            self._sizes[target] += count
        after = {label: self._sizes[label] for label in before}

        def event(kind: str, olds: list[int], news: list[int]) -> Event:
            was, now = tuple(i for i in olds if before[i]), tuple(i for i in news if after[i])
            return Event(
                kind, was, now, tuple(before[i] for i in was), tuple(after[i] for i in now)
            )

        merges = _kin({(b, a): count for (a, b), count in flows.items()}, after, before)
        splits = _kin(flows, before, after)
        return [
            *(event("death", [part], []) for part in merges.pop(-1, [])),
            *(event("merge", [into, *parts], [into]) for into, parts in merges.items()),
            *(event("birth", [], [part]) for part in splits.pop(-1, [])),
            *(event("split", [source], [source, *parts]) for source, parts in splits.items()),
        ]


def _kin(
    flows: dict[tuple[int, int], int], before: dict[int, int], after: dict[int, int]
) -> dict[int, list[int]]:
    """The new communities, by the one that gave each most of its nodes; -1 stands for none."""
    parent = {b: a for (a, b), count in flows.items() if b >= 0 and 2 * count > after[b]}
    children = defaultdict(list)
    for label in sorted(before):
        if not before[label]:
            children[max(parent.get(label, -1), -1)].append(label)
    return children
