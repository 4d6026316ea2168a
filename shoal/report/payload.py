"""A timeline as the plain values that the page draws."""

from dataclasses import asdict
from typing import Any

import numpy as np

from shoal.report.moves import by_node, firsts, real, thinned
from shoal.report.timeline import TRENDS, Timeline

# Times from 1973 to 9999 are shown as dates, and others as step numbers.
DATES = (1e8, 253_402_300_800)
# Knuth's multiplier: it spreads node numbers evenly, so a sample follows no pattern in them.
SCATTER = np.uint32(2_654_435_761)


def payload(timeline: Timeline, most_moves: int | None = None) -> dict[str, Any] | None:
    """What the page needs, or None before the first snapshot.

    With `most_moves`, a longer log is cut to a sample of its nodes, and `share` says how large.
    """
    history, span = timeline.history, timeline.span
    if span is None:
        return None
    present = history.latest()["community"]
    share = 1.0
    if most_moves is None:
        history = thinned(history, timeline.room)
    elif len(history.moves) > most_moves:
        # Halving keeps the sample the same from one refresh to the next.
        share = 0.5 ** float(np.ceil(np.log2(len(history.moves) / most_moves)))
        chosen = history.moves["node"].astype(np.uint32) * SCATTER < share * 2**32
        history = history._replace(moves=history.moves.compress(chosen))
    moves = real(by_node(history.moves))
    bounds = np.append(np.flatnonzero(firsts(moves)), len(moves))
    times, when = np.unique(moves["time"], return_inverse=True)
    trends = np.vstack([timeline.trends, timeline.trend(span[1])])
    return {
        "span": span,
        "dated": DATES[0] <= span[0] <= span[1] < DATES[1],
        "grid": history.grid._asdict() if history.grid else None,
        "share": share,
        "totals": {
            "nodes": len(present),
            "communities": len(np.unique(present[present >= 0])),
            "snapshots": timeline.snapshots,
            "edges": timeline.edges,
            "events": dict(timeline.event_counts),
        },
        "names": history.named(moves["node"][bounds[:-1]]),
        "confidence": np.round(moves["confidence"][bounds[1:] - 1] * 100.0).tolist(),
        "counts": np.diff(bounds).tolist(),
        "times": times.tolist(),
        "when": when.tolist(),
        "community": moves["community"].tolist(),
        "events": [{"time": time, **asdict(event)} for time, event in timeline.events],
        "parameters": timeline.parameters,
        "trends": dict(zip(TRENDS, trends.T.tolist(), strict=True)),
    }
