"""The examples in the docs, and how they are run.

A comment on the line before a block changes what is done with it: `<!-- not run -->`,
`<!-- needs a broker -->`, or `<!-- file: NAME -->` to save it for the examples that follow.
"""

import doctest
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import yaml
from click.testing import CliRunner

from shoal.cli.main import cli
from shoal.daemon import config

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n+)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# The rest of a configuration, for an example that shows only some sections.
SECTIONS = {
    "source": {"type": "kafka", "topic": "edges"},
    "window": {"size": "20s"},
    "sink": {"type": "kafka", "topic": "communities"},
}


class Block(NamedTuple):
    note: str
    language: str
    text: str

    def commands(self):
        """The lines of a shell block that call shoal."""
        lines = self.text.replace("\\\n", " ").splitlines()
        shell = self.language in ("sh", "bash", "console")
        calls = (line.removeprefix("$ ") for line in lines if shell)
        return [line for line in calls if re.search(r"(^|\| |&& )shoal ", line)]


def blocks(text):
    return [Block(*found) for found in BLOCK.findall(text) if found[0] != "not run"]


def run_in_shell(line):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", "-o", "pipefail", "-c", line]
    done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, f"{line}\n{done.stderr}"


def run_without_a_broker(line):
    """The daemon only checks its configuration, and `publish` only its options. A line that needs
    nothing of the shell runs in this process, which saves the start of another."""
    if re.search(r"shoal (run|publish)\b", line):
        words = shlex.split(line[line.index("shoal ") :].rstrip(" &"), comments=True)
        if words[1] == "publish":
            cli.get_command(None, "publish").make_context("publish", words[2:])
            return
        line = shlex.join([*words, "--check"])
    if not line.startswith("shoal ") or re.search(r"[|<>&;*?$`~]", line):
        run_in_shell(line)
        return
    done = CliRunner().invoke(cli, shlex.split(line, comments=True)[1:], catch_exceptions=False)
    assert done.exit_code == 0, f"{line}\n{done.stderr}"


def run_block(block, names, run_command, monkeypatch):
    for variable in re.findall(r"\$\{(\w+)\}", block.text):
        monkeypatch.setenv(variable, "example")
    if block.note.startswith("file: "):
        Path(block.note.removeprefix("file: ")).write_text(block.text)
    if block.language == "yaml":
        config.parse(SECTIONS | yaml.safe_load(block.text))
    elif block.language in ("python", "pycon") and block.text.startswith(">>>"):
        test = doctest.DocTestParser().get_doctest(block.text, names, "example", None, 0)
        runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
        assert not runner.run(test, clear_globs=False).failed
        names.update(test.globs)
    elif block.language == "python":
        exec(block.text, names)
    for line in block.commands():
        run_command(line)
