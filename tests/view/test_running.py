"""The live page of a real daemon, through a pause and a restart."""

import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from urllib.request import urlopen

import pytest

from tests.view.pages import rows, text

CONFIG = """
source: {{type: simulator, nodes: 60, k: 3, degree: 10, drift: 0}}
window: {{size: 200ms}}
sink: {{type: csv, path: labels.csv}}
checkpoint: {{path: checkpoints}}
http: {{port: {port}, nodes: people.csv}}
"""


@contextmanager
def running(folder, port=0):
    """Yields the process and its page's address."""
    (folder / "config.yaml").write_text(CONFIG.format(port=port))
    command = [sys.executable, "-m", "shoal", "run", "config.yaml"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            addresses = (re.search(r"http://127[\d.:]+", line) for line in process.stderr)
            yield process, next(filter(None, addresses))[0]
        finally:
            process.send_signal(signal.SIGCONT)
            process.terminate()
            process.communicate()


@pytest.mark.slow
def test_the_page_and_a_nodes_history_outlast_a_pause_and_a_restart(visit, tmp_path):
    (tmp_path / "people.csv").write_text("id,name\n7,Seven\n")
    with running(tmp_path) as (process, url):
        page = visit(f"{url}/#node=7")
        page.wait_for_selector("#supporting:has-text('Nats')")
        page.wait_for_selector("#map line", state="attached")
        assert text(page, "node").startswith("Seven ") and rows(page, "supporting")
        first = json.load(urlopen(f"{url}/nodes/7"))["history"][0]
        start = page.input_value("#from")
        process.send_signal(signal.SIGSTOP)
        page.wait_for_selector("body.stale")
    with running(tmp_path, url.rpartition(":")[2]):
        page.wait_for_selector("#status:text-is('ready')")
        answer = json.load(urlopen(f"{url}/nodes/7"))
        assert answer["history"][0] == first and "or_earlier" not in answer
        assert page.input_value("#from") == start
