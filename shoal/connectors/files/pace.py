"""A window that suits a log, for when none is given."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from shoal.connectors.files.log import EdgeLog
from shoal.stream.durations import DAY, MONTH, SECOND, Window, parse_window

_ROUND = "1us 1ms 10ms 100ms 1s 10s 1m 5m 15m 1h 6h 1d 1w 1mo 1q 1y 10y 1000y"
_WINDOWS = [parse_window(length) for length in _ROUND.split()]
# Steps of these lengths may be no more than the precision of a clock.
_TICKS = (1, 1_000, SECOND, 60 * SECOND)
# A log that was sampled in steps keeps them, up to this many.
_MOST_STEPS = 50_000
# This share of its times lie a whole number of steps apart.
_ON_GRID = 0.8
# Any other is cut into at most this many windows with edges, of this many rows on average.
_MOST_WINDOWS = 2_000
_LEAST_ROWS = 10


def suggest_window(log: EdgeLog) -> Window:
    """The step of a regularly sampled log, or else a round length."""
    windows = [replace(window, zone=log.zone) for window in _WINDOWS]
    levels, parts = zip(*log.summaries(partial(_thinned_log, windows)), strict=True)
    level, times = _thinned([np.sort(np.concatenate(parts))], windows, max(levels))
    if len(times) <= 1:
        return Window(SECOND)
    if level == 0 and (window := _step(times, log)):
        return window
    most = min(_MOST_WINDOWS, max(len(log) // _LEAST_ROWS, _LEAST_ROWS))
    counts = {window: len(_one_each(times, window)) for window in windows[level:]}
    suitable = {window: count for window, count in counts.items() if count <= most}
    finest = [window for window, count in suitable.items() if count == max(suitable.values())]
    # Of lengths that cut the log alike, the longest leaves the fewest empty windows.
    return windows[-1] if not finest else finest[-1 if suitable[finest[0]] > 1 else 0]


def _thinned_log(windows: list[Window], log: EdgeLog) -> tuple[int, np.ndarray]:
    return _thinned((rows.time for rows in log.batches()), windows, 0)


def _thinned(
    batches: Iterable[np.ndarray], windows: list[Window], level: int
) -> tuple[int, np.ndarray]:
    """The first of the lengths from `level` on that leaves few enough steps, and a time of each."""
    times = np.empty(0, np.int64)
    for batch in filter(len, batches):
        times = _one_each(np.concatenate([times, batch]), windows[level])
        while len(times) > _MOST_STEPS:
            level += 1
            times = _one_each(times, windows[level])
    return level, times


def _step(times: np.ndarray, log: EdgeLog) -> Window | None:
    """The commonest gap between distinct times, if it is common and more than a clock's tick."""
    months = Window(MONTH, True, log.zone)
    monthly = not log.steps and np.diff(times).min() >= 27 * DAY
    monthly = monthly and len(_one_each(times, months)) == len(times)
    ticks = months.numbers(times) * MONTH if monthly else times
    gaps, counts = np.unique(np.diff(ticks), return_counts=True)
    step = int(gaps[counts.argmax()])
    if 3 * counts.max() < counts.sum() or (counts.max() == 1 and len(times) > 2):
        return None
    if np.unique(ticks % step, return_counts=True)[1].max() < _ON_GRID * len(times):
        return None
    if step in _TICKS and len(times) > max(_MOST_WINDOWS, len(log) // _LEAST_ROWS):
        return None
    return Window(step, bool(monthly), log.zone)


def _one_each(times: np.ndarray, window: Window) -> np.ndarray:
    """The first of these sorted times in each window."""
    numbers = window.numbers(times)
    return times[np.concatenate([[True], numbers[1:] != numbers[:-1]])]
