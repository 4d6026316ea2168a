"""The cells that name an edge's two ends: lists, mail addresses, blanks and ids saved as floats."""

import re
from email.utils import getaddresses
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.connectors.files.values import as_arrow, is_blank, read_ids
from shoal.state.columns import same_kind

# An address with a display name or a separator, or an empty group such as "undisclosed:;".
_MAIL = (
    r"<[^<>\s@]+@[^<>\s@]+>|\S@[^\s,;@]+\s*[,;]|\S@[^\s|@]+[\s|]+[^\s|@]+@"
    r"|^\[['\"][^@]+@|^[\w -]+: ?;$"
)
_BARE = r"([^\s|,;@<]+@[^\s|,;@]+([\s|]+|$))+"


def spread(source: pa.Array, target: pa.Array, split: str | None) -> tuple[Any, Any, Any] | None:
    """The row and the ends of each edge, unless every row is simply one edge.

    A row gives an edge from each of its sources to each of its targets. It gives none if both
    cells are blank, if one is an empty list, as the recipients of a mail may be, or if one is the
    gap that made pandas save its column as floats.
    """
    lists = [_as_lists(cells, split) for cells in (source, target)]
    blank = [is_blank(cells) for cells in (source, target)]
    none = blank[0] & blank[1]
    for cells, gaps in zip((source, target), blank, strict=True):
        if gaps.any() and _are_floats(cells.filter(~gaps)):
            none |= gaps
    if blank[1].any() and source.type == pa.string():
        none |= blank[1] & np.asarray(pc.match_substring(source, "@").fill_null(False))
    if lists[0] is None and lists[1] is None and not none.any():
        return None
    counts, starts, items = [], [], []
    for cells, listed in zip((source, target), lists, strict=True):
        sizes = np.ones(len(cells), np.int64)
        if listed is not None:
            sizes, cells = pc.list_value_length(listed).fill_null(0).to_numpy(), listed.flatten()
        counts.append(sizes)
        starts.append(np.cumsum(sizes) - sizes)
        items.append(cells)
    edges = counts[0].astype(np.int64) * counts[1] * ~none
    rows = np.repeat(np.arange(len(edges)), edges)
    i, j = np.divmod(np.arange(len(rows)) - (np.cumsum(edges) - edges)[rows], counts[1][rows])
    return rows, items[0].take(starts[0][rows] + i), items[1].take(starts[1][rows] + j)


def _are_floats(cells: pa.Array) -> bool:
    """Whether ids are all like 123.0."""
    if cells.type != pa.string():
        return pa.types.is_floating(cells.type)
    return bool(pc.all(pc.match_substring_regex(cells, r"^-?\d+\.0$")).as_py())


def _as_lists(cells: pa.Array, split: str | None) -> pa.Array | None:
    if pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type):
        return cells
    if cells.type != pa.string() or not len(cells):
        return None
    mail = ord("@") in np.frombuffer(cells.buffers()[2] or b"", np.uint8)
    if split is None and not (mail and pc.any(pc.match_substring_regex(cells, _MAIL)).as_py()):
        return None
    coded = cells.fill_null("").dictionary_encode()
    lists = [_items(cell, split) for cell in coded.dictionary.to_pylist()]
    return pa.array(lists, pa.list_(pa.string())).take(coded.indices)


def _items(cell: str, split: str | None) -> list[str]:
    """The distinct ids in a cell.

    >>> _items('"Lee, Ann" <ann@example.org>; bob@example.org', None), _items("Lee, Ann", None)
    (['ann@example.org', 'bob@example.org'], ['Lee, Ann'])
    """
    if split is not None and split not in ",;":
        return list(
            dict.fromkeys(item for part in cell.split(split) for item in _items(part.strip(), None))
        )
    items = cell.split(split) if split else [cell]
    if re.search(_MAIL, cell):
        if cell.endswith(";") and "@" not in cell:
            return []
        separators = r"[\s|]+" if re.fullmatch(_BARE, cell) else r"[,;][\s,;]*"
        parts = re.sub(separators, ",", cell).strip("[], ")
        found = [address.strip("'") for _, address in getaddresses([parts])]
        addresses = [address for address in found if "@" in address]
        if "<" in cell or len(addresses) == len(found):
            items = addresses or items  # the rest are parts of display names
        elif len(addresses) > 1:
            items = parts.split(",")
    return list(dict.fromkeys(filter(None, map(str.strip, items))))


def read_ends(source: Any, target: Any, keep_text: bool, several: bool) -> list[Any]:
    """Two columns of ids. One that has 123.0 throughout, beside one of integers, has integers.

    pandas saves a column so once it has had a gap. Among `several` files, both may have had one.
    """
    ends = [source, target]
    if any(isinstance(c, pa.StringArray) and str(c[:1].to_pylist()).endswith(".0']") for c in ends):
        texts = [as_arrow(cells).cast(pa.string()) for cells in ends]
        floats = list(map(_are_floats, texts))
        whole = [pc.all(pc.match_substring_regex(cells, r"^-?\d+$")).as_py() for cells in texts]
        if any(whole) or (several and all(floats)):
            ends = [
                pc.utf8_slice_codeunits(cells, 0, -2) if cut else cells
                for cells, cut in zip(texts, floats, strict=True)
            ]
    return same_kind(
        [read_ids(ends[0], "source", keep_text), read_ids(ends[1], "target", keep_text)]
    )
