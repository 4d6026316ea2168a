import io
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from shoal.report.moves import GONE, MAIN
from shoal.report.payload import payload
from shoal.report.timeline import LIVE, REPORT, TREND_SAMPLES, Timeline
from shoal.report.traffic import MOST_SURVEYS
from shoal.state import checkpoint
from shoal.state.partition import Partition
from tests.view.runs import (
    CRAMPED,
    CRAMPED_LIVE,
    Staged,
    drifting,
    event,
    recorded,
    replayed,
    update,
)


def test_a_short_run_is_kept_exactly():
    timeline, truth = recorded(drifting(50, 100, 4, moves=3, churn=1))
    assert timeline.history.at(MAIN).grid is None
    for time, labels in truth.items():
        assert replayed(timeline.history, time) == labels


@pytest.mark.parametrize("seed", range(4))
def test_a_thinned_run_is_exact_on_its_grid_and_after_it(seed):
    run = drifting(150, 400, 9, moves=60, churn=seed % 2, seed=seed)
    timeline, truth = recorded(run, CRAMPED)
    origin, step, until = timeline.history.at(MAIN).grid
    on_grid = [time for time in truth if time < until and (time - origin) % step == 0]
    assert len(on_grid) >= 3 and origin == min(truth) and until < max(truth)
    for time in on_grid + [time for time in truth if time >= until]:
        assert replayed(timeline.history, time) == truth[time]


@pytest.mark.parametrize("seed", range(3))
def test_thinning_leaves_when_each_node_last_moved_and_from_where(seed):
    timeline, truth = recorded(drifting(300, 1500, 3, moves=12, churn=1, seed=seed), CRAMPED_LIVE)
    times, history = sorted(truth), timeline.history
    now = truth[times[-1]]
    assert history.at(MAIN).grid
    assert set(history.numbers) == set(filter(None, history.names)) == set(now)
    for name, label in now.items():
        last = max((i for i, t in enumerate(times) if truth[t].get(name) != label), default=-1)
        found = timeline.moves_of(name)
        assert found["since"] == times[last + 1]
        path = [None, *(step["community"] for step in found["history"])]
        assert path[-2:] == [truth[times[last]].get(name) if last >= 0 else None, label]


def test_levels_that_come_and_go_read_as_the_coarsest_while_absent():
    timeline = Timeline()
    timeline.add(0, update({"a": 0, "b": 0}))
    timeline.add(1, update({}, levels=[{"a": 1, "b": 2}, {"a": 0, "b": 0}], main=1))
    timeline.add(2, update({"a": 1, "b": 2}, levels=[{"a": 1, "b": 2}]))
    one, two = {"a": 0, "b": 0}, {"a": 1, "b": 2}
    expected = {0: [one, two, two], 1: [one, one, two], 5: [one, one, two], MAIN: [one, one, two]}
    for level, states in expected.items():
        assert [replayed(timeline.history, time, level) for time in range(3)] == states
    assert timeline.moves_of("a", 0)["history"][1]["revised"]


def test_memory_is_flat_under_ever_new_ids_and_events():
    timeline, peaks = Timeline(CRAMPED_LIVE), []
    tracemalloc.start()
    for t, (time, step, *_) in enumerate(drifting(100, 4000, 5, moves=5, churn=5), 1):
        timeline.add(time, step)
        timeline.events.add(time, [event("birth", {}, {t: t % 50})])
        if t % 1000 == 0:
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.reset_peak()
    tracemalloc.stop()
    assert peaks[-1] < 1.15 * max(peaks[:2])
    assert TREND_SAMPLES // 2 <= len(timeline.trends.rows()) < TREND_SAMPLES


def test_surveys_stay_few_and_evenly_spread():
    timeline, tracker = Timeline(), Staged([{"a": 0, "b": 1}], {("a", "b"): 1})
    for time in range(3000):
        timeline.add(time, update())
        if timeline.traffic.wants(timeline.snapshots):
            timeline.survey(tracker)
    gaps = np.diff([0, *(survey.time for survey in timeline.traffic.surveys), 3000])
    assert len(gaps) <= MOST_SURVEYS + 2 and gaps.max() < 3 * 3000 / MOST_SURVEYS


