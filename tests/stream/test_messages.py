"""Records in and out, with no broker."""

import json
import random
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from shoal.connectors.kafka import arrow, publishing
from shoal.connectors.kafka.decoding import Decoder, Reading
from shoal.connectors.kafka.settings import Fields, Limits
from shoal.state.partition import Partition
from shoal.stream import messages
from shoal.stream.protocols import Batch, Snapshot
from shoal.stream.update import Event, Update
from tests.stream.decoded import NOW, decode, encoded

GOOD = b'{"time": 1, "source": "a", "target": "b"}'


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
        b'{"time": 1, "edges": [[1, null]]}',
    ],
    "Expected": [b"[]", b'{"time": 1, "edges": [1, 2]}'],
    "must list": [b'{"time": 1, "edges": [[1]]}', b'{"time": 1, "edges": [[1, 2, 3, 4, 5]]}'],
    "no id": [GOOD.replace(b'"a"', value) for value in (b"true", b"1.5", b"{}", b"[1]")],
    "source.fields.weight": [
        *(GOOD[:-1] + b', "weight": %s}' % w for w in (b"-1", b'"nan"', b'"inf"', b"true", b"[]")),
        b'{"time": 1, "edges": [[1, 2, "x"]]}',
        ipc(weight=[1, float("nan")]),
    ],
    "source.fields.op": [GOOD[:-1] + b', "op": "unfollow"}', ipc(op=["add", "x"])],
    "tracker.lasting": [GOOD[:-1] + b', "op": "remove"}', ipc(op=["add", "remove"])],
    "source.schema_registry": [b"\0\0\0\0\1\2\4"],
    "source.format": [b'{"before": null, "after": {"source": 1, "target": 2}, "op": "c"}'],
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
    "limits.batch_bytes": [
        rows(100_000, compression="zstd"),
        GOOD[:-1] + b', "x": "%s"}' % (b"x" * 100_000),
    ],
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


def test_json_nested_past_the_stack_is_rejected():
    edges, reasons = decode([GOOD, b'{"x":' * 1_000_000, GOOD], limits=Limits())
    assert len(edges) == 2 and "not JSON" in reasons[1] and "overflow" in reasons[1].lower()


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


def test_nested_fields_alternatives_and_nanoseconds():
    fields = Fields(
        "meta.at", ("call.caller.id", "from"), "call.callee", weight="s", time_unit="ns"
    )
    at = {"meta": {"at": 1_699_999_999_999_999_999}, "s": 2.5}
    edges, reasons = decode(
        encoded(
            at | {"call": {"caller": {"id": 1}, "callee": "b"}},
            at | {"call": {"caller": None, "callee": 2}, "from": "c"},
            at | {"call.caller.id": 3, "call.callee": 4},
            at | {"call": "none"},
            {"meta": {"at": 1}, "from": 1, "call": {"callee": 2}},
        ),
        fields,
    )
    assert edges == [(1699999999.999999, *pair, 2.5) for pair in ("1b", "c2", "34")]
    assert "`call.caller.id` or `from` is missing" in reasons[3] and "`s` is missing" in reasons[4]
    optional = Fields(weight=("s", "weight"))
    assert decode([GOOD, GOOD[:-1] + b', "s": 2}'], optional)[0] == [
        (1, "a", "b"),
        (1, "a", "b", 2),
    ]
    table = {"meta": [{"at": 10**9}], "from": [1], "call": [{"callee": 2}], "s": [3]}
    assert decode([arrow.write(table)], fields) == ([(1, "1", "2", 3)], {})


def test_weights_and_removals_and_the_ways_to_ignore_them():
    values = encoded(
        {"time": 1, "source": 1, "target": 2, "weight": 3},
        {"time": 1, "source": 1, "target": 2, "op": "remove"},
        {"time": 1, "weight": 4, "edges": [[1, 3], [1, 4, "0.5"], [1, 5, None, "remove"]]},
    )
    more = [3, "remove", 4, 0.5, "remove"]
    assert [edge[3] for edge in decode(values, lasting=True)[0]] == more
    edges, reasons = decode(values[:2], Fields(time=None, weight=None, op=None))
    assert edges == [(NOW, "1", "2")] * 2 and not reasons
    assert len(decode([values[2].replace(b', "remove"', b"")], Fields(weight=None))[0][1]) == 3


