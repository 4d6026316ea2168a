"""The log of moves: which node joined which community when, and how it is thinned."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from shoal.algorithms.threads import each

MOVE = np.dtype(
    [("time", "f8"), ("node", "i4"), ("community", "i8"), ("confidence", "f4"), ("revised", "?")]
)
GONE = -2
"""The community of a node that was forgotten, or has not been seen yet."""

MAIN = "main"
Level = str | int
"""`MAIN`, or a level's number from 0, the finest."""

# No chart has more columns than this, so thinning need not try a finer grid.
FINEST_GRID = 1024


class Grid(NamedTuple):
    """Up to `until`, a log is exact only at the times `origin + j * step`; after it, always."""

    origin: float
    step: float
    until: float


class Log(NamedTuple):
    """The moves at one level."""

    moves: np.ndarray
    """`MOVE` records, each node's in time order."""
    grid: Grid | None = None
    """None while no move has been left out."""

    def latest(self) -> np.ndarray:
        """The last move of every node that is present."""
        nodes = self.moves["node"]
        last = np.full(int(nodes.max(initial=-1)) + 1, -1)
        last[nodes] = np.arange(len(nodes))
        moves = self.moves.take(last[last >= 0])
        return moves.compress(moves["community"] != GONE)


class History(NamedTuple):
    """The logs and their nodes' names. Any thread may read it while the timeline goes on."""

    logs: dict[Level, Log]
    """That of `MAIN` and, once there has been a second level, one for each level."""
    names: list[str | None]
    """By node number; None for a forgotten node."""
    numbers: dict[str, int]

    def at(self, level: Level) -> Log:
        """A level's log. A number past the coarsest means the coarsest."""
        numbered = len(self.logs) - 1
        return self.logs[min(level, numbered - 1) if isinstance(level, int) and numbered else MAIN]

    def named(self, numbers: np.ndarray) -> Sequence[str | None]:
        return list(map(self.names.__getitem__, numbers.tolist()))


def by_node(moves: np.ndarray) -> np.ndarray:
    """The moves in order of node, then time."""
    return moves.take(np.argsort(moves["node"], kind="stable"))


def firsts(moves: np.ndarray) -> np.ndarray:
    """Whether each move of a log in node order is its node's first."""
    return np.diff(moves["node"], prepend=-1) != 0


def real(moves: np.ndarray) -> np.ndarray:
    """A log in node order, without the moves that lead to where the node already is."""
    origins = np.where(firsts(moves), GONE, np.roll(moves["community"], 1))
    return moves.compress(moves["community"] != origins)


def thinned(history: History, room: Callable[[Level], int]) -> History:
    """The history in about `room(level)` moves a level, without the nodes that have none left."""
    levels, size = list(history.logs), sum(len(log.moves) for log in history.logs.values())
    found = each(lambda level: _thinned(history.logs[level], room(level)), levels, size)
    logs = dict(zip(levels, found, strict=True))
    used = np.zeros(len(history.names), bool)
    for log in logs.values():
        used[log.moves["node"]] = True
    if used.all():
        return history._replace(logs=logs)
    renumbered = np.cumsum(used) - 1
    for log in logs.values():
        log.moves["node"] = renumbered[log.moves["node"]]
    names = list(history.named(np.flatnonzero(used)))
    numbers = {name: number for number, name in enumerate(names) if name is not None}
    return History(logs, names, numbers)


def _thinned(log: Log, room: int) -> Log:
    """A copy in node order. The newest eighth of the room stays as it is.

    Before it, a node keeps only its net move in each step of a grid, and the step doubles until
    the log fits or one step spans it all.
    """
    moves, grid = real(by_node(log.moves)), log.grid
    if len(moves) > room:
        times = np.sort(moves["time"])
        until = max(times[-room // 8], grid.until if grid else -np.inf)
        grid = (grid or _first_grid(times))._replace(until=float(until))
        moves = _net(moves, grid)
        while len(moves) > room and grid.step < grid.until - grid.origin:
            grid = grid._replace(step=grid.step * 2)
            moves = _net(moves, grid)
    return Log(moves, grid)


def _first_grid(times: np.ndarray) -> Grid:
    gaps = np.diff(times)
    gaps = gaps[gaps > 0]
    usual = float(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else 1.0
    return Grid(float(times[0]), usual * (len(gaps) // FINEST_GRID + 1), float(times[0]))


def _net(moves: np.ndarray, grid: Grid) -> np.ndarray:
    """Each node's last move in each step, if it leads somewhere new.

    A present node keeps its last two, so that when it joined, and from where, stay exact.
    """
    time, followed = moves["time"], ~firsts(moves)[1:]
    steps = np.ceil((time - grid.origin) / grid.step)
    overtaken = followed & (steps[1:] == steps[:-1]) & (time[1:] <= grid.until)
    current = np.append(~followed, True) & (moves["community"] != GONE)
    return real(moves.compress(np.append(~overtaken | current[1:], True)))
