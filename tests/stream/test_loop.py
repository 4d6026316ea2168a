"""The loop against a simulated broker and clock, where thousands of crashes cost little."""

import random
from collections import Counter
from itertools import count
from threading import Event

import numpy as np
import pytest

import shoal
from shoal.errors import Interrupted, ShoalError
from shoal.state.levels import level_index
from shoal.state.partition import Partition, empty_partition
from shoal.state.store import Store
from shoal.stream import journal, ledger, loop
from shoal.stream.durations import SECOND
from shoal.stream.loop import Loop, Rules
from shoal.stream.protocols import Progress, Rejected, Source, TransactionalSink
from shoal.stream.update import Update
from shoal.stream.watermark import Disorder
from tests.stream.fakes import Digest, Kept, Listed, batch
from tests.support import seeds


class World:
    """Lanes that grow, an output with its mark, a clock, and a chance of crashing at each step."""

    def __init__(self, seed, lanes, keys):
        self.draw, self.keys = random.Random(seed), keys
        self.lanes = [[] for _ in range(lanes)]
        self.output, self.letters, self.mark = [], [], None
        self.now, self.risk, self.down, self.ids = 0.0, 0.0, False, count()

    def produce(self):
        draw = self.draw
        self.now += draw.choice([0.1, 0.5, 3, 15])
        for _ in range(draw.randrange(4)):
            time = int(self.now) + draw.choice([0, 0, 0, 0, -30, 10, 10**5])
            record = time, next(self.ids), draw.choice(self.keys)
            draw.choice(self.lanes).append(record if draw.random() < 0.9 else None)

    def maybe_crash(self):
        if self.draw.random() < self.risk:
            raise Interrupted("crash")


class Topic(Source):
    def __init__(self, world):
        self.world = world

    def open(self, position):
        self.offsets = list(position or ())
        self._discover()

    def poll(self):
        self.world.maybe_crash()
        items = []
        for lane, start in enumerate(self.offsets):
            for record in self.world.lanes[lane][start : start + self.world.draw.randrange(9)]:
                bad = Rejected(lane, self.offsets[lane], "bad", None)
                items.append(batch(record[:1], record[1], lane, record[2]) if record else bad)
                self.offsets[lane] += 1
        return items

    def position(self):
        return list(self.offsets)

    def lanes(self):
        return range(len(self.offsets))

    def progress(self):
        if self.world.down:
            raise Interrupted("down")
        self._discover()
        lag = {lane: len(self.world.lanes[lane]) - at for lane, at in enumerate(self.offsets)}
        return Progress(lag, {lane: self.world.now for lane in lag if not lag[lane]})

    def _discover(self):
        self.offsets += [0] * (len(self.world.lanes) - len(self.offsets))


class Transactions(TransactionalSink):
    def __init__(self, world):
        self.world, self.snapshots, self.letters = world, [], []
        self.write, self.reject = self.snapshots.append, self.letters.append

    def mark(self, position):
        return self.world.mark

    def commit(self, mark):
        world = self.world
        world.maybe_crash()
        world.output += self.snapshots
        world.letters += self.letters
        world.mark = mark
        self.snapshots.clear()
        self.letters.clear()
        world.maybe_crash()


@pytest.fixture
def make(monkeypatch, tmp_path):
    """Makes a world, and a function that makes a loop in it."""

    def make(seed=0, lanes=1, keys=(None,)):
        world = World(seed, lanes, keys)
        for module in (loop, ledger):
            monkeypatch.setattr(module, "monotonic", lambda: world.now)
        monkeypatch.setattr(shoal.Tracker, "from_state", Digest.from_state)
        monkeypatch.setattr("os.fsync", lambda descriptor: None)
        disorder = Disorder.live(10 * SECOND)
        pace = {"disorder": disorder, "checkpoint_every": 40 * SECOND}
        rules = Rules(10 * SECOND, Digest, by_key=keys != (None,), **pace)

        def new_loop(folder=tmp_path):
            return Loop(Topic(world), [Transactions(world)], rules, Store(str(folder), {}))

        return world, new_loop

    return make


