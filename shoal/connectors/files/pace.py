"""A window length that suits a log, for when none is given."""

import numpy as np

from shoal.connectors.files.log import EdgeLog
from shoal.stream.durations import SECOND, parse_duration

# Round lengths, each a multiple of the one before.
_ROUND = "1us 1ms 10ms 100ms 1s 10s 1m 5m 15m 1h 6h 1d 1w 4w 52w 520w 52000w"
_LENGTHS = [parse_duration(length) for length in _ROUND.split()]
# A log that was sampled in steps keeps them, up to this many.
_MOST_STEPS = 50_000
# Any other is cut into at most this many windows with edges, of this many rows on average.
_MOST_WINDOWS = 2_000
_LEAST_ROWS = 10


def suggest_window(log: EdgeLog) -> int:
    """In microseconds: the step of a regularly sampled log, or else a round length."""
    level, starts = 0, np.empty(0, np.int64)
    for rows in log.batches():
        starts = _starts(np.concatenate([starts, rows.time]), _LENGTHS[level])
        while len(starts) > _MOST_STEPS:
            level += 1
            starts = _starts(starts, _LENGTHS[level])
    if len(starts) <= 1:
        return SECOND
    if level == 0:
        gaps, counts = np.unique(np.diff(starts), return_counts=True)
        step = int(gaps[counts.argmax()])
        if 3 * counts.max() >= counts.sum() and (counts.max() > 1 or len(starts) == 2):
            return step
    most = min(_MOST_WINDOWS, max(len(log) // _LEAST_ROWS, _LEAST_ROWS))
    shortest = 1 if np.any(starts % SECOND) else SECOND
    suitable = (n for n in _LENGTHS[level:] if n >= shortest and len(_starts(starts, n)) <= most)
    return next(suitable, _LENGTHS[-1])


def _starts(times: np.ndarray, length: int) -> np.ndarray:
    """The start of each window that holds one of these sorted times."""
    starts = times // length * length
    return starts[np.concatenate([[True], starts[1:] != starts[:-1]])]
