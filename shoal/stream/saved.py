"""The schema of a loop's checkpoint, and the way to it from each earlier format.

A tracker, the source and each sink check their own parts.
"""

from typing import Any

import msgspec
import numpy as np

from shoal.errors import ShoalError
from shoal.state.checkpoint import Tree
from shoal.stream.durations import parse_duration
from shoal.stream.watermark import MARK, NO_WINDOW


class Part(msgspec.Struct, forbid_unknown_fields=True):
    """A part of a checkpoint, in which every field must be there, and no other."""


class Rows(Part):
    source: Any
    target: Any
    time: np.ndarray | None
    weight: np.ndarray | None
    removed: np.ndarray | None


Mark: Any = msgspec.defstruct("Mark", [(name, int) for name in MARK.names or ()], bases=(Part,))


class Lane(Part):
    number: int
    edges: int
    mark: Mark
    held: list[tuple[int, int, int, int]]
    rows: Rows | None


class Pile(Part):
    window: int
    lanes: list[tuple[int, Rows]]
    late: int


class Windows(Part):
    base: int
    lanes: list[Lane]
    open: list[Pile]


class SpreadWindows(Part):
    base: int
    parts: list[Any]
    """Each gives some shard's `Windows`."""


class Graph(Part):
    windows: dict[str, Any]
    tracker: dict[str, Any]
    last: int
    history: int
    levels: int
    digest: int
    owes: bool
    unsent: list[tuple[str | None, str]]


class Loop(Part):
    run: str
    base: int
    output: str
    identity: dict[str, Any]
    source: Any
    sinks: list[tuple[str, Any]]
    graphs: list[tuple[str | None, Graph]]


def checked(tree: Any, schema: Any, what: str) -> Any:
    """A part of a checkpoint as an instance of its schema."""
    try:
        return msgspec.convert(tree, schema)
    except msgspec.ValidationError as error:
        raise ShoalError(f"the checkpoint does not hold {what}: {error}") from None


def current(tree: Tree) -> Tree:
    """A loop's checkpoint in the present format."""
    if tree.keys() == {"run", "source", "sinks", "graphs", "identity"}:
        tree = _from_format_1(tree)
    for _, graph in checked(tree, Loop, "a daemon's state").graphs:
        schema = SpreadWindows if "parts" in graph.windows else Windows
        checked(graph.windows, schema, "a daemon's state")
    return tree


def _from_format_1(tree: Tree) -> Tree:
    """Its output is left unnamed, so all labels are written once: the engine has changed."""
    old = tree["identity"]
    size = parse_duration(old["window.size"])
    named = {f"tracker.{name}" for name in ("method", "k", "init", "seed")}
    options = {
        name.removeprefix("tracker."): value
        for name, value in old.items()
        if name.startswith("tracker.")
        and name not in (*named, "tracker.memory", "tracker.forget_after")
    }
    identity = {name: old[name] for name in (*named, "window.size", "source.type", "source.group")}
    identity |= {f"tracker.{kind}": False for kind in ("directed", "bipartite", "lasting")}
    identity |= {"tracker.options": options, "source.path": old["source.path"]}
    identity["source.topic"] = old["source.topic"]
    if table := old["sink.path"] if old["sink.type"] == "csv" else old["sink.nodes_topic"]:
        identity[f"sink.level of {table}"] = "a single one"
    source = tree["source"]
    if old["source.type"] == "kafka":
        topic = {"name": old["source.topic"], "id": source["topic_id"], "number": 0}
        keys = {"top": NO_WINDOW, "ticks": 0, "heard": [[key, 0] for key in source["keys"]]}
        source = {"topics": [topic], "offsets": source["offsets"], "keys": keys, "changes": []}
    graphs = [[key, _graph_from_format_1(graph, size)] for key, graph in tree["graphs"]]
    parts = {"identity": identity, "source": source, "graphs": graphs}
    return parts | {"run": tree["run"], "base": 0, "output": "", "sinks": _named_sinks(tree)}


def _named_sinks(tree: Tree) -> list[list[Any]]:
    """Format 1 listed them: the metrics, the page, the results, events and dead letters."""
    old, positions = tree["identity"], tree["sinks"][2:]
    kind, names = old["sink.type"], []
    if kind == "kafka":
        names.append(f"kafka {old['sink.topic']}")
        topics = filter(None, [old["source.topic"], old["sink.topic"]])
        stem = old["source.group"] or ".".join(["shoal", *topics])
        positions[0] = {"stem": stem, "mark_in_group": True}
    elif kind != "none":
        names.append(f"{kind} {old['sink.path']}")
    if old["sink.events"]:
        names.append(f"events {old['sink.events']}")
    names.append(f"dead letters {old['dead_letters.path'] or 'dead-letters.jsonl'}")
    return [list(pair) for pair in zip(names, positions, strict=False)]


def _graph_from_format_1(graph: Tree, size: int) -> Tree:
    def rows(pile: Tree) -> Tree:
        source, target = pile["ids"]
        return {"source": source, "target": target, "time": None, "weight": None, "removed": None}

    def lane(number: int, window: int, edges: int, leap: Tree | None, time: int) -> Tree:
        front = NO_WINDOW if window == NO_WINDOW else window * size
        mark = dict.fromkeys(MARK.names or (), 0) | {"floor": window, "landing": NO_WINDOW}
        mark |= {"front": front, "origin": front, "period": front, "held": int(bool(leap))}
        saved = {"number": number, "edges": edges, "mark": mark, "held": [], "rows": None}
        if leap:
            ids = leap["ids"][0]
            count = len(ids) if isinstance(ids, np.ndarray) else len(ids["offsets"]) - 1
            saved["held"] = [[time, 0, count, 0]]
            saved["rows"] = rows(leap) | {"time": np.full(count, time)}
        return saved

    windows = {
        "base": 0,
        "lanes": [lane(*fields) for fields in graph["windows"]["lanes"]],
        "open": [
            {"window": window, "lanes": [[-1, rows(pile)]], "late": pile["late"]}
            for window, pile in graph["windows"]["open"]
        ],
    }
    fresh = {"history": NO_WINDOW, "levels": 1, "digest": 0, "owes": False, "unsent": []}
    return graph | {"windows": windows} | fresh
