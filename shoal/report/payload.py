"""A timeline as the plain values that the page draws."""

from typing import Any

import numpy as np

from shoal.algorithms.arrays import distinct
from shoal.report.moves import MAIN, Log, by_node, real, thinned
from shoal.report.series import Series
from shoal.report.timeline import Timeline

# Times from 1973 to 9999 are dates. Smaller ones are seconds from some start if snapshots lie
# this far apart and span this much, and else they are steps.
DATES = (1e8, 253_402_300_800)
LEAST_ELAPSED_PACE = 10
LEAST_ELAPSED_SPAN = 3600
# Knuth's multiplier: it spreads node numbers evenly, so a sample follows no pattern in them.
SCATTER = np.uint32(2_654_435_761)


def payload(timeline: Timeline, most_moves: int | None = None) -> dict[str, Any] | None:
    """What the page needs, or None before the first snapshot.

    With `most_moves`, longer logs are cut to a sample of the nodes, and `share` says how large.
    """
    history, span = timeline.history, timeline.span
    if span is None:
        return None
    if most_moves is None:
        history = thinned(history, timeline.room)
    longest = max(len(log.moves) for log in history.logs.values())
    # Halving keeps the sample the same from one refresh to the next.
    share = 0.5 ** float(np.ceil(np.log2(max(longest / most_moves, 1)))) if most_moves else 1.0
    chosen = np.arange(len(history.names), dtype=np.uint32) * SCATTER < share * 2**32
    logs = {str(level): _log(log, chosen) for level, log in history.logs.items()}
    # The stream may have gone on since the span was read.
    span = (span[0], max([span[1], *logs[MAIN]["times"][-1:]]))
    events = timeline.events.state()
    return {
        "span": span,
        "pace": timeline.pace,
        "clock": _clock(span, timeline.pace),
        "share": share,
        **{name: getattr(timeline, name) for name in ("inherited", "sided", "directed")},
        **{
            name: getattr(timeline, name)
            for name in ("levels", "main", "events_apart", "parameters")
        },
        "names": history.named(np.flatnonzero(chosen)),
        "logs": logs,
        "events": events | {"entries": [entry._asdict() for entry in events["entries"]]},
        "counts": _columns(timeline.counts, [span[1], timeline.snapshots, timeline.edges]),
        "trends": _columns(timeline.trends, timeline.trend(span[1])),
        "surveys": [
            {
                "time": time,
                "source": links["source"].tolist(),
                "target": links["target"].tolist(),
                "weight": significant(links["weight"]),
            }
            for time, links in timeline.traffic.surveys
        ],
    }


def significant(values: np.ndarray) -> list[float]:
    """The values to three significant digits, which is what the page shows.

    >>> significant(np.array([0, 0.012345, 98765]))
    [0.0, 0.0123, 98800.0]
    """
    values = values.astype(np.float64)
    places = 2 - np.floor(np.log10(np.abs(values), where=values != 0, out=np.zeros(len(values))))
    up, down = 10 ** np.maximum(places, 0), 10 ** np.maximum(-places, 0)
    return (np.rint(values * up / down) * down / up).tolist()


def _clock(span: tuple[float, float], pace: float | None) -> str:
    if DATES[0] <= span[0] <= span[1] < DATES[1]:
        return "dates"
    long = (pace or 0) >= LEAST_ELAPSED_PACE and span[1] - span[0] >= LEAST_ELAPSED_SPAN
    return "elapsed" if long and span[0] >= 0 and span[1] < DATES[1] else "steps"


def _log(log: Log, chosen: np.ndarray) -> dict[str, Any]:
    """The chosen nodes' moves, node after node, with the totals of all nodes."""
    present = log.latest()["community"]
    moves = real(by_node(log.moves.compress(chosen[log.moves["node"]])))
    counts = np.bincount(moves["node"], minlength=len(chosen))[chosen]
    times = distinct(moves["time"])
    confidence = np.full(len(chosen), np.nan)
    confidence[moves["node"]] = moves["confidence"]
    return {
        "grid": log.grid._asdict() if log.grid else None,
        "nodes": len(present),
        "communities": len(distinct(present[present >= 0])),
        "counts": counts.tolist(),
        "percent": np.nan_to_num(np.rint(confidence[chosen] * 100), nan=-1).astype(int).tolist(),
        "times": times.tolist(),
        "when": times.searchsorted(moves["time"]).tolist(),
        "community": moves["community"].tolist(),
        "revised": moves["revised"].astype(np.uint8).tolist(),
    }


def _columns(series: Series, latest: list[float]) -> dict[str, Any]:
    rows = series.rows()
    rows = np.vstack([rows[rows[:, 0] < latest[0]], latest])
    return {"stride": series.stride, **dict(zip(series.columns, rows.T.tolist(), strict=True))}
