"""What must hold on any stream, tried on erratic ones."""

import json

import numpy as np
import pytest

from shoal import Event, Tracker
from shoal.state.events import netted
from tests.engine.streams import draw
from tests.support import seeds


def erratic(rng):
    """Snapshots whose size, structure, speed and membership all jump about."""
    n = rng.choice([4, 12, 60, 300])
    labels, edges, t = rng.integers(3, size=n), np.empty((0, 2), int), 0
    for _ in range(8):
        changed = rng.random(n) < rng.choice([0, 0.1, 1])
        labels = np.where(changed, rng.integers(-1, rng.integers(1, 8), size=n), labels)
        inside, between = rng.choice([0.01, 0.1, 0.9]), rng.choice([0, 0.003, 0.05])
        kept, first = rng.choice([0, 0.5, 0.98, 1]), rng.choice([0, 0, 0, n // 2, 5 * n])
        for _ in range(rng.integers(1, 25)):
            fresh = draw(rng, labels, inside, between) + first
            fresh = fresh[rng.random(len(fresh)) >= kept * bool(len(edges))]
            edges = np.vstack([edges[rng.random(len(edges)) < kept], fresh])
            t += rng.choice([1, 1, 1, 1, 1, 1, 1, 1, 3, 10**6])
            yield t, edges


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", seeds(14, 3))
def test_updates_add_up_to_the_partition_and_a_resumed_tracker_agrees(seed):
    rng = np.random.default_rng(seed)
    choices = {
        "k": [None, None, None, 1, 3],
        "init": ["auto", "auto", "auto", "random", "louvain"],
        "forget_after": [None, 1, 10],
        "memory": [1 << 17, 1 << 30],
    }
    settings = {name: values[rng.integers(len(values))] for name, values in choices.items()}
    tracker, twin, labels, alive, retired = (
        Tracker(**settings),
        Tracker(**settings),
        {},
        set(),
        set(),
    )
    for t, edges in erratic(rng):
        update = tracker.update(edges, t)
        twin = Tracker.from_state(twin.state())
        twin.update(rng.permutation(edges)[:, ::-1], t)
        for node in update.forgotten.tolist():
            del labels[node]
        labels |= update.changed.to_dict()
        for event in update.events:
            assert set(event.before) <= alive
            assert not set(event.after) & retired
            retired |= set(event.before) - set(event.after)
            alive = (alive | set(event.after)) - retired
        found = tracker.partition()
        assert found.to_dict() == labels == twin.partition().to_dict()
        assert set(found.sizes()) == alive == {each["id"] for each in tracker.communities()}
        assert ((found.confidence >= 0) & (found.confidence <= 1)).all()
        assert settings["k"] is None or len(alive) <= settings["k"]
        json.dumps(
            [update.parameters, [tracker.explain(n) for n in found.nodes[:1]]], allow_nan=False
        )


@pytest.mark.parametrize("revised", [True, False])
def test_a_community_that_came_and_went_within_an_update_is_not_told_of(revised):
    split = Event("split", (0,), (0, 5, 6), (30,), (20, 7, 3), revised=revised)
    merge, birth = Event("merge", (1, 6), (1,), (9, 3), (12,)), Event("birth", (), (7,), (), (5,))
    death = Event("death", (7,), (), (5,), ())
    left = Event("split", (0,), (0, 5), (30,), (20, 7), revised=True)
    assert netted([split, birth, merge, death]) == ((left,) if revised else (split, merge))
