"""Avro and Protobuf, from confluent-kafka's serialisers through a real schema registry."""

import importlib.util
import json
import signal
from datetime import UTC, datetime

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from grpc_tools import protoc

from scripts.kafka import missing_tools
from scripts.registry import Registry
from shoal.connectors.kafka import registry as reading
from shoal.connectors.kafka.settings import Fields, SchemaRegistry
from shoal.errors import ShoalError
from tests.kafka.stage import HOUR, expected, snapshots
from tests.stream.decoded import decode
from tests.support import require

AT = {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}}
PARTY = {"type": "record", "name": "Party", "fields": [{"name": "id", "type": ["long", "string"]}]}
FIELDS = {"time": "at", "source": "caller.id", "target": ["callee", "to"]}
PROTO = """
syntax = "proto3";
package phone;
import "google/protobuf/timestamp.proto";
message Party { int64 id = 1; }
message Log {
  message Note { string text = 1; }
  message Call {
    enum Op { ADD = 0; REMOVE = 1; }
    google.protobuf.Timestamp at = 1;
    Party caller = 2;
    string callee = 3;
    optional double weight = 4;
    Op op = 5;
    repeated string tags = 6;
  }
}
"""


def call(*fields, party=PARTY):
    both = [AT, {"name": "caller", "type": party}]
    return json.dumps({"type": "record", "name": "Call", "fields": [*both, *fields]})


FIRST = call({"name": "callee", "type": "long"})
SECOND = call(
    {"name": "weight", "type": ["null", "double"], "default": None},
    {"name": "to", "type": "long", "aliases": ["callee"]},
)


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    require(not missing_tools(), f"the registry needs Java and Maven: {missing_tools()}")
    with Registry(tmp_path_factory.mktemp("registry")) as registry:
        registry.client = SchemaRegistryClient({"url": registry.url})
        yield registry


def written(serializer, topic, messages):
    return [serializer(each, SerializationContext(topic, MessageField.VALUE)) for each in messages]


def read(registry, values, fields=FIELDS, **more):
    schemas = reading.Registry(SchemaRegistry(registry.url))
    fields = {role: tuple(n) if isinstance(n, list) else n for role, n in fields.items()}
    return decode(values, Fields(**fields), registry=schemas, lasting=True, **more)


@pytest.mark.slow
def test_avro_with_a_reference_and_damaged_records(registry):
    registry.register("party", json.dumps(PARTY))
    text = call({"name": "callee", "type": "string"}, party="Party")
    schema = Schema(text, "AVRO", [SchemaReference("Party", "party", 1)])
    message = {"at": datetime.fromtimestamp(5.25, UTC), "caller": {"id": "a"}, "callee": "b"}
    (good,) = written(AvroSerializer(registry.client, schema), "referring", [message])
    values = [good[:-1], good + b"\0", b"\0\0\1\0\0" + good[5:], b'{"at": 1}', good]
    edges, reasons = read(registry, values, format="avro")
    assert edges == [(5.25, "a", "b")]
    parts = ["does not fit", "longer than", "no schema 65536", "schema's id"]
    assert all(part in reasons[offset] for offset, part in enumerate(parts))


@pytest.mark.parametrize("registered", ["by the serialiser", "as text"])
@pytest.mark.slow
def test_protobuf(registry, tmp_path, registered):
    (tmp_path / "calls.proto").write_text(PROTO)
    known = importlib.resources.files("grpc_tools") / "_proto"
    assert not protoc.main(
        ["", f"-I{tmp_path}", f"-I{known}", f"--python_out={tmp_path}", "calls.proto"]
    )
    spec = importlib.util.spec_from_file_location("calls_pb2", tmp_path / "calls_pb2.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    Call, at = module.Log.Call, {"seconds": 7, "nanos": 500_000_000}
    calls = [
        Call(at=at, caller={"id": 0}, callee="b", weight=2.5, tags=["x"]),
        Call(at=at, caller={"id": 3}, callee="b", op=Call.REMOVE),
        Call(at=at, callee="b"),
    ]
    values = written(ProtobufSerializer(Call, registry.client), "calls", calls)
    if registered == "as text":
        number = registry.register("texts", PROTO + "message More {}", schemaType="PROTOBUF")
        values = [number.to_bytes(5) + value[5:] for value in values]
    edges, reasons = read(registry, [*values, values[0][:-2]], format="protobuf")
    assert edges == [(7.5, "0", "b", 2.5), (7.5, "3", "b", "remove")]
    assert "`caller.id` is missing" in reasons[2] and "does not fit" in reasons[3]


def test_debeziums_events_in_avro(registry):
    row = {"type": "record", "name": "Row", "fields": [{"name": n, "type": "int"} for n in "ab"]}
    fields = {"before": ["null", row], "after": ["null", "Row"], "op": "string", "ts_ms": "long"}
    members = [{"name": name, "type": kind} for name, kind in fields.items()]
    schema = json.dumps({"type": "record", "name": "Envelope", "fields": members})
    event = {"before": {"a": 1, "b": 2}, "after": {"a": 1, "b": 3}, "op": "u", "ts_ms": 4000}
    values = written(AvroSerializer(registry.client, schema), "rows", [event])
    edges = [(4, "1", "2", "remove"), (4, "1", "3")]
    assert read(registry, values, {"source": "a", "target": "b"}, format="debezium") == (edges, {})


def test_a_wrong_url_is_no_reason_for_dead_letters(registry):
    schemas = reading.Registry(SchemaRegistry(f"http://127.0.0.1:{registry.port}/elsewhere"))
    with pytest.raises(ShoalError, match="404"):
        schemas.fetch([b"\0\0\0\0\1\0"])


@pytest.mark.slow
def test_a_schema_evolves_while_the_registry_is_down(stage, registry):
    stream = snapshots(8)
    stage.create()

    def values(schema, callee, steps):
        calls = [
            {"at": t * HOUR * 1000, "caller": {"id": a}, callee: b}
            for t in steps
            for a, b in stream[t].tolist()
        ]
        return written(AvroSerializer(registry.client, schema), stage.edges, calls)

    earlier, later = values(FIRST, "callee", range(4)), values(SECOND, "to", range(4, 8))
    source = {"format": "avro", "schema_registry": {"url": registry.url}, "fields": FIELDS}
    daemon = stage.daemon(source=source).start(
        "import shoal.connectors.kafka.web as w; w.PATIENCE_SECONDS = 1"
    )
    stage.client.send(stage.edges, earlier)
    stage.output(daemon, 3)
    registry.process.send_signal(signal.SIGSTOP)
    try:
        stage.client.send(stage.edges, later)
        daemon.until(lambda: "schema_registry.url) cannot be reached" in daemon.get("/readyz")[1])
    finally:
        registry.process.send_signal(signal.SIGCONT)
    assert stage.output(daemon, 7) == expected(stream)
    daemon.until(daemon.ready)
    assert daemon.metrics()["shoal_bad_records_total"] == 0
