"""Sources that are read on the shards give the snapshots that one process would make."""

import random
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import shoal
from shoal.cluster.parcels import Parcel
from shoal.connectors.files import tables
from shoal.state.store import Store
from shoal.stream.durations import SECOND
from shoal.stream.loop import Loop, Rules
from shoal.stream.protocols import Batch, Source, reader_of
from shoal.stream.spread import SpreadSource
from shoal.stream.watermark import Disorder
from tests.cluster import nearby
from tests.cluster.nearby import crew_of
from tests.stream.fakes import Kept
from tests.tracker.streams import each_kind, log_of

RETURNS = [("add", 2.0), ("remove", 1.0), ("add", 5.0), ("remove", 1.0)]


def parquet(log, folder, files, rows=97):
    folder.mkdir()
    for number, own in enumerate(np.array_split(np.arange(len(log)), files)):
        log.iloc[own].to_parquet(folder / f"{number}.parquet", row_group_size=rows)
    return folder


def assert_alike(data, shards, **settings):
    one, other = (shoal.track(data, **settings, shards=n) for n in (1, crew_of(shards)))
    assert (other.window, other.times, other.events) == (one.window, one.times, one.events)
    pd.testing.assert_frame_equal(other.to_frame(), one.to_frame())
    pd.testing.assert_frame_equal(other.tracker.ties(), one.tracker.ties())
    return one


@pytest.fixture(autouse=True)
def any_crew(monkeypatch):
    monkeypatch.setattr("shoal.api.track.is_sharded", lambda *settings: False)


@each_kind
@pytest.mark.parametrize(
    ("files", "shards"),
    [(2, 5), *(pytest.param(*each, marks=pytest.mark.slow) for each in [(1, 3), (7, 2)])],
)
def test_parquet(kinds, files, shards, tmp_path):
    log = log_of(kinds, 8)
    # At one time, an edge comes and goes and comes, in rows that lie in different files.
    again = pd.concat([log[:9].assign(time=8, op=op, weight=w) for op, w in RETURNS] * 9)
    log = pd.concat([log, again if kinds["lasting"] else log[:0]])
    run = assert_alike(parquet(log, tmp_path / "log", files, 23), shards, **kinds)
    assert len(run.times) >= 8


@pytest.mark.parametrize("emit", ["all", "final"])
@pytest.mark.parametrize("rows", [5, 10_000])
def test_parquet_in_any_order_with_dates_and_text(tmp_path, emit, rows):
    log = log_of({}, 6).sample(frac=1, random_state=0).drop(columns="op")
    log["time"] = pd.Timestamp("2024-01-31") + pd.to_timedelta(log["time"] * 30, "D")
    log["source"] = "n" + log["source"].astype(str)
    run = assert_alike(parquet(log, tmp_path / "log", 1, rows), 4, window="1mo", emit=emit)
    assert len(run.to_frame()) >= 90


def test_windows_that_follow_a_gap_while_nodes_are_forgotten(tmp_path):
    log = log_of({}, 6).drop(columns="op")
    log["time"] **= 2
    run = assert_alike(parquet(log, tmp_path / "log", 2), 3, window=1, forget_after=6)
    assert run.tracker.stats()["pairs"] > 100


def test_lasting_edges_near_the_budget(tmp_path):
    log = log_of({"lasting": True}, 6)
    folder, needed = parquet(log, tmp_path / "log", 2), 128 * (log["time"] == 0).sum()
    assert_alike(folder, 3, lasting=True, memory=int(2 * needed))
    with pytest.raises(shoal.ShoalError, match="None was dropped"):
        shoal.track(folder, lasting=True, memory=int(needed), shards=crew_of(3))


def test_every_share_reads_times_as_the_first_chunk_does(tmp_path):
    days = ["13/01/2024"] * 50 + ["02/03/2024"] * 50
    log = pd.DataFrame({"time": days, "source": range(100), "target": range(1, 101)})
    run = assert_alike(parquet(log, tmp_path / "log", 2), 2, window="1d")
    assert run.times[1] == pd.Timestamp("2024-03-02").timestamp()


def test_what_only_all_shares_can_show(tmp_path):
    log = pd.DataFrame(
        {"time": 0, "user": [1, 2, 3, 4], "item": [7, 8, 9, 1], "weight": [0, 1, 0, 1]}
    )
    folder = parquet(log.assign(weight=1), tmp_path / "modes", 2)
    with pytest.raises(shoal.ShoalError, match="bipartite"):
        shoal.track(folder, shards=crew_of(2))
    with pytest.warns(UserWarning, match="Left out 2 rows of weight 0"):
        shoal.track(parquet(log, tmp_path / "weights", 2), bipartite=True, shards=crew_of(2))


