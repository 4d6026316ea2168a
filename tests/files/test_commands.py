import csv
import gzip
import io
import json
import os
import pty
import subprocess
import sys

import pandas as pd
import pytest

import shoal
from shoal.algorithms import static
from shoal.cli import options
from shoal.cli.detect import command
from shoal.cli.main import COMMANDS
from shoal.stream.methods import METHODS

SHOAL = [sys.executable, "-m", "shoal"]
GROUPS = [{f"{side}{i}" for i in range(5)} for side in "ab"]


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def groups(table):
    last = {row["node"]: row["community"] for row in table}
    return sorted(({n for n in last if last[n] == c} for c in set(last.values())), key=min)


def test_track_writes_changes_and_says_what_it_did(shoal_command, cliques):
    result = shoal_command("track", cliques)
    assert result.stdout.startswith("time,node,community,confidence\n0,")
    assert groups(rows(result)) == GROUPS
    assert "Using --window 20s" in result.stderr
    assert "400 rows in 30 snapshots" in result.stderr
    assert "10 nodes in 2 communities" in result.stderr


def test_emit(shoal_command, cliques):
    every, final = (
        rows(shoal_command("track", cliques, "--window", "1m", "--emit", emit))
        for emit in ("all", "final")
    )
    assert [row["time"] for row in every] == [str(60 * (i // 10)) for i in range(100)]
    assert final == every[-10:]


def test_the_order_of_rows_has_no_effect(shoal_command, cliques, saved):
    header, *lines = cliques.read_text().splitlines(keepends=True)
    backwards = saved(header + "".join(reversed(lines)))
    assert shoal_command("track", backwards).stdout == shoal_command("track", cliques).stdout


def test_tracker_options(shoal_command, cliques, saved, tmp_path):
    assert len(groups(rows(shoal_command("track", cliques, "--k", 1)))) == 1
    start = saved("node,community\n" + "".join(f"{n},{7 + (n > 'b')}\n" for g in GROUPS for n in g))
    shoal_command(
        *("track", cliques, "--window", 20, "--init", start, "--forget-after", "90s"),
        *("--memory", 64, "--seed", 3, "--save", tmp_path / "state"),
    )
    tracker = shoal.Tracker.load(tmp_path / "state")
    assert tracker.partition().sizes() == {7: 5, 8: 5}
    assert [tracker.settings[name] for name in ("forget_after", "memory", "seed")] == [5, 2**26, 3]


def test_forgotten_nodes_and_events_are_written(shoal_command, cliques, tmp_path):
    with cliques.open("a") as file:
        file.writelines(f"{t},a{i},a{i + 1}\n" for t in range(600, 900, 20) for i in range(4))
    events = tmp_path / "events.csv"
    table = rows(shoal_command("track", cliques, "--forget-after", "1m", "--events", events))
    assert {row["node"] for row in table if row["community"] == "-1"} == GROUPS[1]
    assert "death" in pd.read_csv(events)["kind"].tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["track", "missing.csv"], "cannot read missing.csv"),
        (["track", "LOG", "--window", "soon"], "not a duration"),
        (["track", "LOG", "--window", "1M"], "1mo for calendar months"),
        (["track", "LOG", "--window", "1y"], "plain numbers"),
        (["track", "LOG", "--timezone", "Mars/Olympus"], "not a time zone"),
        (["track", "LOG", "--level", "top"], "main, finest, all"),
        (["track", "LOG", "--by", "site"], "no further column 'site'"),
        (["track", "LOG", "--out", "nowhere/out.csv"], "no folder"),
        (["track", "LOG", "--out", "LOG"], "already uses"),
        (["track", "LOG", "--option", "colour=1"], "colour"),
        (["track", "LOG", "--option", "k=1"], "as --k"),
        (["track", "LOG", "--init", "leidn"], "leiden"),
        (["track", "LOG", "--columns", "source=caller"], "no 'caller' column"),
        (["detect", "LOG", "--tau", "1"], "tau"),
        (["score", "LOG", "LOG"], "no node or community column"),
        (["trak"], "No such command"),
    ],
)
def test_a_bad_call_gets_one_message(shoal_command, cliques, arguments, message):
    result = shoal_command(*(cliques if a == "LOG" else a for a in arguments), status=2)
    assert message in result.stderr
    assert result.stdout == ""


def test_detect_and_score(shoal_command, cliques, saved, tmp_path):
    result = shoal_command("detect", cliques)
    assert result.stdout.startswith("node,community,confidence\n")
    assert groups(rows(result)) == GROUPS
    truth = saved("".join(f"{n} {n[0]}\n" for g in GROUPS for n in sorted(g))[:-2] + "a\n")
    for name in ("found.parquet", "found.jsonl", "found.tsv"):
        shoal_command("detect", cliques, "--out", tmp_path / name)
        scored = shoal_command("score", tmp_path / name, truth, "--graph", cliques, "--json")
        figures = json.loads(scored.stdout)
        assert [figures[key] for key in ("nodes", "accuracy", "cut")] == [10, 0.9, 0]
        assert figures["ari"] == pytest.approx(40 / 67)
        assert figures["modularity"] == pytest.approx(0.5)


def test_every_method_and_option_is_on_the_command_line():
    assert set(options.TRACKER_METHODS) == set(METHODS)
    assert set(options.STATIC_METHODS) == set(static.METHODS)
    offered = {option.name for option in command.params}
    assert {name for method in static.METHODS.values() for name in method.options} <= offered


def test_track_in_python_agrees_with_the_command(shoal_command, cliques):
    written = pd.read_csv(io.StringIO(shoal_command("track", cliques).stdout))
    for data in (cliques, str(cliques), pd.read_csv(cliques).sample(frac=1, random_state=0)):
        run = shoal.track(data)
        assert (run.window, run.times) == (20, list(range(0, 600, 20)))
        assert sorted(run.partition().to_sets(), key=min) == GROUPS
        pd.testing.assert_frame_equal(run.to_frame(), written, check_dtype=False, atol=1e-4)


def test_track_gives_ids_as_the_data_has_them(saved):
    assert set(shoal.track(saved("t,i,j\n0,1,2\n")).partition().nodes) == {"1", "2"}
    assert set(shoal.track({"t": [0], "i": [1], "j": [2]}).partition().nodes) == {1, 2}
    assert len(shoal.track({"t": [], "i": [], "j": []}).to_frame()) == 0


def test_help_gives_examples(shoal_command):
    for name in ([], *([name] for name in COMMANDS)):
        assert "Example" in shoal_command(*name, "--help").stdout, name


def test_file_commands_need_nothing_that_windows_lacks(cliques):
    code = f"""
import sys
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios"]))
import shoal.cli.detect, shoal.cli.fit, shoal.cli.report, shoal.cli.score, shoal.cli.track
assert len(shoal.track({str(cliques)!r}).partition()) == 10
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_pipe_in_and_a_terminal_for_progress(shoal_command, cliques):
    screen, terminal = pty.openpty()
    done = subprocess.run(
        [*SHOAL, "track", "-"],
        input=gzip.compress(cliques.read_bytes()),
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        check=True,
        preexec_fn=lambda: os.set_blocking(2, False),
    )
    assert done.stdout.decode() == shoal_command("track", cliques).stdout
    assert b"Reading" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
