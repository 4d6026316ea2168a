"""Records in and out, with no broker."""

import json
import random
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from shoal.connectors.kafka import arrow, publishing
from shoal.connectors.kafka.decoding import Decoder
from shoal.connectors.kafka.settings import Fields, Limits
from shoal.state.partition import Partition
from shoal.stream import messages
from shoal.stream.protocols import Batch, Rejected, Snapshot
from shoal.stream.update import Event, Update

NOW = 1_700_000_000
GOOD = b'{"time": 1, "source": "a", "target": "b"}'
LIMITS = Limits(id_bytes=30, batch_edges=1000, batch_bytes=100_000)


def decode(values, fields=None):
    """The edges, as (seconds, source, target), and the reasons by offset."""
    records = [
        SimpleNamespace(value=value, key=None, partition=0, offset=offset, timestamp=NOW * 1000)
        for offset, value in enumerate(values)
    ]
    items = list(Decoder(fields or Fields(), LIMITS).decode(records, 0))
    edges = [
        row
        for item in items
        if isinstance(item, Batch)
        for row in zip((item.time / 1e6).tolist(), *map(messages.text, item[1:3]), strict=True)
    ]
    return edges, {item.offset: item.reason for item in items if isinstance(item, Rejected)}


def ipc(compression=None, chunk=None, **changes):
    table = pa.table({"time": [1, 2], "source": ["a", "b"], "target": [7, 8], **changes})
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table, chunk)
    return sink.getvalue().to_pybytes()


def rows(count, **options):
    return ipc(**dict.fromkeys(("time", "source", "target"), np.zeros(count, np.int64)), **options)


def test_json_edges_and_batches():
    values = [
        {"time": 1.25, "source": "00123", "target": 123, "other": [None]},
        {"time": "2", "edges": [[1, 10**19], ["None", "é"]]},
        {"time": 3, "edges": []},
        {"time": "1970-01-01T01:00:04+01:00", "source": -1, "target": 2},
        {"time": "1970-01-01 00:00:05", "source": 1, "target": 2},
    ]
    edges = [(1.25, "00123", "123"), (2, "1", str(10**19)), (2, "None", "é"), (4, "-1", "2")]
    assert decode([json.dumps(value).encode() for value in values]) == ([*edges, (5, "1", "2")], {})


def test_milliseconds_when_configured():
    values = [b'{"time": 1699999999999, "source": 1, "target": 2}', ipc()]
    edges, _ = decode(values, Fields(time_unit="ms"))
    assert [edge[0] for edge in edges] == [1699999999.999, 0.001, 0.002]


@pytest.mark.parametrize(
    "options",
    [
        {"chunk": 1},
        {"compression": "zstd"},
        {"time": pa.array([1, 2], pa.float32())},
        {"time": pa.array([1, 2], pa.uint8())},
        {"time": pa.array([10**9, 2 * 10**9], pa.timestamp("ns", "Europe/Paris"))},
        {"time": pa.array([1000, 2000], pa.timestamp("ms"))},
        {"source": pa.array(["a", "b"], pa.large_string())},
        {"source": pa.array(["a", "b"], pa.string_view())},
        {"source": pa.array(["a", "b"]).dictionary_encode(), "compression": "lz4"},
        {"target": pa.array([7, 8], pa.uint16()), "extra": [[1], None]},
    ],
)
def test_arrow_batches(options):
    assert decode([ipc(**options), rows(0)]) == ([(1, "a", "7"), (2, "b", "8")], {})


