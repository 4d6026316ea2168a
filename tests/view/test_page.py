"""The report, drawn by Chromium and checked against the truth of made-up runs."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from shoal.report import timeline as timelines
from shoal.report.page import report_page
from shoal.report.payload import payload
from shoal.report.timeline import Timeline
from shoal.stream.update import Event
from tests.view.pages import HOSTILE, rows, search, tiles, traces
from tests.view.runs import START, drifting, recorded, update


@pytest.fixture
def show(visit, tmp_path):
    def show(timeline, title="a run"):
        path = tmp_path / "report.html"
        path.write_bytes(report_page(title, payload(timeline)))
        return visit(path.as_uri())

    return show


def assert_diagram_is_true(page, truth):
    """Every bar and every ribbon holds the nodes that it should. Returns the columns' times."""
    drawn = traces(page, "alluvial")
    bars = [trace for trace in drawn if trace.get("meta") is not None]
    times = [datetime.fromisoformat(x).replace(tzinfo=UTC).timestamp() for x in bars[0]["x"]]
    states = [truth[max(t for t in truth if t <= time)] for time in times]
    sizes = [Counter(state.values()) for state in states]
    assert {bar["meta"]: bar["y"] for bar in bars} == {
        label: [size.get(label) for size in sizes] for label in set().union(*sizes)
    }
    expected = []
    for before, after in zip(states, states[1:], strict=False):
        flows = Counter((before.get(name), after.get(name)) for name in before | after)
        for (a, b), count in flows.items():
            verb = f"stayed in community {a}" if a == b else f"from community {a} to community {b}"
            verb = f"arrived in community {b}" if a is None else verb
            verb = f"forgotten from community {a}" if b is None else verb
            expected.append(f"{count} {'node' if count == 1 else 'nodes'} {verb}")
    [tips] = [trace for trace in drawn if trace.get("hoverinfo") == "text" and "text" in trace]
    assert Counter(tips["text"]) == Counter(expected)
    return times


@pytest.mark.parametrize("thin", [False, True])
def test_the_diagram_is_true_for_the_whole_run_and_after_a_zoom(show, monkeypatch, thin):
    if thin:
        monkeypatch.setattr(timelines, "SPARE_MOVES", 64)
    timeline, truth = recorded(drifting(200, 500, 4, moves=8, churn=1))
    page = show(timeline)
    whole = assert_diagram_is_true(page, truth)
    assert (whole[0], whole[-1]) == (min(truth), max(truth)) and len(whole) > 4
    assert ("netted" in page.text_content("#alluvial-note")) == thin

    page.mouse.move(600, 400)
    page.mouse.down()
    page.mouse.move(1080, 400, steps=4)
    page.mouse.up()
    page.wait_for_selector("#unzoom")
    part = assert_diagram_is_true(page, truth)
    shares = [(time - whole[0]) / (whole[-1] - whole[0]) for time in (part[0], part[-1])]
    assert shares == pytest.approx([0.5, 0.95], abs=0.15 if thin else 0.03)
    page.click("#unzoom")
    assert assert_diagram_is_true(page, truth) == whole


def test_the_tables_say_what_happened(show):
    timeline = Timeline(keep_names=True)
    timeline.add(START, update({"ann": 0, "bo": 0, "cy": 0, "di": 0, "ed": -1}))
    split = Event("split", (0,), (0, 1), (4,), (3, 1))
    timeline.add(START + 60, update({"di": 1, "ed": 1}, events=[split]))
    timeline.add(START + 120, update({"cy": 1}, forgotten=["bo"], edges=40))
    page = show(timeline)
    assert tiles(page) == {"nodes": 4, "communities": 2, "events": 1, "snapshots": 3, "edges": 60}
    assert rows(page, "events") == [["2023-11-14 22:15:00", "split", "#0 4", "#0 3 #1 1"]]
    assert rows(page, "movers") == [
        ["cy", "#0", "#1", "2023-11-14 22:16:00", "1"],
        ["di", "#0", "#1", "2023-11-14 22:15:00", "1"],
    ]
    assert rows(page, "communities") == [["#1", "3", "", "3"], ["#0", "1", "", "4"]]
    assert page.locator("#members button").all_text_contents() == ["cy", "di", "ed"]
    assert [value for _, value in rows(page, "parameters")] == [
        "0.02",
        "0.001",
        "0.6",
        "0.3",
        "0.004",
    ]
    assert traces(page, "activity")[0]["y"][:3] == [10, 10, 40]

    assert search(page, "DI") == "di joined #1 at 2023-11-14 22:15:00, with 75% confidence."
    assert traces(page, "node-chart")[0]["y"] == ["#0", "#0", "#1", "#1"]
    assert search(page, "bo") == "bo was forgotten at 2023-11-14 22:16:00."
    assert search(page, "zed") == "No node has this name."
    page.click("#movers button:text-is('cy')")
    assert page.text_content("#node").startswith("cy joined #1")

    page.locator("#alluvial .bars .point").first.hover(force=True)
    page.wait_for_selector("#alluvial .hovertext:has-text('community 0: 4 nodes')")
    page.mouse.down()
    page.mouse.up()
    page.wait_for_selector("#hint:has-text('#0 is chosen')")
    assert page.locator("#members button").all_text_contents() == ["ann"]


def test_names_stay_text(show):
    timeline = Timeline()
    timeline.add(0, update(dict.fromkeys(HOSTILE, 0)))
    timeline.add(1, update(dict.fromkeys(HOSTILE, 1)))
    page = show(timeline, title=HOSTILE[1])
    assert page.text_content("#title") == HOSTILE[1]
    assert page.locator("#movers button.name").all_text_contents() == HOSTILE
    for name in HOSTILE:
        assert search(page, name).startswith(f"{name} joined #1 at 1,")
    assert page.evaluate("[window.hit, document.images.length]") == [None, 0]


@pytest.mark.parametrize("labels, communities", [({}, 0), ({"a": -1}, 0), ({"a": 0, "b": 0}, 1)])
def test_a_single_snapshot_is_drawn(show, labels, communities):
    timeline = Timeline()
    timeline.add(START, update(labels))
    page = show(timeline)
    assert page.is_hidden("#message") and len(rows(page, "communities")) == communities


def test_a_large_run_stays_small_and_legible(show, tmp_path):
    timeline = Timeline(keep_names=True)
    for time, step, _, labels in drifting(100_000, 10_000, 2000, moves=50):  # noqa: B007
        timeline.add(time, step)
    page = show(timeline)
    assert (tmp_path / "report.html").stat().st_size < 6e6
    assert page.evaluate("document.querySelectorAll('*').length") < 20_000
    assert search(page, "99999").startswith(f"99999 joined #{labels[-1]} ")
    assert rows(page, "communities")[0][:2] == ["#0", f"{(labels == 0).sum():,}"]
    boxes = [label.bounding_box() for label in page.locator("#alluvial .annotation-text").all()]
    tops = sorted(box["y"] for box in boxes)
    assert len(tops) > 8 and min(b - a for a, b in zip(tops, tops[1:], strict=False)) >= 11