@pytest.mark.parametrize("seed", seeds(40, quick=12))
def test_nothing_is_lost_or_repeated_wherever_it_crashes(make, seed, tmp_path, monkeypatch):
    by_key = seed % 2
    world, new_loop = make(seed, 1 if by_key else 2, tuple("abc") if by_key else (None,))
    monkeypatch.setattr(journal, "LONGEST_MARK", 4000 if seed % 3 else 150)
    world.risk = 0.03
    for life in range(30):
        if life == 15 and not by_key:
            world.lanes.append([])
        with pytest.raises(Interrupted), new_loop() as running:
            while True:
                world.produce()
                running.step()
        saved = sorted(tmp_path.glob("checkpoint-*"))
        if len(saved) == 2 and world.draw.random() < 0.2:
            saved[-1].write_bytes(b"damaged")
    world.risk = 0
    with new_loop() as running:
        for _ in range(400):
            world.now += 500
            running.step()

    records = [
        (n, at, record) for n, lane in enumerate(world.lanes) for at, record in enumerate(lane)
    ]
    written = Counter((s.key, node) for s in world.output for node in s.labels.nodes.tolist())
    assert written == Counter((record[2], record[1]) for *_, record in records if record)
    assert sorted(bad[:2] for bad in world.letters) == [(n, at) for n, at, r in records if not r]
    for key in world.keys:
        snapshots, witness = [s for s in world.output if s.key == key], Digest()
        assert not any(snapshot.complete for snapshot in snapshots)
        assert [s.time for s in snapshots] == sorted({s.time for s in snapshots})
        for snapshot in snapshots:
            edges = batch([])._replace(source=snapshot.labels.nodes)
            assert snapshot.update.parameters == witness.update(edges, snapshot.update.t).parameters
    assert len(list(tmp_path.iterdir())) <= 6


def test_the_last_window_waits_its_length_and_an_outage_does_not_count(make):
    world, new_loop = make()
    world.lanes[0].append((100, 0, None))
    with new_loop() as running:

        def written_at(now):
            world.now = now
            for _ in range(5):
                running.step()
            running.ledger.commit()
            return len(world.output)

        assert written_at(0) == written_at(9.9) == 0
        world.down = True
        assert written_at(50) == 0 and running.outage == "down"
        world.down = False
        assert written_at(59.9) == 0 and running.outage is None
        assert written_at(60) == 1


def test_the_journal_does_not_grow(make):
    world, new_loop = make(lanes=3)
    with new_loop() as running:
        for _ in range(3000):
            world.produce()
            running.step()
            assert len(world.mark) < 1500 and "stored" not in world.mark


def test_a_daemon_whose_output_another_has_taken_stops(make, tmp_path, caplog):
    _, new_loop = make()
    with new_loop(tmp_path / "first"), new_loop(tmp_path / "second"):
        assert "starting afresh" in caplog.text
        with (
            pytest.raises(ShoalError, match="another daemon is using"),
            new_loop(tmp_path / "first"),
        ):
            pass
    with new_loop(tmp_path / "third"):
        pass
    with pytest.raises(ShoalError, match="taken over this output"), new_loop(tmp_path / "first"):
        pass


@pytest.mark.parametrize(("emit", "sizes"), [("changes", 0), ("all", 4), ("final", 0)])
def test_emit(emit, sizes):
    sink = Kept()
    polls = [[batch([0, 0, 0])], [batch([1, 1, 1]), batch([2, 2, 2])]]
    with Loop(Listed(polls), [sink], Rules(SECOND, shoal.Tracker, emit)) as running:
        running.run()
    first, last = (0, 4) if emit == "final" else (4, sizes)
    assert [len(snapshot.labels) for snapshot in sink.snapshots] == [first, sizes, last]
    assert sink.complete


