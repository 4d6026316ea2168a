import io
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

from shoal.errors import ShoalError
from shoal.state import checkpoint
from shoal.stream.durations import SECOND, parse_duration
from shoal.stream.protocols import Batch
from shoal.stream.windows import Skip, Windows
from tests.stream.fakes import batch


def closed(windows):
    return [
        (number * windows.size // SECOND, sorted(map(int, edges.source.tolist())), late)
        for number, edges, late in windows.closed()
    ]


def reloaded(windows):
    checkpoint.write(file := io.BytesIO(), windows.state())
    return Windows.from_state(windows.size, checkpoint.read(file, "memory"))


@pytest.mark.parametrize(
    ("times", "result"),
    [
        ([-1, 0, 19, 20], [(-20, [0], 0), (0, [1, 2], 0), (20, [3], 0)]),
        ([100, 200, 5], [(100, [0], 0), (200, [1, 2], 1)]),
        ([100, 253402300799, 101, 120], [(100, [0, 1, 2], 1), (120, [3], 0)]),
        ([100, 110000, 110000, 120], [(100, [0, 1, 2], 2), (120, [3], 0)]),
        ([0, 2 * 10**10, 2 * 10**10 + 1, 7], [(0, [0], 0), (2 * 10**10, [1, 2, 3], 1)]),
        ([0, 10**6, 10**7], [(0, [0], 0), (10**6, [1], 0), (10**7, [2], 0)]),
    ],
    ids=["aligned", "late", "year 9999", "milliseconds", "a real gap", "gap after gap"],
)
@pytest.mark.parametrize("step", [1, 100])
def test_where_edges_go(times, result, step):
    windows, seen = Windows(20 * SECOND, [0]), []
    for start in range(0, len(times), step):
        windows.add(batch(times[start : start + step], start))
        seen += closed(windows)
    windows.end()
    assert seen + closed(windows) == result
    assert windows.waiting_edges == 0


def test_a_window_closes_when_every_lane_has_passed_it():
    windows = Windows(10 * SECOND, [0, 1])
    windows.add(batch([0, 10, 20]))
    assert closed(windows) == [] and windows.ahead() == [0]
    windows.add(batch([5, 15], first=3, lane=1))
    assert closed(windows) == [(0, [0, 3], 0)]
    assert windows.skips_for([1], finish=False) == [Skip(1, 2, 2)]
    assert windows.skips_for([0, 1], finish=True) == [Skip(0, 3, 3), Skip(1, 2, 3)]


@pytest.mark.parametrize("seed", range(30))
def test_cuts_interleaving_id_types_and_checkpoints_change_nothing(seed):
    rng = np.random.default_rng(seed)
    steps = rng.choice([0, 1, 7, -15, 10**5, -(10**5)], (3, 80), p=[0.3, 0.3, 0.2, 0.1, 0.06, 0.04])
    lanes = [batch(np.cumsum(row), 100 * lane, lane) for lane, row in enumerate(steps)]
    whole = Windows(10 * SECOND, range(3))
    for each in lanes:
        whole.add(each)
    whole.end()
    truth = closed(whole)
    assert sorted(i for _, ids, _ in truth for i in ids) == [i for b in lanes for i in b.source]

    windows, seen, done = Windows(10 * SECOND, range(3)), [], [0, 0, 0]
    while min(done) < 80:
        lane = int(rng.integers(3))
        part = slice(done[lane], done[lane] + int(rng.integers(9)))
        done[lane] = part.stop
        time, *ids = lanes[lane][:3]
        if rng.random() < 0.3:
            ids = [pa.array(column).cast(pa.string()) for column in ids]
        windows.add(Batch(time[part], ids[0][part], ids[1][part], lane))
        windows = reloaded(windows) if rng.random() < 0.2 else windows
        seen += closed(windows)
    windows.end()
    assert seen + closed(windows) == truth
    assert windows.waiting_edges == 0


def test_a_window_inside_one_batch_is_not_copied():
    windows, edges = Windows(SECOND, [0]), batch([0, 0, 1])
    windows.add(edges)
    assert np.shares_memory(next(windows.closed())[1].source, edges.source)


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
