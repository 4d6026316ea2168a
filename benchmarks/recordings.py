"""The SocioPatterns recordings with known groups, replayed through a tracker."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from shoal import Tracker

RECORDINGS = {
    "High school 2011": ("thiers_2011.csv", "metadata_2011.txt"),
    "High school 2013": ("High-School_data_2013.csv.gz", "metadata_2013.txt"),
    "Primary school": ("primaryschool.csv", "primaryschool_metadata.txt"),
    "Workplace 2013": ("tij_InVS.dat", "metadata_InVS13.txt"),
}
MOMENTS = 20


def follow(data: Path, name: str, window: int) -> Iterator[tuple[np.ndarray, ...]]:
    """At evenly spaced snapshots: the groups, labels and confidence of all but the teachers."""
    contacts, people = (data / "temporal" / file for file in RECORDINGS[name])
    rows = np.loadtxt(contacts, np.int64, usecols=(0, 1, 2))
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    fields = [line.split() for line in people.read_text().splitlines() if line.strip()]
    groups = {int(row[0]): row[1] for row in fields if "teacher" not in row[1].lower()}
    times, starts = np.unique(rows[:, 0] // window, return_index=True)
    scored = {(len(times) - 1) * moment // MOMENTS for moment in range(1, MOMENTS + 1)}
    tracker = Tracker()
    for step, edges in enumerate(np.split(rows[:, 1:], starts[1:])):
        tracker.update(edges, t=times[step])
        if step in scored:
            found = tracker.partition()
            known = np.isin(found.nodes, list(groups))
            true = np.unique([groups[node] for node in found.nodes[known]], return_inverse=True)[1]
            yield true, found.labels[known], found.confidence[known]