def test_a_bad_row_is_named_by_its_place_in_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_ROWS", 10)
    log = pd.DataFrame({"time": 0, "source": range(60), "target": 99, "weight": 1.0})
    log.loc[34, "weight"] = -1
    with pytest.raises(shoal.ShoalError, match=r"0\.parquet, row 35: "):
        shoal.track(parquet(log, tmp_path / "log", 1, 10), shards=crew_of(2))


def test_what_the_coordinator_gets_does_not_grow_with_the_pairs(tmp_path, monkeypatch):
    sizes, send, depth = [], nearby.Line.send, []

    def counted(line, parcel):
        depth.append(0)
        answer = send(line, parcel)
        depth.pop()
        sizes[-1] += (answer().nbytes + parcel.nbytes) * (not depth)
        return answer

    monkeypatch.setattr(nearby.Line, "send", counted)
    for edges in (40_000, 400_000):
        source, steps = np.random.default_rng(0).integers(1000, size=(2, edges))
        log = {
            "time": np.arange(edges) % 2,
            "source": source,
            "target": (source + 2 * steps) % 1000,
        }
        sizes.append(0)
        shoal.track(parquet(pd.DataFrame(log), tmp_path / str(edges), 2, 10**6), shards=crew_of(2))
    assert sizes[1] < 2 * sizes[0] and sizes[1] < Parcel(source.astype(np.int32)).nbytes


class Topic(Source):
    """Lanes of (second, source, target, removed), of which so many records have been written."""

    def __init__(self, lanes, written, shard=0, shards=1):
        self.records, self.written, self.draw = lanes, written, random.Random(shard)
        self.own = [lane for lane in range(len(lanes)) if reader_of(lane, shards) == shard]

    def open(self, position):
        self.offsets = {lane: dict(position or ()).get(lane, 0) for lane in self.own}

    def poll(self):
        batches = []
        for lane, start in self.offsets.items():
            self.offsets[lane] = stop = min(start + self.draw.randrange(1, 90), self.written)
            time, *ends, removed = self.records[lane][:, start:stop].copy()
            batches += [Batch(time * SECOND, *ends, lane, removed=removed > 7)] * (stop > start)
        return batches

    def position(self):
        return [list(each) for each in self.offsets.items()]

    def lanes(self):
        return self.own


def opened(lanes, written, site):
    return nullcontext(Topic(lanes, written, site.index, site.crew.count))


@pytest.mark.parametrize("seed", range(4))
def test_lanes_in_disorder_through_checkpoints_and_changes_of_number(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("shoal.stream.intake.POLL_SECONDS", 0.002)
    rng = np.random.default_rng(seed)
    lanes = rng.integers([[[25], [30], [30], [10]]], size=(3, 4, 600))
    lanes[:, 0] += np.arange(600) // 4 + 5000 * (rng.random((3, 600)) < 0.01)
    rules = Rules(10 * SECOND, None, disorder=Disorder.live(10 * SECOND))

    def run(shards, written, folder):
        crew, source, own = shards > 1 and crew_of(shards) or None, Topic(lanes, written), rules
        if crew:
            source = SpreadSource(
                crew, partial(opened, lanes, written), lambda p: sorted(sum(p, []))
            )
            own = replace(rules, new_windows=source.new_windows, crew=crew)
        own = replace(own, new_tracker=partial(shoal.Tracker, lasting=True, shards=crew or 1))
        with Loop(source, [sink := Kept()], own, Store(str(tmp_path / folder), {})) as loop:
            while min(offset for _, offset in source.position()) < written:
                loop.step()
            waiting = loop.graphs[None].windows.waiting_edges
        made = sink.snapshots
        return [(s.time, s.late, s.update.edges, s.labels.to_dict()) for s in made], waiting

    expected, found = run(1, 600, "one"), []
    for step, shards in enumerate([2, 5, 1, 3, 2, 2], 1):
        made, waiting = run(shards, 100 * step, "many")
        found += made
    assert (found, waiting) == expected and len(found) > 8 and any(late for _, late, *_ in found)
    assert len({file.name.partition(".")[0] for file in tmp_path.glob("many/checkpoint-*")}) == 2
