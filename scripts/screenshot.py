"""Make docs/images/report.png: simulate a month of contacts, report on it, and take its picture.

Needs playwright and a chromium on PATH.
"""

import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import sync_playwright

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "report.png"
START = int(datetime(2025, 3, 1, tzinfo=UTC).timestamp())
HOURS = 30 * 24
CONTACTS_PER_NODE = 2
TEAM_SIZE = 30
# Where a contact goes: to the node's team, to its unit, to the next unit, or to anyone.
REACH = (0.3, 0.6, 0.06, 0.04)
DRIFT = 0.0001
UNITS = ("Sales", "Research", "Support", "Logistics", "Finance", "Marketing", "Legal")
ABSENT = -1


def simulate(log: Path, people: Path) -> None:
    """Five units of teams, whose members drift. One splits, two merge, and a sixth arrives."""
    random = np.random.default_rng(0)
    units = np.repeat([0, 1, 2, 3, 4, ABSENT], [330, 210, 150, 120, 120, 120])
    teams = np.arange(len(units)) // TEAM_SIZE
    with log.open("w") as file:
        file.write("time,source,target\n")
        for hour in range(HOURS):
            if hour == 7 * 24:
                units[teams < 4] = 5
            if hour == 12 * 24:
                units[units == ABSENT] = 6
            if hour == 18 * 24:
                units[units == 3] = 2
            if hour == 24 * 24:
                units[(teams == 11) | (teams == 12)] = 4
            present = np.flatnonzero(units != ABSENT)
            movers = present[random.random(len(present)) < DRIFT]
            hosts = random.choice(present, len(movers))
            units[movers], teams[movers] = units[hosts], teams[hosts]
            for team in np.unique(teams[present]):
                members = np.flatnonzero(teams == team)
                unit = units[members[0]]
                following = units[present][units[present] > unit].min(initial=len(UNITS))
                near = np.flatnonzero(units == following % len(UNITS))
                pools = members, np.flatnonzero(units == unit), near, present
                counts = random.multinomial(CONTACTS_PER_NODE * len(members), REACH)
                targets = np.concatenate([*map(random.choice, pools, counts, strict=True)])
                pairs = zip(random.choice(members, len(targets)), targets, strict=True)
                file.writelines(f"{START + 3600 * hour},user-{i},user-{j}\n" for i, j in pairs)
    rows = (f"user-{node},{UNITS[unit]}\n" for node, unit in enumerate(units))
    people.write_text("id,unit\n" + "".join(rows))


def photograph(report: Path) -> None:
    """The page down to its third row of panels."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 900}, device_scale_factor=1.25)
        page.goto(report.as_uri())
        page.wait_for_selector("body[data-drawn]")
        box = page.locator("section:has(#events)").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1280, "height": box["y"] + box["height"] + 11}
        page.screenshot(path=PICTURE, full_page=True, clip=clip)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        log, people, report = (Path(folder, name) for name in ("log.csv", "units.csv", "r.html"))
        simulate(log, people)
        options = ["--window", "1h", "--nodes", people, "--title", "A simulated month of contacts"]
        command = [sys.executable, "-m", "shoal", "report", log, *options, "--out", report]
        subprocess.run(command, check=True)
        photograph(report)