def test_a_stop_between_closed_windows_loses_none(tmp_path, monkeypatch):
    monkeypatch.setattr(shoal.Tracker, "from_state", Digest.from_state)
    stop, first, second = Event(), Kept(), Kept()
    first.write = lambda snapshot: (first.snapshots.append(snapshot), stop.set())
    for sink, event in ((first, stop), (second, None)):
        source, store = Listed([[batch([0, 1, 2, 3])]]), Store(str(tmp_path), {})
        with Loop(source, [sink], Rules(SECOND, Digest), store, event) as running:
            running.run()
    assert [[s.time for s in sink.snapshots] for sink in (first, second)] == [[0], [1, 2, 3]]


def test_a_window_without_end_is_refused():
    source = Listed([[batch([5] * 10)]] * 100)
    rules = Rules(SECOND, Digest, waiting_edges=10, window_edges=25)
    with pytest.raises(ShoalError, match="window_edges"), Loop(source, [], rules) as running:
        running.run()
    assert source.done == 4


class Scripted(Digest):
    """A tracker of one node, whose ids at each level are given for each window."""

    LEVELS = [[5], [5, 8], [5, 9], [5]]

    def update(self, edges, t):
        self.ids = self.LEVELS[t]
        before = self.LEVELS[t - 1] if t else []
        moved = [len(before) != len(self.ids) or before[n] != c for n, c in enumerate(self.ids)]
        changes = tuple(
            p if m else empty_partition(int) for p, m in zip(self.levels(), moved, strict=True)
        )
        return Update(t, 1, changes[0], np.empty(0), (), {}, len(self.ids), 0, by_level=changes)

    def levels(self):
        return [Partition(np.array([0]), np.array([each]), np.ones(1)) for each in self.ids]

    def partition(self, level="main"):
        return self.levels()[level_index(level, 0, len(self.ids))]


@pytest.mark.parametrize(
    ("level", "emit", "rows"),
    [
        (1, "changes", [[(None, 5)], [(None, 8)], [(None, 9)], [(None, 5)]]),
        ("all", "changes", [[(0, 5)], [(0, 5), (1, 8)], [(1, 9)], [(0, 5), (1, -1)]]),
        ("all", "all", [[(0, 5)], [(0, 5), (1, 8)], [(0, 5), (1, 9)], [(0, 5), (1, -1)]]),
        ("all", "final", [[], [], [], [(0, 5)]]),
    ],
)
def test_levels_come_and_go(level, emit, rows):
    sink = Kept()
    with Loop(Listed([[batch(range(4))]]), [sink], Rules(SECOND, Scripted, emit, level)) as running:
        running.run()
    found = [[(n, c) for n, part in s.by_level() for c in part.labels] for s in sink.snapshots]
    assert found == rows


def test_nodes_that_only_the_replay_forgets_are_withdrawn(make, tmp_path):
    world, _ = make()
    world.lanes[0] += [(10 * t, node, None) for t in range(12) for node in (0, 100 + 10 * t)]

    def run(forget_after):
        rules = Rules(10 * SECOND, lambda: shoal.Tracker(forget_after=forget_after))
        store = Store(str(tmp_path), {})
        with (
            pytest.raises(Interrupted),
            Loop(Topic(world), [Transactions(world)], rules, store) as running,
        ):
            while running.source.position() != [len(world.lanes[0])]:
                running.step()
            running.ledger.commit()
            raise Interrupted
        known = set()
        for snapshot in world.output:
            known |= set(map(str, snapshot.labels.nodes))
            known -= set(map(str, snapshot.update.forgotten))
        assert known == set(map(str, running.graphs[None].tracker.partition().nodes))
        return len(known)

    assert run(None) == 24
    world.lanes[0].append((120, 0, None))
    assert run(2) < 10 and run(2) < 10
    assert [snapshot.complete for snapshot in world.output] == [False] * 11 + [True]
