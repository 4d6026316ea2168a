"""What Debezium itself emits from PostgreSQL must leave the edges that the table holds."""

import json

import pytest

from scripts import debezium
from shoal.connectors.kafka.settings import Fields, Limits
from shoal.state import checkpoint
from shoal.stream.tracker import Tracker
from tests.kafka.stage import closings
from tests.stream.decoded import decode
from tests.support import require

FIELDS = {"source": "follower", "target": "followee"}
FLATTENED = {
    "converter.schemas.enable": "false",
    "transforms": "flat",
    "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState",
}
ENGINES = {
    "wrapped": {},
    "bare": {"converter.schemas.enable": "false"},
    "flat": FLATTENED,
    "rewritten": FLATTENED
    | {
        "transforms.flat.delete.tombstone.handling.mode": "rewrite-with-tombstone",
        "transforms.flat.add.fields": "op,source.ts_ms",
    },
}
COLUMNS = "follower int not null, followee int not null, note text"
TABLES = {
    "paired": f"create table paired ({COLUMNS}, primary key (follower, followee));",
    "whole": f"create table whole (id serial primary key, {COLUMNS});"
    "alter table whole replica identity full;",
    "half": f"create table half ({COLUMNS}, primary key (follower));",
    "plain": f"create table plain (id serial primary key, {COLUMNS});",
}
BEFORE = "insert into {0} (follower, followee) values (1, 2), (2, 3), (3, 4), (0, 4);"
AFTER = """
insert into {0} (follower, followee) values (4, 5), (5, 6);
update {0} set note = 'close' where follower = 1;
update {0} set followee = 7 where follower = 2;
delete from {0} where follower in (0, 3, 4);
insert into {0} (follower, followee) values (4, 5);
"""
LEFT = {("1", "2"), ("2", "7"), ("4", "5"), ("5", "6")}


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    require(debezium.programs(), "PostgreSQL is not installed")
    with debezium.postgres() as database:
        database.run("".join(sql + BEFORE.format(name) for name, sql in TABLES.items()))
        database.run("create table done (id int primary key); insert into done values (1);")
        with debezium.capturing(database, tmp_path_factory.mktemp("capture"), **ENGINES) as capture:
            for engine in ENGINES:
                capture.records(f"{engine}.public.done", 1)
            database.run("".join(map(AFTER.format, TABLES)) + "insert into done values (2);")
            for engine in ENGINES:
                capture.records(f"{engine}.public.done", 2)
            for table in TABLES:
                assert (
                    set(map(tuple, database.run(f"select follower, followee from {table}"))) == LEFT
                )
    return lambda engine, table: capture.records(f"{engine}.public.{table}")


def replayed(records):
    keys, values = zip(*records, strict=True)
    limits = Limits(future="100000d")
    edges, reasons = decode(
        values, Fields(**FIELDS), keys=keys, format="debezium", lasting=True, limits=limits
    )
    assert [edge[0] for edge in edges] == sorted(edge[0] for edge in edges)
    last = {edge[1:3]: edge[3:] for edge in edges}
    return {pair for pair, more in last.items() if more != ("remove",)}, reasons


@pytest.mark.parametrize(
    ("engine", "table"),
    [*((e, "paired") for e in ENGINES), ("wrapped", "whole"), ("bare", "whole")],
)
def test_the_edges_are_the_tables_rows(captured, engine, table):
    records = captured(engine, table)
    assert any(value is None for _, value in records)
    assert replayed(records) == (LEFT, {})


@pytest.mark.parametrize(
    ("engine", "table"),
    [*((e, "plain") for e in ENGINES), ("flat", "whole"), ("rewritten", "whole")],
)
def test_a_change_whose_old_pair_is_unknown_is_never_passed_over(captured, engine, table):
    edges, reasons = replayed(captured(engine, table))
    assert edges > LEFT and reasons
    assert all("REPLICA IDENTITY" in reason for reason in reasons.values())


def test_a_delete_is_doubted_when_the_key_holds_one_end(captured):
    reasons = replayed(captured("bare", "half"))[1].values()
    assert len([reason for reason in reasons if "deletes a row" in reason]) == 3


@pytest.mark.slow
def test_the_daemon_holds_the_tables_rows_through_a_restart(stage, captured):
    stage.create()
    records = captured("wrapped", "whole")
    cut = [value for _, value in records].index(None)  # Between a delete and its tombstone.
    source = {"format": "debezium", "fields": FIELDS}
    daemon = stage.daemon(source=source, window={"size": "500ms", "idle": None})
    for part in (records[:cut], records[cut:]):
        for key, value in part:
            stage.client.send(stage.edges, [value], key=key)
        daemon.start().reach("snapshots_total", 1)
        daemon.until(lambda: daemon.metrics()["shoal_waiting_edges"] == 0)
        daemon.stop()
    saved = checkpoint.load(max(stage.folder.glob("checkpoints/checkpoint-*")))
    tracker = Tracker.from_state(saved["graphs"][0][1]["tracker"])
    gone = [("0", "4"), ("2", "3"), ("3", "4")]
    assert tracker.update(list(LEFT), removed=gone).ignored == len(LEFT) + len(gone)
    first = json.loads(records[0][1])["payload"]["source"]["ts_ms"]
    assert closings(stage.client.read(stage.out))[0]["time"] == first // 500 / 2
    assert stage.client.read(f"{stage.out}.dead-letters") == []
