"""Births, deaths, merges and splits, as users see them."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True, slots=True)
class Event:
    """A change in the set of communities: the ids and sizes before it, and after it."""

    kind: str
    """One of "birth", "death", "merge" and "split"."""
    before: tuple[int, ...]
    after: tuple[int, ...]
    sizes_before: tuple[int, ...]
    sizes_after: tuple[int, ...]
    members: tuple[Any, ...] = field(default=(), repr=False)
    """The ids of the nodes whose community it changed."""
    revised: bool = False
    """True if the estimate got better, and False if the network changed."""
    evidence: float = 0.0
    """In nats."""
    member_sides: tuple[str, ...] | None = field(default=None, repr=False)


def netted(events: list[Event]) -> tuple[Event, ...]:
    """One update's events, without the communities that came and went within it, which no label
    ever shows. One that a real split made stays: it tells of a group that changed community."""
    events, mentions = events.copy(), defaultdict(list)
    for place, event in enumerate(events):
        for community in {*event.before, *event.after}:
            mentions[community].append(place)
    for community, places in mentions.items():
        first, last = events[places[0]], events[places[-1]]
        if len(places) != 2 or community in first.before or community in last.after:
            continue
        first, last = _without(first, community), _without(last, community)
        made = first.kind == "birth" or (first.revised and first.after)
        if made and (last.kind == "death" or last.before):
            events[places[0]], events[places[1]] = first, last
    return tuple(event for event in events if event.before != event.after)


def _without(event: Event, community: int) -> Event:
    before, after = (
        {each: size for each, size in zip(ids, sizes, strict=True) if each != community}
        for ids, sizes in ((event.before, event.sizes_before), (event.after, event.sizes_after))
    )
    event = replace(event, before=tuple(before), sizes_before=tuple(before.values()))
    return replace(event, after=tuple(after), sizes_after=tuple(after.values()))
