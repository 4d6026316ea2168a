"""The report in Firefox, which is driven through Marionette, its own remote protocol."""

import json
import shutil
import socket
import subprocess
import time
from collections import Counter
from contextlib import contextmanager

import pytest

from shoal.report.page import report_page
from shoal.report.payload import payload
from tests.support import require
from tests.view.runs import START, WINDOW, drifting, recorded

# Port 0 lets Firefox pick one on loopback. The rest keep it from the network.
PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "dom.push.connection.enabled": False,
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "datareporting.policy.dataSubmissionEnabled": False,
}
PATIENCE_SECONDS = 120
DRAWN = """
const done = arguments[0];
const timer = setInterval(() => {
  if (!document.body.dataset.drawn && !document.body.innerText.includes("could not")) return;
  clearInterval(timer);
  done();
}, 50);
"""
CELLS = """
const rows = document.querySelectorAll(arguments[0] + " tbody tr");
return [...rows].map((row) => [...row.cells].map((cell) => cell.textContent));
"""


@contextmanager
def firefox(profile):
    """Yields a function that sends one WebDriver command."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    require(program, "firefox is not on PATH")
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--marionette", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port, deadline = profile / "MarionetteActivePort", time.monotonic() + PATIENCE_SECONDS
            while not (port.exists() and port.read_text()) and time.monotonic() < deadline:
                time.sleep(0.1)
            address = "127.0.0.1", int(port.read_text())
            with socket.create_connection(address, PATIENCE_SECONDS) as connection:
                yield _session(connection.makefile("rwb"))
        finally:
            process.terminate()


def _session(stream):
    def receive():
        length = b"".join(iter(lambda: stream.read(1) or b":", b":"))
        return json.loads(stream.read(int(length)))

    def send(name, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{name}", parameters]).encode()
        stream.write(b"%d:%s" % (len(message), message))
        stream.flush()
        _, _, error, result = receive()
        assert not error
        return (result or {}).get("value")

    receive()
    send("NewSession", timeouts={"script": 1000 * PATIENCE_SECONDS})
    return send


@pytest.mark.slow
def test_firefox_draws_the_report_and_follows_clicks(tmp_path):
    timeline, truth = recorded(drifting(200, 101, 5, moves=6))
    path = tmp_path / "report.html"
    path.write_bytes(report_page("a run", payload(timeline), {}))
    with firefox(tmp_path) as send:

        def run(script, *arguments):
            return send("ExecuteScript", script=script, args=arguments)

        def click(selector):
            [found] = send("FindElement", using="css selector", value=selector).values()
            send("ElementClick", id=found)

        def count(selector):
            return run("return document.querySelectorAll(arguments[0]).length", selector)

        send("Navigate", url=path.as_uri())
        send("ExecuteAsyncScript", script=DRAWN, args=[])
        assert count("#map .spot") == 5 and count("#alluvial .point path") >= 5 * 5
        click("#zoom-in")
        sizes = Counter(truth[START + 75 * WINDOW].values())
        listed = {row[0]: int(row[1]) for row in run(CELLS, "#communities")}
        assert listed == {f"#{label}": size for label, size in sizes.items()}
        click("#map .spot[data-key='4'] rect")
        assert count("#map .spot") == sizes[4]
