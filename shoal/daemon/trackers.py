"""The trackers that a configuration asks for: new ones, or one saved from history."""

from time import time
from typing import Any

from shoal.api.track import new_tracker
from shoal.cluster.crew import Crew
from shoal.cluster.start import is_sharded
from shoal.daemon.schema import Config, KafkaInput
from shoal.errors import Interrupted, ShoalError
from shoal.state import checkpoint
from shoal.state.columns import shared_id
from shoal.state.edges import Edges
from shoal.state.modes import suggest_two_modes
from shoal.state.parts import without_parts
from shoal.stream.durations import SECOND, format_duration, parse_duration
from shoal.stream.tracker import Tracker

_KINDS = ("directed", "bipartite", "lasting")
_FIXED = ("method", "k", "init", "seed", *_KINDS)
_LIMITS = ("memory", "forget_after")


class Trackers:
    """Checks the settings at once."""

    def __init__(self, config: Config) -> None:
        tracking, source = config.tracker, config.source
        self._window, self._path = parse_duration(config.window.size), tracking.start_from
        given = {kind: getattr(source, kind, None) for kind in _KINDS}
        if isinstance(source, KafkaInput) and source.format == "debezium":
            given["lasting"] = True
        given |= _set({name: getattr(tracking, name) for name in _FIXED}) | tracking.options
        if tracking.forget_after is not None:
            given["forget_after"] = format_duration(parse_duration(tracking.forget_after))
        if tracking.memory_mib:
            given["memory"] = tracking.memory_mib << 20
        self._given = given = _set(given)
        if self._path:
            past = self._past(None, skim=True).settings
            given = past | {name: given[name] for name in _LIMITS if name in given}
        self.settings: dict[str, Any] = new_tracker(self._window, **given).settings
        self._two_kinds: list[str] = []
        """The fields of the two ends, if their names raise a doubt that no setting answers."""
        if isinstance(source, KafkaInput) and self.settings["bipartite"] is None:
            ends = [source.fields.names(end)[0] for end in ("source", "target")]
            self._two_kinds = ends if suggest_two_modes(*ends) else []
        if (
            is_sharded(tracking.shards, tracking.scheduler, self.settings["method"])
            and self._two_kinds
        ):
            raise ShoalError(
                f"the fields {' and '.join(self._two_kinds)} seem to hold two kinds of node, and "
                "no shard sees all their ids: set tracker.bipartite to true or false"
            )

    def check(self, edges: Edges) -> None:
        if self._two_kinds and (shared := shared_id(edges.source, edges.target)) is not None:
            raise ShoalError(
                f"the fields {' and '.join(self._two_kinds)} seem to hold two kinds of node, and "
                f"the id {shared} is in both. If that is one node, set tracker.bipartite to false. "
                "If it is two, set it to true and choose another checkpoint.path"
            )

    def new(self, crew: Crew | None = None) -> Tracker:
        if not self._path:
            return new_tracker(self._window, **self._given, shards=crew or 1)
        tracker = self._past(crew)
        self.adjust(tracker)
        return tracker

    def adjust(self, tracker: Tracker) -> None:
        """Give a tracker that was saved the present limits."""
        tracker.configure(**{name: self.settings[name] for name in _LIMITS})

    def identity(self) -> dict[str, Any]:
        """The settings that a tracker keeps for life."""
        options = {n: v for n, v in self.settings.items() if n not in (*_FIXED, *_LIMITS)}
        fixed = {name: self.settings[name] for name in _FIXED} | {"options": options}
        fixed["bipartite"] = bool(fixed["bipartite"])
        return {f"tracker.{name}": value for name, value in fixed.items()}

    def _past(self, crew: Crew | None, skim: bool = False) -> Tracker:
        try:
            tree = checkpoint.load(str(self._path))
            tracker = Tracker.from_state(without_parts(tree) if skim else tree, crew or 1)
        except Interrupted:
            raise
        except ShoalError as error:
            raise ShoalError(f"tracker.start_from: {error}") from None
        if tracker.window not in (None, self._window):
            raise ShoalError(
                f"{self._path} was tracked in windows of {format_duration(tracker.window)}: "
                "window.size must be the same"
            )
        if (tracker.t or 0) * self._window > time() * SECOND:
            raise ShoalError(
                f"in windows of {format_duration(self._window)}, {self._path} ends in the future: "
                "window.size must be that of its history"
            )
        for name, value in self._given.items():
            if name not in _LIMITS and (tracker.settings.get(name) or None) != (value or None):
                raise ShoalError(
                    f"{self._path} was tracked with {name} = {tracker.settings.get(name)}, "
                    f"not {value}"
                )
        return tracker


def _set(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}
