import io
import tracemalloc
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

from shoal.errors import ShoalError
from shoal.state import checkpoint
from shoal.stream import piles
from shoal.stream.clock import Clock, overdue
from shoal.stream.durations import SECOND, parse_duration
from shoal.stream.protocols import Batch, Progress
from shoal.stream.watermark import HANDFUL, NO_WINDOW, Disorder
from shoal.stream.windows import Skip, Windows
from tests.stream.fakes import batch

NOW = 1_700_000_000


def live(seconds, lanes=1, timed=False, **disorder):
    size = seconds * SECOND
    return Windows(size, range(lanes), Disorder.live(size, **disorder), timed)


def closed(windows):
    return [
        (number * windows.size // SECOND, list(map(int, edges.source.tolist())), late)
        for number, edges, late in windows.closed()
    ]


def reloaded(windows):
    checkpoint.write(file := io.BytesIO(), windows.state(), None, "")
    twin = Windows(windows.size, (), windows.disorder)
    twin.restore(checkpoint.read(file, "memory", None))
    return twin


def misplaced(windows, times):
    """The edges that did not join their own window, which must be those counted as late."""
    windows.add(batch(times))
    windows.end()
    result, size = closed(windows), windows.size // SECOND
    assert sorted(i for _, ids, _ in result for i in ids) == list(range(len(times)))
    wrong = [i for start, ids, _ in result for i in ids if times[i] // size * size != start]
    assert len(wrong) == sum(late for *_, late in result)
    return sorted(wrong)


def wait(windows, seconds, idle=1.0, present=NOW):
    """Let the clock act on so many seconds of silence in every lane."""
    progress = Progress(dict.fromkeys(windows.lanes, 0), dict.fromkeys(windows.lanes, seconds))
    for _ in range(3):
        for skip in overdue(windows, {}, Clock(progress, 0.0, seconds, present, idle)):
            windows.skip(skip)
    return [start for start, *_ in closed(windows)]


def test_a_sorted_source_is_believed_at_once():
    windows = Windows(20 * SECOND, [0])
    windows.add(batch([-1, 0, 19, 20, 10**7, 5]))
    assert closed(windows) == [(-20, [0], 0), (0, [1, 2], 0), (20, [3], 0)]
    windows.end()
    assert closed(windows) == [(10**7, [4, 5], 1)] and windows.waiting_edges == 0


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("size", [1, 5])
def test_disorder_and_two_clocks_leave_each_edge_in_its_own_window(seed, size):
    rng = np.random.default_rng(seed)
    times = NOW + rng.uniform(0, 5) + np.arange(4000) / 20
    assert misplaced(live(size), times - rng.uniform(0, 2, 4000)) == []
    assert misplaced(live(size), times + 7 * rng.integers(2, size=4000)) == []
    assert misplaced(live(size), times + 7 * (np.arange(4000) % 2 == seed % 2)) == []


@pytest.mark.parametrize("ahead", [400, 3000, 10**9])
@pytest.mark.parametrize("count", [1, 2, HANDFUL])
@pytest.mark.parametrize("place", [0, 1, 300])
@pytest.mark.parametrize("gap", [0.1, 1, 7])
def test_no_handful_of_records_moves_time(ahead, count, place, gap):
    times = (np.arange(600) * gap).tolist()
    strays = [times[place] + ahead + 30 * gap + n for n in range(count)]
    times[place:place] = strays
    assert misplaced(live(1), times) == list(range(place, place + count))


def test_a_record_a_little_ahead_joins_its_own_window_and_moves_no_other():
    for ahead in (2, 3, 60):
        times = (np.arange(2000) / 10).tolist()
        times.insert(503, times[503] + ahead)
        assert misplaced(live(1), times) == []


def test_real_gaps_are_believed_even_with_a_straggler():
    times = np.concatenate([np.arange(50), 10**6 + np.arange(50), 10**8 * np.arange(1, 50)])
    assert misplaced(live(1), times) == []
    assert misplaced(live(1), np.insert(times, 53, 49)) == []


def test_the_wait_is_nothing_in_order_is_capped_and_is_unlearned():
    windows = live(10, longest=25 * SECOND)
    windows.add(batch(np.arange(101)))
    assert closed(windows)[-1][0] == 90 and windows.lateness() == 0
    windows.add(batch([80, 0]))
    assert windows.lateness() == 10 * SECOND
    windows.add(batch([80] * 5))
    assert windows.lateness() == 25 * SECOND
    windows.add(batch(np.arange(101, 6001)))
    assert windows.lateness() == 0 and closed(windows)[-1][0] == 5990


def test_a_given_lateness_holds_from_the_start():
    times = [*range(100), 65, 50]
    assert misplaced(live(10, lateness=30 * SECOND), times) == [101]
    assert misplaced(live(10, lateness=0), [*range(100), 89, 100, 99]) == [100, 102]


@pytest.mark.parametrize("written", [NO_WINDOW, -100])
def test_a_short_ordered_stream_does_not_wait_for_a_handful(written):
    windows = live(3600, lanes=2)
    for lane in (0, 1):
        windows.skip(Skip(lane, 0, written))
        windows.add(batch([0, 3600, 7200], lane=lane))
    assert wait(windows, 0.3, idle=60) == [0, 3600]


def test_silence_bears_out_no_leap_into_the_future_nor_one_longer_than_the_past():
    for stray, present in ((NOW + 3000, NOW + 5000), (NOW + 120, NOW + 100)):
        windows = live(1)
        windows.add(batch([*range(NOW, NOW + 100), stray]))
        assert wait(windows, 5, present=present)[-1] == NOW + 99
        assert wait(windows, 3000, present=stray) == [stray]


def test_silence_waits_for_the_lateness_too():
    windows = live(10, lateness=30 * SECOND)
    windows.add(batch(range(25)))
    assert wait(windows, 30, idle=10) == [] and wait(windows, 40, idle=10) == [0, 10, 20]


def test_a_window_closes_when_every_lane_has_passed_it():
    windows = Windows(10 * SECOND, [0, 1])
    windows.add(batch([0, 10, 20]))
    assert closed(windows) == [] and windows.ahead() == [0]
    windows.add(batch([5, 15], first=3, lane=1))
    assert closed(windows) == [(0, [0, 3], 0)]
    clock = Clock(Progress({}, {0: 0, 1: 5}), 0, 5, NOW, 1)
    assert overdue(windows, {}, clock) == [Skip(1, 2, 2)]


@pytest.mark.parametrize("seed", range(30))
def test_cuts_interleaving_id_types_and_checkpoints_change_nothing(seed):
    rng, size = np.random.default_rng(seed), 400
    odds = np.array([30, 30, 20, *rng.choice([0, 1, 10], 4)])
    steps = rng.choice([0, 1, 7, -15, 40, 10**5, -(10**5)], (3, size), p=odds / odds.sum())
    lanes = [batch(np.cumsum(row), size * lane, lane) for lane, row in enumerate(steps)]
    skips = [Skip(n, at, int(steps[n, :at].sum()) // 10 + 2) for n in range(3) for at in (90, 200)]
    whole = live(10, 3)
    whole.expect(skips)
    for each in lanes:
        whole.add(each)
    whole.end()
    truth = closed(whole)
    assert sorted(i for _, ids, _ in truth for i in ids) == list(range(3 * size))

    windows, seen, done = live(10, 3), [], [0, 0, 0]
    windows.expect(skips)
    while min(done) < size:
        lane = int(rng.integers(3))
        part = slice(done[lane], done[lane] + int(rng.integers(30)))
        done[lane] = part.stop
        time, *ids = lanes[lane][:3]
        if rng.random() < 0.3:
            ids = [pa.array(column).cast(pa.string()) for column in ids]
        windows.add(Batch(time[part], ids[0][part], ids[1][part], lane))
        if rng.random() < 0.2:
            windows = reloaded(windows)
            windows.expect(skips)
        seen += closed(windows)
    windows.end()
    assert seen + closed(windows) == truth
    assert windows.waiting_edges == windows.waiting_text == 0


@pytest.mark.parametrize("seed", range(10))
def test_a_later_skip_at_the_same_edge_stands_for_those_before_it(seed):
    """The journal keeps only the last."""
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.choice([3, 3, 3, 40, -20], 3000))
    cut, results = int(rng.choice([0, 5, 1000])), []
    for steps in ([-200, -50, 2], [2]):
        windows = live(10)
        windows.add(batch(times[:cut]))
        for step in steps:
            windows.skip(Skip(0, cut, int(times[cut]) // 10 + step))
        windows.add(batch(times[cut:], cut))
        marks = windows.state()["lanes"][0]["mark"]
        results.append((closed(windows), marks | {"origin": None}))
    assert results[0] == results[1]


def test_changes_come_out_in_order_of_time_with_their_weights():
    windows = live(10, 2, timed=True)
    windows.add(batch([3, 3, 1], 0, lane=1)._replace(removed=np.array([False, True, False])))
    windows.add(batch([2, 4], 3, lane=0)._replace(weight=np.array([5.0, 6.0])))
    windows.end()
    ((_, edges, _),) = windows.closed()
    assert edges.source.tolist() == [2, 3, 0, 1, 4]
    assert edges.weight.tolist() == [1, 5, 1, 1, 6]
    assert edges.removed.tolist() == [False, False, False, True, False]


def test_a_window_inside_one_batch_is_not_copied():
    windows, edges = Windows(SECOND, [0]), batch([0, 0, 1])
    windows.add(edges)
    assert np.shares_memory(next(windows.closed())[1].source, edges.source)


def test_edges_that_come_one_by_one_wait_in_little_more_than_their_bytes():
    windows, count = live(3600), 20_000
    windows.add(batch([0] * 50))
    tracemalloc.start()
    for number in range(count):
        windows.add(batch([1], number))
    used = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert used / count < 32


def test_more_text_than_32_bits_can_count_is_joined_and_saved(monkeypatch):
    monkeypatch.setattr(piles, "MOST_PLAIN_TEXT", 5)
    windows, ids = Windows(SECOND, [0]), pa.array(["100", "200"])
    for _ in range(2):
        windows.add(Batch(np.zeros(2, np.int64), ids, ids))
        windows = reloaded(windows)
    windows.add(batch([0]))
    windows.end()
    ((_, edges, _),) = windows.closed()
    assert edges.source.type == pa.large_string()
    assert edges.source.to_pylist() == ["100", "200", "100", "200", "0"]


@pytest.mark.parametrize(
    ("duration", "seconds"),
    [("20s", 20), (20, 20), ("0.3", 0.3), ("500ms", 0.5), ("1h30m", 5400), (" 2 Days ", 172800)]
    + [("5 min", 300), (timedelta(weeks=1), 604800)],
)
def test_durations(duration, seconds):
    assert parse_duration(duration) == round(seconds * SECOND)


@pytest.mark.parametrize("duration", ["", "0s", "-5s", -1, "5x", "1h 30", float("nan"), 1e30])
def test_bad_durations(duration):
    with pytest.raises(ShoalError, match="duration"):
        parse_duration(duration)
