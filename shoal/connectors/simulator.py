"""A source that makes up its edges, to try the daemon without a broker."""

import time
from dataclasses import fields
from typing import Any

import numpy as np

from shoal.algorithms.simulation import Model, Simulation
from shoal.connectors.habits import Habits, HabitStream
from shoal.errors import ShoalError
from shoal.state.edges import as_edges
from shoal.stream.durations import SECOND
from shoal.stream.protocols import Batch, Source

# A poll returns within about this many seconds, so that the daemon can stop when asked.
LONGEST_POLL = 0.1
# The settings that the block model and a stream with habits have in common.
SHARED_SETTINGS = {"nodes", "k", "degree", "mixing", "drift"}


def choose_model(habits: bool | None = None, **settings: Any) -> Model | Habits:
    """The block model or, given `habits` or a setting that only they have, a stream with habits.

    A setting that is None takes the model's default.
    """
    given = {name: value for name, value in settings.items() if value is not None}
    of_habits = {field.name for field in fields(Habits)}
    own = [name for name in given if name in of_habits - SHARED_SETTINGS]
    if not habits and all(given[name] is False for name in own):
        return Model.planted(**{name: given[name] for name in given if name not in own})
    if foreign := sorted(given.keys() - of_habits):
        raise ShoalError(
            f"{foreign[0]} is a setting of the block model: "
            f"it cannot go with {'habits' if habits else own[0]}"
        )
    return Habits(**given)


def simulate(model: Model | Habits, seed: int) -> Simulation | HabitStream:
    """The endless snapshots of either kind of model."""
    return HabitStream(model, seed) if isinstance(model, Habits) else Simulation(model, seed)


class SimulatorSource(Source):
    """One snapshot of a simulation for each window of `window` microseconds.

    If `live`, times start now and snapshots come in real time; otherwise they start at 0 and come
    as fast as they are taken. The source ends after `snapshots`, if given. It resumes by
    simulating the past again, which takes as long as making it did.
    """

    def __init__(
        self,
        model: Model | Habits,
        window: int,
        seed: int = 0,
        snapshots: int | None = None,
        live: bool = True,
    ) -> None:
        self._model, self._window, self._seed = model, window, seed
        self._snapshots, self._live = snapshots, live
        self._settings = f"{model!r}, seed={seed}"

    def open(self, position: Any) -> None:
        if position is None:
            now = time.time_ns() // 1000 if self._live else 0
            position = {"start": now - now % self._window, "made": 0, "settings": self._settings}
        if not isinstance(position, dict) or position.get("settings") != self._settings:
            raise ShoalError(
                "the checkpoint was made with other settings of the simulator. "
                "Put them back, or start afresh with another checkpoint.path"
            )
        self._start, self._made = position["start"], position["made"]
        self._simulation = simulate(self._model, self._seed)
        self._due = time.monotonic()

    def poll(self) -> list[Batch] | None:
        if self._snapshots is not None and self._made >= self._snapshots:
            return None
        deadline = time.monotonic() + LONGEST_POLL
        while self._simulation.t < self._made:
            next(self._simulation)
            if time.monotonic() > deadline:
                return []
        if self._live:
            time.sleep(max(min(self._due, deadline) - time.monotonic(), 0))
            if self._due > deadline:
                return []
            self._due = max(self._due + self._window / SECOND, time.monotonic())
        edges = as_edges(next(self._simulation))
        times = np.full(len(edges.source), self._start + self._made * self._window)
        self._made += 1
        batch = Batch(times, edges.source, edges.target, weight=edges.weight, removed=edges.removed)
        return [batch] if len(times) else []

    def position(self) -> dict[str, Any]:
        return {"start": self._start, "made": self._made, "settings": self._settings}
