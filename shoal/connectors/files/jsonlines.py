"""Blocks of JSON Lines, as columns. Besides flat objects, shoal's own messages are understood."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec

from shoal.connectors.files.inputs import Block
from shoal.connectors.files.shapes import Naming
from shoal.errors import ShoalError
from shoal.state.columns import BadValue

_LISTS = {"nodes": "node", "sides": "side", "communities": "community", "confidence": "confidence"}


def json_jobs[T](
    blocks: Iterator[Block],
    name: str,
    naming: Naming,
    convert: Callable[[dict[str, Any]], T],
) -> Iterator[Callable[[], T]]:
    """For each block, a call that parses and converts it."""
    for block in blocks:
        yield partial(_read_block, block, name, naming, convert)


def _read_block[T](
    block: Block, name: str, naming: Naming, convert: Callable[[dict[str, Any]], T]
) -> T:
    keys_of: dict[tuple[str, ...], dict[str, str]] = {}
    lines, rows = [], []
    for line, record in _records(block, name):
        if (keys := keys_of.get(names := tuple(record))) is None:
            if naming.match(names) is None:
                raise naming.refusal(names, f"{name}, line {line},")
            places = naming.resolve(names, name)
            keys = keys_of[names] = {role: names[place] for role, place in places.items()}
        lines.append(line)
        rows.append((record, keys))
    roles = dict.fromkeys([*naming.shape.required, *(r for keys in keys_of.values() for r in keys)])
    columns = {role: [record.get(keys.get(role)) for record, keys in rows] for role in roles}
    try:
        return convert(columns)
    except BadValue as error:
        raise ShoalError(f"{name}, line {lines[error.row]}: {error.problem}") from None


def _records(block: Block, name: str) -> Iterator[tuple[int, dict[Any, Any]]]:
    decode = msgspec.json.Decoder(dict).decode
    for line, text in enumerate(block.data.splitlines(), block.line):
        if not text.strip() or text.lstrip().startswith((b"#", b"//")):
            continue
        try:
            for record in _flatten(decode(text)):
                yield line, record
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise ShoalError(
                f"{name}, line {line}: expected one JSON object on each line ({error})"
            ) from None


def _flatten(record: dict[str, Any]) -> list[dict[str, Any]]:
    """A batch of edges, or a record of a run's output, as one record per row."""
    if isinstance(record.get("edges"), list):
        if not all(isinstance(edge, list) and len(edge) in (2, 3) for edge in record["edges"]):
            raise ValueError("each of the edges must be a list of two ids and perhaps a weight")
        shared = {key: value for key, value in record.items() if key != "edges"}
        names = "source", "target", "weight"
        return [shared | dict(zip(names, edge, strict=False)) for edge in record["edges"]]
    if record.get("type") in ("labels", "forgotten") and "nodes" in record:
        shared = {key: record[key] for key in ("time", "key", "level") if key in record}
        shared |= {"community": -1, "confidence": None}
        lists = {name: record[key] for key, name in _LISTS.items() if key in record}
        rows = zip(*lists.values(), strict=True)
        return [shared | dict(zip(lists, row, strict=True)) for row in rows]
    if record.get("type") in ("snapshot", "events") and "events" in record:
        return []
    return [record]
