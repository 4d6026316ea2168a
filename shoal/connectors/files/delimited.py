"""Blocks of CSV, TSV or space-separated text, as columns of strings."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from shoal.connectors.files.cells import unguard
from shoal.connectors.files.inputs import Block, count_lines, decode
from shoal.connectors.files.layout import Layout, find_layout
from shoal.connectors.files.rows import BadRow, split_rows
from shoal.connectors.files.shapes import Naming
from shoal.errors import ShoalError
from shoal.state.columns import BadValue

type Convert[T] = Callable[[dict[str, Any]], T]

# The layout is found in the lines that start within this many bytes of the top.
_TOP_BYTES = 1 << 17
_CACHED_BYTES = 1 << 16
_ATTRIBUTES = re.compile(rb"\{(?:.*'weight': (?:np\.\w+\()?([^,)}]+))?.*\}")
_LINE_END = re.compile(rb"\r\n|\r|\n|\Z")


def delimited_jobs[T](
    blocks: Iterator[Block], name: str, naming: Naming, convert: Convert[T]
) -> Iterator[Callable[[], T]]:
    """For each block, a call that parses and converts it."""
    data = next(blocks, Block(b"", 1)).data
    blank = len(data) - len(data.lstrip())
    blank = max(data.rfind(b"\n", 0, blank), data.rfind(b"\r", 0, blank)) + 1
    first = Block(data[blank:], 1 + count_lines(data[:blank]))
    end = next(_LINE_END.finditer(first.data, _TOP_BYTES)).end()
    layout = find_layout(decode(Block(first.data[:end], first.line), name), naming, name)
    if not (layout := layout or find_layout(decode(first, name), naming, name)):
        if next(blocks, None):
            raise ShoalError(f"{name} has no row in its first {len(data) >> 20} MiB")
        return
    naming.note(layout.header or [], layout.roles)
    start, ends = 0, _LINE_END.finditer(first.data)
    for _ in range(layout.first_line - 1):
        start = next(ends).end()

    def convert_cells(columns: dict[str, Any]) -> T:
        if "clock" in columns:
            columns["time"] = pc.binary_join_element_wise(columns["time"], columns["clock"], " ")
        if "sign" in columns:
            columns["op"] = pc.if_else(pc.starts_with(columns["sign"], "-"), "remove", "add")
        if layout.dialect == "zeek":
            unset = pa.array(["-", "(empty)"])
            columns = {r: pc.if_else(pc.is_in(c, unset), "", c) for r, c in columns.items()}
        for role in naming.shape.guarded:
            if pc.any(pc.starts_with(columns[role], "'")).as_py():
                columns[role] = pa.array(map(unguard, columns[role].to_pylist()), pa.string())
        return convert(columns)

    for block in chain([Block(first.data[start:], first.line + layout.first_line - 1)], blocks):
        if layout.dialect == "zeek":  # which quotes nothing
            block = Block(block.data.replace(b'"', b"'"), block.line)
        elif layout.dialect == "networkx":
            block = Block(_ATTRIBUTES.sub(lambda found: found[1] or b"1", block.data), block.line)
        yield partial(_read_block, block, layout, name, convert_cells)


def _read_block[T](block: Block, layout: Layout, name: str, convert: Convert[T]) -> T:
    """Arrow parses a tidy block. Any other goes row by row, which also finds a bad row's line."""
    with suppress(pa.ArrowInvalid, BadValue):
        if (columns := _tidy_columns(block.data, layout)) is not None:
            return convert(columns)
    columns, lines = _columns_by_row(block, layout, name)
    try:
        return convert(columns)
    except BadValue as error:
        raise ShoalError(f"{name}, line {lines[error.row]}: {error.problem}") from None


def _tidy_columns(data: bytes, layout: Layout) -> dict[str, Any] | None:
    """The columns, unless the block has something that Arrow would read in another way."""
    quoted, spaced = b'"' in data, layout.separator == " "
    header = layout.separator.join(layout.header or []).encode()
    if (
        (b"#" in data and re.search(rb"(?m)(^|\r)[ \t]*#", data))
        or (spaced and _has_spare_blanks(data))
        or (quoted and (data.count(b'"') % 2 or (not spaced and b' "' in data)))
        or (header and "time" not in layout.roles and header in data)
        or layout.needed > layout.width
    ):
        return None
    names = [str(place) for place in range(layout.width)]
    wanted = {role: names[place] for role, place in layout.roles.items() if place < len(names)}
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        pyarrow.csv.ParseOptions(delimiter=layout.separator, quote_char='"' if quoted else False),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            include_columns=list(wanted.values()),
            check_utf8=not (plain := data.isascii()),
        ),
    )
    if quoted and table.num_rows != count_lines(data.rstrip()) + 1:
        return None
    columns = {role: table[name].chunk(0) for role, name in wanted.items() if table.num_rows}
    blanks = b" \t" if quoted else b" \t".replace(layout.separator.encode(), b"")
    if not plain or any(blank in data for blank in blanks):
        columns = {role: pc.utf8_trim_whitespace(cells) for role, cells in columns.items()}
    return columns or None


def _has_spare_blanks(data: bytes) -> bool:
    """Whether there is a tab, or a space that starts a line or follows another."""
    codes = np.frombuffer(data, np.uint8)
    for start in range(0, len(codes), _CACHED_BYTES):  # `b"  " in data` is slow among spaces.
        piece = codes[start : start + _CACHED_BYTES + 1]
        spaces = piece == ord(" ")
        if (spaces[1:] & (spaces[:-1] | (piece[:-1] == ord("\n")))).any():
            return True
    return b"\t" in data or data[:1] == b" "


def _columns_by_row(block: Block, layout: Layout, name: str) -> tuple[dict[str, Any], list[int]]:
    lines, rows = [], []
    needed, widest = layout.needed, max(layout.width, max(layout.roles.values()) + 1)
    try:
        text = decode(block, name).rstrip()
        for line, cells in split_rows(text, layout.separator, block.line, layout.is_comment):
            if len(cells) < needed or (not layout.ragged and any(cells[widest:])):
                raise ShoalError(
                    f"{name}, line {line}: expected {max(layout.width, needed)} fields, found "
                    f"{len(cells)}: {layout.separator.join(cells)[:200]!r}"
                )
            if cells != layout.header:  # files joined end to end repeat it
                lines.append(line)
                rows.append(cells + [""] * (widest - len(cells)))
    except BadRow as error:
        raise ShoalError(
            f"{name}, line {error}: a quote is not closed where it should be"
        ) from None
    columns = {role: [row[place] for row in rows] for role, place in layout.roles.items()}
    return {role: pa.array(cells, pa.string()) for role, cells in columns.items()}, lines
