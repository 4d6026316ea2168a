"""Delimited text, row by row: quotes, padding, comments and blank lines."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple


class Row(NamedTuple):
    """The trimmed fields of a row that is not empty, and the line where it starts."""

    line: int
    cells: list[str]


def starts_with_hash(line: str) -> bool:
    """Whether a line looks like a comment. A spreadsheet's #N/A or #DIV/0! is a bad cell."""
    return re.match(r"\s*#(?!N/A\b|(DIV/0|VALUE|REF|NUM|NULL)!|NAME\?)", line) is not None


class BadRow(Exception):
    """Quotes that do not pair up. The argument is the line."""


def split_rows(
    text: str, separator: str, line: int, is_comment: Callable[[str], bool] = starts_with_hash
) -> Iterator[Row]:
    """The rows of some text that starts at the given line. This defines the format."""
    if separator == " ":
        text = text.replace("\t", " ")
    if '"' in text:
        ends = "" if separator == " " else re.escape(separator)
        text = re.sub(rf'" +(?=[{ends}\r\n]|$)', '"', text)
    start = 0

    def lines() -> Iterator[str]:
        nonlocal start
        for number, content in enumerate(io.StringIO(text, newline=None), line):
            if start or not ("#" in content and is_comment(content)):
                start = start or number
                yield content

    try:
        for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True):
            cells = [cell.strip() for cell in cells]
            if separator == " " and cells and not cells[-1]:
                cells.pop()
            if any(cells):
                yield Row(start, cells)
            start = 0
    except csv.Error:
        raise BadRow(start) from None
