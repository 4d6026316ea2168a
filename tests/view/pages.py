"""Reading and working a drawn page."""

import csv
from datetime import UTC, datetime
from pathlib import Path

HOSTILE = [
    "<img src=x onerror='window.hit=1'>",
    "</script><script>window.hit=1</script>",
    '"><b>$title & 100%</b>',
    "../a/b?c=d#e",
    "名前 \u2028 🐟",
    "__proto__",
    "=1+1",
]


def plain(text):
    return " ".join(text.split())


def text(page, part):
    return plain(page.text_content(f"#{part}"))


def rows(page, table):
    """The text of the cells on a table's present page, with plain spaces."""
    cells = page.eval_on_selector_all(
        f"#{table} tbody tr", "rows => rows.map(r => [...r.cells].map(c => c.textContent))"
    )
    return [list(map(plain, row)) for row in cells]


def downloaded(page, table):
    """All of a table's rows, as dicts, from its file."""
    with page.expect_download() as download:
        page.click(f"#{table} .download")
    with Path(download.value.path()).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def tiles(page):
    pairs = page.eval_on_selector_all(
        ".tile", "tiles => tiles.map(t => [t.lastChild.textContent, t.firstChild.textContent])"
    )
    digits = {label: value.replace(",", "") for label, value in pairs}
    return {label: int(value) if value.isdecimal() else value for label, value in digits.items()}


def traces(page, chart):
    return page.evaluate("id => document.getElementById(id).data", chart)


def seconds(written):
    return datetime.fromisoformat(written).replace(tzinfo=UTC).timestamp()


def written(time):
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M")


def search(page, name):
    page.fill("#search", name)
    return text(page, "node")


def zoom(page, start, end):
    for field, value in (("#from", start), ("#to", end)):
        page.fill(field, value if isinstance(value, str) else written(value))
        page.press(field, "Enter")


def spots(page):
    """The map's discs: their titles by key."""
    script = "all => all.map(spot => [spot.dataset.key, spot.textContent])"
    return dict(page.eval_on_selector_all("#map .spot", script))
