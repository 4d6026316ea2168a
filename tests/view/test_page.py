"""The report's account of change, drawn by Chromium and checked against made-up runs' truth."""

from collections import Counter
from itertools import pairwise

import pytest

from shoal.report.timeline import REPORT, Timeline
from tests.support import cases
from tests.view.pages import downloaded, rows, search, seconds, text, tiles, traces, written, zoom
from tests.view.runs import CRAMPED, DAY, START, WINDOW, drifting, event, recorded, update

MIDNIGHT = START // DAY * DAY


def assert_diagram_is_true(page, truth):
    """Every bar and every ribbon holds the nodes that it should. Returns the columns' times."""
    drawn = traces(page, "alluvial")
    bars = {
        (bar["meta"], seconds(x)): y
        for bar in drawn
        if bar.get("meta") is not None
        for x, y in zip(bar["x"], bar["y"], strict=True)
    }
    times = sorted({time for _, time in bars})
    states = [truth[max(t for t in truth if t <= time)] for time in times]
    assert bars == {
        (label, time): size
        for time, state in zip(times, states, strict=True)
        for label, size in Counter(state.values()).items()
    }
    heights = page.eval_on_selector_all(
        "#alluvial .point path", "bars => bars.map(bar => bar.getBoundingClientRect().height)"
    )
    assert sum(height > 0 for height in heights) == len(bars)
    expected = []
    for before, after in pairwise(states):
        flows = Counter((before.get(name), after.get(name)) for name in before | after)
        for (a, b), count in flows.items():
            verb = f"stayed in community {a}" if a == b else f"from community {a} to community {b}"
            verb = f"arrived in community {b}" if a is None else verb
            verb = f"forgotten from community {a}" if b is None else verb
            expected.append(f"{count} {'node' if count == 1 else 'nodes'} {verb}")
    [tips] = [trace for trace in drawn if trace.get("marker", {}).get("opacity") == 0]
    assert Counter(tips["text"]) == Counter(expected)
    return times


def true_moves(truth, start, end):
    """(name, from, to, time) for each change of community in a period, oldest first."""
    return [
        (name, truth[before][name], label, time)
        for before, time in pairwise(truth)
        if start <= time <= end
        for name, label in truth[time].items()
        if truth[before].get(name, label) != label
    ]


@pytest.mark.parametrize("limits", cases([CRAMPED, REPORT], 1))
def test_the_diagram_is_true_for_the_whole_run_and_after_a_drag(show, limits):
    timeline, truth = recorded(drifting(200, 500, 4, moves=40, churn=1), limits)
    page = show(timeline)
    whole = assert_diagram_is_true(page, truth)
    assert (whole[0], whole[-1]) == (min(truth), max(truth)) and len(whole) > 4
    assert ("netted" in text(page, "alluvial-note")) == (limits == CRAMPED)

    page.mouse.move(600, 400)
    page.mouse.down()
    page.mouse.move(1080, 400, steps=4)
    page.mouse.up()
    page.wait_for_selector("#unzoom[aria-disabled=false]")
    part = assert_diagram_is_true(page, truth)
    shares = [(time - whole[0]) / (whole[-1] - whole[0]) for time in (part[0], part[-1])]
    assert shares == pytest.approx([0.5, 0.93], abs=0.15 if limits == CRAMPED else 0.03)
    page.click("#unzoom")
    assert assert_diagram_is_true(page, truth) == whole


def test_every_figure_is_that_of_the_period(show):
    timeline, truth = recorded(drifting(90, 300, 40, moves=4, churn=1))
    start, end, chosen = START + 100 * WINDOW, START + 170 * WINDOW, 1
    page = show(timeline)
    zoom(page, start, end)
    states = {time: state for time, state in truth.items() if start <= time <= end}
    sizes = [Counter(state.values()) for state in states.values()]
    assert tiles(page) == {
        "nodes": 90,
        "communities": len(sizes[-1]),
        "events": 0,
        "snapshots": 71,
        "edges": sum(range(200, 271)),
    }
    listed = downloaded(page, "communities")
    assert {int(r["community"]): (int(r["size"]), int(r["peak"])) for r in listed} == {
        label: (sizes[-1][label], max(size[label] for size in sizes))
        for label in set().union(*sizes)
    }

    page.click(f"#communities .chip:text-is('#{chosen}')")
    moves = [move for move in true_moves(truth, start, end) if chosen in move[1:3]]
    counts = Counter(name for name, *_ in moves)
    assert {
        r["node"]: [int(r[column]) for column in ("from", "to", "time", "moves")]
        for r in downloaded(page, "movers")
    } == {name: [*rest, counts[name]] for name, *rest in moves}
    members = {r["node"]: not r["until"] for r in downloaded(page, "members")}
    passed = {name for state in states.values() for name in state if state[name] == chosen}
    assert members == {name: truth[end].get(name) == chosen for name in passed}


