"""Public logs as numbered snapshots, with their known groups and their decayed sums."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks import peers
from benchmarks.harness import DATA
from shoal.state.edges import Edges

# The tracker's design was not tried on these streams. No default command runs it on them.
HELD_OUT = ("college-football", "senate-votes")
DAY = 86_400
# These "groups" are the absence of one.
INDEPENDENTS = ("ind", "I", "Independent", "FBS_Independents")
# A log is scored at moments from the first of these shares of its rows to the second, on the
# nodes that occur in the latest rows, up to this share of all.
MOMENTS, SCORED_SPAN, RECENT = 12, (0.1, 0.95), 0.05
# Rows that have faded below this are left out of a decayed sum.
FADED = 1e-3


class Entry(NamedTuple):
    """How a log is read, and what is known about it."""

    window: int
    kind: str = ""
    """The tracker's option that is turned on, if any."""
    groups: str = ""
    credit: str = ""
    time_last: bool = False


STREAMS = {
    "college-football": Entry(7 * DAY, "", "Conferences", "CollegeFootballData.com"),
    "england-football": Entry(7 * DAY, "", "Divisions", "Curley, engsoccerdata"),
    "enron-email": Entry(DAY, "", "Departments", "Zhou et al. 2007; Perry and Wolfe 2013"),
    "dblp-coauthors": Entry(1, "", "Ten areas", "DBLP; Zuo et al. 2018; Liu and Liu 2021"),
    "patent-citations": Entry(
        10, "", "Six classes", "Hall, Jaffe and Trajtenberg 2001; Liu et al. 2024"
    ),
    "senate-agreement": Entry(1, "", "Parties", "Lewis et al., Voteview"),
    "world-trade": Entry(1, "directed", "Continents", "Yotov et al. 2016"),
    "bayarea-bikes": Entry(DAY, "directed", "Cities", "Bay Area Bike Share"),
    "senate-votes": Entry(10, "bipartite", "Parties", "Lewis et al., Voteview"),
    "movielens-small": Entry(7 * DAY, "bipartite"),
    "bitcoin-otc": Entry(DAY, "directed"),
}
# Files under temporal/, as they were published.
FILES = {
    "thiers_2011.csv": Entry(20),
    "High-School_data_2013.csv.gz": Entry(20),
    "primaryschool.csv": Entry(20),
    "tij_InVS.dat": Entry(20),
    "RFID_data.txt.gz": Entry(20),
    "email-Eu-core-temporal.txt.gz": Entry(DAY, time_last=True),
    "CollegeMsg.txt.gz": Entry(DAY, time_last=True),
}


class Log:
    """The first `share` of a log's rows in order of time, with nodes 0 to n - 1 and no self-loops.

    Step i is the i-th window that has rows. They are those from `bounds[i]` to `bounds[i + 1]`.
    """

    def __init__(self, name: str, share: float = 1.0) -> None:
        self.name, self.entry = name, (STREAMS | FILES)[name]
        self.options = {self.entry.kind: True} if self.entry.kind else {}
        rows = _read(name, self.entry).query("source != target").sort_values("time", kind="stable")
        rows = rows[: round(share * len(rows))]
        codes, self._names = pd.factorize(pd.concat([rows.source, rows.target]))
        weight = rows.weight.to_numpy(float) if "weight" in rows else None
        self.n, self.edges = len(self._names), Edges(*np.split(codes, 2), weight)
        self.windows, firsts = np.unique(rows.time // self.entry.window, return_index=True)
        self.bounds = np.append(firsts, len(rows))

    def __len__(self) -> int:
        return len(self.edges.source)

    def snapshot(self, step: int) -> Edges:
        rows = slice(*self.bounds[step : step + 2])
        return Edges(*(None if column is None else column[rows] for column in self.edges[:3]))

    def columns(self) -> dict[str, np.ndarray]:
        """A table for `shoal.track`, whose times are the windows' numbers."""
        time = np.repeat(self.windows - self.windows[0], np.diff(self.bounds))
        named = zip(("time", "source", "target", "weight"), (time, *self.edges[:3]), strict=True)
        return {name: column for name, column in named if column is not None}

    def decayed(self, step: int, half_life: float, weighted: bool = True) -> sparse.coo_array:
        """The undirected sum after a step. `half_life` is a share of the log's rows."""
        ends = self.bounds[1 : step + 2]
        factors = 0.5 ** ((ends[-1] - ends) / (half_life * len(self)))
        first = int(np.argmax(factors > FADED))
        rows = slice(self.bounds[first], ends[-1])
        weight = np.repeat(factors[first:], np.diff(self.bounds[first : step + 2]))
        if weighted and self.edges.weight is not None:
            weight = weight * self.edges.weight[rows]
        return peers.triangle(self.edges.source[rows], self.edges.target[rows], weight, self.n)

    def truths(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """For each scored step, the recent nodes that have a group, and their groups then."""
        known = pd.read_csv(DATA / "streams" / self.name / "groups.csv.gz", dtype=str)
        since = known.time.astype(int) // self.entry.window if "time" in known else None
        steps = np.searchsorted(self.bounds[1:], len(self) * np.linspace(*SCORED_SPAN, MOMENTS))
        truths = {}
        for step in steps.clip(max=len(self.windows) - 2).tolist():
            start, stop = self.bounds[step : step + 2]
            rows = slice(max(min(start, int(stop - RECENT * len(self))), 0), stop)
            nodes = np.union1d(self.edges.source[rows], self.edges.target[rows])
            held = known if since is None else known[since <= self.windows[step]]
            latest = dict(zip(held.node, held.group, strict=True))
            groups = self._names[nodes].map(latest)
            scored = groups.notna() & ~groups.isin(INDEPENDENTS)
            truths[step] = nodes[scored], pd.factorize(groups[scored])[0]
        return truths


def _read(name: str, entry: Entry) -> pd.DataFrame:
    ids = {"source": str, "target": str}
    if name in STREAMS:
        return pd.read_csv(DATA / "streams" / name / "edges.csv.gz", dtype=ids)
    names = [*ids, "time"] if entry.time_last else ["time", *ids]
    rows = pd.read_csv(
        DATA / "temporal" / name, sep=r"\s+", names=names, usecols=range(3), dtype=str
    )
    return rows[rows.time.str.isdigit()].astype({"time": int})  # One file has a header.
