"""Finding one's way in a report: the map, levels, names, search, tables, keys and a phone."""

from itertools import combinations

import pyarrow as pa
import pytest

from shoal.errors import ShoalError
from shoal.report.people import People
from shoal.report.portrait import Portrait
from shoal.report.timeline import Timeline
from tests.view.pages import HOSTILE, downloaded, rows, search, spots, text, tiles, zoom
from tests.view.runs import Staged, drifting, recorded, update

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


def people_of(tmp_path, timeline, content):
    (tmp_path / "people.csv").write_text(content, encoding="utf-8")
    return People(str(tmp_path / "people.csv")).among(timeline)


@pytest.fixture
def firm(tmp_path):
    """Departments 0 and 1, of teams 10, 11 and 12, 13, of four. Their tie grows at time 5."""
    nodes = [f"p{i}" for i in range(16)]
    teams = {node: 10 + i // 4 for i, node in enumerate(nodes)}
    departments = {node: i // 8 for i, node in enumerate(nodes)}
    ties = {(a, b): 10 for a, b in combinations(nodes, 2) if teams[a] == teams[b]}
    ties |= {("p2", "p5"): 4, ("p2", "p6"): 3, ("p9", "p12"): 2}
    timeline = Timeline()
    for time in range(10):
        levels = [teams, departments] if time == 0 else [{}, {}]
        timeline.add(time, update(levels[1], levels=levels, main=1))
        tracker = Staged([teams, departments], ties | {("p2", "p8"): 1 if time < 5 else 6})
        timeline.survey(tracker)
    lines = [f"p{i},Person {i},{'FM'[i % 2]},{'Sales' if i < 7 else 'Law'}\n" for i in range(16)]
    table = "".join(["id,name,gender,unit\n", *lines, "stranger,Not In The Run,F,Law\n"])
    people = people_of(tmp_path, timeline, table)
    return timeline, {"portrait": Portrait.of(tracker, 9).plain(), "people": people}


@pytest.mark.slow
def test_the_map_opens_to_sub_communities_and_then_to_members(show, firm):
    page = show(*firm)
    assert spots(page) == {"0": "#0: 8 nodes", "1": "#1: 8 nodes"}
    assert page.locator("#map line").all_text_contents() == ["#0 Sales and #1 Law: 6"]
    assert rows(page, "links") == [["#0", "#0", "127"], ["#1", "#1", "122"], ["#0", "#1", "6"]]
    page.click("#map .spot[data-key='0']")
    assert spots(page) == {"10": "#10: 4 nodes", "11": "#11: 4 nodes"}
    assert rows(page, "links")[-1] == ["#10", "#11", "7"]
    page.press("#map .spot[data-key='11']", "Enter")
    assert spots(page) == {f"p{i}": f"Person {i}" for i in range(4, 8)}
    assert page.locator("#map line").count() == 6
    page.click("#map .spot[data-key='p5']")
    assert text(page, "node").startswith("Person 5 joined #0")
    page.click("#map-path button:text-is('all communities')")
    zoom(page, "0", "3")
    assert page.locator("#map line").all_text_contents() == ["#0 Sales and #1 Law: 1"]


@pytest.mark.slow
def test_the_address_keeps_what_was_chosen(show, visit, firm):
    page = show(*firm)
    page.select_option("#level", "0")
    zoom(page, "2", "6")
    page.click("#communities .chip:text-is('#12')")
    page.click("#map .spot[data-key='13']")
    search(page, "p3")
    page.check("#revisions")
    address = page.url
    page.go_back()
    page.wait_for_selector("#revisions:not(:checked)")
    again = visit(address)
    assert (tiles(again)["communities"], tiles(again)["snapshots"]) == (4, 5)
    assert text(again, "members-count") == "#12 has 4 nodes" and again.is_checked("#revisions")
    assert set(spots(again)) == {"p12", "p13", "p14", "p15"}
    assert text(again, "node").startswith("Person 3 joined #10")
    lost = visit(address.partition("#")[0] + "#level=7&from=50&to=60&community=99&open=3-x")
    assert "lies outside" in text(lost, "period-note") and tiles(lost)["communities"] == 2


def test_communities_are_described_and_a_label_is_explained(show, firm):
    page = show(*firm)
    assert "stranger" not in firm[1]["people"]["names"]
    assert rows(page, "communities") == [
        ["#0", "8", "8", "Sales 88%", "Person 2, Person 5"],
        ["#1", "8", "8", "Law 100%", "Person 9, Person 12"],
    ]
    page.click("#members th button:text-is('Bridging')")
    assert rows(page, "members")[0] == ["Person 2", "0", f"{6 / 43:.2f}"]
    search(page, "person 2")
    facts = "id: p2 · gender: F · unit: Sales · from fine to coarse: #10 in #0"
    assert text(page, "node-facts") == facts
    assert [row[2] for row in rows(page, "supporting")] == ["10", "10", "10", "4", "3"]
    assert rows(page, "opposing") == [["Person 8", "#1", "6"]]


@pytest.mark.slow
def test_search_forgives_and_says_when_a_match_is_only_near(show):
    timeline = Timeline()
    timeline.add(0, update({"José": 0, "958": 1, "295": 2, "Ann Lee": 3, "ab": 4, "AB": 5}))
    page = show(timeline)
    for typed, name in {"jose": "José", "958 ": "958", "AB": "AB", " ann  LEE": "Ann Lee"}.items():
        assert search(page, typed).startswith(f"{name} joined")
    assert search(page, "95") == "No node has this name."
    assert text(page, "matches").startswith("No node has this name. Near matches:")
    assert page.locator("#matches button").all_text_contents() == ["958", "295"]
    search(page, "Ab")
    assert text(page, "matches").startswith("2 nodes have this name")
    search(page, "lee a")
    page.press("#search", "Enter")
    assert text(page, "node").startswith("Ann Lee joined #3")


@pytest.mark.slow
def test_a_long_table_is_sorted_whole_and_then_paged(show):
    timeline = Timeline()
    timeline.add(0, update(dict.fromkeys(range(1500, 0, -1), 0)))
    page = show(timeline)
    page.click("#members th button:text-is('Node')")
    page.click("#members [aria-label='Next page']")
    assert [row[0] for row in rows(page, "members")] == list(map(str, range(11, 21)))
    page.fill("#members input", "150")
    page.press("#members input", "Enter")
    assert rows(page, "members")[-1][0] == "1500"
    assert [int(row["node"]) for row in downloaded(page, "members")] == list(range(1, 1501))


def test_names_stay_text(show, tmp_path):
    timeline = Timeline()
    timeline.add(0, update(dict.fromkeys(HOSTILE, 0)))
    timeline.add(1, update(dict.fromkeys(HOSTILE, 1)))
    quoted = [name.replace('"', '""') for name in HOSTILE]
    table = "node,<i>kind\n" + "".join(f'"{name}",<b>x</b>\n' for name in quoted)
    page = show(timeline, {"people": people_of(tmp_path, timeline, table)}, title=HOSTILE[1])
    assert page.text_content("#title") == HOSTILE[1]
    assert page.locator("#movers button.name").all_text_contents() == HOSTILE
    assert [row["node"] for row in downloaded(page, "movers")] == [*HOSTILE[:-1], "'=1+1"]
    assert "#1 <b>x</b>" in text(page, "alluvial") and "#1 <b>x</b>" in text(page, "map")
    for name in HOSTILE:
        page.fill("#search", name)
        assert page.text_content("#node").startswith(f"{name} joined #1 at 1,")
    assert page.evaluate("[window.hit, document.images.length]") == [None, 0]


@pytest.mark.slow
def test_two_sides_keep_their_ids_apart(show, tmp_path):
    timeline = Timeline()
    timeline.add(0, update({("source", 7): 0, ("target", 7): 1, ("target", 8): 1}))
    people = people_of(tmp_path, timeline, "id,title\n7,Either\n8,A film\n")
    page = show(timeline, {"people": people})
    assert tiles(page)["nodes"] == 3
    assert [row[0] for row in rows(page, "members")] == ["7 (target)", "A film"]
    search(page, "7")
    page.click("#matches button:text-is('7 (source)')")
    assert text(page, "node").startswith("7 (source) joined #0")
    named = people_of(tmp_path, timeline, "id,side,name\n7,source,Ann\n7,target,Jaws\n")
    assert (named["names"], named["labels"]) == (["source:7", "target:7"], ["Ann", "Jaws"])
    with pytest.raises(ShoalError, match="two rows for node '7'"):
        people_of(tmp_path, timeline, "id,name\n7,Ann\n7,Jaws\n")


@pytest.mark.slow
def test_a_large_two_mode_community_is_mapped_with_both_sides(show):
    users, films = range(60), range(300)
    timeline = Timeline()
    names = [*(("source", user) for user in users), *(("target", film) for film in films)]
    timeline.add(0, update(dict.fromkeys(names, 0)))
    nodes = [
        {"node": node, "side": side, "activity": 5.0 if side == "source" else 1.0}
        | {"confidence": 1.0, "inside": 1.0, "bridging": 0.0}
        for side, node in names
    ]
    ties = [{"source": 59 - film // 5, "target": film, "weight": 1.0} for film in films]
    portrait = Portrait(0, pa.Table.from_pylist(nodes), pa.Table.from_pylist(ties))
    page = show(timeline, {"portrait": portrait.plain()}, at="#open=0")
    assert sum(key.startswith("target") for key in spots(page)) == 25
    assert page.locator("#map line").count() == 25


@pytest.mark.slow
def test_the_keyboard_reaches_the_search_first_and_zooms(show):
    page = show(recorded(drifting(500, 101, 30, moves=20))[0])
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "search"
    for button, snapshots in [("zoom-in", 51), ("earlier", 51), ("zoom-in", 26), ("unzoom", 101)]:
        page.press(f"#{button}", "Enter")
        assert tiles(page)["snapshots"] == snapshots


@pytest.mark.slow
def test_a_phone_scrolls_over_charts_and_cuts_no_column(show, firm):
    page = show(*firm, **PHONE)
    page.click("#traffic summary")
    right = "all => Math.max(...all.map(cell => cell.getBoundingClientRect().right))"
    assert page.eval_on_selector_all("th, td, section, button, input, select", right) <= 360
    touch = page.context.new_cdp_session(page)
    for chart in ("#alluvial", "#map", "#sizes"):
        page.locator(chart).evaluate("chart => chart.scrollIntoView({block: 'center'})")
        before = page.evaluate("scrollY")
        for y in range(400, 199, -20):
            kind = "touchStart" if y == 400 else "touchMove"
            touch.send(
                "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 150, "y": y}]}
            )
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        page.wait_for_function("before => scrollY > before + 100", arg=before)
