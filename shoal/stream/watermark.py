"""The time of one lane: which window each edge joins, and which windows the lane has passed.

A *witness* is a run of edges that share a record and a time. The *front* is the latest time that
is believed, and the *floor* is the first window that is still open: that of the front, less the
lateness. A witness in the front's window or the next is believed at once. One further ahead is
held until later witnesses bear it out or contradict it, and so are a lane's first.
"""

from typing import Any, NamedTuple

import numpy as np

from shoal.algorithms.jit import inline, kernel
from shoal.stream.durations import SECOND, TIME_LIMIT

# The front, the floor and the window of a lane that has believed nothing: before every other.
NO_WINDOW = -TIME_LIMIT

# A leap is believed when more witnesses than this bear it out, beyond those that contradict it.
HANDFUL = 16

# By default a lane waits at most this long, or for this many windows if that is longer.
LONGEST_WAIT = 300 * SECOND
LONGEST_WAIT_WINDOWS = 3

# The wait is this many times the worst delay seen, since a worse one will come.
MARGIN = 2

# A delay is remembered for one to two periods, each this many times the window or the wait.
PERIOD = 100

MARK = np.dtype(
    [
        ("front", "i8"),
        ("floor", "i8"),
        ("origin", "i8"),  # The first time that was believed.
        ("landing", "i8"),  # The window of the last leap, which must be passed to raise the floor.
        ("lateness", "i8"),
        ("worst", "i8"),  # The worst delay of the present period.
        ("period", "i8"),  # When that began.
        ("held", "i8"),  # How many witnesses are held.
    ]
)
WITNESS = np.dtype([("time", "i8"), ("start", "i8"), ("stop", "i8"), ("against", "i8")])

# The columns of a run: the rows from START to STOP join WINDOW, which is not their own if LATE.
START, STOP, WINDOW, LATE = range(4)


class Disorder(NamedTuple):
    """What a lane allows for, in microseconds. The default suits a source that is sorted."""

    lateness: int = 0
    """The wait or, if it is `learned`, the first."""
    learned: bool = False
    longest: int = 0
    """The cap on the wait. A time further than this from the stream's is a stray."""
    handful: int = 0

    @classmethod
    def live(cls, size: int, lateness: int | None = None, longest: int | None = None) -> Disorder:
        """For a source that anyone may write to. With no `lateness`, that is learned."""
        longest = longest or max(LONGEST_WAIT, LONGEST_WAIT_WINDOWS * size)
        return cls(lateness or 0, lateness is None, max(longest, lateness or 0), HANDFUL)


def new_mark() -> np.ndarray:
    return np.array([(NO_WINDOW,) * 4 + (0,) * 4], MARK)


