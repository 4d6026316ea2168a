"""Any number of shards gives what one process does."""

import pickle
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from shoal import ShoalError, Tracker
from shoal.auto import copies
from shoal.auto.spread import Spread
from shoal.cluster.owners import by_ends, by_owner
from shoal.state.checkpoint import DamagedCheckpoint
from tests.cluster.nearby import crew_of, habits, shards_of, told
from tests.engine.streams import planted
from tests.support import cases
from tests.tracker.streams import each_kind, fed, log_of, snapshots


def renamed(stream):
    return [[(f"n{a}", b) for a, b in zip(*edges[:2], strict=True)] for edges in stream]


CASES = {
    "habits": lambda: (habits(30, 600), {}),
    "weighted": lambda: (habits(20, weighted=True), {}),
    "directed": lambda: (habits(15, directed=True), {"directed": True}),
    "two modes": lambda: (habits(15, bipartite=True), {"bipartite": True}),
    "lasting": lambda: (habits(20, lasting=True), {"lasting": True}),
    "text": lambda: (renamed(habits(8)), {}),
    "given k": lambda: (habits(10), {"k": 4}),
    "static start": lambda: (habits(10), {"init": "louvain"}),
    "given start": lambda: (habits(10), {"init": fed(habits(3)).partition()}),
    "forgetting": lambda: (habits(20), {"forget_after": 2}),
    "evicting": lambda: (habits(40, 1000), {"memory": 700_000}),
    "faint": lambda: ([e for e, _ in planted(30, nodes=500, k=2, degree=2, mixing=0.3)], {}),
    "tiny": lambda: ([[], [(1, 1)], [(1, 2)], [], [(3, 4, 0)], [(2, 5)]], {"forget_after": 1}),
}


@pytest.fixture
def audited(monkeypatch):
    """Compare a shard's copies with the originals whenever it may read them."""
    inform = Spread._informed

    def informed(self):
        (group := inform(self)).crew.ask({})
        theirs = copies.columns(shards_of(group.crew)[-1].known)
        for topic, columns in copies.columns(self._labels).items():
            assert all(map(np.array_equal, columns, theirs[topic], strict=True)), topic
        assert np.array_equal(self._labels.numbers, self._labels.beliefs["label"])
        return group

    monkeypatch.setattr(Spread, "_informed", informed)


@pytest.mark.parametrize("case", cases(CASES, 5))
def test_updates_and_tables_are_the_same(case, audited):
    stream, settings = CASES[case]()
    one, *others = (Tracker(**settings, shards=n) for n in (1, crew_of(2), crew_of(5)))
    for edges in stream:
        expected = told(one, edges)
        assert all(told(other, edges) == expected for other in others)
    node, side = one.partition().nodes[0], "source" if settings.get("bipartite") else None
    for other in others:
        for table in ("nodes", "links", "ties"):
            pd.testing.assert_frame_equal(getattr(other, table)(), getattr(one, table)())
        pd.testing.assert_frame_equal(*(pd.DataFrame(t.communities()) for t in (other, one)))
        assert other.explain(node, side=side) == one.explain(node, side=side)


@each_kind
def test_a_checkpoint_loads_into_any_number(kinds, tmp_path, audited):
    stream, path = snapshots(log_of(kinds, 14)), tmp_path / "saved.shoal"
    one, other = Tracker(**kinds), Tracker(**kinds)
    for step, shards in enumerate([2, 5, 5, 1, 3, 2, 1]):
        other.save(path)
        other = Tracker.load(path, shards > 1 and crew_of(shards) or 1)
        for edges in stream[2 * step : 2 * step + 2]:
            assert told(other, edges) == told(one, edges)
    other.save(path)
    assert [part.name for part in tmp_path.glob("saved.shoal.parts/*.*")] == []


def test_a_pickle_holds_the_parts():
    stream = habits(6)
    sharded, one = fed(stream[:5], shards=crew_of(3)), fed(stream[:5])
    assert told(pickle.loads(pickle.dumps(sharded)), stream[5]) == told(one, stream[5])


