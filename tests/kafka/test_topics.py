"""Topics as they are: disorder, strays, codecs, compaction, and what goes wrong around them."""

import base64
import json
import signal
import socket
import time
from collections import Counter
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import parse_qs

import numpy as np
import pyarrow as pa
import pytest
from kafka import KafkaProducer
from kafka.admin import ConfigResource
from kafka.record import MemoryRecords

from scripts.rig import PATIENCE, Client, message
from shoal.connectors.kafka import arrow
from tests.kafka.stage import HOUR, closings, expected, snapshots

OLD = 1_600_000_000


def edges_at(times):
    """One record for each time, with a pair of its own."""
    return [message(t, [[n % 50, 50 + n // 50]]) for n, t in enumerate(times)]


def counts(output):
    return [(each["time"], each["edges"], each["late"]) for each in closings(output)]


def test_disorder_and_two_clocks_in_several_topics(stage):
    stage.create()
    stage.client.create(skewed := f"{stage.edges}-skewed")
    rng, steady = np.random.default_rng(0), OLD + np.arange(1000) / 10
    times = np.concatenate(
        [steady + rng.uniform(0, 2, 1000), steady + 7 * rng.integers(2, size=1000)]
    )
    values = edges_at(times.tolist())
    stage.client.send(stage.edges, values[:1000])
    stage.client.send(skewed, values[1000:])
    daemon = stage.daemon(source={"topic": [stage.edges, skewed]}, window={"size": "5s"}).start()
    truth = sorted((start, count, 0) for start, count in Counter(times // 5 * 5).items())
    assert counts(stage.output(daemon, 17))[:17] == truth[:17]
    assert 7 <= daemon.metrics()["shoal_lateness_seconds"] <= 14
    assert f'shoal_consumer_lag{{partition="0",topic="{skewed}"}}' in daemon.get("/metrics")[1]


def test_records_stamped_now_among_old_ones(stage):
    stage.create()
    times, now = [OLD + t for t in range(100)], int(time.time())
    stage.client.send(stage.edges, edges_at([now, *times[:5], now, now + 1, *times[5:]]))
    found = counts(stage.output(stage.daemon(window={"size": "1s"}).start(), 100))
    assert [start for start, *_ in found] == times
    assert sum(late for *_, late in found) == 3 and sum(edges for _, edges, _ in found) == 103


@pytest.mark.slow
def test_a_stray_in_a_live_stream_and_a_crash_after_it(stage):
    stage.create(partitions=3)
    window = {"size": "1s", "idle": None}
    daemon = stage.daemon(window=window, checkpoint={"every": "1h"}).start()
    daemon.until(daemon.ready)
    started = time.time()
    for n in range(150):
        stray = 3000 * (n == 75)
        stage.client.send(
            stage.edges, [message(time.time() + stray, [[n, n + 1]])], partition=n % 3
        )
        time.sleep(0.02)
        if n == 75:
            daemon.reach("snapshots_total", 1)
            daemon.kill()
            daemon.start()

    def whole():
        found = counts(stage.client.read(stage.out))
        return sum(edges for _, edges, _ in found) == 150 and found

    found = daemon.until(whole)
    assert started - 1 < found[0][0] <= found[-1][0] <= time.time()
    assert sum(late for *_, late in found) >= 1


def test_every_codec_and_records_that_unpack_to_too_much(stage):
    stream, codecs = snapshots(5), ["gzip", "snappy", "lz4", "zstd", "gzip"]
    stage.create()
    one_id = pa.DictionaryArray.from_arrays(np.zeros(10**6, np.int8), ["x" * 730])
    table = pa.table({"time": np.zeros(10**6, np.int8), "source": one_id, "target": one_id})
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    assert arrow.is_stream(coded := sink.getvalue().to_pybytes()) and len(coded) < 3000
    stage.client.send(stage.edges, [coded] * 3)
    many = b'{"time": 0, "edges": [%s[1,2]]}' % (b"[1,2]," * 12_000_000)
    for t, codec in enumerate(codecs):
        with closing(
            Client(stage.client.address, compression_type=codec, max_request_size=1 << 30)
        ) as client:
            client.send(stage.edges, [message(t * HOUR, stream[t]), *[many] * (t == 0)])
    daemon = stage.daemon().start()
    assert stage.output(daemon, 4) == expected(stream)
    reasons = [letter["reason"] for letter in stage.client.read(f"{stage.out}.dead-letters")]
    assert ["limits.batch_bytes" in reason for reason in reasons] == [True] * 3 + [False]
    assert "limits.batch_edges" in reasons[3]


def test_a_compacted_input_whose_transactions_are_emptied(stage, broker):
    soon = {"segment_ms": 1, "delete_retention_ms": 0, "min_cleanable_dirty_ratio": 0}
    stage.client.create(stage.edges, cleanup_policy="compact", **soon)
    stage.client.create(stage.out)
    # The second producer aborts the first one's transaction, with a marker that outlives it.
    for sends in (True, False):
        producer = KafkaProducer(
            bootstrap_servers=stage.client.address, transactional_id=stage.edges
        )
        producer.init_transactions()
        if sends:
            producer.begin_transaction()
            producer.send(stage.edges, message(0, [[8, 9]]), b"aborted").get(60)
        stage.stack.callback(producer.close, timeout=0)

    def emptied():
        stage.client.send(stage.edges, [message(0, [[1, 2]])], key=b"replaced")
        first = min(broker.folder.glob(f"data/{stage.edges}-0/*.log"))
        batch = MemoryRecords(first.read_bytes()).next_batch() if first.exists() else None
        return batch and batch.is_control_batch and not batch.records_count

    by_key = stage.daemon("by-key", source={"by_key": True}).start()
    assert by_key.finish() == 2 and "removes all but the last record" in by_key.log
    deadline = time.monotonic() + PATIENCE
    while not emptied():
        assert time.monotonic() < deadline
        time.sleep(0.1)
    stage.client.send(stage.edges, [message(HOUR, [[2, 3]])], key=b"later")
    assert counts(stage.output(stage.daemon().start(), 1)) == [(0, 1, 0)]


def test_a_topic_created_anew_under_a_paused_daemon(stage):
    stream = snapshots(15)
    stage.create()
    stage.send(stream, 0, 5)
    daemon = stage.daemon().start()
    stage.output(daemon, 4)
    daemon.process.send_signal(signal.SIGSTOP)
    with stage.client.admin() as admin:
        admin.delete_topics([stage.edges])
    stage.client.create(stage.edges)
    with closing(Client(stage.client.address)) as stage.client:
        stage.send(stream, 5)
        daemon.process.send_signal(signal.SIGCONT)
        assert daemon.finish() == 2 and "created anew" in daemon.log
        assert stage.client.read(stage.out) == expected(stream[:5])


def test_a_compacted_sink_is_refused_while_running_and_at_the_start(stage):
    stream = snapshots(10)
    stage.create()
    stage.send(stream, 0, 5)
    daemon = stage.daemon().start()
    stage.output(daemon, 4)
    with stage.client.admin() as admin:
        admin.alter_configs([ConfigResource("topic", stage.out, {"cleanup.policy": "compact"})])
    daemon.until(lambda: "compact" in str(describe(stage)))
    stage.send(stream, 5)
    assert daemon.finish() == 2 and "InvalidRecord" in daemon.log
    assert daemon.start().finish() == 2 and "set its cleanup.policy to delete" in daemon.log


def describe(stage):
    with stage.client.admin() as admin:
        settings = admin.describe_configs([ConfigResource("topic", stage.out)])
    return settings["topic"][stage.out].get("cleanup.policy", {}).get("value")


@pytest.fixture
def identity_provider():
    """A token endpoint for one client. Its tokens are unsigned, as the broker's validator wants."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic "))
            claims = {"sub": "shoal", "exp": time.time() + 600, "scope": form.get("scope", [])}
            parts = (
                base64.urlsafe_b64encode(json.dumps(p).encode()) for p in ({"alg": "none"}, claims)
            )
            token = "".join(f"{part.decode().rstrip('=')}." for part in parts)
            server.issued.append(token)
            granted = login == b"shoal:s3cret" and form["grant_type"] == ["client_credentials"]
            self.send_response(200 if granted else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"access_token": token, "expires_in": 600}).encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.issued = []
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_oauth_past_a_mute_bootstrap_server(stage, broker, identity_provider):
    stream = snapshots(5)
    stage.create()
    stage.send(stream)
    url = f"http://127.0.0.1:{identity_provider.server_port}/token"
    oauth = {"token_url": url, "client_id": "shoal", "client_secret": "wrong", "scope": "edges"}
    client = {"security_protocol": "SASL_SSL", "ssl_cafile": str(broker.folder / "ca.pem")}
    # A client that waited for the mute server would outlast the test.
    client |= {"oauth": oauth, "bootstrap_timeout_ms": 10**7}
    with socket.create_server(("127.0.0.1", 0)) as mute:
        servers = [
            f"127.0.0.1:{port}" for port in (mute.getsockname()[1], broker.ports["SASL_SSL"])
        ]
        daemon = stage.daemon(source={"bootstrap_servers": servers, "client": client})
        assert daemon.start().finish() == 2 and "token_url) answered 401" in daemon.log
        oauth["client_secret"] = "s3cret"
        assert stage.output(daemon.start(), 4) == expected(stream)
    assert len(identity_provider.issued) == 3  # The refused one, the source's and the sink's.
    assert not any(secret in daemon.log for secret in ("s3cret", *identity_provider.issued))
