"""What the clock decides for a live stream: the skips that silence calls for.

They depend on when records happened to arrive, so the journal keeps them for a replay.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from shoal.stream.durations import SECOND
from shoal.stream.protocols import Progress
from shoal.stream.watermark import NO_WINDOW
from shoal.stream.windows import Lane, Skip, Windows

# After so many seconds of silence, a lane that holds too few records is judged by those.
PAUSE = 0.25


class Clock(NamedTuple):
    """One reading. `since` and `now` are of `time.monotonic()`."""

    progress: Progress
    since: float
    """When the source was last found to be there. Silence before it says nothing."""
    now: float
    present: float
    """The seconds since the Unix epoch."""
    idle: float
    """The seconds of silence after which a lane holds no window back."""


def overdue(windows: Windows, heard: Mapping[int, float], clock: Clock) -> list[Skip]:
    """The skips that are due, given when each lane last had an edge.

    A lane that has been silent for `idle` seconds follows the slowest of the others. When all have
    been silent for a window's length, the last window closes too. The lateness adds to both.
    """
    lanes, (lag, read_until) = windows.lanes, clock.progress
    silence = {
        number: read_until.get(number, clock.since)
        - max(heard.get(number, clock.since), clock.since)
        for number in lanes
    }
    if len(lanes) > 1:  # A lane with records to read has just broken its silence.
        silence |= {number: 0.0 for number in lanes if lag.get(number)}
    wait = windows.lateness() / SECOND
    finish = min(silence.values()) >= wait + windows.size / SECOND
    silent = {n for n, seconds in silence.items() if finish or seconds >= wait + clock.idle}
    if others := [lane["floor"] for number, lane in lanes.items() if number not in silent]:
        goal = min(others)
    else:
        goal = _last_plausible(windows, clock)
        goal += finish and (goal in windows.open or goal in _held(windows, lanes.values()))
    goals = dict.fromkeys(silent, goal)
    read = [number for number in lanes if silence[number] >= min(PAUSE, clock.idle)]
    for number, window in _corroborated(windows, read).items():
        goals[number] = max(window, goals.get(number, NO_WINDOW))
    return [Skip(n, lanes[n].edges, to) for n, to in goals.items() if to > lanes[n]["floor"]]


def _held(windows: Windows, lanes: Iterable[Lane]) -> set[int]:
    return {time // windows.size for lane in lanes for time in lane.held["time"].tolist()}


def _believed(windows: Windows) -> int:
    """The graph's front, or none while it holds every edge that it has had: those are its first."""
    lanes = windows.lanes.values()
    held = sum(lane.held_edges for lane in lanes)
    first = held and held == sum(lane.edges - windows.base for lane in lanes)
    return NO_WINDOW if first else windows.front()


def _last_plausible(windows: Windows, clock: Clock) -> int:
    """The last window that silence bears out.

    It bears out no leap into the future, and none that is longer than the stream's whole past and
    the time that it has been listened to.
    """
    size, goal = windows.size, _believed(windows)
    origins = [lane["origin"] for lane in windows.lanes.values() if lane.started]
    past = max(goal * size - min(origins), 0) if origins else 0
    longest = past + (clock.now - clock.since) * SECOND
    for window in sorted(_held(windows, windows.lanes.values()).union(windows.open)):
        short = goal == NO_WINDOW or (window - goal) * size <= longest
        if window == goal + 1 or (
            window > goal and short and window * size <= clock.present * SECOND
        ):
            goal = window
    return goal


def _corroborated(windows: Windows, read: list[int]) -> dict[int, int]:
    """The windows that lanes which are `read` to their end may move to without more witnesses.

    What they hold must be in order, and follow window by window from the graph's front or, at the
    start, from the first window held. So an ordered stream does not wait for a handful.
    """
    lanes = {number: lane for number in read if _in_order(lane := windows.lanes[number])}
    if not lanes:
        return {}
    reach = _believed(windows)
    if reach == NO_WINDOW:
        everywhere = _held(windows, windows.lanes.values())
        reach = min(everywhere)
        if len(read) < len(windows.lanes) or reach + 1 not in everywhere:
            return {}
    held = {number: _held(windows, [lane]) for number, lane in lanes.items()}
    while any(reach + 1 in each for each in held.values()):
        reach += 1
    return {n: max((w for w in each if w <= reach), default=NO_WINDOW) for n, each in held.items()}


def _in_order(lane: Lane) -> bool:
    held = lane.held
    if not len(held) or lane["lateness"]:
        return False
    return not held["against"].any() and bool((np.diff(held["time"]) >= 0).all())
