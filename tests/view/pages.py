"""Reading a drawn page."""

HOSTILE = [
    "<img src=x onerror='window.hit=1'>",
    "</script><script>window.hit=1</script>",
    '"><b>$title & 100%</b>',
    "../a/b?c=d#e",
    "名前 \u2028 🐟",
    "__proto__",
]


def rows(page, table):
    """The text of a table's cells, with plain spaces."""
    cells = page.eval_on_selector_all(
        f"#{table} tbody tr", "rows => rows.map(r => [...r.cells].map(c => c.textContent))"
    )
    return [[" ".join(text.split()) for text in row] for row in cells]


def tiles(page):
    pairs = page.eval_on_selector_all(
        ".tile", "tiles => tiles.map(t => [t.lastChild.textContent, t.firstChild.textContent])"
    )
    return {label: int(value.replace(",", "")) for label, value in pairs}


def traces(page, chart):
    return page.evaluate("id => document.getElementById(id).data", chart)


def search(page, text):
    page.fill("#search", text)
    return page.text_content("#node")
