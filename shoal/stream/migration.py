"""A tracker's state in an earlier format, brought to the present one."""

from typing import Any

import numpy as np

from shoal.algorithms.records import PAIR
from shoal.auto.constants import C
from shoal.auto.labels import NEW_COMMUNITY
from shoal.auto.method import Auto
from shoal.errors import ShoalError
from shoal.state.checkpoint import FORMAT
from shoal.state.method import Context, Method
from shoal.state.stored import Tree

ADDED_SETTINGS = {"directed", "bipartite", "lasting"}


def from_first(tree: Tree, settings: dict[str, Any], context: Context, method: Method) -> Tree:
    """A tree of format 1, which did not name itself, as one of the present format.
    The other arguments are those of a new tracker with the same settings,
    and are used up."""
    try:
        tree = dict(tree)
        pairs = tree.pop("pairs")
        context.nodes.restore(tree["nodes"])
        context.membership.restore(tree["membership"])
        context.levels.reserve(context.nodes.capacity)
        if isinstance(method, Auto):
            _resume(method, pairs, tree["method"]["core"]["estimates"]["pace"], context)
            own = method.state()
        else:
            own = tree["method"] | {"pairs": _counts(pairs)}
    except KeyError as error:
        raise ShoalError(f"this checkpoint lacks field {error}") from None
    new = {"format": FORMAT, "settings": settings, "window": None, "levels": context.levels.state()}
    return tree | new | {"method": own}


def from_later(tree: Tree) -> Tree:
    """A tree of format 2 or later, as one of the present format. Format 3 only adds to 2."""
    if tree["settings"].get("method") != "auto" or tree["format"] == FORMAT:
        return tree
    try:
        engine = dict(tree["method"]["engine"])
        if tree["format"] < 4:
            engine["calibration"] = _with_weights(engine["calibration"])
        engine["labels"] = _with_circles(engine["labels"], tree["levels"]["finer"])
    except KeyError as error:
        raise ShoalError(f"this checkpoint lacks field {error}") from None
    return tree | {"method": tree["method"] | {"engine": engine}}


def _with_weights(calibration: Tree) -> Tree:
    """Before format 4, `auto` did not learn which weights are usual between busy nodes."""
    calibration = dict(calibration)
    calibration["usual"] = np.pad(calibration.pop("repeats"), [(0, 1), (0, 0)])
    calibration["cohorts"] = np.pad(calibration["cohorts"], [(0, 0), (0, 1), (0, 0)])
    return calibration


def _with_circles(labels: Tree, finer: bool) -> Tree:
    """Before format 5, it did not know how close circles are. A review is due to tell it."""
    old = labels["communities"]
    records = np.full(len(old), NEW_COMMUNITY)
    for name in old.dtype.names:
        records[name] = old[name]
    records["patience"] *= not finer
    return labels | {"communities": records}


def _counts(pairs: Tree) -> Tree:
    """The pair table without what only the first default method used."""
    records = np.zeros(len(pairs["records"]), PAIR)
    for name in PAIR.names or ():
        records[name] = pairs["records"][name]
    kept = {name: value for name, value in pairs.items() if name not in ("unit", "refractory")}
    return kept | {"records": records}


def _resume(method: Auto, pairs: Tree, pace: float, context: Context) -> None:
    """Each pair that met within half of `auto`'s memory becomes a tie: older ones would blur the
    communities. `pace` is the onsets per node in a snapshot, about its rounds."""
    records = pairs["records"]
    ages = (pairs["clock"] - records["last"].astype(np.int64)) % 2**31 * pace
    kept = (records["low"] >= 0) & (records["high"] >= 0) & (ages <= C.memory / 2)
    records = records[kept]
    contacts = np.maximum((records["onsets"] + records["persistences"]) / pairs["unit"], 1)
    method.reserve(context.nodes.capacity)
    method.resume(records["low"].copy(), records["high"].copy(), contacts, ages[kept])
