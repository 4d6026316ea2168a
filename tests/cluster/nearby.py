"""Sites in this process, reached through parcels as on a cluster: quick, and open to view."""

from copy import deepcopy
from itertools import islice

from shoal import Tracker
from shoal.cluster.crew import Crew, Site, Usage
from shoal.cluster.parcels import Parcel
from shoal.connectors.habits import Habits, HabitStream


class Line:
    def __init__(self, site):
        self.site, self.address = site, f"site {site.index}"

    def send(self, parcel):
        answer = deepcopy(Parcel((self.site.perform(deepcopy(parcel).open()), Usage())))
        return lambda: answer


def crew_of(count):
    lines = [Line(Site(index)) for index in range(count)]
    for line in lines:
        line.site.crew = Crew(lines, line.site)
    return Crew(lines)


def shards_of(crew):
    return [line.site.held["shard"] for line in crew.lines]


def habits(count, nodes=400, **kinds):
    return list(islice(HabitStream(Habits(nodes, degree=10, **kinds), 3), count))


def told(tracker, edges):
    """All that an update says, and then every label, to the last bit."""
    update = tracker.update(edges)
    labels = [update.changed, *tracker.levels()]
    return (
        (update.edges, update.ignored, update.events, update.parameters, tracker.stats()),
        update.forgotten.tolist(),
        [(each.nodes.tolist(), each.labels.tolist(), each.confidence.tobytes()) for each in labels],
    )


if __name__ == "__main__":  # Compiles the kernels that shards run.
    tracker = Tracker(shards=crew_of(2))
    for edges in habits(20, 600):
        tracker.update(edges)
