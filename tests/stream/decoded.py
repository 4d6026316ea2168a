"""Records through the decoder, with no broker."""

import json
from types import SimpleNamespace

from shoal.connectors.kafka.decoding import Decoded, Decoder, Reading
from shoal.connectors.kafka.settings import Fields, Limits
from shoal.stream import messages
from shoal.stream.protocols import Rejected

NOW = 1_700_000_000
LIMITS = Limits(id_bytes=30, batch_edges=1000, batch_bytes=100_000)


def items_of(values, keys=None, **reading):
    keys = keys or [None] * len(values)
    place = {"topic": "edges", "partition": 0, "timestamp": NOW * 1000}
    records = [
        SimpleNamespace(value=value, key=key, offset=offset, **place)
        for offset, (key, value) in enumerate(zip(keys, values, strict=True))
    ]
    decoder = Decoder(Reading(**{"limits": LIMITS} | reading))
    decoder.prepare(records)
    return list(decoder.decode(records, 0))


def decode(values, fields=None, **reading):
    """The edges as (seconds, source, target), with a weight or "remove" if they have one, and
    the reasons by offset."""
    items, edges = items_of(values, fields=fields or Fields(), **reading), []
    for batch in [item.batch for item in items if isinstance(item, Decoded)]:
        rows = zip((batch.time / 1e6).tolist(), *map(messages.text, batch[1:3]), strict=True)
        for n, row in enumerate(rows):
            removed = batch.removed is not None and batch.removed[n]
            weighted = batch.weight is not None and batch.weight[n] != 1
            edges.append(
                (*row, "remove") if removed else (*row, batch.weight[n]) if weighted else row
            )
    return edges, {item.offset: item.reason for item in items if isinstance(item, Rejected)}


def encoded(*values):
    return [None if value is None else json.dumps(value).encode() for value in values]