BAD = {
    "not JSON": [b"", b"{", b"\xff", GOOD + b"," + GOOD, b'{"time": 1, "source": "\xff"}'],
    "tombstone": [None],
    "`time`": [b'{"source": 1, "target": 2}'],
    "`target` is missing": [
        b'{"time": 1, "source": 1}',
        b'{"time": 1, "source": 1, "target": null}',
    ],
    "Expected": [b"[]", b'{"time": 1, "edges": [[1, null]]}', b'{"time": 1, "edges": [[1]]}'],
    "bool": [b'{"time": 1, "source": true, "target": 2}'],
    "recursion": [b'{"x": ' + b"[" * 100_000],
    "is empty": [GOOD.replace(b'"a"', b'""'), ipc(source=["", "b"])],
    "ISO 8601": [GOOD.replace(b"1", b'"soon"')],
    "out of range": [GOOD.replace(b"1", n) for n in (b'"nan"', b"1e300", b"9" * 400, b"-1e19")],
    "limits.future": [GOOD.replace(b"1", b"%d" % n) for n in (253402300799, NOW * 1000)],
    "limits.id_bytes": [
        GOOD.replace(b'"a"', b'"%s"' % (b"a" * 31)),
        GOOD.replace(b'"a"', b"9" * 31),
        ipc(source=pa.array(["a" * 31, "b"], pa.string_view())),
        ipc(source=pa.array(["a" * 31, "b"]).dictionary_encode()),
    ],
    "limits.batch_edges": [rows(1001), json.dumps({"time": 1, "edges": [[1, 2]] * 1001}).encode()],
    "limits.batch_bytes": [rows(100_000, compression="zstd")],
    "has a null": [ipc(source=["a", None]), ipc(time=[None, 1])],
    "not integers or text": [ipc(source=[1.5, 2.5])],
    "not a number": [ipc(time=["1", "2"])],
    "one column `time`": [arrow.write({"t": [1], "source": [1], "target": [2]})],
    "Arrow": [ipc()[:-20], ipc()[:10], ipc(source=["@@", "b"]).replace(b"@@", b"\xff\xfe")],
}


@pytest.mark.parametrize("reason", BAD)
def test_a_bad_record_is_rejected_alone_with_its_reason(reason):
    for value in BAD[reason]:
        edges, reasons = decode([GOOD, GOOD, value, GOOD])
        assert edges == [(1, "a", "b")] * 3
        assert list(reasons) == [2] and reason in reasons[2]


def test_one_impossible_time_costs_an_arrow_batch_only_that_row():
    for time in (253402300799, 2**63 - 1, float("nan")):
        edges, reasons = decode([ipc(time=[time, 2])])
        assert edges == [(2, "b", "8")] and "1 of its 2 rows" in reasons[0]


def test_no_damage_to_a_record_stops_the_stream():
    draw, coded = random.Random(0), pa.array(["a", "b"]).dictionary_encode()
    for whole in (GOOD, ipc(), ipc(compression="zstd"), ipc(source=coded)):
        for _ in range(700):
            value = bytearray(whole)
            for _ in range(draw.randint(1, 3)):
                value[draw.randrange(len(value))] = draw.choice(
                    [0, 1, 127, 255, draw.randrange(256)]
                )
            assert decode([bytes(value), GOOD])[0][-1] == (1, "a", "b")


@pytest.mark.parametrize("encoding", [publishing.json_messages, publishing.arrow_messages])
def test_published_messages_fit_and_come_back_whole(encoding):
    time = np.repeat([0, 1_500_000, 9_000_000], 300)
    source, target = np.arange(900), pa.array([f"n{n * n}" for n in range(900)])
    values = [value for _, value in encoding(time, source, target, 2000)]
    assert max(map(len, values)) <= 2000
    edges = list(zip(time / 1e6, map(str, source), target.to_pylist(), strict=True))
    assert decode(values) == (edges, {})


def test_output_records_fit_and_end_with_the_snapshot():
    ids = np.arange(500)
    labels = Partition(ids, ids % 7, np.where(ids, 0.98, np.nan).astype(np.float32))
    events = tuple(Event("birth", (), (n,), (), (5,)) for n in range(50))
    snapshot = Snapshot(20, Update(1, 35, labels, ids + 500, events, {}), labels, key="paris")
    encoded = list(messages.records(snapshot, 1000))
    assert max(map(len, encoded)) <= 1000
    *parts, closing = map(json.loads, encoded)

    def gathered(kind, name):
        return [value for part in parts if part["type"] == kind for value in part[name]]

    assert gathered("labels", "nodes") + gathered("forgotten", "nodes") == list(
        map(str, range(1000))
    )
    assert gathered("labels", "confidence") == [None] + [0.98] * 499
    assert [event["after"] for event in gathered("events", "events")] == [[n] for n in range(50)]
    assert (closing["type"], closing["time"], closing["edges"]) == ("snapshot", 20, 35)
    assert {part["key"] for part in [*parts, closing]} == {"paris"}
    assert list(messages.node_records(snapshot))[-1] == (b'["paris","999"]', None)
