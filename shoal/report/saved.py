"""A timeline from the output of an earlier run."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shoal.connectors.files.inputs import inputs_of, open_input
from shoal.connectors.files.labels import read_labels
from shoal.connectors.files.layout import find_layout
from shoal.connectors.files.paths import find_files, shown
from shoal.connectors.files.shapes import LABELS, LOG, Naming
from shoal.connectors.files.tables import Progress
from shoal.errors import ShoalError
from shoal.report.inferred import Lifecycles
from shoal.report.names import names_of
from shoal.report.replay import Replay
from shoal.report.timeline import Timeline
from shoal.state.partition import Partition
from shoal.stream.update import Event

# A header, and any title above it, lie within this much of a file.
HEAD_BYTES = 1 << 16


class EventPart(msgspec.Struct):
    """An event, or one of its repetitions with further members."""

    kind: str
    before: tuple[int, ...]
    after: tuple[int, ...]
    sizes_before: tuple[int, ...]
    sizes_after: tuple[int, ...]
    members: tuple[str, ...] = ()
    member_sides: tuple[str, ...] | None = None
    revised: bool = False
    evidence: float | None = None
    part: int = 0


class Record(msgspec.Struct):
    """Any record of the JSON Lines output."""

    type: Literal["labels", "forgotten", "events", "snapshot"]
    time: float
    key: str | None = None
    level: int | None = None
    main: int | None = None
    nodes: list[str] = []
    sides: list[str] | None = None
    communities: list[int] = []
    confidence: list[float | None] = []
    edges: int = 0
    events: list[EventPart] = []
    parameters: dict[str, Any] = {}


def read_run(files: Any, key: str | None, progress: Progress) -> Timeline | None:
    """The timeline of files of output records or labels; None for any others."""
    names = _column_names(files)
    if not Naming(LOG).match(names):
        if "type" in names and {"nodes", "events"} & set(names):
            return _from_records(files, key, progress)
        if Naming(LABELS).match(names):
            return _from_labels(files, key, progress)
    if key is not None:
        raise ShoalError(f"--key picks a graph from a run's output, which {shown(files)} is not")
    return None


def _column_names(files: Any) -> list[str]:
    """The names in the first header or record, or none. Faults are left to the file's reader."""
    with open_input(files) as file:
        try:
            if file.format == "Parquet":
                return pq.read_schema(file.seekable()).names
            text = file.stream.read(HEAD_BYTES).decode("utf-8-sig", "ignore")
            if file.format == "JSON Lines":
                return re.findall(r'"([^"]*)"\s*:', text.lstrip().partition("\n")[0])
            layout = file.format == "text" and find_layout(text, Naming(LABELS), file.name)
        except ValueError, OSError:
            return []
    return (layout and layout.header) or []


def _lines(files: Any, progress: Progress) -> Iterator[tuple[str, int, bytes]]:
    for file in chain.from_iterable(map(inputs_of, find_files(files))):
        for block in file.blocks():
            numbered = enumerate(block.data.splitlines(), block.line)
            yield from ((file.name, line, text) for line, text in numbered if text.strip())
            progress(file.share_read())


def _from_records(files: Any, key: str | None, progress: Progress) -> Timeline:
    replay, decode = Replay(), msgspec.json.Decoder(Record).decode
    pending: list[Record] = []
    for name, line, text in _lines(files, progress):
        try:
            if _is_wanted(record := decode(text), key):
                pending.append(record)
                if record.type == "snapshot":
                    _add(replay, pending)
                    pending = []
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            raise ShoalError(f"{name}, line {line}: {error}") from None
    path = shown(files)
    if replay.timeline.span is None:
        raise ShoalError(f"{path} has no snapshot record" + (f" with key {key!r}" if key else ""))
    if pending:
        raise ShoalError(f"{path} is cut off: its last labels have no snapshot record")
    return replay.timeline


def _is_wanted(record: Record, key: str | None) -> bool:
    if key is None and record.key is not None:
        raise ValueError(f"this run has a graph for each key. Pick one, as in --key {record.key!r}")
    if record.type == "labels" and not (
        len(record.nodes) == len(record.communities) == len(record.confidence)
    ):
        raise ValueError("nodes, communities and confidence differ in length")
    return record.key == key


