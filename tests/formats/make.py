"""Write the fixtures of the present checkpoint format: `python -m tests.formats.make`.

Run it once, when a format is released, and commit the folder. It never replaces one.
"""

import json
import subprocess
import sys
from itertools import combinations
from pathlib import Path

from shoal import Tracker
from shoal.state.checkpoint import FORMAT
from tests.cluster.nearby import crew_of
from tests.tracker.streams import fed, log_of, nested, snapshots

LEFT, RIGHT = list("abcdefgh"), list(range(8))
SNAPSHOT = [*combinations(LEFT, 2), *combinations(RIGHT, 2)]
SETTINGS = {
    "auto": {},
    "known": {"k": 2, "P": [0.2, 0.7], "Q": [0.01, 0.3]},
    "learned": {"k": 2},
    "persistent": {"k": 2},
    "rates": {},
    "semi-supervised": {"k": 2},
}
DAEMON = """\
source: {type: simulator, nodes: 30, k: 2, degree: 6, mixing: 0.1, snapshots: 20, live: false}
window: {size: 1s}
sink: {type: csv, path: labels.csv, emit: all}
checkpoint: {path: checkpoints}
http: {port: 0}
"""
# From format 2 on, `auto` is also saved after so many snapshots of each of these streams.
VARIANTS, SEEN = ("levels", "directed", "bipartite", "lasting"), 8


def stream_of(variant):
    """Weighted snapshots, twice as many as the saved tracker has seen."""
    if variant != "levels":
        return snapshots(log_of({variant: True}, 2 * SEEN))
    return [[(a, b, 1 + (a + b) % 4) for a, b in edges.tolist()] for edges in nested(2 * SEEN)]


def account(tracker: Tracker):
    """What a later version must find in a tracker, as JSON values."""
    levels = [list(level.to_dict().items()) for level in tracker.levels()]
    totals = {"pairs": tracker.stats()["pairs"], "traffic": round(tracker.ties().weight.sum())}
    return json.loads(json.dumps({"t": tracker.t, **totals, "levels": levels}))


def make(folder: Path) -> None:
    folder.mkdir()
    for method, settings in SETTINGS.items():
        fed([SNAPSHOT] * 10, method=method, **settings).save(folder / f"{method}.shoal")
    for variant in VARIANTS:
        tracker = fed(stream_of(variant)[:SEEN], **{variant: True} if variant != "levels" else {})
        tracker.save(folder / f"auto-{variant}.shoal")
        (folder / f"auto-{variant}.json").write_text(json.dumps(account(tracker)) + "\n")
    with fed(stream_of("levels")[:SEEN], shards=crew_of(3)) as tracker:
        tracker.save(folder / "auto-shards.shoal")
    (folder / "auto-shards.shoal.parts" / "lock").unlink(missing_ok=True)
    (daemon := folder / "daemon").mkdir()
    (daemon / "config.yaml").write_text(DAEMON)
    subprocess.run([sys.executable, "-m", "shoal", "run", "config.yaml"], cwd=daemon, check=True)


if __name__ == "__main__":
    make(Path(__file__).with_name(str(FORMAT)))