@pytest.mark.parametrize("shards", [1, 2])
def test_a_damaged_or_missing_part_is_named(shards, tmp_path):
    fed(habits(3), shards=crew_of(3)).save(path := tmp_path / "a.shoal")
    part = max(tmp_path.glob("a.shoal.parts/*.*"))
    part.write_bytes(part.read_bytes()[:-9])
    with pytest.raises(DamagedCheckpoint, match=f"{part.name} is damaged"):
        Tracker.load(path, shards > 1 and crew_of(shards) or 1)
    part.unlink()
    with pytest.raises(DamagedCheckpoint, match=f"lacks its part .*{part.name}"):
        Tracker.load(path)


def test_a_save_that_fails_leaves_the_last_one_and_no_parts_of_its_own(tmp_path):
    stream, path = habits(4), tmp_path / "a.shoal"
    (tracker := fed(stream[:3], shards=(crew := crew_of(3)))).save(path)
    before = sorted(tmp_path.rglob("*"))
    expected = told(tracker, stream[3])
    with (
        mock.patch.object(shards_of(crew)[1].arena, "part", side_effect=ShoalError("disk full")),
        pytest.raises(ShoalError, match="disk full"),
    ):
        tracker.save(path)
    assert sorted(tmp_path.rglob("*")) == before
    assert told(Tracker.load(path), stream[3]) == expected
    tracker.save(path)
    assert Tracker.load(path).t == 3


def test_lasting_edges_past_the_budget_are_refused_alike():
    edges = np.argwhere(np.triu(np.ones((31, 31)), 1))
    for shards in (1, crew_of(3)):
        tracker = Tracker(lasting=True, memory=1 << 16, shards=shards)
        tracker.update(edges[:400])
        assert tracker.update(edges[:400]).ignored == 400
        with pytest.raises(ShoalError, match="None was dropped"):
            tracker.update(edges)
        assert tracker.update([], removed=[(0, 1), (77, 78), (78, 77)]).ignored == 1
        assert tracker.stats()["pairs"] == 399


def test_a_hub_is_matched_with_its_row():
    rng, seen = np.random.default_rng(0), np.zeros(60_001)
    tracker = Tracker(shards=crew_of(4), lasting=True)
    for weight in range(1, 5):
        others = rng.choice(60_000, 20_000, replace=False) + 1
        update = tracker.update(np.column_stack(np.broadcast_arrays(0, others, weight)))
        assert update.ignored == np.count_nonzero(seen[others])
        seen[others] = weight
    ties = tracker.ties()
    assert sorted(ties.source + ties.target) == np.flatnonzero(seen).tolist()
    assert np.array_equal(ties.weight, seen[ties.source + ties.target])


@pytest.mark.parametrize("shards", [1, 2, 3, 8])
def test_slots_are_dealt_evenly_and_edges_go_to_their_owners(shards):
    for slots in (np.arange(4000), np.arange(0, 8000, 2), np.arange(4000) * shards):
        sizes = list(map(len, by_owner(slots, shards)))
        assert sum(sizes) == 4000 and max(sizes) < 1.05 * 4000 / shards
    ends = np.random.default_rng(shards).integers(-1, 50, (2, 300), dtype=np.int32)
    for own, rows in zip(by_owner(np.arange(50), shards), by_ends(*ends, shards), strict=True):
        wanted = np.isin(ends, own).any(axis=0) & (ends.min(axis=0) >= 0)
        assert rows.tolist() == np.flatnonzero(wanted).tolist()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shards": 0}, "shards must be a whole number"),
        ({"shards": 5000}, "shards must be at most"),
        ({"scheduler": 8786}, "scheduler must be an address"),
        ({"shards": 2, "method": "learned", "k": 2}, 'only the method "auto"'),
    ],
)
def test_bad_settings_are_refused_before_anything_starts(settings, message):
    with pytest.raises(ShoalError, match=message):
        Tracker(**settings)