@pytest.fixture
def season():
    """Sixty days: 0 splits on day 20, and its part merges into 1 on day 41. With the truth."""
    changes = {
        0: ({f"n{i}": i // 20 for i in range(40)}, []),
        20: ({f"n{i}": 2 for i in range(8)}, [event("split", {0: 20}, {0: 12, 2: 8})]),
        30: ({"n0": 0}, []),
        41: ({f"n{i}": 1 for i in range(1, 8)}, [event("merge", {1: 20, 2: 7}, {1: 27})]),
        50: ({"n1": 0}, []),
    }
    timeline, truth, state = Timeline(), {}, {}
    for day in range(60):
        labels, events = changes.get(day, ({}, []))
        timeline.add(MIDNIGHT + day * DAY, update(labels, events=events))
        truth[MIDNIGHT + day * DAY] = state = state | labels
    return timeline, truth


def day(number):
    return written(MIDNIGHT + number * DAY)[:10]


@pytest.mark.slow
def test_a_size_steps_on_the_day(show, season):
    lines = {line["name"]: line for line in traces(show(season[0]), "sizes")}
    line = lines["community 2"]
    assert line["line"]["shape"] == "hv"
    steps = [((seconds(x) - MIDNIGHT) / DAY, y) for x, y in zip(line["x"], line["y"], strict=True)]
    assert steps == [(20, 0), (20, 8), (30, 7), (41, 0)]


def test_a_community_that_merged_keeps_its_members_and_those_who_passed_through(show, season):
    page = show(season[0])
    page.click("#communities .chip:text-is('#2')")
    assert (
        text(page, "members-count") == f"#2 ended at {day(41)} with 7 nodes; 1 more passed through"
    )
    assert rows(page, "members")[-1] == ["n0", day(20), day(30)]
    assert text(page, "movers-count") == "8 nodes into or out of #2"
    assert ["n1", "#2", "#1", day(41), "2"] in rows(page, "movers")


@pytest.mark.slow
def test_a_quiet_period_has_no_events_and_the_whole_run_comes_back(show, season):
    timeline, truth = season
    page = show(timeline)
    assert text(page, "events-count") == "1 split, 1 merge"
    zoom(page, day(2), day(15))
    assert text(page, "events-count") == "" and "No births" in text(page, "events")
    assert (tiles(page)["events"], tiles(page)["snapshots"], tiles(page)["edges"]) == (0, 14, 140)
    zoom(page, day(15), day(45))
    assert_diagram_is_true(page, truth)
    page.click("#unzoom")
    assert len(assert_diagram_is_true(page, truth)) > 10


@pytest.mark.slow
def test_a_nodes_moves_are_listed_and_its_chart_follows_the_zoom(show):
    timeline = Timeline()
    for t in range(1000):
        timeline.add(START + t * WINDOW, update({"ann": t % 3} if t <= 11 else {}))
    page = show(timeline)
    assert search(page, "ann") == f"ann joined #2 at {written(START + 660)}, with 75% confidence."
    listed = [(int(r["when"]), int(r["from"]), int(r["to"])) for r in downloaded(page, "moves")]
    assert listed[:11] == [(START + t * WINDOW, (t - 1) % 3, t % 3) for t in range(11, 0, -1)]
    zoom(page, START + 4 * WINDOW, START + 6 * WINDOW)
    assert traces(page, "node-chart")[0]["y"] == ["#1", "#1", "#2", "#2", "#0", "#0"]
    shown = page.evaluate("document.getElementById('node-chart').layout.xaxis.range")
    assert [seconds(end) - START for end in shown] == pytest.approx([240, 360], abs=1)
    assert text(page, "node").endswith("and left it after this period.")


@pytest.mark.parametrize("limits", [REPORT, CRAMPED])
@pytest.mark.slow
def test_what_was_left_out_of_a_long_run_is_said_in_its_own_panel(show, limits):
    timeline, truth = recorded(drifting(60, 900, 5, moves=34), limits)
    for t, time in enumerate(truth):
        timeline.events.add(time, [event("birth", {}, {100 + t: 2})])
    start, end = START + 100 * WINDOW, START + 159 * WINDOW
    page = show(timeline, at=f"#from={start}&to={end}")
    exact = limits == REPORT
    assert (tiles(page)["events"] == 60) == (text(page, "events-count") == "60 births") == exact
    assert ("only the largest were kept" in text(page, "events")) != exact
    assert "No births" not in text(page, "events")
    for panel in ("movers", "members", "communities", "moves", "sizes-note"):
        assert ("netted" in text(page, panel)) != exact
    happened = set(true_moves(truth, min(truth), max(truth)))
    for row in downloaded(page, "movers"):
        move = (row["node"], int(row["from"]), int(row["to"]), int(row["time"]))
        assert move in happened or row["netted"] == "true"


@pytest.mark.slow
def test_a_young_community_has_a_lane_among_many_that_ended(show):
    timeline = Timeline()
    for t in range(30):
        born = event("birth", {}, {t: 10})
        timeline.add(t, update(dict.fromkeys(range(10), t), events=[born]))
    timeline.add(30, update({"a": 99, "b": 99}))
    page = show(timeline)
    assert 99 in {trace.get("meta") for trace in traces(page, "alluvial")}
    assert text(page, "alluvial-note").startswith("Marks: ● birth.")


@pytest.mark.slow
def test_a_size_that_did_not_outlast_its_snapshot_is_remarked(show):
    timeline = Timeline()
    timeline.add(0, update(dict.fromkeys("abc", 0), events=[event("birth", {}, {0: 3})]))
    brief = [event("birth", {}, {1: 2}), event("merge", {0: 3, 1: 2}, {0: 5})]
    timeline.add(1, update())
    timeline.add(2, update(dict.fromkeys("de", 0), events=brief))
    page = show(timeline)
    assert "during a snapshot" in text(page, "events")
    zoom(page, "0", "1")
    assert "during a snapshot" not in text(page, "events")


def test_revisions_are_hidden_until_they_are_asked_for(show):
    timeline = Timeline()
    timeline.add(0, update(dict.fromkeys("abcde", 0)))
    better = event("split", {0: 5}, {0: 3, 1: 2}, revised=True, members="ab")
    timeline.add(1, update({"a": 1, "b": 1}, events=[better]))
    timeline.add(2, update({"c": 2}, events=[event("split", {0: 3}, {0: 2, 2: 1}, members="c")]))
    page = show(timeline)
    assert text(page, "events-count") == "1 split, 1 revision hidden"
    assert rows(page, "events") == [["2", "split", "#0 3", "#0 2 #2 1"]]
    assert (rows(page, "movers"), tiles(page)["events"]) == ([["c", "#0", "#2", "2", "1"]], 1)
    assert search(page, "a").startswith("a was found to belong to #1 at 1")
    page.check("#revisions")
    assert rows(page, "events")[1][:2] == ["1", "split revision"] and tiles(page)["events"] == 2
    assert rows(page, "movers")[1] == ["a", "#0", "#1", "1 revision", "1"]


@pytest.mark.slow
def test_seconds_from_a_start_read_as_days_and_hours(show):
    timeline = Timeline()
    timeline.add(31_220, update({"a": 0}))
    timeline.add(31_240, update())
    timeline.add(DAY + 9 * 3600 + 20, update({"a": 1}))
    page = show(timeline)
    assert rows(page, "movers")[0][3] == "day 2 09:00:20"
    assert "day 2" in text(page, "alluvial")
    zoom(page, "day 1 8:00", "day 1 12:00")
    assert tiles(page)["snapshots"] == 2


def test_the_parameters_are_listed(show):
    timeline = Timeline()
    for time, edges in enumerate([10, 10, 40]):
        timeline.add(time, update({"a": 0}, edges=edges))
    page = show(timeline)
    listed = [float(row[1]) for row in rows(page, "parameters")]
    assert listed == [0.02, 0.001, 0.6, 0.3, 0.05, 0.003, 0.004]
    assert traces(page, "activity")[0]["y"] == [10, 10, 40]


@pytest.mark.parametrize("labels, communities", [({}, 0), ({"a": -1}, 0), ({"a": 0, "b": 0}, 1)])
@pytest.mark.slow
def test_a_single_snapshot_is_drawn(show, labels, communities):
    timeline = Timeline()
    timeline.add(START, update(labels))
    page = show(timeline)
    assert page.is_hidden("#message") and len(rows(page, "communities")) == communities


@pytest.mark.slow
def test_a_large_run_stays_small_and_legible(show, tmp_path):
    timeline = Timeline()
    for time, step, _, labels in drifting(100_000, 5000, 2000, moves=100):  # noqa: B007
        timeline.add(time, step)
    page = show(timeline)
    assert (tmp_path / "report.html").stat().st_size < 7e6
    assert page.evaluate("document.querySelectorAll('*').length") < 20_000
    assert search(page, "99999").startswith(f"99999 joined #{labels[-1]} ")
    assert rows(page, "communities")[0][:2] == ["#0", f"{(labels == 0).sum():,}"]
    boxes = [label.bounding_box() for label in page.locator("#alluvial .annotation-text").all()]
    tops = sorted(box["y"] for box in boxes)
    assert len(tops) > 8 and min(b - a for a, b in pairwise(tops)) >= 11
