"""`shoal.track` on each public log, against Leiden on every snapshot's decayed sum.

Both get the rows in memory. Leiden starts from the last snapshot's labels, and its sums and graphs
are built before the clock starts. Its time is that of evenly spaced snapshots, scaled up to all.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import shoal
from benchmarks import peers
from benchmarks.harness import DATA, Row, timed
from benchmarks.logs import FILES, STREAMS, Log

SAMPLED, HALF_LIFE = 12, 0.05
# The kernels are loaded on this share of a log.
WARMING = 0.2


def leiden_seconds(log: Log) -> float:
    count, seconds = len(log.windows), []
    for step in np.unique(((np.arange(SAMPLED) + 0.5) * count / SAMPLED).astype(int)):
        start = peers.leiden(log.decayed(step - 1, HALF_LIFE))().tolist() if step else None
        seconds.append(timed(partial(peers.leiden(log.decayed(step, HALF_LIFE)), start))[0])
    return float(np.mean(seconds)) * count


def tracked(log: Log, seed: int) -> tuple[float, int]:
    """The seconds that a run takes, and its communities at the end."""
    seconds, run = timed(partial(shoal.track, log.columns(), 1, seed=seed, **log.options))
    return seconds, len(run.partition().sizes())


def logs(scale: float, seed: int) -> Iterator[Row]:
    if not DATA.is_dir():
        print(f"skipped the public logs: there is no {DATA}", file=sys.stderr)
        return
    for name in STREAMS | FILES:
        log = Log(name, scale)
        tracked(Log(name, min(scale, 1) * WARMING), seed)
        seconds, communities = tracked(log, seed)
        yield Row(
            f"{name.partition('.')[0]}: {len(log):,} rows, {len(log.windows):,} snapshots",
            seconds,
            "igraph Leiden",
            leiden_seconds(log),
            f"{len(log) / seconds:,.0f} rows a second; {communities:,} communities",
        )


ROWS: dict[str, Callable[[float, int], Iterator[Row]]] = {"logs": logs}
