import tracemalloc

import numpy as np
import pytest

from shoal.report import lookup
from shoal.report import timeline as timelines
from shoal.report.moves import GONE
from shoal.report.payload import payload
from shoal.report.timeline import KEPT_EVENTS, TREND_SAMPLES, Timeline
from shoal.state.partition import Partition
from shoal.stream.update import Event
from tests.view.runs import drifting, recorded, replayed, update

EVERYTHING = slice(None)


@pytest.fixture
def cramped(monkeypatch):
    monkeypatch.setattr(timelines, "SPARE_MOVES", 64)


def test_a_short_run_is_kept_exactly():
    timeline, truth = recorded(drifting(50, 100, 4, moves=3, churn=1), keep_names=True)
    assert timeline.history.grid is None
    for time, labels in truth.items():
        assert replayed(timeline.history, time) == labels


@pytest.mark.parametrize("seed", range(4))
def test_a_thinned_run_is_exact_on_its_grid_and_after_it(cramped, seed):
    run = drifting(150, 400, 9, moves=60, churn=seed % 2, seed=seed)
    timeline, truth = recorded(run, keep_names=True)
    origin, step, until = timeline.history.grid
    on_grid = [time for time in truth if time < until and (time - origin) % step == 0]
    assert len(on_grid) >= 3 and origin == min(truth) and until < max(truth)
    for time in on_grid + [time for time in truth if time >= until]:
        assert replayed(timeline.history, time) == truth[time]


def test_look_ups_give_the_present_after_thinning_and_churn(cramped):
    timeline, truth = recorded(drifting(40, 1000, 5, moves=4, churn=1))
    history, now = timeline.history, truth[max(truth)]
    assert history.grid
    assert {name: lookup.node(history, name)["community"] for name in now} == now
    for label in set(now.values()):
        members = {name for name in now if now[name] == label}
        assert set(lookup.community(history, label, EVERYTHING)["nodes"]) == members
    assert set(history.numbers) == set(filter(None, history.names)) == set(now)


def test_memory_is_flat_under_ever_new_ids_and_events(cramped):
    timeline, peaks = Timeline(), []
    tracemalloc.start()
    for t, (time, step, *_) in enumerate(drifting(100, 4000, 5, moves=5, churn=5), 1):
        timeline.add(time, step)
        timeline.note([(time, Event("birth", (), (t,), (), (t % 50,)))])
        if t % 1000 == 0:
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.reset_peak()
    tracemalloc.stop()
    assert peaks[-1] < 1.15 * max(peaks[:2])
    assert TREND_SAMPLES // 2 <= len(timeline.trends) < TREND_SAMPLES


def test_a_small_graph_takes_little_memory():
    tracemalloc.start()
    kept = [recorded(drifting(30, 20, 3, moves=1, seed=seed))[0] for seed in range(100)]
    used = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert used / len(kept) < 20_000


def test_a_history_in_a_readers_hands_does_not_change(cramped):
    timeline, held = Timeline(keep_names=True), []
    for time, step, *_ in drifting(30, 600, 4, moves=4, churn=1):
        timeline.add(time, step)
        if step.t % 100 == 0:
            held.append((timeline.history, replayed(timeline.history, np.inf)))
    assert all(replayed(history, np.inf) == then for history, then in held)


def test_an_integer_and_its_text_are_one_node():
    timeline = Timeline()
    timeline.move(0, Partition(np.array([7]), np.array([2**40]), np.array([np.nan])))
    timeline.add(1, update({"7": 3, "007": 1}))
    steps = lookup.node(timeline.history, "7")["history"]
    assert [(s["community"], s["confidence"]) for s in steps] == [(2**40, None), (3, 0.75)]
    assert lookup.communities(timeline.history, EVERYTHING)["nodes"] == 2


@pytest.mark.parametrize("keep_names, stays", [(False, [5]), (True, [1, GONE, 5])])
def test_a_forgotten_node_is_absent_until_it_returns(keep_names, stays):
    timeline = Timeline(keep_names)
    timeline.add(0, update({"a": 1, "b": 1}))
    timeline.add(1, update(forgotten=["a", "never seen"]))
    assert lookup.node(timeline.history, "a") is None
    assert ("a" in payload(timeline)["names"]) == keep_names
    timeline.add(2, update({"a": 5}))
    assert [step["community"] for step in lookup.node(timeline.history, "a")["history"]] == stays


def test_the_largest_and_the_newest_events_stay():
    timeline = Timeline()
    for t in range(5000):
        timeline.add(t, update(events=[Event("birth", (), (t,), (), (900 if t == 17 else 2,))]))
    times = [time for time, _ in timeline.events]
    assert times == sorted(times) and len(times) <= 3 * KEPT_EVENTS
    assert 17 in times and times[-KEPT_EVENTS:] == list(range(5000 - KEPT_EVENTS, 5000))
    assert timeline.event_counts == {"birth": 5000}


def test_a_sample_follows_no_pattern_in_the_ids_and_keeps_the_totals():
    timeline = Timeline()
    timeline.add(0, update({node: node % 4 for node in range(16_000)}))
    run = payload(timeline, most_moves=2000)
    assert run["share"] == 1 / 8 and run["totals"]["nodes"] == 16_000
    assert np.bincount(run["community"]) * 8 == pytest.approx([4000] * 4, rel=0.05)


@pytest.mark.parametrize("back", [3, 700])
def test_a_resumed_timeline_keeps_its_past_and_follows_the_replay(cramped, back):
    timeline, truth = recorded(drifting(40, 1000, 5, moves=4, churn=1))
    checkpoint = sorted(truth)[-back]
    timeline.note([(checkpoint + 1, Event("birth", (), (9,), (), (2,)))])
    timeline = timeline.resumed(checkpoint, update(truth[checkpoint]).changed)
    assert replayed(timeline.history, np.inf) == truth[checkpoint]
    assert set(timeline.history.numbers) == set(truth[checkpoint])
    assert timeline.span == (min(truth), checkpoint)
    assert not timeline.events and not timeline.event_counts
    for time, step, *_ in drifting(40, 1000, 5, moves=4, churn=1):
        if time > checkpoint:
            timeline.add(time, step)
    assert replayed(timeline.history, np.inf) == truth[max(truth)]
