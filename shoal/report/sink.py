"""The sink that keeps a timeline of each graph, for the report, the live page and look-ups."""

from shoal.report.timeline import Timeline
from shoal.state.partition import Partition
from shoal.stream.protocols import Sink, Snapshot


class TimelineSink(Sink):
    """Holds nothing durable. It must be given every snapshot, replayed ones too."""

    def __init__(self, keep_names: bool = False) -> None:
        self.keep_names = keep_names
        self.timelines: dict[str | None, Timeline] = {}

    def write(self, snapshot: Snapshot) -> None:
        timeline = self.timelines.get(snapshot.key)
        # Time that goes back without `restore` means that the graph has started afresh.
        if timeline is None or (timeline.span and snapshot.time <= timeline.span[1]):
            timeline = self.timelines[snapshot.key] = Timeline(self.keep_names)
        timeline.add(snapshot.time, snapshot.update)

    def restore(self, key: str | None, partition: Partition, time: float) -> None:
        """Go on from a checkpoint that holds these labels, as of the window at `time`."""
        timeline = self.timelines.get(key) or Timeline(self.keep_names)
        self.timelines[key] = timeline.resumed(time, partition)

    def drop(self, key: str | None) -> None:
        """Let go of a graph that has moved to another worker."""
        self.timelines.pop(key, None)
