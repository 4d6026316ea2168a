"""The live page's surveys and portraits, taken in a small share of the stream's time."""

from collections.abc import Iterable
from time import monotonic

from shoal.report.portrait import Portrait
from shoal.report.sink import LiveSink

# After reading a tracker, the stream runs this many times as long: when a page is open, and not.
WATCHED_REST = 30
UNWATCHED_REST = 300
# A graph counts as watched for this long after a page asked for it.
WATCHED_SECONDS = 15.0
# Beyond this many pairs, a survey is taken only for an open page, and a portrait never.
MOST_PAIRS = 5_000_000

Key = str | None


class Errands:
    """Any thread may `watch` and read `portraits`. The stream's thread calls `run`."""

    def __init__(self) -> None:
        self.portraits: dict[Key, Portrait] = {}
        self._watched: dict[Key, float] = {}
        self._ended = self._took = 0.0

    def watch(self, key: Key) -> None:
        self._watched[key] = monotonic() + WATCHED_SECONDS

    def run(self, sinks: Iterable[LiveSink]) -> None:
        started = monotonic()
        rested = started - self._ended
        if rested < WATCHED_REST * self._took:
            return
        for key, until in self._watched.copy().items():
            if until < started:
                del self._watched[key]
                self.portraits.pop(key, None)
        worked = False
        for sink in sinks:
            for key in self._watched.copy().keys() & sink.trackers.keys():
                worked |= self._refresh(sink, key)
            if sink.unsurveyed and rested >= UNWATCHED_REST * self._took:
                worked |= _survey_next(sink)
        if worked:
            self._ended = monotonic()
            self._took = self._ended - started

    def _refresh(self, sink: LiveSink, key: Key) -> bool:
        """Bring a watched graph's traffic and portrait up to date. False if they were."""
        timeline, tracker = sink.timelines[key], sink.trackers[key]
        assert timeline.span
        time, surveys, portrait = (
            timeline.span[1],
            timeline.traffic.surveys,
            self.portraits.get(key),
        )
        stale = not surveys or surveys[-1].time != time
        timeline.survey(tracker)
        if portrait and portrait.time == time:
            return stale
        if tracker.stats()["pairs"] > MOST_PAIRS:
            self.portraits.pop(key, None)
        else:
            self.portraits[key] = Portrait.of(tracker, time)
        return True


def _survey_next(sink: LiveSink) -> bool:
    key = next(iter(sink.unsurveyed))
    del sink.unsurveyed[key]
    if sink.trackers[key].stats()["pairs"] <= MOST_PAIRS:
        sink.timelines[key].survey(sink.trackers[key])
    return True
