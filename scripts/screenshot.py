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
MIXING = 0.12
DRIFT = 0.0002
ABSENT = -1


def simulate(path: Path) -> None:
    """Five groups whose members drift. One splits, two merge, and a sixth arrives."""
    random = np.random.default_rng(0)
    groups = np.repeat([0, 1, 2, 3, 4, ABSENT], [330, 210, 150, 130, 110, 120])
    with path.open("w") as file:
        file.write("time,source,target\n")
        for hour in range(HOURS):
            if hour == 7 * 24:
                groups[np.flatnonzero(groups == 0)[:130]] = 5
            if hour == 12 * 24:
                groups[groups == ABSENT] = 6
            if hour == 18 * 24:
                groups[groups == 3] = 2
            if hour == 24 * 24:
                groups[np.flatnonzero(groups == 1)[:70]] = 4
            present = np.flatnonzero(groups != ABSENT)
            movers = present[random.random(len(present)) < DRIFT]
            groups[movers] = groups[random.choice(present, len(movers))]
            for group in np.unique(groups[present]):
                members = np.flatnonzero(groups == group)
                sources, targets = random.choice(members, (2, CONTACTS_PER_NODE * len(members)))
                strays = random.random(len(targets)) < MIXING
                targets[strays] = random.choice(present, strays.sum())
                time = START + 3600 * hour
                pairs = zip(sources.tolist(), targets.tolist(), strict=True)
                file.writelines(f"{time},user-{i},user-{j}\n" for i, j in pairs)


def photograph(report: Path) -> None:
    """The page down to its third row of panels."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 900}, device_scale_factor=1.25)
        page.goto(report.as_uri())
        page.wait_for_selector("body[data-drawn]")
        box = page.locator("section:has(#movers)").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1280, "height": box["y"] + box["height"] + 11}
        page.screenshot(path=PICTURE, full_page=True, clip=clip)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        log, report = Path(folder, "contacts.csv"), Path(folder, "report.html")
        simulate(log)
        options = ["--window", "1h", "--title", "A simulated month of contacts", "--out", report]
        subprocess.run([sys.executable, "-m", "shoal", "report", log, *options], check=True)
        photograph(report)