def test_a_producers_timestamp_cannot_vouch_for_the_future():
    record = SimpleNamespace(topic="", partition=0, offset=0, key=None, timestamp=10**14)
    record.value = b'{"time": 100000000000, "source": 1, "target": 2}'
    (item,) = Decoder(Reading()).decode([record], 0)
    assert "limits.future" in item.reason


def test_a_record_with_too_many_edges_is_refused_before_it_is_decoded():
    value = b'{"time": 1, "edges": [%s[1,2]]}' % (b"[1,2]," * 3_000_000)
    tracemalloc.start()
    reasons = decode([value], limits=Limits())[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "limits.batch_edges" in reasons[0] and peak < 1 << 20


@pytest.mark.parametrize("encoding", [publishing.json_messages, publishing.arrow_messages])
@pytest.mark.parametrize("kinds", [(), ("weight",), ("removed",), ("weight", "removed")])
def test_published_messages_fit_and_come_back_whole(encoding, kinds):
    time = np.repeat([0, 1_500_000, 9_000_000], 300)
    source, target = np.arange(900), pa.array([f"n{n * n}" for n in range(900)])
    more = {"weight": source + 1.5, "removed": source % 7 == 0}
    rows = Batch(time, source, target, **{kind: more[kind] for kind in kinds})
    values = [value for *_, value in encoding(rows, 2000)]
    assert max(map(len, values)) <= 2000
    edges = [
        (time[n] / 1e6, str(n), f"n{n * n}")
        + (("remove",) if "removed" in kinds and n % 7 == 0 else (n + 1.5,) * ("weight" in kinds))
        for n in range(900)
    ]
    assert decode(values, lasting=True) == (edges, {})


def test_output_records_fit_and_end_with_the_snapshot():
    ids = np.arange(500)
    labels = Partition(ids, ids % 7, np.where(ids, 0.98, np.nan).astype(np.float32))
    events = tuple(Event("birth", (), (n,), (), (5,)) for n in range(50))
    snapshot = Snapshot(20, Update(1, 35, labels, ids + 500, events, {}), labels, key="paris")
    values = list(messages.records(snapshot, 1000))
    assert max(map(len, values)) <= 1000
    *parts, closing = map(json.loads, values)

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


def test_an_event_with_many_members_is_cut_into_parts():
    event = Event(
        "split",
        (1,),
        (1, 2),
        (900,),
        (400, 500),
        tuple(range(500)),
        True,
        12.345,
        ("source",) * 500,
    )
    nobody = Partition(*[np.empty(0, int)] * 3)
    snapshot = Snapshot(20, Update(1, 35, nobody, nobody.nodes, (event,), {}), nobody)
    values, main = (list(f(snapshot, 1000)) for f in (messages.event_records, messages.records))
    assert max(map(len, values + main)) <= 1000
    for parts in (
        list(map(json.loads, values)),
        [e for r in main for e in json.loads(r)["events"]],
    ):
        assert [(e["part"], e["parts"]) for e in parts] == [
            (n, len(parts)) for n in range(len(parts))
        ]
        assert [node for e in parts for node in e["members"]] == list(map(str, range(500)))
        assert sum(len(e["member_sides"]) for e in parts) == 500
        assert {(e["revised"], e["evidence"]) for e in parts} == {(True, 12.35)}


def test_sides_and_levels_name_a_record():
    sides = np.array(["source", "target"], object)
    labels = Partition(np.array([7, 7]), np.array([1, 2]), np.ones(2), sides)
    ended = Partition(labels.nodes, np.array([-1, -1]), np.full(2, np.nan), sides)
    update = Update(1, 3, labels, np.array([8]), (), {}, forgotten_side=sides[1:])
    snapshot = Snapshot(20, update, labels, levels=((0, labels), (1, ended)))
    first, second, gone, closing = map(json.loads, messages.records(snapshot))
    assert (first["level"], first["sides"], first["communities"]) == (0, list(sides), [1, 2])
    assert (second["level"], second["communities"], closing["levels"]) == (1, [-1, -1], 1)
    assert (gone["nodes"], gone["sides"]) == (["8"], ["target"])
    table = {tuple(json.loads(key)): value for key, value in messages.node_records(snapshot)}
    assert {key for key, value in table.items() if value} == {
        ("source", "7", 0),
        ("target", "7", 0),
    }
    assert len(table) == 6 and json.loads(table["target", "7", 0])["side"] == "target"
