"""The HTTP server: health, metrics, and who is shown the rest."""

import base64
import json
import socket
import threading
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPConnection

import pytest

from shoal.connectors.http import HttpServer, Site, as_json
from shoal.errors import ShoalError
from shoal.stream.metrics import Metrics


def echo(path, query):
    return as_json([path, query])


@contextmanager
def serving(reply=echo, token=None, **checks):
    def get(target, method="GET", **headers):
        connection = HTTPConnection("127.0.0.1", server.port, timeout=60)
        connection.request(method, target, headers=headers)
        with connection.getresponse() as answer:
            body, is_json = answer.read(), answer.getheader("Content-Type") == "application/json"
            return answer.status, json.loads(body) if is_json and body else body.decode()

    with HttpServer("127.0.0.1", 0, Site(Metrics().registry, reply, **checks), token) as server:
        get.port = server.port
        yield get


def test_health_readiness_and_metrics():
    problems = {}
    with serving(
        not_ready=lambda: problems.get("ready"), not_alive=lambda: problems.get("alive")
    ) as get:
        assert get("/healthz") == get("/readyz") == (200, {"ok": True})
        problems["ready"] = "the broker is down"
        assert get("/readyz") == (503, {"ok": False, "reason": "the broker is down"})
        assert get("/healthz", "HEAD") == (200, "")
        problems["alive"] = "stuck"
        assert get("/healthz")[0] == 503
        assert "\nshoal_edges_total 0.0\n" in get("/metrics")[1]
        assert get("/nodes/a%2Fb?x=1") == (200, ["/nodes/a%2Fb", "x=1"])
        assert get("/nodes/a", "DELETE")[0] == 501


def test_names_are_not_served_under_a_foreign_host_name():
    with serving() as get:
        for host in ("localhost:9464", "127.0.0.1", "[::1]:80"):
            assert get("/nodes/a", Host=host)[0] == 200
        for host in ("example.com", "127.0.0.1.example.com", "["):
            assert get("/nodes/a", Host=host)[0] == 403
            assert get("/readyz", Host=host)[0] == 200


def test_a_token_guards_all_that_may_show_a_node():
    basic = "Basic " + base64.b64encode("anyone:sésame".encode()).decode()
    with serving(token="sésame", not_ready=lambda: "the id 'ada' is bad") as get:
        for wrong in ("", "Bearer", "Bearer s", "Basic !", "Basic é", "Basic YTo=", "sésame"):
            assert {get(path, Authorization=wrong)[0] for path in ("/", "/nodes/a")} == {401}
        for right in ("Bearer sésame".encode(), basic):
            assert get("/nodes/a", Authorization=right)[0] == 200
            assert "ada" in get("/readyz", Authorization=right)[1]["reason"]
        assert get("/readyz")[0] == 503 and "ada" not in get("/readyz")[1]["reason"]
        assert get("/healthz")[0] == get("/metrics")[0] == 200


def test_a_port_in_use_is_named():
    with serving() as get, pytest.raises(ShoalError, match=f"127.0.0.1:{get.port}.*http.port"):
        HttpServer("127.0.0.1", get.port, Site(Metrics().registry, echo))


def test_a_stuck_look_up_and_a_silent_client_do_not_hold_up_probes():
    entered, release = threading.Event(), threading.Event()

    def stuck(path, query):
        entered.set()
        release.wait()
        return HTTPStatus.OK, "text/plain", b""

    with serving(stuck) as get, socket.create_connection(("127.0.0.1", get.port)):
        asking = threading.Thread(target=get, args=["/nodes/a"])
        asking.start()
        assert entered.wait(60)
        assert get("/healthz")[0] == get("/metrics")[0] == 200
        release.set()
        asking.join()
