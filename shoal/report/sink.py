"""The sinks that keep timelines: one for a report, and one for each loop of the daemon."""

from collections.abc import Callable
from typing import Any

from shoal.report.timeline import LIVE, Timeline
from shoal.stream.protocols import Rejected, Sink, Snapshot
from shoal.stream.tracker import Tracker

# A survey reads every pair at each level. Up to this many that is next to nothing; beyond, it
# waits until as many edges have been tracked since the last.
FEW_PAIRS = 50_000


class ReportSink(Sink):
    """Keeps the timeline of a run that is tracked for a report."""

    def __init__(self) -> None:
        self.timeline = Timeline()
        self._survey_at = 0

    def write(self, snapshot: Snapshot) -> None:
        timeline, tracker = self.timeline, snapshot.tracker
        timeline.add(snapshot.time, snapshot.update, tracker)
        if not tracker or timeline.edges < self._survey_at:
            return
        if timeline.traffic.wants(timeline.snapshots):
            timeline.survey(tracker)
            read = tracker.stats()["pairs"] * timeline.levels
            self._survey_at = timeline.edges + read - FEW_PAIRS


class LiveSink(Sink):
    """Keeps a timeline of each of a loop's graphs. They are its position, so they are in the
    checkpoint, and it must be given every snapshot after that, replayed ones too."""

    def __init__(self, after_write: Callable[[], None] = lambda: None) -> None:
        self.timelines: dict[str | None, Timeline] = {}
        self.trackers: dict[str | None, Tracker] = {}
        self.unsurveyed: dict[str | None, None] = {}
        """The graphs that are due a survey, the longest first."""
        self.rejection: str | None = None
        """Why the latest bad record was bad."""
        self._after_write = after_write

    def open(self, position: Any) -> None:
        self.trackers, self.unsurveyed = {}, {}
        self.timelines = {key: Timeline.from_state(tree, LIVE) for key, tree in position or ()}

    def position(self) -> Any:
        return [[key, timeline.state()] for key, timeline in self.timelines.items()]

    def resume(self, key: str | None, tracker: Tracker, time: float) -> None:
        """Take a checkpoint's tracker, and its labels as of `time` if it came with no timeline."""
        self.trackers[key] = tracker
        if key not in self.timelines:
            timeline = Timeline(LIVE)
            timeline.inherit(time, tracker)
            self.timelines[key] = timeline

    def write(self, snapshot: Snapshot) -> None:
        key, tracker = snapshot.key, snapshot.tracker
        timeline = self.timelines.get(key) or Timeline(LIVE)
        timeline.add(snapshot.time, snapshot.update, tracker)
        self.timelines[key] = timeline
        if key is not None and len(snapshot.update.forgotten) and not timeline.history.numbers:
            # A graph ends by forgetting all its nodes.
            for graphs in (self.timelines, self.trackers, self.unsurveyed):
                graphs.pop(key, None)
        elif tracker:
            self.trackers[key] = tracker
            if timeline.traffic.wants(timeline.snapshots):
                self.unsurveyed[key] = None
        self._after_write()

    def reject(self, record: Rejected) -> None:
        self.rejection = record.reason
