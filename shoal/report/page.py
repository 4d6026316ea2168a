"""One HTML file that holds the charts' library, the page's own code and, for a report, its data."""

import base64
import gzip
import hashlib
import html
from functools import cache
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from shoal.stream.messages import encode

# They share one scope, and each uses at load time only what comes before it.
SCRIPTS = (
    *("dom", "format", "log", "run", "details", "table", "cells", "charts", "alluvial"),
    *("layout", "map", "panels", "node", "view", "live", "app"),
)
# The next level takes nearly twice as long, for a page that is a fifteenth smaller.
COMPRESSION = 2


def report_page(title: str, run: dict[str, Any], details: dict[str, Any]) -> bytes:
    """A page that shows the payload `run`, with its nodes' `details`, and may load nothing."""
    return _page(title, _packed(encode({"run": run, "details": details})), "'none'")


@cache
def live_page() -> bytes:
    """A page that keeps asking its server, and no other, for `live.json`."""
    return _page("live", "", "'self'")


def _page(title: str, data: str, connect: str) -> bytes:
    # Found by its path: importing plotly would cost time, and only its script is needed.
    path = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    library = Path(str(path)).read_text(encoding="utf-8")
    script = "\n".join(_asset(f"{name}.js") for name in SCRIPTS)
    return (
        Template(_asset("page.html"))
        .substitute(
            title=html.escape(title),
            scripts=f"{_digest(library)} {_digest(script)}",
            connect=connect,
            style=_asset("page.css"),
            library=_packed(library.encode()),
            data=data,
            script=script,
        )
        .encode(errors="replace")
    )


def _asset(name: str) -> str:
    return files("shoal.report").joinpath("assets", name).read_text(encoding="utf-8")


def _packed(content: bytes) -> str:
    """Gzip, then base64: small, and free of any character that means something in HTML."""
    return base64.b64encode(gzip.compress(content, COMPRESSION, mtime=0)).decode()


def _digest(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
