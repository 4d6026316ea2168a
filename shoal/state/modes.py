"""Whether the names of two id columns suggest two kinds of node, such as users and films."""

import re
from collections.abc import Sequence
from os.path import commonprefix
from typing import Any

from shoal.errors import ShoalError

_ACTORS = re.compile(
    "user|customer|client|member|author|buyer|person|student|voter|reviewer|visitor|card|patient"
)
_THINGS = re.compile(
    "(item|product|movie|film|merchant|shop|store|business|song|track|artist|book|page|article"
    "|paper|video|game|post|tag|hashtag|group|course|repo|project|venue|sku|asin|isbn|url)s?"
)
# Words for the part that a node plays in a tie between equals.
_PARTS = re.compile(
    "source|target|src|dst|dest|destination|origin|from|to|start|end|head|tail|left|right|home|away"
    "|sender|receiver|recipient|parent|child|friend|contact|peer|partner|other|neighbou?r|manager"
    "|follow.*|winner|loser|exporter|importer|seller|subject|object"
    "|orig|resp|repl.*|retweet.*|mention.*|cit(ing|ed)|lender|borrower|beneficiary|counterparty"
)
# Names that start alike for this many letters are one word's two forms: caller and callee.
_STEM_LETTERS = 3


def _words(name: Any) -> list[str]:
    """The words of `user_id`, `userId`, `User ID` or `userid`: user and id."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold()
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=\w\w\w)id$", " id", text))


def find_modes(names: Sequence[Any]) -> dict[str, int]:
    """The source and the target, where just one column names actors and just one names things."""
    stems = [" ".join(_words(name)).removesuffix(" id") for name in names]
    found = [
        [p for p, stem in enumerate(stems) if kind.fullmatch(stem)] for kind in (_ACTORS, _THINGS)
    ]
    if set(map(len, found)) != {1}:
        return {}
    [source], [target] = found
    others = [_words(name) for place, name in enumerate(names) if place not in (source, target)]
    if any("id" in words[1:] or any(map(_PARTS.fullmatch, words)) for words in others):
        return {}  # a third kind of node, or a second of the same kind
    return {"source": source, "target": target}


def suggest_two_modes(source: Any, target: Any) -> bool:
    """Whether two columns' names speak of different kinds of node.

    >>> suggest_two_modes("userId", "movieId"), suggest_two_modes("caller_id", "callee_id")
    (True, False)
    """
    names = _words(source), _words(target)
    first, second = ({word for word in words if len(word) > 1} - {"id", "name"} for words in names)
    if not first or not second or any(map(_PARTS.fullmatch, first | second)):
        return False
    if any(len(commonprefix([a, b])) >= _STEM_LETTERS for a in first for b in second):
        return False
    return any(map(_THINGS.fullmatch, first | second)) or all("id" in words for words in names)


def two_modes_question(source: Any, target: Any, shared: Any) -> ShoalError:
    """The refusal to guess whether an id that is in both columns is one node or two."""
    return ShoalError(
        f"the columns {source} and {target} seem to hold two kinds of node, and the id {shared} is "
        "in both. Add --bipartite (bipartite=True) if those are two nodes, "
        "or --no-bipartite (bipartite=False) if they are one"
    )
