"""A timeline from the output of an earlier run."""

import re
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.connectors.files.inputs import open_input
from shoal.connectors.files.labels import read_labels
from shoal.connectors.files.layout import find_layout
from shoal.connectors.files.shapes import LABELS, LOG, Naming
from shoal.connectors.files.tables import Progress
from shoal.errors import ShoalError
from shoal.report.inferred import Lifecycles
from shoal.report.timeline import Timeline
from shoal.state.partition import Partition
from shoal.stream.update import Event, Update

# A header, and any title above it, lie within this much of a file.
HEAD_BYTES = 1 << 16


class Record(msgspec.Struct):
    """Any record of the JSON Lines output."""

    type: Literal["labels", "forgotten", "events", "snapshot"]
    time: float
    key: str | None = None
    nodes: list[str] = []
    communities: list[int] = []
    confidence: list[float | None] = []
    edges: int = 0
    events: list[Event] = []
    parameters: dict[str, Any] = {}


def read_run(path: str, key: str | None, progress: Progress) -> Timeline | None:
    """The timeline of a file of output records or labels; None for any other file."""
    names = _column_names(path)
    if "type" in names and {"nodes", "events"} & set(names) and not Naming(LOG).match(names):
        return _from_records(path, key, progress)
    if key is not None:
        raise ShoalError(f"--key picks a graph from JSON Lines output, which {path} is not")
    if not Naming(LABELS).match(names) or Naming(LOG).match(names):
        return None
    if "key" in names:
        raise ShoalError(f"{path} holds several graphs. Report on JSON Lines output, with --key")
    return _from_labels(path, progress)


def _column_names(path: str) -> list[str]:
    """The names in a file's header or first record, or none. Faults are left to its reader."""
    with open_input(path) as file:
        head = file.stream.read(HEAD_BYTES)
        try:
            if head.startswith(b"PAR1"):
                import pyarrow.parquet

                file.stream.seek(0)
                return pyarrow.parquet.read_schema(file.stream).names
            text = head.decode("utf-8-sig", "ignore")
            if text.lstrip().startswith("{"):
                return re.findall(r'"([^"]*)"\s*:', text.lstrip().partition("\n")[0])
            layout = find_layout(text, Naming(LABELS), path)
        except (ValueError, OSError):
            return []
    return (layout and layout.header) or []


def _from_records(path: str, key: str | None, progress: Progress) -> Timeline:
    timeline, decode = Timeline(keep_names=True), msgspec.json.Decoder(Record).decode
    pending: list[Record] = []
    with open_input(path) as file:
        for block in file.blocks():
            for line, text in enumerate(block.data.splitlines(), block.line):
                try:
                    record = decode(text) if text.strip() else None
                    if record and _is_wanted(record, key):
                        pending.append(record)
                        if record.type == "snapshot":
                            _add(timeline, pending)
                            pending = []
                except (ValueError, TypeError, LookupError, OverflowError) as error:
                    raise ShoalError(f"{path}, line {line}: {error}") from None
            progress(file.share_read())
    if timeline.span is None:
        raise ShoalError(f"{path} has no snapshot record" + (f" with key {key!r}" if key else ""))
    if pending:
        raise ShoalError(f"{path} is cut off: its last labels have no snapshot record")
    return timeline


def _is_wanted(record: Record, key: str | None) -> bool:
    if key is None and record.key is not None:
        raise ValueError(f"this run has a graph for each key. Pick one, as in --key {record.key!r}")
    if record.type == "labels" and not (
        len(record.nodes) == len(record.communities) == len(record.confidence)
    ):
        raise ValueError("nodes, communities and confidence differ in length")
    return record.key == key


def _add(timeline: Timeline, records: list[Record]) -> None:
    """Add the records of one snapshot, the last of which closes it."""
    last = records[-1]
    if timeline.span and last.time <= timeline.span[1]:
        raise ValueError("time goes back here. A report shows one run, in order")

    def joined(field: str, dtype: Any, kind: str = "labels") -> np.ndarray:
        return np.array([v for r in records if r.type == kind for v in getattr(r, field)], dtype)

    changed = Partition(
        joined("nodes", object), joined("communities", np.int64), joined("confidence", np.float32)
    )
    events = tuple(event for record in records for event in record.events)
    forgotten = joined("nodes", object, "forgotten")
    timeline.add(last.time, Update(0, last.edges, changed, forgotten, events, last.parameters))


def _from_labels(path: str, progress: Progress) -> Timeline:
    table = read_labels(path).sort_by("time")
    try:
        written = pc.replace_substring_regex(table["community"], r"\.0+$", "")
        labels = written.cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid as error:
        raise ShoalError(f"{path}: a community must be a whole number ({error})") from None
    encoded = pc.dictionary_encode(table["node"]).combine_chunks()
    names, nodes = encoded.dictionary.to_numpy(zero_copy_only=False), encoded.indices.to_numpy()
    times, confidence = table["time"].to_numpy(), table["confidence"].to_numpy()
    timeline, lifecycles = Timeline(keep_names=True), Lifecycles(len(names))
    for rows in np.split(np.arange(len(times)), np.flatnonzero(np.diff(times)) + 1):
        time = float(times[rows[0]])
        if len(np.unique(nodes[rows])) < len(rows):
            raise ShoalError(f"{path} has two rows for one node at time {time:.16g}")
        # The output gives -1 both to a new node that has no label yet, and to one that is dropped.
        gone = (labels[rows] < 0) & lifecycles.labelled(nodes[rows])
        here = rows[~gone]
        changed = Partition(names[nodes[here]], labels[here], confidence[here])
        timeline.move(time, changed, names[nodes[rows[gone]]])
        if events := lifecycles.move(nodes[rows], labels[rows]):
            timeline.note((time, event) for event in events)
        progress(rows[-1] / len(times))
    return timeline