def _add(replay: Replay, records: list[Record]) -> None:
    """Add the records of one snapshot, the last of which closes it."""
    last, timeline = records[-1], replay.timeline
    if timeline.span and last.time <= timeline.span[1]:
        raise ValueError("time goes back here. A report shows one run, in order")
    levels = defaultdict(list)
    for record in records:
        if record.type == "labels":
            levels[record.level].append(record)
    gone = (names_of(r.nodes, r.sides) for r in records if r.type == "forgotten")
    events = _whole([part for record in records for part in record.events])
    labels = {level: _joined(parts) for level, parts in levels.items()}
    replay.move(last.time, labels, list(chain.from_iterable(gone)), events, last.main)
    timeline.count(last.time, last.edges, events, last.parameters)
    timeline.events_apart |= last.level is not None


def _whole(parts: list[EventPart]) -> list[Event]:
    events: list[Event] = []
    for part in parts:
        fields: dict[str, Any] = msgspec.structs.asdict(part) | {"evidence": part.evidence or 0.0}
        if fields.pop("part"):
            earlier = events.pop()
            fields["members"] = earlier.members + part.members
            if earlier.member_sides and part.member_sides:
                fields["member_sides"] = earlier.member_sides + part.member_sides
        events.append(Event(**fields))
    return events


def _joined(records: list[Record]) -> Partition:
    def column(field: str, dtype: Any) -> np.ndarray:
        return np.array([value for record in records for value in getattr(record, field)], dtype)

    sides = None if records[0].sides is None else column("sides", object)
    nodes, labels = column("nodes", object), column("communities", np.int64)
    return Partition(nodes, labels, column("confidence", np.float32), sides)


def _of_graph(table: pa.Table, key: str | None, path: str) -> pa.Table:
    keys = table["key"].unique().to_pylist() if "key" in table.column_names else [None]
    if key is None and len(keys) > 1:
        raise ShoalError(f"{path} holds several graphs. Pick one, as in --key {keys[0]!r}")
    if key is not None and key not in keys:
        raise ShoalError(f"{path} has no labels with key {key!r}")
    return table if key is None else table.filter(pc.equal(table["key"], key))


def _from_labels(files: Any, key: str | None, progress: Progress) -> Timeline:
    path = shown(files)
    table = _of_graph(read_labels(files), key, path).sort_by("time")
    try:
        written = pc.replace_substring_regex(table["community"], r"\.0+$", "")
        labels = written.cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid as error:
        raise ShoalError(f"{path}: a community must be a whole number ({error})") from None
    columns = {name: table[name].to_numpy() for name in table.column_names if name != "community"}
    times, nodes, sides = columns["time"], columns["node"], columns.get("side")
    levels = columns.get("level")
    names = np.array(names_of(nodes, sides), object)
    numbers = pa.array(names).dictionary_encode().indices.to_numpy()
    replay, lifecycles = Replay(), Lifecycles()
    labelled = np.zeros(numbers.max() + 1, bool)

    def partition(rows: np.ndarray) -> Partition:
        if len(np.unique(numbers[rows])) < len(rows):
            raise ShoalError(f"{path} has two rows for one node at time {times[rows[0]]:.16g}")
        side = None if sides is None else sides[rows]
        return Partition(nodes[rows], labels[rows], columns["confidence"][rows], side)

    for rows in np.split(np.arange(len(times)), np.flatnonzero(np.diff(times)) + 1):
        progress(rows[-1] / len(times))
        time = float(times[rows[0]])
        # The output gives -1 both to a new node that has no label yet, and to one that is dropped.
        finest = rows if levels is None else rows[levels[rows] == 0]
        gone = finest[(labels[finest] < 0) & labelled[numbers[finest]]]
        labelled[numbers[finest]] = labels[finest] >= 0
        rows = rows[~np.isin(numbers[rows], numbers[gone])] if len(gone) else rows
        parts: dict[int | None, np.ndarray] = {None: rows}
        if levels is not None:
            parts = {int(level): rows[levels[rows] == level] for level in np.unique(levels[rows])}
        changed = {level: partition(part) for level, part in parts.items()}
        main = replay.move(time, changed, names[gone].tolist())
        moved = names_of(main.nodes, main.side) + names[gone].tolist()
        events = lifecycles.move(moved, [*main.labels.tolist(), *[-1] * len(gone)])
        replay.timeline.events.add(time, events)
    return replay.timeline
