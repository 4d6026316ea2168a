"""The SocioPatterns recordings of a high school: contacts, classes and transition rates."""

from functools import cache
from pathlib import Path

import numpy as np

import shoal
from shoal.algorithms.temporal import estimates

CONTACTS = {2011: "thiers_2011.csv", 2013: "High-School_data_2013.csv.gz"}


@cache
def recording(data: Path, year: int) -> tuple[list[np.ndarray], dict[int, str]]:
    """The students' contacts, one snapshot per distinct timestamp, and their classes."""
    lines = (data / "temporal" / f"metadata_{year}.txt").read_text().splitlines()
    rows = (line.split() for line in lines)
    classes = {int(row[0]): row[1] for row in rows if row and row[1] != "teacher"}
    log = np.loadtxt(data / "temporal" / CONTACTS[year], np.int64, usecols=(0, 1, 2))
    log = log[np.argsort(log[:, 0], kind="stable")]
    snapshots = np.split(log[:, 1:], np.flatnonzero(np.diff(log[:, 0])) + 1)
    return [edges[np.isin(edges, list(classes)).all(axis=1)] for edges in snapshots], classes


def table_row(data: Path, year: int) -> tuple[float, ...]:
    """P01, Q01, P11, Q11, alpha and beta under the true classes, from the tracker's own counts."""
    snapshots, classes = recording(data, year)
    students = np.unique(np.concatenate(snapshots))
    numbers = np.unique([classes[node] for node in students], return_inverse=True)[1]
    truth = shoal.Partition(students, numbers, np.ones(len(students)))
    # Given as `init`, every student counts as present from the first snapshot.
    tracker = shoal.Tracker(method="learned", init=truth)
    for edges in snapshots:
        tracker.update(edges)
    labels = numbers[np.searchsorted(students, tracker.partition().nodes)]
    summary = tracker.method._past().summary(labels)
    chains = estimates.estimate(summary.transitions(corrected=False))
    return *chains[2:], *estimates.spectral_weights(chains)
