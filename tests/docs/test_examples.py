import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import shoal
from scripts.kafka import Broker, missing_tools
from shoal.cli.main import cli
from shoal.connectors.files.labels import latest_labels, read_labels
from shoal.state.columns import NAMES
from tests.docs import pages
from tests.docs.pages import PAGES, ROOT
from tests.support import require

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """The files that examples may take for granted."""
    folder = tmp_path_factory.mktemp("samples")
    files = ["--out", folder / "contacts.csv", "--truth", folder / "groups.csv"]
    cli(
        ["simulate", "--nodes", "120", "--snapshots", "20", *map(str, files)], standalone_mode=False
    )
    shutil.copy(ROOT / "config.yaml", folder)
    return folder


@each_page
def test_examples_run(page, samples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(samples, tmp_path / "work"))
    names = {}
    for block in pages.blocks(page.read_text()):
        if block.note != "needs a broker":
            pages.run_block(block, names, pages.run_without_a_broker, monkeypatch)


@pytest.mark.slow
def test_the_tutorial_ends_with_the_same_labels_in_kafka(tmp_path, monkeypatch):
    require(not missing_tools(), "Kafka needs Java and Maven")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broker").mkdir()
    names = {}
    with ExitStack() as stack:
        broker = stack.enter_context(Broker(tmp_path / "broker"))

        def run_command(line):
            if not line.startswith("shoal run"):
                return pages.run_in_shell(line)
            daemon = stack.enter_context(subprocess.Popen([sys.executable, "-m", *line.split()]))
            return stack.callback(daemon.terminate)

        text = (ROOT / "docs/tutorial.md").read_text().replace("127.0.0.1:9092", broker.address)
        text = text.replace("port: 9464", "port: 0")
        text = text.replace('"earliest",', '"earliest", consumer_timeout_ms=120_000,')
        for block in pages.blocks(text):
            pages.run_block(block, names, run_command, monkeypatch)
    from_kafka = {node: str(label) for node, label in names["labels"].items()}
    assert len(from_kafka) == 300
    assert from_kafka == latest_labels(read_labels("final.csv"))


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_references_are_complete():
    commands, api, files = (
        Path(ROOT, "docs", name).read_text() for name in ("commands.md", "api.md", "files.md")
    )
    for name in ("track", "detect", "score"):
        for option in cli.get_command(None, name).params:
            assert not option.opts[0].startswith("--") or f"`{option.opts[0]}`" in commands
    assert all(f"`{name}`" in commands for name in cli.list_commands(None))
    assert all(f"`{name}`" in api for name in shoal.__all__)
    assert all(f"`{name}`" in files for names in NAMES.values() for name in names)