def test_a_small_graph_takes_little_memory():
    tracemalloc.start()
    kept = [recorded(drifting(30, 20, 3, moves=1, seed=seed), LIVE)[0] for seed in range(100)]
    used = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert used / len(kept) < 20_000


def test_a_history_in_a_readers_hands_does_not_change():
    timeline, held = Timeline(CRAMPED), []
    for time, step, *_ in drifting(30, 600, 4, moves=4, churn=1):
        timeline.add(time, step)
        if timeline.snapshots % 100 == 1:
            held.append((timeline.history, replayed(timeline.history, np.inf)))
    assert all(replayed(history, np.inf) == then for history, then in held)


def test_an_integer_and_its_text_are_one_node():
    timeline = Timeline()
    timeline.add(0, update(Partition(np.array([7]), np.array([2**40]), np.array([np.nan]))))
    timeline.add(1, update({"7": 3, "007": 1}))
    steps = timeline.moves_of("7")["history"]
    assert [(s["community"], s["confidence"]) for s in steps] == [(2**40, None), (3, 0.75)]
    assert len(timeline.history.numbers) == 2


@pytest.mark.parametrize("limits, stays", [(LIVE, [5]), (REPORT, [1, GONE, 5])])
def test_a_forgotten_node_is_absent_until_it_returns(limits, stays):
    timeline = Timeline(limits)
    timeline.add(0, update({"a": 1, "b": 1}))
    timeline.add(1, update(forgotten=["a", "never seen"]))
    assert not timeline.moves_of("a")
    assert ("a" in payload(timeline)["names"]) == limits.forgotten_names
    assert (b'"a"' in timeline.state()["names"].tobytes()) == limits.forgotten_names
    timeline.add(2, update({"a": 5}))
    assert [step["community"] for step in timeline.moves_of("a")["history"]] == stays


def test_the_largest_and_the_newest_events_stay():
    timeline, most = Timeline(LIVE), LIVE.events
    for t in range(5000):
        timeline.add(t, update(events=[event("birth", {}, {t: 900 if t == 17 else 2})]))
    times = [entry.time for entry in timeline.events.entries]
    assert times == sorted(times) and len(times) <= 3 * most and 17 in times
    assert timeline.events.complete_after == max(set(range(5000)) - set(times)) < 5000 - most
    assert timeline.events.counts == {"birth": 5000}


def test_a_sample_follows_no_pattern_in_the_ids_and_keeps_the_totals():
    timeline = Timeline()
    timeline.add(0, update({node: node % 4 for node in range(16_000)}))
    run = payload(timeline, most_moves=2000)
    log = run["logs"][MAIN]
    assert run["share"] == 1 / 8 and log["nodes"] == 16_000
    assert np.bincount(log["community"]) * 8 == pytest.approx([4000] * 4, rel=0.05)


def test_a_timeline_from_a_checkpoint_goes_on_as_the_one_that_was_saved():
    timeline, twin, tracker = Timeline(CRAMPED_LIVE), None, Staged([{"a": 0}], {("a", "a"): 1})
    for time, step, *_ in drifting(40, 1000, 5, moves=4, churn=1):
        step = replace(step, events=(event("birth", {}, {time: 2}),))
        for each in filter(None, (timeline, twin)):
            each.add(time, step)
            if each.traffic.wants(each.snapshots):
                each.survey(tracker)
        if timeline.snapshots == 700:
            checkpoint.write(file := io.BytesIO(), timeline.state(), None, "")
            twin = Timeline.from_state(checkpoint.read(file, "it", None), CRAMPED_LIVE)
    assert replayed(twin.history, np.inf) == replayed(timeline.history, np.inf)
    ours, theirs = payload(timeline), payload(twin)
    for part in ("span", "pace", "counts", "trends", "surveys"):
        assert ours[part] == theirs[part]
    assert ours["events"]["counts"] == theirs["events"]["counts"] == {"birth": 1000}
    for name in timeline.history.numbers:
        assert twin.moves_of(name)["since"] == timeline.moves_of(name)["since"]
