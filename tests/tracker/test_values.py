"""The ids that go in, and the values that come out."""

import pickle
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np
import pytest

from shoal import ShoalError, Tracker
from shoal.stream.methods import METHODS
from tests.tracker.streams import cliques, each_kind, fed, found, log_of, nested, snapshots


class Desk(NamedTuple):
    floor: int
    name: str


@dataclass(frozen=True)
class Account:
    number: int


STORABLE = {
    "tuple": lambda n: (n // 4, n % 4),
    "nested": lambda n: ("é", (np.int64(n), 0.5), None),
    "named": lambda n: Desk(n, "a"),
    "set": lambda n: frozenset({n, "x", (n,)}),
    "mixed": lambda n: [n, f"n{n}", (n,), 2**70 + n][n % 4],
}


def two_cliques(name):
    left, right = ([name(n) for n in range(first, first + 8)] for first in (0, 8))
    return left, right, fed([cliques(left, right)] * 5)


def check_ids(tracker, left, right):
    assert found(tracker) == {frozenset(left), frozenset(right)}
    labels = tracker.partition().to_dict()
    assert tracker.lookup([*right, ("nobody",)]).to_dict() == {n: labels[n] for n in right}
    for node in left[:4]:
        why = tracker.explain(node, top=20)
        assert (why["node"], why["community"]) == (node, labels[node])
        assert {each["node"] for each in why["neighbours"]} == set(left) - {node}


@pytest.mark.parametrize("name", STORABLE.values(), ids=STORABLE)
def test_ids_come_back_as_given_and_through_a_checkpoint(name, tmp_path):
    left, right, tracker = two_cliques(name)
    tracker.save(tmp_path / "tracker.shoal")
    for each in (tracker, Tracker.load(tmp_path / "tracker.shoal"), pickle.dumps(tracker)):
        each = pickle.loads(each) if isinstance(each, bytes) else each
        check_ids(each, left, right)
        update = each.update([*cliques(left, right), *((name(16), node) for node in left)])
        assert update.changed.to_dict().keys() == {name(16)}


def test_objects_are_ids_but_a_checkpoint_says_that_it_cannot_hold_them(tmp_path):
    left, right, tracker = two_cliques(Account)
    check_ids(tracker, left, right)
    with pytest.raises(ShoalError, match=r"a checkpoint holds ids that .* not Account\("):
        tracker.save(tmp_path / "tracker.shoal")
    assert not list(tmp_path.iterdir())


def test_tuples_as_members_removed_edges_and_forgotten_nodes():
    nodes, tracker = [(0, n) for n in range(6)], Tracker(lasting=True, forget_after=1)
    events = tracker.update(cliques(nodes)).events
    assert {node for event in events for node in event.members} == set(nodes)
    assert tracker.update([], removed=[(nodes[0], node) for node in nodes[1:]]).edges == 5
    assert tracker.update([], t=9).forgotten.tolist() == nodes[:1]


def test_a_partition_of_tuples_can_start_a_tracker():
    left, right, tracker = two_cliques(STORABLE["tuple"])
    later = fed([cliques(left, right)], init=tracker.partition())
    assert later.partition().to_dict() == tracker.partition().to_dict()


def types_in(value):
    if type(value) in (dict, list, tuple):
        parts = value.values() if isinstance(value, dict) else value
        return {kind for part in parts for kind in types_in(part)}
    return {type(value)}


def check_plain(tracker, stream, side=None):
    said, events = [tracker.parameters, tracker.stats()], []
    for edges in stream:
        update = tracker.update(edges)
        events += update.events
        said += [update.t, update.edges, update.ignored, update.levels, update.main]
        said += [update.parameters, tracker.stats()]
        for level in range(update.levels):
            said += [tracker.communities(level), tracker.explain(7, level=level, side=side)]
    assert types_in([said, list(map(astuple, events))]) <= {int, float, bool, str, type(None)}
    assert {type(event.evidence) for event in events} == {float}


@each_kind
def test_results_are_plain_python_values(kinds):
    side = "source" if kinds["bipartite"] else None
    check_plain(Tracker(**kinds), snapshots(log_of(kinds)), side)


@pytest.mark.parametrize("method", METHODS)
def test_every_methods_results_are_plain_python_values(method):
    known = {"P": (0.2, 0.2), "Q": (0.002, 0.002)} if method == "known" else {}
    k = None if method in ("auto", "rates") else 3
    stream = nested(15 if method == "auto" else 4)
    check_plain(Tracker(k, method, **known), [np.vstack([[7, 8], edges]) for edges in stream])