@kernel
def place(
    time: np.ndarray,
    first: int,
    records: np.ndarray,
    marks: np.ndarray,
    held: np.ndarray,
    size: int,
    disorder: Disorder,
    runs: np.ndarray,
) -> int:
    """Give windows to the rows from `first` on, as `runs`, and count those.

    `records` are the rows at which records start, counted from `first`. The rows before `first`
    are those of the `held` witnesses. It changes `marks[0]` and `held`, and costs one pass, times
    the handful while witnesses are held.
    """
    mark, count, start, record = marks[0], 0, first, 0
    while start < len(time):
        while record < len(records) and records[record] + first <= start:
            record += 1
        end = records[record] + first if record < len(records) else len(time)
        stop = start + 1
        if mark.held == mark.lateness == 0 and _is_next(mark, time[start], size):
            # Rows in order within a window come to the same as one witness.
            edge = (time[start] // size + 1) * size
            while stop < len(time) and time[stop - 1] <= time[stop] < edge:
                stop += 1
        while stop < end and time[stop] == time[stop - 1]:
            stop += 1
        new = held[mark.held]
        new.time, new.start, new.stop, new.against = time[stop - 1], start, stop, 0
        mark.held += 1
        if _within_reach(mark, new.time, size):
            count = _believe(mark, held, mark.held - 1, size, disorder, runs, count)
        count = _settle(mark, held, size, disorder, runs, count)
        while mark.held and mark.held > disorder.handful + held[0].against:
            count = _leap(mark, held, size, disorder, runs, count)
            count = _settle(mark, held, size, disorder, runs, count)
        if mark.front != NO_WINDOW and (mark.front - mark.lateness) // size > mark.landing:
            _raise_floor(mark, size)
        start = stop
    return count


@inline
def _within_reach(mark: Any, time: int, size: int) -> bool:
    return mark.front != NO_WINDOW and (
        time <= mark.front or time // size <= mark.front // size + 1
    )


@inline
def _is_next(mark: Any, time: int, size: int) -> bool:
    return time >= mark.front and _within_reach(mark, time, size)


@inline
def _raise_floor(mark: Any, size: int) -> None:
    mark.floor = max(mark.floor, (mark.front - mark.lateness) // size)


@inline
def _leap(
    mark: Any, held: np.ndarray, size: int, disorder: Disorder, runs: np.ndarray, count: int
) -> int:
    """Move the front to the earliest time that is held, and believe all that follows from it."""
    earliest = held[0].time
    for at in range(1, mark.held):
        earliest = min(earliest, held[at].time)
    if mark.front == NO_WINDOW:
        mark.origin = mark.period = earliest
    else:
        _raise_floor(mark, size)
    mark.front = earliest
    if disorder.handful:  # The leap may be that of one producer among several.
        mark.landing = earliest // size
    for at in range(mark.held):
        if _within_reach(mark, held[at].time, size):
            count = _believe(mark, held, at, size, disorder, runs, count)
    return count


@inline
def _believe(
    mark: Any,
    held: np.ndarray,
    at: int,
    size: int,
    disorder: Disorder,
    runs: np.ndarray,
    count: int,
) -> int:
    """Believe a witness. Of those held before it, it bears out the earlier and denies the later."""
    time = held[at].time
    for before in range(at + 1):
        witness = held[before]
        if witness.start == witness.stop:
            continue
        if witness.time > time:
            if witness.against == 0:
                _learn(mark, witness.time - time, size, disorder)
            witness.against += 1
            continue
        if witness.time < mark.front:
            _learn(mark, mark.front - witness.time, size, disorder)
        mark.front = max(mark.front, witness.time)
        count = _join(witness, max(witness.time // size, mark.floor), size, runs, count)
    now = mark.front // size * size
    if disorder.learned and (now - mark.period) // PERIOD > max(size, mark.lateness):
        mark.lateness = min(mark.lateness, MARGIN * mark.worst)
        mark.period, mark.worst = now, 0
    return count


@inline
def _learn(mark: Any, delay: int, size: int, disorder: Disorder) -> None:
    """One delay adds at most a window to the wait, so a handful cannot hold the stream up long."""
    if disorder.learned and delay <= disorder.longest:
        mark.worst = max(mark.worst, delay)
        wanted = min(MARGIN * delay, mark.lateness + size, disorder.longest)
        mark.lateness = max(mark.lateness, wanted)


@inline
def _settle(
    mark: Any, held: np.ndarray, size: int, disorder: Disorder, runs: np.ndarray, count: int
) -> int:
    """Let go of the witnesses that have joined a window, and of those that are outvoted.

    An outvoted one moves no time. It joins its own window if that is near, and else the front's.
    """
    kept = 0
    for at in range(mark.held):
        witness = held[at]
        if witness.start == witness.stop:
            continue
        if witness.against > min(mark.held + 1, disorder.handful):
            near = witness.time - mark.front <= disorder.longest
            count = _join(
                witness, (witness.time if near else mark.front) // size, size, runs, count
            )
        else:
            held[kept] = witness
            kept += 1
    mark.held = kept
    return count


@inline
def _join(witness: Any, window: int, size: int, runs: np.ndarray, count: int) -> int:
    """Add a witness's rows to the runs, and leave it empty."""
    late = np.int64(witness.time // size != window)
    last = runs[max(count - 1, 0)]
    if not (
        count and last[STOP] == witness.start and last[WINDOW] == window and last[LATE] == late
    ):
        runs[count, START], runs[count, WINDOW], runs[count, LATE] = witness.start, window, late
        count += 1
    runs[count - 1, STOP] = witness.start = witness.stop
    return count
