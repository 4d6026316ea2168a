"""Blocks of JSON Lines, as columns. Besides flat objects, shoal's own messages are understood."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import msgspec

from shoal.connectors.files.inputs import Block
from shoal.connectors.files.shapes import Naming
from shoal.errors import ShoalError
from shoal.state.columns import BadValue

T = TypeVar("T")


def json_jobs(
    first: Block,
    rest: Iterator[Block],
    name: str,
    naming: Naming,
    convert: Callable[[dict[str, Any]], T],
) -> Iterator[Callable[[], T]]:
    """For each block, a call that parses and converts it."""
    for block in chain([first], rest):
        yield partial(_read_block, block, name, naming, convert)


def _read_block(
    block: Block, name: str, naming: Naming, convert: Callable[[dict[str, Any]], T]
) -> T:
    keys_of: dict[tuple[str, ...], list[str | None]] = {}
    roles, lines, rows = naming.shape.roles, [], []
    for line, record in _records(block, name):
        if (keys := keys_of.get(names := tuple(record))) is None:
            if (places := naming.match(names)) is None:
                raise naming.refusal(names, f"{name}, line {line},")
            keys = keys_of[names] = [names[places[r]] if r in places else None for r in roles]
        lines.append(line)
        rows.append([record.get(key, 1) for key in keys])  # a weight left out is 1
    columns = {
        role: [row[place] for row in rows]
        for place, role in enumerate(roles)
        if role in naming.shape.required or any(keys[place] for keys in keys_of.values())
    }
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
    time = {"time": record["time"]} if "time" in record else {}
    if isinstance(record.get("edges"), list):
        return [time | {"source": i, "target": j} for i, j in record["edges"]]
    if record.get("type") == "labels" and "nodes" in record:
        rows = zip(record["nodes"], record["communities"], record["confidence"], strict=True)
        return [time | {"node": n, "community": c, "confidence": p} for n, c, p in rows]
    if record.get("type") == "forgotten" and "nodes" in record:
        return [time | {"node": n, "community": -1, "confidence": None} for n in record["nodes"]]
    if record.get("type") in ("snapshot", "events") and "events" in record:
        return []
    return [record]
