"""Trackers that the first release saved, after a short stream and after a long one.

Each had `forget_after=8`, and saw `stream` from 0 on. Its JSON file has the labels that it gave.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from shoal import ShoalError, Tracker
from shoal.state import checkpoint
from tests.tracker.streams import drawn, pairs_of, saved

FOLDER = Path(__file__).parents[1] / "formats" / "1"
GROUPS = np.arange(80) % 4
STEPS = {"young": 12, "old": 600}
each_age = pytest.mark.parametrize("age", STEPS)


def stream(start, stop, groups=GROUPS):
    """Four groups, and in each snapshot a guest who never returns."""
    for t in range(start, stop):
        chance = np.where(groups[:, None] == groups, 0.15, 0.006)
        edges = drawn(np.random.default_rng(t), chance).tolist()
        yield [(f"guest{t}", f"n{t % 80}"), *((f"n{a}", f"n{b}") for a, b in edges)]


def opened(age):
    labels = json.loads((FOLDER / f"auto-{age}.json").read_text())
    return Tracker.load(FOLDER / f"auto-{age}.shoal"), labels


def members(labels):
    return {node: label for node, label in labels.items() if node.startswith("n")}


@each_age
def test_it_has_its_labels_its_settings_and_its_recent_pairs(age):
    (tracker, labels), steps = opened(age), STEPS[age]
    assert tracker.partition().to_dict() == labels
    assert (tracker.t, tracker.settings["forget_after"]) == (steps - 1, 8)
    recent, ever = (
        {tuple(sorted(e)) for edges in stream(start, steps) for e in edges if e[0] in labels}
        for start in (steps - 12, 0)
    )
    assert recent <= pairs_of(tracker).keys() <= ever
    seen = {node: t for t, edges in enumerate(stream(0, steps)) for e in edges for node in e}
    nodes = tracker.nodes().set_index("node")
    assert nodes.last_seen.to_dict() == {node: seen[node] for node in labels}


@each_age
def test_nothing_happens_while_the_stream_stays_as_it_was(age):
    (tracker, labels), steps = opened(age), STEPS[age]
    for edges in stream(steps, steps + 40):
        update = tracker.update(edges)
        assert not members(update.changed.to_dict())
        assert not members({node: 0 for event in update.events for node in event.members})
        assert update.forgotten.tolist() == [f"guest{update.t - 8}"]
    assert members(tracker.partition().to_dict()) == members(labels)


@each_age
def test_a_mover_is_followed_and_a_new_community_gets_a_new_id(age):
    (tracker, labels), groups = opened(age), np.append(GROUPS, [4] * 20)
    groups[0] = 1
    for edges in stream(STEPS[age], STEPS[age] + 30, groups):
        tracker.update(edges)
    now = members(tracker.partition().to_dict())
    newcomers = {f"n{node}": now["n80"] for node in range(80, 100)}
    assert now == members(labels) | {"n0": labels["n1"]} | newcomers
    assert now["n80"] > max(labels.values())


def test_it_is_saved_in_the_present_format_and_goes_on_alike(tmp_path):
    tracker, _ = opened("young")
    saved(tracker, tmp_path)
    assert checkpoint.load(tmp_path / "tracker.shoal")["format"] == checkpoint.FORMAT
    twin = Tracker.load(tmp_path / "tracker.shoal")
    for edges in stream(12, 20):
        assert twin.update(edges).parameters == tracker.update(edges).parameters
    assert twin.nodes().equals(tracker.nodes())


@pytest.mark.parametrize("name", ["pairs", "membership", "t", "settings"])
def test_a_missing_field_is_an_error_in_the_first_format_too(name):
    tree = checkpoint.load(FOLDER / "auto-young.shoal")
    del tree[name]
    with pytest.raises(ShoalError):
        Tracker.from_state(tree)
