"""A tracker's state in an earlier format, brought to the present one."""

from typing import Any

from shoal.errors import ShoalError
from shoal.state.levels import Levels
from shoal.state.membership import Membership
from shoal.state.nodes import Nodes
from shoal.state.stored import Tree


def added(tree: Tree) -> set[str]:
    """The settings that the tree's format did not have."""
    return set() if "format" in tree else {"directed", "bipartite", "lasting"}


def upgraded(tree: Tree, settings: dict[str, Any]) -> Tree:
    """The tree in the present format. Format 1 did not name itself."""
    try:
        return tree if "format" in tree else _from_first(tree, settings)
    except KeyError as error:
        raise ShoalError(f"this checkpoint lacks field {error}") from None


def _from_first(tree: Tree, settings: dict[str, Any]) -> Tree:
    tree = dict(tree)
    pairs, levels = tree.pop("pairs"), Levels(Membership(Nodes()))
    levels.reserve(len(tree["membership"]["labels"]))
    method = (
        tree["method"] | {"pairs": pairs} | ({"live": []} if settings["method"] == "auto" else {})
    )
    return tree | {"format": 2, "settings": settings, "levels": levels.state(), "method": method}
